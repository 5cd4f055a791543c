"""The review of a run: the queue, the audit, and fitting again with the labels that they give."""

from dataclasses import asdict
from pathlib import Path

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from fsl_app.pages.use.classify_images import show_images
from fsl_app.pages.use.classify_making import start_fit
from fsl_app.pages.use.classify_run import Run
from fsl_app.pages.use.classify_source import show_strangers
from fsl_app.state import Tab
from fsl_app.widgets.component import Event, mount
from fsl_app.widgets.controls import field, switch
from fsl_app.widgets.display import centred_row, typed_path
from fsl_app.widgets.grid import Tile, source_of
from fsl_core.base.errors import UserError, counted
from fsl_core.classifier.predictions import REASON
from fsl_core.specs.defaults import AUDIT_SIZE
from fsl_core.specs.request import RefitSpec
from fsl_core.studies.review.batch import review_column

REVIEW, AUDIT, STRANGERS, ALL = "Review", "Audit", "Strangers", "All images"
_REFIT = " (refit)"
_SENT = 60  # images of a queue: more than anyone answers while one run of the page takes place


def audit_size(tab: Tab) -> int:
    """How many images the audit checks."""
    return AUDIT_SIZE * tab.work.classify.audits


def show_review(tab: Tab, run: Run) -> None:
    """Draw the choice of a view with the button that fits again, and the view."""
    batch, state = run.batch, tab.work.classify
    views = [REVIEW, AUDIT, *([STRANGERS] if batch.strangers or state.view == STRANGERS else []), ALL]
    with centred_row():
        view = switch(field(state, "view"), views, default=REVIEW if batch.for_review else ALL)
        hint = st.container(width="stretch")
        if view in (STRANGERS, ALL):  # a queue has its own
            can_undo = run.edits.now().can_undo
            st.button("Undo", icon=":material/undo:", on_click=tab.guarded(run.edits.undo), disabled=not can_undo)
        _offer_refit(tab, run)
    if view == REVIEW:
        hint.caption("What the classifier is not sure of, the least certain first.")
        done = "Everything for review is checked." if batch.for_review else "Nothing needs a review."
        _queue(tab, run, batch.unchecked(batch.for_review), done)
    elif view == AUDIT:
        _audit(tab, run, hint)
    elif view == STRANGERS:
        hint.caption("Images that are like each other, and unlike every class.")
        show_strangers(tab, run)
    else:
        hint.caption("A number key corrects the image under the mouse. A click shows where its evidence lies.")
        show_images(tab, run)


def _offer_refit(tab: Tab, run: Run) -> None:
    state, name = tab.work.classify, Path(run.spec.model).stem
    if earlier := state.earlier.get(name):
        with st.popover("Compare with the earlier one"), st.form("earlier", border=False, width=420):
            st.markdown("That takes other labelled images, which neither classifier has learned from.")
            st.text_input("Other labelled images", key="compared-on", placeholder="A folder or a zip")
            st.form_submit_button("Compare", type="primary", on_click=tab.guarded(_evaluate), args=[tab, name, earlier])
    if not (count := run.batch.unlearned):
        return
    why = "Saves a new classifier and applies it. This one stays as it is."
    if st.button(f"Fit again with {counted(count, 'label')}", key="refit", help=why, disabled=bool(state.fitting)):
        spec = RefitSpec(run.spec.model, review_column(run.model.info), seed=tab.launch.seed)
        start_fit(tab, run.dataset, spec, f"{name.partition(_REFIT)[0]}{_REFIT}")
        st.rerun()


def _evaluate(tab: Tab, model: str, against: str) -> None:
    if not (data := typed_path(st.session_state["compared-on"])):
        raise UserError("Name a folder or a zip of labelled images. Without any, an audit gives this batch's accuracy.")
    state = tab.work.evaluate
    state.model, state.against, state.data = model, against, data
    tab.go("Evaluate")


def _audit(tab: Tab, run: Run, hint: DeltaGenerator) -> None:
    batch, state = run.batch, tab.work.classify
    sample = batch.audit_sample(audit_size(tab))
    left = batch.unchecked(sample)
    which = "accepted images" if batch.audits_accepted else "images"
    progress = f"{len(sample) - len(left):,} of {len(sample):,} checked"
    hint.caption(f"A random sample of the {which} gives this batch's real accuracy: {progress}.")
    _queue(tab, run, left, "The audit is done." if sample else "These are all training images, which test nothing.")
    if not left and len(batch.audit_sample(len(sample) + 1)) > len(sample):
        more = [state, "audits", state.audits + 1]
        st.button(f"Check {AUDIT_SIZE} more, for a narrower interval", on_click=setattr, args=more)


def _queue(tab: Tab, run: Run, ids: list[str], done: str) -> None:
    """Draw the first of `ids` large. Each answer names its image, so none lands on another after a change."""
    dataset, batch = run.dataset, run.batch

    def handle(event: Event) -> None:
        if event.action == "undo":
            run.edits.undo()
        else:
            run.label(event.name, dataset.ids[event.rows])

    reasons = batch.predictions.set_index("id")[REASON]
    tiles = [
        asdict(Tile(id_, batch.answers[id_], note=reasons[id_])) | {"row": dataset.row_of[id_]} for id_ in ids[:_SENT]
    ]
    data = {
        "sections": [{"tiles": tiles}],
        "keys": batch.classes,
        "styles": [run.styles[name] for name in batch.classes],
        "can_undo": run.edits.now().can_undo,
        "done": done,
    }
    mount(("queue",), "review-queue", source_of(dataset) | data, handle)
