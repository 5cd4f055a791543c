"""Assign and mend labels."""

from collections.abc import Sequence

import numpy as np
import streamlit as st

from fsl_app.launch import LAUNCH
from fsl_app.loading import embeddings_of
from fsl_app.memo import Memo
from fsl_app.state import Tab
from fsl_app.widgets.controls import pick_name, switch, task_of
from fsl_app.widgets.detail import detail_dialog
from fsl_app.widgets.grid import Pick, Tile, image_grid, paged
from fsl_app.widgets.text import safe
from fsl_core.classifier.suggest import guesses, suggest
from fsl_core.embeddings.embed import Embeddings
from fsl_core.errors import listing
from fsl_core.figures.palette import class_styles
from fsl_core.figures.text import to_csv
from fsl_core.workspace.labels import LabelEdits, label_table

HINT = "Type a class, then click or drag over its images. Labels are kept apart from your files."
_NONE = "(no label)"
_BATCH = 20
_GUESSES: Memo[dict[str, tuple[str, float]]] = Memo(2)


def show(tab: Tab) -> None:
    embeddings = embeddings_of(tab)
    dataset, edits = embeddings.dataset, LabelEdits(embeddings.dataset)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        column = pick_name(
            tab,
            "Labelling",
            "label-column",
            list(dataset.labels),
            task_of(tab, dataset) or "label",
            width=160,
            help="Type a name to start a new one.",
        )
        assert column
        counts = dataset.counts(column) if column in dataset.labels else {}
        active = pick_name(
            tab,
            "Class",
            f"label-class:{column}",
            [*counts, *[_NONE] * bool(counts)],
            None,
            width=190,
            placeholder="Type a name",
            help="Type a new name to make up a class.",
        )
        view = switch(
            tab, "label-view", ["Suggested", "Predictions", "Selection", "This class", "All"], "Show", visible=True
        )
        done, undone = edits.counts()
        st.button("Undo", icon=":material/undo:", on_click=edits.step, args=[1], disabled=not done)
        st.button("Redo", icon=":material/redo:", on_click=edits.step, args=[-1], disabled=not undone)
        st.download_button(
            "Export labels",
            lambda: to_csv(label_table(dataset)),
            "labels.csv",
            icon=":material/download:",
            on_click="ignore",
        )
    labelled = dataset.classes_of(column) if counts else {}
    st.caption(
        f"{len(labelled):,} of {len(dataset):,} images are labelled"
        + (f": {safe(listing(f'{k} ({n})' for k, n in counts.items()))}." if counts else ".")
    )

    def assign(ids: list[str]) -> None:
        if active:
            edits.assign(column, dict.fromkeys(ids, "" if active == _NONE else active))

    if not active:
        st.info("Type or choose a class above; then a click on an image gives it that class.")
    styles = class_styles(dataset, column)
    if view == "Predictions":
        _predictions(embeddings, edits, column, labelled, assign)
    else:
        if view == "Suggested":
            ids: Sequence[str] = _suggested(tab, embeddings, column, len(labelled))
        elif view == "Selection":
            ids = [id_ for id_ in tab.work.get("selection", []) if id_ in dataset.row_of]
        else:
            ids = dataset.ids.tolist() if view == "All" else [id_ for id_, name in labelled.items() if name == active]
        if not ids and view != "Suggested":
            st.info(
                "Select images on the Explore page, and they appear here."
                if view == "Selection"
                else "No image has this class yet."
            )
        slot = st.container()
        tiles = [
            Tile(id_, labelled.get(id_, "\u00a0"), styles[labelled.get(id_, "")]) for id_ in paged(ids, "label", 30)
        ]
        with slot:
            image_grid(dataset, tiles, key="label-grid", on_pick=assign, size=112, drag=True, details=True)
    detail_dialog(tab, embeddings)


def _suggested(tab: Tab, embeddings: Embeddings, column: str, labelled: int) -> list[str]:
    """The batch stays as it is while it is being labelled."""
    dataset, key = embeddings.dataset, f"batch:{column}"
    if labelled == len(dataset) and key not in tab.work:
        st.info("Every image has a label here. Choose All to mend some, or type a new labelling to start another.")
        return []
    with st.container(horizontal=True, vertical_alignment="center"):
        again = st.button("Next batch", icon=":material/skip_next:")
        st.caption("A varied first batch; after that, the images about which your labels leave most doubt.")
    if again or key not in tab.work:
        codes = dataset.codes(column)[1] if column in dataset.labels else np.full(len(dataset), -1)
        with st.spinner("Choosing images"):
            tab.keep(
                **{
                    key: dataset.ids[
                        suggest(embeddings.vectors, codes, _BATCH, tab.fresh_seed() if again else LAUNCH.seed)
                    ].tolist()
                }
            )
    return list(tab.work[key])


def _predictions(
    embeddings: Embeddings, edits: LabelEdits, column: str, labelled: dict[str, str], assign: Pick
) -> None:
    dataset = embeddings.dataset
    if len(set(labelled.values())) < 2 or len(labelled) == len(dataset):
        st.info("Predictions appear here when two classes have labels and some images have none.")
        return
    guessed = _GUESSES.get((dataset, embeddings.name, column), lambda: guesses(embeddings, column))
    bar, slot, styles = (
        st.container(horizontal=True, vertical_alignment="center"),
        st.container(),
        class_styles(dataset, column),
    )
    page = paged(list(guessed), "guesses", 30)
    with bar:
        st.button(
            "Accept this page",
            type="primary",
            on_click=edits.assign,
            args=[column, {id_: guessed[id_][0] for id_ in page}],
        )
        st.download_button(
            "Export with predictions", lambda: to_csv(label_table(dataset, guessed)), "labels.csv", on_click="ignore"
        )
        st.caption("The least certain come first. Click a wrong one to give it the class above.")
    with slot:
        tiles = [Tile(id_, f"{guessed[id_][0]}?", styles[guessed[id_][0]], f"{guessed[id_][1]:.0%}") for id_ in page]
        image_grid(dataset, tiles, key="label-grid", on_pick=assign, size=112, drag=True, details=True)
