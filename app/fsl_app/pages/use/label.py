"""Assign and mend labels."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

import streamlit as st

from fsl_app.loading import GUESSES_VIEW, edits_of, embeddings_of, read
from fsl_app.pages.use.label_classes import class_buttons, number_keys, rename_menu, tell_of_twin
from fsl_app.pages.use.label_guesses import PAGE, by_name, export, predictions, typed_names
from fsl_app.state import BY_NAME, Tab
from fsl_app.widgets.answer import answer_banner
from fsl_app.widgets.controls import entry, field, pick_class, pick_name, switch
from fsl_app.widgets.detail import detail_dialog
from fsl_app.widgets.display import centred_row, control_row, download, safe
from fsl_app.widgets.grid import Section, Tile, image_sections, paged
from fsl_app.widgets.notices import show_errors
from fsl_app.widgets.search import search_menu, search_results
from fsl_core.base.errors import UserError, counted
from fsl_core.data.cells import class_meant
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.figures.palette import class_styles
from fsl_core.workspace.identities import displaced_by
from fsl_core.workspace.labels import EditsNow, LabelEdits
from fsl_core.workspace.suggestions import next_batch

_NONE = "(no label)"
_IF_EMPTY = {
    "Suggested": "Every image has a label here. Choose All to mend some, or type a new labelling to start another.",
    "Selection": "Select images on the Explore page, and they appear here.",
    "This class": "No image has this class yet.",
}


def show(tab: Tab) -> None:
    """Draw how far the labelling is, its classes, and a grid in which a click or a number key labels an image."""
    embeddings, edits = embeddings_of(tab), edits_of(tab)
    dataset, state, now = embeddings.dataset, tab.work.label, edits.now()
    top, choices, tools = st.container(), control_row(), centred_row()
    with choices:
        default, tip = tab.task(dataset) or "label", "A set of classes for these images. Type a name to start another."
        labelling = pick_name("Labelling", field(state, "column"), list(dataset.labels), default, width=140, help=tip)
        column = class_meant(labelling.value or default, dataset.labels)
        unfiltered = dataset.whole.edited(dataset.spec.edits) if dataset.spec.where else dataset
        sizes = unfiltered.counts(column) if column in unfiltered.labels else {}
        offered = list(dict.fromkeys([*sizes, *typed_names(tab, dataset, column)]))
        typed = pick_class(entry("label-class", state.active, column), [*offered, _NONE] if offered else [])

    def meant(name: str) -> str:
        return name if name in state.distinct else class_meant(name, offered)

    active = meant(typed.value or "")
    classes = [name for name in dict.fromkeys([*offered, active]) if name not in ("", _NONE)]
    keys, styles = number_keys(tab, column, classes), class_styles(dataset, column, classes)
    labelled = dataset.classes_of(column) if sizes else {}
    guesses = {id_: labelled[id_] for id_ in dataset.ids[dataset.guessed(column)]}
    with choices:
        counts = dataset.counts(column) if sizes else {}
        class_buttons(tab, column, {name: counts.get(name, 0) for name in classes}, styles, active)
    with tools:
        view = _pick_view(tab, dataset, column, labelled, guesses)
        these = [id_ for id_, name in labelled.items() if name == active and id_ not in guesses]
        search_menu(tab, dataset, these, "those of the class above")
        st.space("stretch")
        st.button("Undo", icon=":material/undo:", on_click=tab.guarded(edits.undo), disabled=not now.can_undo)
        st.button("Redo", icon=":material/redo:", on_click=tab.guarded(edits.redo), disabled=not now.can_redo)
        rename_menu(tab, edits, column, sizes, active)
    with top:
        has_own_action = view in ("Predictions", GUESSES_VIEW, BY_NAME) or tab.work.search.is_open
        _progress(tab, dataset, edits, column, len(labelled), len(guesses), leads=not has_own_action)
        _offer_displaced_labels(tab, edits, now)
        if typed.value and typed.value != active:
            tell_of_twin(tab, typed.value, active)

    def is_same_labelling() -> bool:
        return class_meant(labelling.now() or default, dataset.labels) == column

    def assign(ids: list[str]) -> None:
        if not is_same_labelling() or not (name := typed.now()):
            raise UserError("No label was given. Type or choose a class first.")
        edits.assign(column, dict.fromkeys(ids, "" if name == _NONE else meant(name)))

    def give(name: str, ids: list[str]) -> None:
        if name not in classes:
            raise UserError(f"No label was given. That key was for '{name}', which is no longer a class.")
        if is_same_labelling():
            edits.assign(column, dict.fromkeys(ids, name))

    search_results(tab, embeddings, f"Label the hits: {safe(active)}" if active else "Label the hits", assign, column)
    hint = centred_row()
    if view not in (GUESSES_VIEW, BY_NAME):
        hint.caption(_how_to_label(active, has_keys=bool(classes)), width="stretch")
    sections = partial(
        image_sections,
        dataset,
        key="label-grid",
        on_pick=assign,
        size=112,
        drag=True,
        details=True,
        keys={name: partial(give, name) for name in keys},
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
            with hint:
                ids = (
                    _suggested(tab, embeddings, column, labelled)
                    if view == "Suggested"
                    else _listed(tab, dataset, view, labelled, active)
                )
                # A class's list shrinks as it is mended, which must not turn the page.
                page = paged(ids, "label", PAGE, of=(column, active) if view == "This class" else None)
            if not ids:
                st.info(_IF_EMPTY[view])
            grid([Tile(id_, labelled.get(id_, "\u00a0"), styles[labelled.get(id_, "")]) for id_ in page])
    detail_dialog(tab, embeddings)


def _progress(
    tab: Tab, dataset: Dataset, edits: LabelEdits, column: str, labelled: int, guessed: int, leads: bool
) -> None:
    """Draw how many images have a label, and the way on, which `leads` unless the view has an action of its own."""

    def assess() -> None:
        tab.work.task = column
        tab.go("Overview")

    of_model = f"A model guessed {guessed:,} of them, which no figure uses until you confirm them." if guessed else ""
    banner = answer_banner(f"{labelled:,} of {counted(len(dataset), 'image')} labelled", of_model)
    banner.text.progress(labelled / len(dataset))
    with banner.actions:
        filtered = f"Those of all {len(dataset.whole):,} images, whatever the filter." if dataset.spec.where else None
        download("Export labels", export(edits), "labels.csv", help=filtered)
        look: Literal["primary", "secondary"] = "primary" if leads else "secondary"
        st.button("See what these labels give", type=look, on_click=assess, disabled=labelled == guessed)


def _pick_view(tab: Tab, dataset: Dataset, column: str, labelled: dict[str, str], guesses: dict[str, str]) -> str:
    """Choose which images are shown. A view that could show none is on offer only while it is the chosen one."""
    state = tab.work.label
    has_content = {
        "Suggested": True,
        "All": True,
        "This class": True,
        "Selection": bool(tab.work.selection),
        BY_NAME: dataset.has_images,
        "Predictions": True,
        GUESSES_VIEW: bool(guesses),
    }
    views = [view for view, offered in has_content.items() if offered or view == state.view]
    is_done = column not in state.batches and len(labelled) == len(dataset)
    return switch(field(state, "view"), views, "Show", default="All" if is_done else None)


def _how_to_label(active: str, has_keys: bool) -> str:
    if not active:
        click = "Type or choose a class above; then a click on an image gives it that class."
    elif active == _NONE:
        click = "Click an image, or drag over several, to take their labels away."
    else:
        click = f"Click an image, or drag over several, to label them **{safe(active)}**."
    return click + " A number key labels the image under the mouse, or the focused one." * has_keys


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
        return [id_ for id_ in tab.work.selection if id_ in dataset.row_of]
    return [id_ for id_, name in labelled.items() if name == active]


def _suggested(tab: Tab, embeddings: Embeddings, column: str, labelled: dict[str, str]) -> list[str]:
    """The ids of the suggested batch, which stays as it is while it is being labelled."""
    batches = tab.work.label.batches
    if len(labelled) == len(embeddings.dataset) and column not in batches:
        return []
    how = "The first batch is varied. Later ones are the images about which your labels leave most doubt."
    again = st.button("Next batch", icon=":material/skip_next:", help=how)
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
    page = paged(sorted(guesses, key=guesses.__getitem__), "unconfirmed", PAGE, of=column)
    with bar:
        st.button("Confirm this page", type="primary", on_click=tab.guarded(confirm), args=[page])
        st.button(f"Confirm all {len(guesses):,}", on_click=tab.guarded(confirm), args=[list(guesses)])
        st.caption("Confirm only what you have looked at. A click confirms one, and a number key mends it.")
    styles = class_styles(dataset, column)
    with above:
        grid([Tile(id_, guesses[id_], styles[guesses[id_]]) for id_ in page], on_pick=confirm)
