"""The map as a chart, with the panes, the class filter and the selection that the screen has."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fsl_core.base.errors import listing
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.figures.charts import CROWDED, Map, PointSeries, Scatter
from fsl_core.figures.map_colours import Colouring, by_class, by_column
from fsl_core.figures.origin import Origin
from fsl_core.figures.palette import INK, Style
from fsl_core.geometry.projection import Projection


@dataclass(frozen=True)
class MapView:
    """The map's colouring, class filter, selection and focused image."""

    columns: Sequence[str | None]
    """The labelling of each pane."""
    only: Sequence[str] = ()
    """The first labelling's classes that are shown, with "" for the unlabelled. Empty means all."""
    selection: Sequence[str] = ()
    focus: str | None = None
    colouring: Colouring | None = None
    """What colours the first pane in place of its labelling."""
    overlay: Embeddings | None = None
    """Other data, whose rows follow the data's own in the projection."""

    def panes(self, dataset: Dataset, moved: Mapping[str, str] | None = None) -> list[Colouring]:
        """Each pane's colouring, of the data's items and then the overlay's. `moved` is that of `by_class`."""
        first, *others = self.columns
        panes = [self.colouring or by_class(dataset, first, moved)]
        panes += [by_column(dataset, column) for column in others if column]
        if self.overlay is None:
            return panes
        return [pane.with_overlay(self.overlay.dataset.name, len(self.overlay.dataset)) for pane in panes]

    def size(self, dataset: Dataset) -> int:
        """The number of items, with the overlay's."""
        return len(dataset) + (len(self.overlay.dataset) if self.overlay else 0)

    def passing(self, dataset: Dataset) -> np.ndarray:
        """Whether [item] it passes the class filter, as all of the overlay's do."""
        passing = np.ones(self.size(dataset), dtype=bool)
        if self.only and (column := self.columns[0]):
            names, codes = dataset.codes(column)
            passing[: len(dataset)] = np.array([name in self.only for name in (*names, "")])[codes]
        return passing


def map_chart(embeddings: Embeddings, projection: Projection, view: MapView) -> Map:
    """The map as a chart. Images outside the class filter are left out, and those outside a selection faded."""
    dataset, first = embeddings.dataset, view.columns[0]
    passing = view.passing(dataset)[projection.rows]
    drawn = projection.drawn_points()
    rows, points = projection.rows[passing], drawn[passing]
    ids = pd.Series(np.concatenate([dataset.ids, view.overlay.dataset.ids if view.overlay else []])[rows])
    is_own = rows < len(dataset)
    selected, in_focus = ids.isin(view.selection).to_numpy() & is_own, (ids == view.focus).to_numpy() & is_own

    colourings, panes = view.panes(dataset), []
    for colouring in colourings:
        series = _series(colouring, rows, points, ids.to_numpy(), selected if selected.any() else None)
        if in_focus.any():
            series.append(PointSeries(str(view.focus), points[in_focus], Style(INK), 18, hollow=True, in_legend=False))
        panes.append(Scatter(colouring.title, series))

    names = [colouring.names[colouring.codes[rows]] for colouring in colourings]
    images = pd.DataFrame({"series": names[0], "id": ids, "x": points[:, 0], "y": points[:, 1], "selected": selected})
    for number, further in enumerate(names[1:], 2):
        images[f"series_{number}"] = further

    sentences = [projection.describe(view.size(dataset))]
    if len(panes) > 1:
        sentences.append(f"Coloured by {', then by '.join(pane.title for pane in panes)}.")
    if view.overlay:
        sentences.append(f"{view.overlay.dataset.name} is laid over it, and the map was fitted on both.")
    if view.only:
        kept = listing(name or Colouring.blank for name in view.only)
        sentences.append(f"Only {len(rows):,} of {len(projection.rows):,} images are shown, with {first}: {kept}.")
    if selected.any():
        sentences.append(f"Selected: {selected.sum():,}; the rest are faded.")
    if in_focus.any():
        sentences.append(f"The ring is around {view.focus}.")

    title = f"{projection.spec.kind.upper()} of {dataset.name}"
    if panes[0].title:
        title += f" by {' and '.join(pane.title for pane in panes)}"
    corners = np.array([drawn.min(0), drawn.max(0)])
    return Map(title, panes, corners, images, note=" ".join(sentences), origin=Origin.of_embeddings(embeddings))


def _series(
    colouring: Colouring, rows: np.ndarray, points: np.ndarray, ids: np.ndarray, selected: np.ndarray | None
) -> list[PointSeries]:
    codes, names, styles = pd.Series(colouring.codes[rows]), colouring.names, list(colouring.styles.values())
    return [
        PointSeries(
            names[code],
            points[members],
            styles[code],
            5 if len(rows) <= CROWDED else 3,
            tags=ids[members].tolist(),
            selected=None if selected is None else selected[members],
        )
        for code, members in sorted(codes.groupby(codes).indices.items())
    ]
