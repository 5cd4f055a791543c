"""Assign and mend labels."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import streamlit as st

from fsl_app.loading import GUESSES_VIEW, edits_of, embeddings_of, read
from fsl_app.pages.use.label_guesses import PAGE, by_name, export, predictions, typed_names
from fsl_app.state import BY_NAME, Tab
from fsl_app.widgets.controls import entry, field, pick_class, pick_name, switch
from fsl_app.widgets.detail import detail_dialog
from fsl_app.widgets.display import centred_row, control_row, download, safe
from fsl_app.widgets.grid import Section, Tile, image_sections, paged
from fsl_app.widgets.notices import show_errors
from fsl_app.widgets.search import search_menu, search_results
from fsl_core.base.errors import UserError
from fsl_core.data.dataset import Dataset
from fsl_core.data.summary import class_counts
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.figures.palette import class_styles
from fsl_core.workspace.identities import displaced_by
from fsl_core.workspace.labels import EditsNow, LabelEdits
from fsl_core.workspace.suggestions import next_batch

_NONE = "(no label)"
_KEYS = 9


def show(tab: Tab) -> None:
    """Draw the choice of labelling and class, and a grid in which a click or a number key labels an image."""
    embeddings, edits = embeddings_of(tab), edits_of(tab)
    dataset, state, now = embeddings.dataset, tab.work.label, edits.now()
    with control_row():
        default, tip = tab.task(dataset) or "label", "Type a name to start a new one."
        labelling = pick_name("Labelling", field(state, "column"), list(dataset.labels), default, width=160, help=tip)
        column = labelling.value or default
        classes = list(dataset.counts(column)) if column in dataset.labels else []
        offered = list(dict.fromkeys([*classes, *typed_names(tab, column)]))
        active = pick_class(entry("label-class", state.active, column), [*offered, _NONE] if offered else [])
        views = [
            "Suggested",
            *[BY_NAME] * dataset.has_images,
            "Predictions",
            GUESSES_VIEW,
            "Selection",
            "This class",
            "All",
        ]
        is_done = classes and column not in state.batches and len(dataset.classes_of(column)) == len(dataset)
        view = switch(field(state, "view"), views, "Show", visible=True, default="All" if is_done else None)
        st.button("Undo", icon=":material/undo:", on_click=tab.guarded(edits.undo), disabled=not now.can_undo)
        st.button("Redo", icon=":material/redo:", on_click=tab.guarded(edits.redo), disabled=not now.can_redo)
    labelled = dataset.classes_of(column) if classes else {}
    counts = f": {safe(class_counts(dataset, column))}" if classes else ""
    guesses = {id_: labelled[id_] for id_ in dataset.ids[dataset.guessed(column)]}
    of_model = (
        f" A model guessed {len(guesses):,} of them, which no figure uses until you confirm them." if guesses else ""
    )
    with centred_row():
        st.caption(f"{len(labelled):,} of {len(dataset):,} images are labelled{counts}.{of_model}")
        download(
            "Export labels",
            export(edits),
            "labels.csv",
            help=f"Those of all {len(dataset.whole):,} images, whatever the filter." if dataset.spec.where else None,
        )
    with st.container():
        _offer_displaced_labels(tab, edits, now)
        if not active.value and view not in (GUESSES_VIEW, BY_NAME) and not tab.work.search.is_open:
            st.info("Type or choose a class above; then a click on an image gives it that class.")

    def assign(ids: list[str]) -> None:
        if (labelling.now() or default) != column or not (name := active.now()):
            raise UserError("No label was given. Type or choose a class first.")
        edits.assign(column, dict.fromkeys(ids, "" if name == _NONE else name))

    def give(name: str, ids: list[str]) -> None:
        if (labelling.now() or default) == column:
            edits.assign(column, dict.fromkeys(ids, name))

    these = [id_ for id_, name in labelled.items() if name == active.value and id_ not in guesses]
    if view != BY_NAME or tab.work.search.is_open:
        action = f"Label the hits: {safe(active.value)}" if active.value else "Label the hits"
        search_menu(tab, dataset, these, "those of the class above")
        search_results(tab, embeddings, action, assign, column)

    # A class keeps its key for as long as the data is open, whatever classes come and go.
    numbered = list(dict.fromkeys([*tab.transient.class_keys.get(column, ()), *offered]))
    tab.transient.class_keys[column] = numbered
    keys = {name: partial(give, name) for name in numbered[:_KEYS]}
    legend = " · ".join(f"**{number}** {safe(name)}" for number, name in enumerate(keys, 1)) or "no class yet"
    st.caption(f"A number key labels the image under the mouse, or labels the focused one and moves on: {legend}")
    sections = partial(
        image_sections,
        dataset,
        key="label-grid",
        on_pick=assign,
        size=112,
        drag=True,
        details=True,
        keys=keys,
        label=column,
    )

    def grid(tiles: Sequence[Tile], **options: Any) -> None:
        sections([Section("", tiles)], **options)

    with show_errors():
        if view == "Predictions":
            predictions(tab, dataset, edits, column, labelled, sections)
        elif view == BY_NAME:
            by_name(tab, embeddings, edits, column, labelled, sections)
        elif view == GUESSES_VIEW:
            _guesses(tab, dataset, edits, column, guesses, grid)
        else:
            ids = (
                _suggested(tab, embeddings, column, labelled)
                if view == "Suggested"
                else _listed(tab, dataset, view, labelled, active.value)
            )
            styles, above = class_styles(dataset, column), st.container()
            tiles = [
                Tile(id_, labelled.get(id_, "\u00a0"), styles[labelled.get(id_, "")])
                for id_ in paged(ids, "label", PAGE)
            ]
            with above:
                grid(tiles)
    detail_dialog(tab, embeddings)


def _offer_displaced_labels(tab: Tab, edits: LabelEdits, now: EditsNow) -> None:
    if not now.labels:
        displaced = displaced_by(read(tab, tab.data)[1], tab.settings)
        for other in (other for other in displaced if edits.adoptable(other.key)):
            with centred_row():
                st.info("Other images were labelled at this path. Their labels are kept, and are not used on these.")
                st.button("Use them by file name", key=other.key, on_click=tab.guarded(edits.adopt), args=[other.key])


def _listed(tab: Tab, dataset: Dataset, view: str, labelled: dict[str, str], active: str | None) -> list[str]:
    if view == "All":
        return dataset.ids.tolist()
    if view == "Selection":
        ids = [id_ for id_ in tab.work.selection if id_ in dataset.row_of]
        hint = "Select images on the Explore page, and they appear here."
    else:
        ids = [id_ for id_, name in labelled.items() if name == active]
        hint = "No image has this class yet."
    if not ids:
        st.info(hint)
    return ids


def _suggested(tab: Tab, embeddings: Embeddings, column: str, labelled: dict[str, str]) -> list[str]:
    """The ids of the suggested batch, which stays as it is while it is being labelled."""
    batches = tab.work.label.batches
    if len(labelled) == len(embeddings.dataset) and column not in batches:
        st.info("Every image has a label here. Choose All to mend some, or type a new labelling to start another.")
        return []
    with centred_row():
        again = st.button("Next batch", icon=":material/skip_next:")
        st.caption("A varied first batch; after that, the images about which your labels leave most doubt.")
    if again or column not in batches:
        with st.spinner("Choosing images"):
            batches[column] = next_batch(embeddings, column, tab.fresh_seed() if again else tab.launch.seed)
    return batches[column]


def _guesses(
    tab: Tab, dataset: Dataset, edits: LabelEdits, column: str, guesses: dict[str, str], grid: Callable[..., None]
) -> None:
    """Draw the labels that are a model's guesses, to be confirmed by a click or by the page."""
    if not guesses:
        st.info("No label here is a model's guess.")
        return

    def confirm(ids: Sequence[str]) -> None:
        edits.confirm(column, {id_: guesses[id_] for id_ in ids if id_ in guesses})

    bar, above = centred_row(), st.container()
    page = paged(sorted(guesses, key=guesses.__getitem__), "unconfirmed", PAGE)
    with bar:
        st.button("Confirm this page", type="primary", on_click=tab.guarded(confirm), args=[page])
        st.button(f"Confirm all {len(guesses):,}", on_click=tab.guarded(confirm), args=[list(guesses)])
        st.caption("Confirm only what you have looked at. A click confirms one, and a number key mends it.")
    styles = class_styles(dataset, column)
    with above:
        grid([Tile(id_, guesses[id_], styles[guesses[id_]]) for id_ in page], on_pick=confirm)
