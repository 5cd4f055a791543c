"""The map, with its projection settings and its filter."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any

import numpy as np
import streamlit as st

from fsl_app.routes import array_url
from fsl_app.state import Tab
from fsl_app.widgets.component import mount
from fsl_app.widgets.controls import setting
from fsl_app.widgets.grid import source_of
from fsl_core.data.dataset import Dataset
from fsl_core.embeddings.embed import Embeddings
from fsl_core.episodes.episode import Episode
from fsl_core.figures.palette import class_styles
from fsl_core.geometry.layout import Layout, Projection
from fsl_core.workspace.layouts import best_layout

_SELECTED, _SUPPORT, _QUERY, _HIDDEN = 1, 2, 3, 4  # as in points.js


def projection_settings(tab: Tab, dataset: Dataset) -> None:
    with st.popover("Projection", icon=":material/tune:"):
        default = Projection.suited_to(len(dataset))
        kind = setting(
            tab,
            st.segmented_control,
            "Method",
            "projection",
            default.kind,
            options=["umap", "pca"],
            format_func=str.upper,
            required=True,
        )
        setting(
            tab,
            st.slider,
            "Neighbours",
            "neighbours",
            default.neighbours,
            min_value=3,
            max_value=100,
            disabled=kind == "pca",
            help="More keeps the broad shape; fewer keeps fine clusters.",
        )
        setting(
            tab,
            st.slider,
            "Minimum distance",
            "min_dist",
            default.min_dist,
            min_value=0.0,
            max_value=0.95,
            step=0.05,
            disabled=kind == "pca",
            help="More spreads a cluster's points apart.",
        )


def class_filter(tab: Tab, dataset: Dataset, column: str | None) -> None:
    if column:
        options = [*dataset.codes(column)[0], ""]
        setting(
            tab,
            st.multiselect,
            "Show only",
            f"only:{column}",
            [],
            options=options,
            format_func=lambda name: name or "unlabelled",
            placeholder="All classes",
            width=220,
        )


def _only(tab: Tab, dataset: Dataset, column: str | None) -> list[str]:
    return [
        name for name in tab.work.get(f"only:{column}", []) if column and (not name or name in dataset.codes(column)[0])
    ]


def visible(tab: Tab, dataset: Dataset, column: str | None, among: Sequence[str] | None = None) -> np.ndarray:
    """Whether each image passes the class filter, and is one of `among` if that is given."""
    passing = np.full(len(dataset), among is None)
    passing[dataset.rows(id_ for id_ in among or () if id_ in dataset.row_of)] = True
    if column and (only := _only(tab, dataset, column)):
        names, codes = dataset.codes(column)
        passing &= np.isin(codes, [names.index(name) if name else -1 for name in only])
    return passing


def _pane(dataset: Dataset, layout: Layout, column: str | None, episode: Episode) -> dict[str, Any]:
    known, codes = dataset.codes(column) if column else ((), np.full(len(dataset), -1))
    names, codes = list(dict.fromkeys(["", *known, *episode.classes])), codes + 1
    position = {name: code for code, name in enumerate(names)}
    members = {**episode.support, **episode.queries}
    codes[dataset.rows(members)] = [position[name] for name in members.values()]
    styles, counts = class_styles(dataset, column, episode.classes), np.bincount(codes, minlength=len(names)).tolist()
    classes = [
        {"name": name, "count": count, **styles[name]._asdict()} for name, count in zip(names, counts, strict=True)
    ]
    return {"title": column or "", "codes": array_url(codes[layout.rows].astype(np.int32)), "classes": classes}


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
) -> Layout:
    """One pane for each of `columns`; the first is the filtered one. `on_pick` also learns if Shift was held."""
    dataset, work, episode = embeddings.dataset, tab.work, episode or Episode()
    default = Projection.suited_to(len(dataset))
    wanted = Projection(
        work.get("projection", default.kind),
        work.get("neighbours", default.neighbours),
        work.get("min_dist", default.min_dist),
    )
    layout, coming = best_layout(embeddings, wanted)
    marks = np.zeros(len(dataset), dtype=np.uint8)
    roles: Mapping[int, Any] = {_SELECTED: selection, _SUPPORT: episode.support, _QUERY: episode.queries}
    for mark, ids in roles.items():
        marks[dataset.rows(ids)] = mark
    marks[~visible(tab, dataset, columns[0])] = _HIDDEN
    only = _only(tab, dataset, columns[0])

    def handle(event: dict[str, Any]) -> None:
        if event["action"] == "pick":
            on_pick(dataset.ids[event["rows"]].tolist(), event["add"])
        else:
            tab.keep(**{f"only:{columns[0]}": sorted(set(_only(tab, dataset, columns[0])) ^ {event["name"]})})

    data = source_of(dataset) | {
        "positions": array_url(layout.unit_points()),
        "rows": array_url(layout.rows.astype(np.int32)),
        "marks": array_url(marks[layout.rows]),
        "panes": [_pane(dataset, layout, column, episode) for column in columns],
        "focus": dataset.row_of.get(focus or "", -1),
        "only": only,
        "height": height,
    }
    mount(("points", "map"), key, data, handle)
    st.caption(layout.describe(len(dataset)) + " UMAP is on its way." * bool(coming))
    if coming:
        _rerun_when_done(coming)
    return layout


@st.fragment(run_every=0.5)
def _rerun_when_done(work: Future[Layout]) -> None:
    if work.done():
        st.rerun()
