"""The map, with its projection settings and its filter."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future

import numpy as np
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from fsl_app.background import projector
from fsl_app.routes import array_url
from fsl_app.state import Tab
from fsl_app.widgets.component import Event, mount
from fsl_app.widgets.controls import entry, field, setting
from fsl_app.widgets.display import safe
from fsl_app.widgets.grid import source_of
from fsl_core.base.schema import Json, validated
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.figures.map_chart import MapView
from fsl_core.figures.map_colours import Colouring, cluster_names
from fsl_core.geometry.projection import Projection, ProjectionSpec
from fsl_core.specs.episode import Episode

_SELECTED, _SUPPORT, _QUERY, _HIDDEN = 1, 2, 3, 4  # as in points.js
_FILLING = "max(380px, 100vh - 245px)"  # the window, less the header, the toolbar, the legend and the caption
_STYLE = f"""<style>
.st-key-toolbar :is(.stSelectbox, .stButtonGroup) {{ display: flex; align-items: center; gap: 0.45rem }}
.st-key-toolbar [data-testid=stWidgetLabel] {{ flex: none; gap: 0.2rem; margin: 0 0 0 0.4rem }}
.st-key-toolbar .stSelectbox > div {{ flex: 1; min-width: 0 }}
.st-key-toolbar > :has(.stSelectbox) {{ flex: 1 1 175px; max-width: 270px }}
.st-key-toolbar [data-testid=stPopoverButton] {{ padding-inline: 0.45rem }}
.st-key-beside-map {{ display: block; max-height: calc({_FILLING} - 30px); overflow-y: auto }}
</style>"""


def toolbar() -> DeltaGenerator:
    """The one row of controls above a map, with each label beside its control."""
    st.html(_STYLE)
    return st.container(horizontal=True, vertical_alignment="center", gap="xsmall", key="toolbar")


def beside_map() -> DeltaGenerator:
    """A place that scrolls where it would be taller than the map, on a page with a `toolbar`."""
    return st.container(key="beside-map")


def _projection_spec(tab: Tab, dataset: Dataset) -> ProjectionSpec:
    state, default = tab.work.map, ProjectionSpec.suited_to(len(dataset))
    return validated(
        ProjectionSpec,
        kind=state.projection or default.kind,
        n_neighbors=state.n_neighbors or default.n_neighbors,
        min_dist=default.min_dist if state.min_dist is None else state.min_dist,
    )


def projection_settings(tab: Tab, dataset: Dataset) -> None:
    """Draw the choice of PCA or UMAP, with UMAP's two settings."""
    state, wanted = tab.work.map, _projection_spec(tab, dataset)
    setting(
        st.segmented_control,
        "Projection",
        field(state, "projection"),
        wanted.kind,
        options=["umap", "pca"],
        format_func=str.upper,
        required=True,
    )
    setting(
        st.slider,
        "Neighbours (n_neighbors)",
        field(state, "n_neighbors"),
        wanted.n_neighbors,
        min_value=3,
        max_value=100,
        disabled=wanted.kind == "pca",
        help="More keeps the broad shape; fewer keeps fine clusters.",
    )
    setting(
        st.slider,
        "Minimum distance (min_dist)",
        field(state, "min_dist"),
        wanted.min_dist,
        min_value=0.0,
        max_value=0.95,
        step=0.05,
        disabled=wanted.kind == "pca",
        help="More spreads a cluster's points apart.",
    )


def class_filter(tab: Tab, dataset: Dataset, column: str | None) -> None:
    """Draw the choice of the classes that the map and the grid show."""
    if column:
        setting(
            st.multiselect,
            "Show only",
            entry("only", tab.work.map.only, column),
            [],
            options=[*dataset.codes(column)[0], ""],
            format_func=lambda name: name or "unlabelled",
            placeholder="All classes",
        )


def shown_classes(tab: Tab, dataset: Dataset, column: str | None) -> list[str]:
    """The class filter, without classes that the data no longer has. Empty means all."""
    if column is None:
        return []
    return [name for name in tab.work.map.only.get(column, []) if not name or name in dataset.codes(column)[0]]


def visible(tab: Tab, dataset: Dataset, column: str | None, among: Sequence[str] | None = None) -> np.ndarray:
    """Whether each image passes the class filter, and is one of `among` if that is given."""
    shown = np.full(len(dataset), among is None)
    shown[dataset.rows(id_ for id_ in among or () if id_ in dataset.row_of)] = True
    return shown & MapView([column], shown_classes(tab, dataset, column)).passing(dataset)


def _pane(colouring: Colouring, rows: np.ndarray, points: np.ndarray, shown: np.ndarray) -> Json:
    """A pane's data for the browser. `rows`, `points` and `shown` are [point]."""
    codes, counts = colouring.codes[rows], np.bincount(colouring.codes, minlength=len(colouring.styles)).tolist()
    classes = [
        {"name": name, "text": text, "count": count, **style._asdict()}
        for (name, style), text, count in zip(colouring.styles.items(), colouring.names, counts, strict=True)
    ]
    names = cluster_names(points[shown], codes[shown]) if colouring.names_clusters and shown.any() else []
    return {"title": colouring.title, "codes": array_url(codes.astype(np.int32)), "classes": classes, "names": names}


def embedding_map(
    tab: Tab,
    embeddings: Embeddings,
    view: MapView,
    *,
    key: str,
    on_pick: Callable[[list[str], bool], object],
    height: int | None = None,
    how_to_read: str = "",
    episode: Episode | None = None,
    links: Sequence[tuple[str, str]] = (),
) -> Projection:
    """Draw a pane for each of the view's columns. `on_pick` gets the ids and whether Shift was held.

    Without a `height` it fills the window. Lines join the pairs of ids in `links`.
    What is picked of an overlay becomes Explore's `overlay_selection`.
    """
    dataset, episode, state = embeddings.dataset, episode or Episode(), tab.work.explore
    best = projector().best(embeddings, _projection_spec(tab, dataset), view.overlay)
    projection, panes = best.projection, view.panes(dataset, episode.classes_by_id)
    marks = np.zeros(view.size(dataset), dtype=np.uint8)
    marks[dataset.rows(view.selection)] = _SELECTED
    marks[dataset.rows(episode.support)] = _SUPPORT
    marks[dataset.rows(episode.queries)] = _QUERY
    if view.overlay:
        other = view.overlay.dataset
        marks[len(dataset) + other.rows(id_ for id_ in state.overlay_selection if id_ in other.row_of)] = _SELECTED
    marks[~view.passing(dataset)] = _HIDDEN

    def pick(rows: np.ndarray, add: bool) -> None:
        on_pick(dataset.ids[rows[rows < len(dataset)]].tolist(), add)
        if view.overlay:
            ids = view.overlay.dataset.ids[rows[rows >= len(dataset)] - len(dataset)].tolist()
            state.overlay_selection = list(dict.fromkeys([*(state.overlay_selection if add else []), *ids]))

    def handle(event: Event) -> None:
        column = view.columns[0]
        if event.action == "pick":
            rows = np.array(event.rows, dtype=np.int64)
            pick(rows[rows < len(marks)], event.add)
        elif column and not view.colouring and event.name in ("", *dataset.codes(column)[0]):
            tab.work.map.only[column] = sorted(set(shown_classes(tab, dataset, column)) ^ {event.name})
        elif event.name in panes[0].styles:
            pick(np.flatnonzero(panes[0].codes == list(panes[0].styles).index(event.name)), event.add)

    rows, points = projection.rows, projection.unit_points()
    drawn = [_pane(pane, rows, points, marks[rows] != _HIDDEN) for pane in panes]
    if len(panes) == 1 and not view.colouring:  # the toolbar names the labelling
        drawn[0]["title"] = ""
    data = source_of(dataset) | {
        "positions": array_url(points),
        "rows": array_url(rows.astype(np.int32)),
        "marks": array_url(marks[rows]),
        "panes": drawn,
        "overlay": view.overlay and source_of(view.overlay.dataset) | {"start": len(dataset)},
        "focus": dataset.row_of.get(view.focus or "", -1),
        "links": [dataset.rows(pair).tolist() for pair in links],
        "legend_filters": bool(view.columns[0]) and not view.colouring,
        "only": [] if view.colouring else list(view.only),
        "height": f"{height}px" if height else _FILLING,
    }
    mount(("points", "pictures", "pane", "map"), key, data, handle)
    caption = projection.describe(len(marks))
    if best.coming:
        caption += " UMAP is on its way; the very first takes a minute or two."
    st.caption(safe(f"{how_to_read} {caption} {best.problem}"))
    if best.coming:
        _rerun_when_done(best.coming)
    return projection


@st.fragment(run_every=0.5)
def _rerun_when_done(work: Future[Projection]) -> None:
    if work.done():
        st.rerun()
