"""See how the encoder arranges the images: a map with a grid beside it, and the shapes of the classes."""

import streamlit as st

from fsl_app.loading import embeddings_of
from fsl_app.pages.understand.explore_shapes import energy, sample_of, subspace_chart
from fsl_app.state import Tab
from fsl_app.widgets.charts import downloads
from fsl_app.widgets.controls import field, needs_labels, pick_against, pick_other, pick_task, setting, switch
from fsl_app.widgets.detail import detail_dialog
from fsl_app.widgets.embedding_map import class_filter, embedding_map, projection_settings, shown_classes, visible
from fsl_app.widgets.grid import Tile, image_grid, paged
from fsl_app.widgets.text import safe
from fsl_core.base.errors import counted
from fsl_core.data.selection import shuffled_ids
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.figures.export import FORMATS, export_chart
from fsl_core.figures.map_chart import MapView, map_chart
from fsl_core.figures.palette import class_styles


def show(tab: Tab) -> None:
    """Draw the map, the energy curves or the subspaces."""
    embeddings = embeddings_of(tab)
    dataset, state, beside = embeddings.dataset, tab.work.explore, None
    with st.container(horizontal=True, vertical_alignment="bottom"):
        view = switch(field(state, "view"), ["Map", "Energy", "Subspaces"])
        task = pick_task(tab, dataset)
        if view == "Map":
            if len(dataset.labels) > 1:
                beside = pick_other(tab, dataset, "Side by side with", field(state, "beside"), "nothing")
            class_filter(tab, dataset, task)
            projection_settings(tab, dataset)
        elif view == "Subspaces" and task:
            against = pick_against(tab, dataset)
            dim = setting(
                st.slider, "Subspace dimension", field(state, "subspace_dim"), 2, min_value=1, max_value=10, width=200
            )
    if view == "Map":
        _map(tab, embeddings, [task, beside] if beside else [task])
    elif task is None or not dataset.counts(task):
        needs_labels(tab)
    elif view == "Energy":
        energy(sample_of(embeddings, task, tab.launch.seed), height=440)
    else:
        subspace_chart(sample_of(embeddings, task, tab.launch.seed), against, dim, height=400)
    detail_dialog(tab, embeddings)


def _map(tab: Tab, embeddings: Embeddings, columns: list[str | None]) -> None:
    dataset, task = embeddings.dataset, columns[0]
    selection = [id_ for id_ in tab.work.selection if id_ in dataset.row_of]
    focus = tab.work.focus

    def pick(ids: list[str], add: bool) -> None:
        tab.work.selection = list(dict.fromkeys([*(tab.work.selection if add else []), *ids]))
        tab.work.focus = ids[0] if len(ids) == 1 else None

    def mark(ids: list[str]) -> None:
        tab.work.focus = ids[0]

    left, right = st.columns([7, 3] if len(columns) > 1 else [3, 2])
    with left:
        projection = embedding_map(
            tab, embeddings, columns, key="map", on_pick=pick, height=430, selection=selection, focus=focus
        )
        view = MapView(columns, shown_classes(tab, dataset, task), selection, focus)
        downloads(
            "map", FORMATS, lambda kind: export_chart(map_chart(embeddings, projection, view), kind), "Download the map"
        )
    with right:
        ids = shuffled_ids(dataset, visible(tab, dataset, task, selection or None))
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(
                f"**{len(ids):,} selected**" if selection else f"**{counted(len(ids), 'image')}**", width="stretch"
            )
            if selection:
                st.button("Clear", type="tertiary", on_click=pick, args=[[], False])
        slot, styles = st.container(), class_styles(dataset, task)
        page = paged(ids, "explore", 16 if len(columns) > 1 else 24)
        names = dataset.labels[task][dataset.rows(page)] if task else [""] * len(page)
        tiles = [Tile(id_, name, styles[name], marked=id_ == focus) for id_, name in zip(page, names, strict=True)]
        with slot:
            image_grid(dataset, tiles, key="selection", on_pick=mark, details=True, size=72)
        if focus in dataset.row_of:
            st.button(
                f"Details of {safe(focus)}",
                icon=":material/open_in_full:",
                type="tertiary",
                on_click=tab.show_detail,
                args=[focus],
            )
