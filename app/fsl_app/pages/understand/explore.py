"""See how the encoder arranges the images: a map with a grid beside it, and the shapes of the classes."""

import threading
from collections.abc import Sequence
from functools import partial

import streamlit as st
from cachetools import LRUCache, cached
from streamlit.delta_generator import DeltaGenerator

from fsl_app.loading import embeddings_of
from fsl_app.pages.understand.explore_view import colouring_of, overlay_for, pick_colour, pick_overlay
from fsl_app.state import Tab
from fsl_app.widgets.answer import settings_popover
from fsl_app.widgets.charts import downloads, show_chart
from fsl_app.widgets.controls import field, needs_labels, pick_against, pick_other, pick_task, setting, switch
from fsl_app.widgets.detail import detail_dialog
from fsl_app.widgets.display import safe
from fsl_app.widgets.embedding_map import (
    beside_map,
    class_filter,
    embedding_map,
    projection_settings,
    shown_classes,
    toolbar,
    visible,
)
from fsl_app.widgets.fragment import fragment
from fsl_app.widgets.grid import Section, Tile, image_grid, image_sections, paged
from fsl_app.widgets.search import search_menu, search_results
from fsl_core.base.errors import counted
from fsl_core.data.dataset import Dataset
from fsl_core.data.selection import shuffled_ids
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.figures.diagnostic_charts import energy_chart, grassmann_chart
from fsl_core.figures.export import FORMATS, export_chart
from fsl_core.figures.map_chart import MapView, map_chart
from fsl_core.figures.map_colours import by_class
from fsl_core.figures.origin import Origin
from fsl_core.figures.palette import LAID_OVER, class_styles
from fsl_core.studies.diagnose.dimension import LEAST_EACH, energy_curves
from fsl_core.studies.diagnose.sample import Grouping, Sample, grouping_to_show
from fsl_core.studies.diagnose.subspaces import fit_subspaces, least_images

_A_PAGE, _TILE = 40, 80  # images, and pixels


def show(tab: Tab) -> None:
    """Draw the map, the energy curves or the subspaces."""
    embeddings = embeddings_of(tab)
    dataset, state, beside = embeddings.dataset, tab.work.explore, None
    with toolbar():
        view = switch(field(state, "view"), ["Map", "Energy", "Subspaces"])
        task = pick_task(tab, dataset)
        if view == "Map":
            colour = pick_colour(tab, dataset, task)
            overlay = pick_overlay(tab)
            st.space("stretch")
            search_menu(tab, dataset, _selection(tab, dataset), "those that you select on the map")
            with settings_popover(width=340):
                class_filter(tab, dataset, task)
                if len(dataset.labels) > 1:
                    beside = pick_other(tab, dataset, "Side by side with", field(state, "beside"), "nothing")
                projection_settings(tab, dataset)
        elif view == "Subspaces" and task:
            against = pick_against(tab, dataset)
            dim = setting(
                st.slider, "Subspace dimension", field(state, "subspace_dim"), 2, min_value=1, max_value=10, width=200
            )
    if view == "Map":
        _map(tab, embeddings, [task, beside] if beside else [task], colour, overlay)
        return
    if task is None or not dataset.counts(task):
        needs_labels(tab)
    elif view == "Energy":
        show_energy(sample_of(embeddings, task, tab.launch.seed), height=440)
    else:
        show_subspaces(sample_of(embeddings, task, tab.launch.seed), against, dim, height=400)
    detail_dialog(tab, embeddings)


def _selection(tab: Tab, dataset: Dataset) -> list[str]:
    return [id_ for id_ in tab.work.selection if id_ in dataset.row_of]


def _select(tab: Tab, ids: list[str], add: bool = False) -> None:
    tab.work.selection = list(dict.fromkeys([*(tab.work.selection if add else []), *ids]))
    tab.work.focus = ids[0] if len(ids) == 1 else None


def _clear(tab: Tab) -> None:
    _select(tab, [])
    tab.work.explore.overlay_selection = []


def _map(tab: Tab, embeddings: Embeddings, columns: list[str | None], colour: str, overlay_path: str) -> None:
    """Draw a search that is under way, and then the map and its grid, which a selection draws again by themselves."""
    dataset = embeddings.dataset
    search_results(tab, embeddings, "Select the hits", partial(_select, tab))
    with st.container():
        overlay = overlay_for(tab, embeddings, overlay_path)
        colouring, how_to_read = colouring_of(tab, dataset, colour)

    def draw() -> None:
        only = shown_classes(tab, dataset, columns[0])
        view = MapView(columns, only, _selection(tab, dataset), tab.work.focus, colouring, overlay)
        left, right = st.columns([78, 22] if len(columns) > 1 else [69, 31])
        with left:
            projection = embedding_map(
                tab, embeddings, view, key="map", on_pick=partial(_select, tab), how_to_read=how_to_read
            )
        with right:
            footer = _grids(tab, dataset, view)
        with footer:
            make = partial(map_chart, embeddings, projection, view)
            downloads("map", FORMATS, lambda kind: export_chart(make(), kind), "Download")
        detail_dialog(tab, embeddings)

    fragment(tab, draw)


def _listed(tab: Tab, dataset: Dataset, view: MapView, has_selection: bool) -> tuple[list[str], str]:
    """The grid's ids and its heading: the selection, or else what the colouring points out, or else all."""
    shown = visible(tab, dataset, view.columns[0], view.selection if has_selection else None)
    found, summary = (view.colouring.found, view.colouring.summary) if view.colouring else ({}, "")
    first = [id_ for id_ in found if id_ in dataset.row_of and shown[dataset.row_of[id_]]]
    if summary and not has_selection:
        return first, f"{summary}, {len(first):,} shown" if view.only else summary
    ids = list(dict.fromkeys([*first, *shuffled_ids(dataset, shown)]))
    return ids, counted(len(ids), "image")


def _tiles(dataset: Dataset, view: MapView, ids: Sequence[str]) -> list[Tile]:
    """Tiles in the colours of their points."""
    classes = by_class(dataset, view.columns[0])
    colouring = view.colouring or classes
    named = colouring if colouring.names_clusters else classes  # a mark and the name beside it go together
    styles, names, tiles = list(colouring.styles.values()), list(named.styles), []
    for id_, row in zip(ids, dataset.rows(ids), strict=True):
        caption = colouring.found.get(id_, names[named.codes[row]])
        tiles.append(Tile(id_, caption, styles[colouring.codes[row]], marked=id_ == view.focus))
    return tiles


def _grids(tab: Tab, dataset: Dataset, view: MapView) -> DeltaGenerator:
    """Draw the images beside the map. Returns the row below them."""
    other = view.overlay.dataset if view.overlay else None
    laid_over = [id_ for id_ in tab.work.explore.overlay_selection if id_ in other.row_of] if other else []
    has_selection = bool(view.selection or laid_over)
    ids, heading = _listed(tab, dataset, view, has_selection)
    with st.container(horizontal=True, vertical_alignment="center", height=38, border=False, wrap=False):
        if has_selection:
            st.markdown(f"**{len(ids) + len(laid_over):,} selected**", width="stretch")
            if view.focus in dataset.row_of:
                details = partial(tab.show_detail, view.focus)
                st.button("Details", icon=":material/open_in_full:", type="tertiary", on_click=details)
            st.button("Clear", icon=":material/close:", type="tertiary", on_click=_clear, args=[tab])
        else:
            st.markdown(f"**{safe(heading)}**")
    slot = beside_map()
    with (footer := st.container(horizontal=True, vertical_alignment="center", horizontal_alignment="distribute")):
        tiles = _tiles(dataset, view, paged(ids, "explore", _A_PAGE))
    with slot:
        if other and laid_over:
            strangers = [Tile(id_, style=LAID_OVER) for id_ in paged(laid_over, "overlay", _A_PAGE // 2)]
            section = Section(other.name, strangers, counted(len(laid_over), "image"), LAID_OVER)
            image_sections(other, [section], key="overlay", size=_TILE)
        image_grid(
            dataset,
            tiles,
            key="selection",
            on_pick=lambda picked: setattr(tab.work, "focus", picked[0]),
            details=True,
            size=_TILE,
        )
    return footer


@cached(LRUCache(2), lambda embeddings, *rest: (embeddings.dataset, embeddings.identity, *rest), threading.Lock())
def sample_of(embeddings: Embeddings, task: str, seed: int) -> Sample:
    """The sample of labelled images that both views use."""
    return Sample(embeddings.labelled(task), task, seed)


@cached(LRUCache(2), lock=threading.Lock())
def _grouping(sample: Sample, against: str | None) -> Grouping:
    return grouping_to_show(sample, against)


def show_energy(sample: Sample, height: int) -> None:
    """Draw the energy curves, or say what data they need."""
    if details := energy_curves(sample):
        chart = energy_chart(
            details, class_styles(sample.embeddings.dataset, sample.plan.label), Origin.of_embeddings(sample.embeddings)
        )
        show_chart(chart, "energy", height=height)
    else:
        st.info(f"This view needs a class of {LEAST_EACH} images.")


def show_subspaces(sample: Sample, against: str | None, dim: int, height: int) -> None:
    """Draw the subspaces, and below them the images of the one that was clicked."""
    grouping = _grouping(sample, against) if sample.enough else None
    if grouping is None or (found := fit_subspaces(sample, grouping, dim)) is None:
        st.info(
            f"This view needs three pairs of a group and a class with {least_images(dim)} images each, and more "
            f"feature dimensions than {dim}."
        )
        return
    details = found.in_plane()
    styles = class_styles(sample.embeddings.dataset, against, details.subspace_groups)
    chart = grassmann_chart(details, styles, Origin.of_embeddings(sample.embeddings))
    clicked = show_chart(chart, "grassmannian", clickable=True, height=height)
    if clicked is None or clicked.series >= len(found.pairs):
        st.caption("Click a subspace to see its images.")
        return
    pair = found.pairs[clicked.series]
    ids = sample.embeddings.dataset.ids[pair.rows].tolist()
    st.markdown(f"**{safe(pair.group)}, {safe(pair.label)}**: {counted(len(ids), 'image')}")
    tiles = [Tile(id_) for id_ in paged(ids, "subspace", 24)]
    image_grid(sample.embeddings.dataset, tiles, key="subspace-images", details=True, size=72)
