"""The map, with its projection settings and its filter."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future

import numpy as np
import streamlit as st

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
from fsl_core.figures.palette import class_styles
from fsl_core.geometry.projection import Projection, ProjectionSpec
from fsl_core.specs.episode import Episode

_SELECTED, _SUPPORT, _QUERY, _HIDDEN = 1, 2, 3, 4  # as in points.js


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
    with st.popover("Projection", icon=":material/tune:"):
        setting(
            st.segmented_control,
            "Method",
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
            width=220,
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
    if column and (only := shown_classes(tab, dataset, column)):
        names, codes = dataset.codes(column)
        shown &= np.isin(codes, [names.index(name) if name else -1 for name in only])
    return shown


def _pane(dataset: Dataset, projection: Projection, column: str | None, episode: Episode) -> Json:
    known, codes = dataset.codes(column) if column else ((), np.full(len(dataset), -1))
    names, codes = list(dict.fromkeys(["", *known, *episode.classes])), codes + 1
    position = {name: code for code, name in enumerate(names)}
    members = episode.classes_by_id
    codes[dataset.rows(members)] = [position[name] for name in members.values()]
    styles, counts = class_styles(dataset, column, episode.classes), np.bincount(codes, minlength=len(names)).tolist()
    classes = [
        {"name": name, "count": count, **styles[name]._asdict()} for name, count in zip(names, counts, strict=True)
    ]
    return {"title": column or "", "codes": array_url(codes[projection.rows].astype(np.int32)), "classes": classes}


def embedding_map(
    tab: Tab,
    embeddings: Embeddings,
    columns: Sequence[str | None],
    *,
    key: str,
    on_pick: Callable[[list[str], bool], object],
    height: int,
    selection: Sequence[str] = (),
    episode: Episode | None = None,
    focus: str | None = None,
) -> Projection:
    """Draw a pane for each of `columns`, filtered by the first. `on_pick` gets the ids and whether Shift was held."""
    dataset, episode = embeddings.dataset, episode or Episode()
    best = projector().best(embeddings, _projection_spec(tab, dataset))
    projection = best.projection
    marks = np.zeros(len(dataset), dtype=np.uint8)
    marks[dataset.rows(selection)] = _SELECTED
    marks[dataset.rows(episode.support)] = _SUPPORT
    marks[dataset.rows(episode.queries)] = _QUERY
    marks[~visible(tab, dataset, columns[0])] = _HIDDEN
    only = shown_classes(tab, dataset, columns[0])

    def handle(event: Event) -> None:
        if event.action == "pick":
            on_pick(dataset.ids[event.rows].tolist(), event.add)
        elif column := columns[0]:
            tab.work.map.only[column] = sorted(set(shown_classes(tab, dataset, column)) ^ {event.name})

    data = source_of(dataset) | {
        "positions": array_url(projection.unit_points()),
        "rows": array_url(projection.rows.astype(np.int32)),
        "marks": array_url(marks[projection.rows]),
        "panes": [_pane(dataset, projection, column, episode) for column in columns],
        "focus": dataset.row_of.get(focus or "", -1),
        "only": only,
        "height": height,
    }
    mount(("points", "map"), key, data, handle)
    caption = projection.describe(len(dataset))
    if best.coming:
        caption += " UMAP is on its way. After an installation, the first takes a minute or two to compile."
    st.caption(safe(f"{caption} {best.problem}"))
    if best.coming:
        _rerun_when_done(best.coming)
    return projection


@st.fragment(run_every=0.5)
def _rerun_when_done(work: Future[Projection]) -> None:
    if work.done():
        st.rerun()
