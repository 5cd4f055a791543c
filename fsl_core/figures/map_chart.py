"""The map as a chart, with the panes, the class filter and the selection that the screen has."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fsl_core.base.errors import listing
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.figures.charts import CROWDED, Map, PointSeries, Scatter
from fsl_core.figures.origin import Origin
from fsl_core.figures.palette import INK, Style, class_styles
from fsl_core.geometry.projection import Projection

_UNLABELLED = "unlabelled"


@dataclass(frozen=True)
class MapView:
    """The map's colouring, class filter, selection and focused image."""

    columns: Sequence[str | None]
    """The labelling that colours each pane."""
    only: Sequence[str] = ()
    """The first pane's classes that are shown, with "" for the unlabelled. Empty means all."""
    selection: Sequence[str] = ()
    focus: str | None = None


def map_chart(embeddings: Embeddings, projection: Projection, view: MapView) -> Map:
    """The map as a chart. Images outside the class filter are left out, and those outside a selection faded."""
    dataset, first = embeddings.dataset, view.columns[0]
    rows, points = projection.rows, projection.points
    if view.only:
        passing = _classes(dataset, first, rows).isin(view.only).to_numpy()
        rows, points = rows[passing], points[passing]
    ids = pd.Series(dataset.ids[rows])
    selected, in_focus = ids.isin(view.selection).to_numpy(), (ids == view.focus).to_numpy()

    panes = []
    for column in view.columns:
        series = _series(dataset, column, rows, points, selected if selected.any() else None)
        if in_focus.any():
            series.append(PointSeries(str(view.focus), points[in_focus], Style(INK), 18, hollow=True, in_legend=False))
        panes.append(Scatter(column or "", series))

    names = [_classes(dataset, column, rows).replace("", _UNLABELLED) for column in view.columns]
    images = pd.DataFrame({"series": names[0], "id": ids, "x": points[:, 0], "y": points[:, 1], "selected": selected})
    for number, further in enumerate(names[1:], 2):
        images[f"series_{number}"] = further

    sentences = [projection.describe(len(dataset))]
    if len(panes) > 1:
        sentences.append(f"Coloured by {', then by '.join(pane.title for pane in panes)}.")
    if view.only:
        kept = listing(name or _UNLABELLED for name in view.only)
        sentences.append(f"Only {len(rows):,} of {len(projection.rows):,} images are shown, with {first}: {kept}.")
    if selected.any():
        sentences.append(f"Selected: {selected.sum():,}; the rest are faded.")
    if in_focus.any():
        sentences.append(f"The ring is around {view.focus}.")

    title = f"{projection.spec.kind.upper()} of {dataset.name}"
    if first:
        title += f" by {' and '.join(pane.title for pane in panes)}"
    corners = np.array([projection.points.min(0), projection.points.max(0)])
    return Map(title, panes, corners, images, note=" ".join(sentences), origin=Origin.of_embeddings(embeddings))


def _classes(dataset: Dataset, column: str | None, rows: np.ndarray) -> pd.Series:
    return pd.Series(dataset.labels[column][rows] if column else "", index=range(len(rows)), dtype=object)


def _series(
    dataset: Dataset, column: str | None, rows: np.ndarray, points: np.ndarray, selected: np.ndarray | None
) -> list[PointSeries]:
    names, styles = _classes(dataset, column, rows), class_styles(dataset, column)
    return [
        PointSeries(
            name or _UNLABELLED,
            points[members],
            styles[name],
            5 if len(rows) <= CROWDED else 3,
            tags=dataset.ids[rows[members]].tolist(),
            selected=None if selected is None else selected[members],
        )
        for name, members in sorted(names.groupby(names).indices.items())
    ]
