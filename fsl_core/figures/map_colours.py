"""The ways to colour the map, for the screen and for exports alike, and where its clusters' names stand."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter, maximum_filter

from fsl_core.base.errors import counted
from fsl_core.data.dataset import Dataset
from fsl_core.figures.palette import BAD, GOOD, GREY, LAID_OVER, RAMP, Style, class_styles, style

_MOST_CATEGORIES = 12  # a column with more different numbers is a measurement
_CONFIDENCES = (0, 0.4, 0.6, 0.8, 0.9, 0.95, 1)
_MOST_GROUPS = 200  # each has an entry in the legend
_GRID = 40  # cells across the map, in which clusters are sought
_MOST_NAMED = 60  # classes: more names than this cannot be read at once
_LEAST_PEAK = 0.5  # of a class's densest place: a fainter cluster gets no name
_LEAST_SHARE = 2 / 3  # of the points at a place, for a class to be named there a second time
_MOST_PEAKS = 3  # names of one class


@dataclass(frozen=True, eq=False)
class Colouring:
    """Each item's category. The first of `styles` is the empty text, for the items that have none."""

    title: str
    styles: Mapping[str, Style]
    codes: np.ndarray  # [item]: positions in `styles`
    blank: str = "unlabelled"
    """What the legend calls the items without a category."""
    names_clusters: bool = False
    found: Mapping[str, str] = field(default_factory=dict)
    """The ids that a finding points out, in the order to look at them, each with a caption."""
    summary: str = ""
    """A heading for those."""

    @property
    def names(self) -> np.ndarray:
        """The categories as the legend calls them."""
        return np.array([name or self.blank for name in self.styles], dtype=object)

    def with_overlay(self, name: str, count: int) -> "Colouring":
        """The colouring with `count` further items, which are a category of their own."""
        while name in self.styles:
            name += " (laid over)"
        codes = np.concatenate([self.codes, np.full(count, len(self.styles))])
        return replace(self, styles={**self.styles, name: LAID_OVER}, codes=codes)


class ClusterName(NamedTuple):
    """The category `code`, written at a place in the map's own units."""

    code: int
    x: float
    y: float


def by_class(dataset: Dataset, column: str | None, moved: Mapping[str, str] | None = None) -> Colouring:
    """By a labelling. The ids in `moved` have the classes that it gives them, as in an episode."""
    moved = moved or {}
    styles = class_styles(dataset, column, moved.values())
    position = {name: code for code, name in enumerate(styles)}
    names, codes = dataset.codes(column) if column else ((), np.full(len(dataset), -1))
    codes = np.array([*(position[name] for name in names), 0])[codes]
    codes[dataset.rows(moved)] = [position[name] for name in moved.values()]
    return Colouring(column or "", styles, codes, names_clusters=True)


def by_column(dataset: Dataset, column: str) -> Colouring:
    """By a labelling that is not the task: a scale if it holds measurements, and otherwise its classes."""
    names, codes = dataset.codes(column)
    numbers = pd.to_numeric(pd.Series(names), errors="coerce").to_numpy(float)
    if len(names) <= _MOST_CATEGORIES or not np.isfinite(numbers).all():
        return by_class(dataset, column)
    values = np.append(numbers, np.nan)[codes]
    spelling = dict(zip(numbers, names, strict=True))
    edges = np.unique(np.quantile(np.unique(numbers), np.linspace(0, 1, len(RAMP) + 1), method="nearest"))
    return _by_scale(column, values, edges, [spelling[edge] for edge in edges], "not given")


def by_outcome(dataset: Dataset, label: str, predictions: Mapping[str, str]) -> Colouring:
    """By whether each id's prediction is its class."""
    predicted = _spread(dataset, predictions, "")
    codes = np.where(predicted == "", 0, np.where(predicted == dataset.labels[label], 1, 2))
    styles = {"": Style(GREY), "right": GOOD, "wrong": BAD}
    wrong = _taken_for(dataset, label, {id_: predictions[id_] for id_ in dataset.ids[codes == 2]})
    summary = f"{len(wrong):,} wrong of {np.count_nonzero(codes):,} tested"
    return Colouring("Right or wrong", styles, codes, "not tested", found=wrong, summary=summary)


def by_confidence(dataset: Dataset, confidences: Mapping[str, float]) -> Colouring:
    """By how sure the classifier was of each id."""
    values = _spread(dataset, confidences, np.nan).astype(float)
    texts = [f"{edge:.0%}" for edge in _CONFIDENCES]
    colouring = _by_scale("Confidence", values, np.array(_CONFIDENCES), texts, "not tested")
    found = {id_: f"{confidences[id_]:.0%} sure" for id_ in sorted(confidences, key=confidences.__getitem__)}
    return replace(colouring, found=found, summary="The least sure first")


def by_suspicion(dataset: Dataset, label: str, suspected: Mapping[str, str]) -> Colouring:
    """The ids whose labels look wrong, in the colour of the class that each looks like."""
    of_classes = class_styles(dataset, label, suspected.values())
    classes = sorted(set(suspected.values()))
    styles = {"": Style(GREY)} | {f"looks like {name}": of_classes[name] for name in classes}
    codes = _spread(dataset, {id_: 1 + classes.index(name) for id_, name in suspected.items()}, 0)
    found = _taken_for(dataset, label, suspected)
    summary = counted(len(found), "suspected label")
    return Colouring("Suspected labels", styles, codes.astype(np.int64), "not suspected", found=found, summary=summary)


def by_group(dataset: Dataset, groups: Sequence[Iterable[str]]) -> Colouring:
    """By the object that several ids show. The `groups` past the limit share a category."""
    numbers = {id_: min(number, _MOST_GROUPS + 1) for number, ids in enumerate(groups, 1) for id_ in ids}
    styles = {"": Style(GREY)} | {f"object {n + 1}": style(n) for n in range(min(len(groups), _MOST_GROUPS))}
    if len(groups) > _MOST_GROUPS:
        styles["smaller groups"] = style(_MOST_GROUPS)
    codes = _spread(dataset, numbers, 0).astype(np.int64)
    found = {id_: f"object {number}" for number, ids in enumerate(groups, 1) for id_ in ids}
    summary = f"{counted(len(groups), 'object')} shot more than once"
    return Colouring("Repeat shots", styles, codes, "shot once", found=found, summary=summary)


def cluster_names(points: np.ndarray, codes: np.ndarray) -> list[ClusterName]:
    """The places where each category is densest, and denser than any other, with the densest first.

    `points` [point, 2] have the categories `codes` [point], of which 0 gets no name.
    """
    sizes = np.bincount(codes)
    named = [code for code in np.argsort(-sizes, kind="stable") if code and sizes[code] > 1][:_MOST_NAMED]
    if not named:
        return []
    cell_size = np.ptp(points, axis=0).max() / (_GRID - 1) or 1.0
    cells = ((points - points.min(0)) / cell_size).round().astype(np.int64)
    counts = np.zeros((len(named), _GRID, _GRID))
    for layer, code in zip(counts, named, strict=True):
        np.add.at(layer, tuple(cells[codes == code].T), 1)
    densities = gaussian_filter(counts, (0, 1.5, 1.5), mode="constant")
    is_peak = (densities == maximum_filter(densities, (1, 13, 13))) & (densities == densities.max(0))
    is_peak &= densities >= _LEAST_PEAK * densities.max((1, 2), keepdims=True)

    found: list[ClusterName] = []
    for layer, *cell in np.argwhere(is_peak)[np.argsort(-densities[is_peak], kind="stable")]:
        earlier = sum(name.code == named[layer] for name in found)
        here = densities[:, cell[0], cell[1]]
        if not earlier or (earlier < _MOST_PEAKS and here[layer] > _LEAST_SHARE * here.sum()):
            found.append(ClusterName(int(named[layer]), *(points.min(0) + cell_size * np.array(cell)).tolist()))
    return found


def _by_scale(title: str, values: np.ndarray, edges: np.ndarray, texts: Sequence[str], blank: str) -> Colouring:
    """By the step between `edges` in which each of `values` [item] lies. `texts` are the edges in words."""
    steps = max(len(edges) - 1, 1)
    colours = [RAMP[place] for place in np.linspace(0, len(RAMP) - 1, steps).round().astype(int)]
    names = [f"{low} to {high}" for low, high in zip(texts, texts[1:] or texts, strict=False)]
    codes = np.where(np.isnan(values), 0, np.searchsorted(edges[1:-1], values, side="right") + 1)
    return Colouring(title, {"": Style(GREY)} | dict(zip(names, map(Style, colours), strict=True)), codes, blank)


def _taken_for(dataset: Dataset, label: str, predictions: Mapping[str, str]) -> dict[str, str]:
    """A caption for each id: its class, and then the one that it was taken for."""
    rows, classes = dataset.row_of, dataset.labels[label]
    return {id_: f"{classes[rows[id_]]} → {name}" for id_, name in predictions.items() if id_ in rows}


def _spread(dataset: Dataset, by_id: Mapping[str, object], missing: object) -> np.ndarray:
    """The values [item] that `by_id` gives, and `missing` for the others."""
    known = {id_: value for id_, value in by_id.items() if id_ in dataset.row_of}
    values = np.full(len(dataset), missing, dtype=object)
    values[dataset.rows(known)] = list(known.values())
    return values
