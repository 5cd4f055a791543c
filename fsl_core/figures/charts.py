"""The kinds of chart, as plain data. `screen` and `printing` draw them."""

from collections.abc import Collection, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace

import numpy as np
import pandas as pd
from PIL import Image

from fsl_core.base.errors import listing
from fsl_core.figures.origin import Origin
from fsl_core.figures.palette import LOOKS, Style

Numbers = Sequence[float] | np.ndarray
MOST_IN_LEGEND = LOOKS  # past this, looks repeat, and a legend no longer tells which class a point has
CROWDED = 3000  # points: more are slow to draw one by one, and large in a vector file
FADED = 0.3  # the opacity of points outside a selection, as in the app's map
MARKERS_ON_CURVE = 8  # enough to tell two curves of one colour apart, without hiding them
_MOST_TICKS = 12  # as many numbers as fit along an axis
_CLOSEST_TICKS = 1 / 15  # of the axis: closer numbers would touch
_LEAST_SPAN = 0.04  # of an axis of percentages, so that equal values get one
_PADDING = 0.06  # of an axis, at each end


def _share_limits(values: Numbers) -> tuple[float, float]:
    """The ends of an axis of percentages. It leaves room for a mark at 0% or 100%, and none for a tick beyond."""
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    widening = max(_LEAST_SPAN - (high - low), 0) / 2
    low, high = max(low - widening, min(low, 0)), min(high + widening, max(high, 1))
    return low - _PADDING * (high - low), high + _PADDING * (high - low)


@dataclass(frozen=True, eq=False)
class PointSeries:
    """One series of a scatter chart."""

    name: str
    xy: np.ndarray  # [point, 2]
    style: Style
    size: float = 6
    _: KW_ONLY
    hollow: bool = False
    outlined: bool = False
    opacity: float = 1
    tags: Sequence[str] = ()
    """What each point is: shown on hover, and given back by a click."""
    in_legend: bool = True
    selected: np.ndarray | None = None
    """Truth values [point], where the chart has a selection. The other points are faded."""
    code: str = ""
    """Written beside each point, where colours and shapes have run out."""

    @property
    def look(self) -> object:
        """A key that is equal for series that look the same."""
        return self.style, self.size, self.hollow, self.outlined, self.opacity, self.code


@dataclass(frozen=True, eq=False)
class Curve:
    """One line, with the low and the high edge of its band."""

    name: str
    x: Numbers
    y: Numbers
    style: Style
    band: tuple[Numbers, Numbers] | None = None
    dashed: bool = False
    mark: str = ""
    """A word or two after the name, which is never cut when the name is shortened."""
    key: str = ""
    """Its name in a CSV, if that is another."""

    @property
    def look(self) -> object:
        """A key that is equal for curves that look the same."""
        return self.style, self.dashed


@dataclass(frozen=True, eq=False)
class _Chart:
    title: str
    _: KW_ONLY
    note: str = ""
    origin: Origin | None = None

    @property
    def _named(self) -> Sequence[PointSeries | Curve]:
        return ()

    @property
    def legend(self) -> Sequence[PointSeries | Curve]:
        """The series that the legend lists."""
        return self._named[:MOST_IN_LEGEND]

    @property
    def caption(self) -> str:
        """The note, and where the legend falls short."""
        sentences, named = [self.note], self._named
        if len(named) > MOST_IN_LEGEND:
            sentences.append(f"The legend lists the first {MOST_IN_LEGEND} of {len(named):,} entries.")
        if len({entry.look for entry in named}) < len(named):
            sentences.append("There are too few looks for all, so some share one; the CSV tells them apart.")
        return " ".join(sentences).strip()


@dataclass(frozen=True, eq=False)
class Edge:
    """A line between two points of a scatter chart."""

    ends: np.ndarray  # [2, 2]
    colour: str
    weight: float
    """From 0 to 1."""

    @property
    def opacity(self) -> float:
        """An opacity at which the lightest edge is just visible, and the heaviest hides no point."""
        return 0.08 + 0.4 * self.weight


@dataclass(frozen=True, eq=False)
class Scatter(_Chart):
    """Points in a plane whose axes mean nothing by themselves."""

    series: Sequence[PointSeries]
    edges: Sequence[Edge] = ()

    @property
    def _named(self) -> Sequence[PointSeries]:
        return [series for series in self.series if series.in_legend]

    def table(self) -> pd.DataFrame:
        """A row for each point."""
        parts = [
            pd.DataFrame({"series": s.name, "id": list(s.tags) or "", "x": s.xy[:, 0], "y": s.xy[:, 1]})
            for s in self.series
            if len(s.xy)
        ]
        return pd.concat(parts)


@dataclass(frozen=True, eq=False)
class Map(_Chart):
    """The same images in each pane, coloured by that pane's labelling."""

    panes: Sequence[Scatter]
    corners: np.ndarray
    """[2, 2]: the least and the greatest x and y of all images, so that a class filter moves no point."""
    images: pd.DataFrame = field(repr=False)

    @property
    def caption(self) -> str:
        """The note, and where a pane's legend falls short."""
        return " ".join([self.note, *(f"{pane.title}: {pane.caption}" for pane in self.panes if pane.caption)])

    def table(self) -> pd.DataFrame:
        """A row for each image that is shown."""
        return self.images


@dataclass(frozen=True, eq=False)
class Curves(_Chart):
    """Lines over a shared x axis."""

    series: Sequence[Curve]
    x_label: str
    y_label: str
    share: bool = True
    """Whether y reads as a percentage."""
    log_x: bool = False
    continuous: bool = False
    """Whether x is a quantity that is drawn to scale, however few its values are."""

    @property
    def _named(self) -> Sequence[Curve]:
        return [curve for curve in self.series if curve.name != self.y_label or len(self.series) > 1]

    @property
    def ticks(self) -> list[float] | None:
        """The x values themselves, where there are few."""
        values = sorted({float(x) for curve in self.series for x in curve.x})
        return values if len(values) <= _MOST_TICKS and not self.continuous else None

    @property
    def numbered_ticks(self) -> list[float]:
        """Those of `ticks` whose numbers have room. On a logarithmic axis, one too near the last is left out."""
        ticks = self.ticks or []
        if not (self.log_x and ticks):
            return ticks
        least_ratio = (ticks[-1] / ticks[0]) ** _CLOSEST_TICKS
        kept = ticks[:1]
        for tick in ticks[1:]:
            if tick >= least_ratio * kept[-1]:
                kept.append(tick)
        return kept

    @property
    def limits(self) -> tuple[float, float] | None:
        """The ends of the y axis, where it reads as a percentage."""
        parts = [part for curve in self.series for part in (curve.y, *(curve.band or ())) if len(part)]
        return _share_limits(np.concatenate(parts)) if self.share and parts else None

    def place(self, x: Numbers) -> list[float]:
        """Where x values are drawn. A few that would crowd, such as 0, 1, 2 and 100, are spaced evenly."""
        ticks = self.ticks
        crowded = ticks and not self.log_x and len(ticks) > 2 and np.diff(ticks).min() < _CLOSEST_TICKS * np.ptp(ticks)
        return np.searchsorted(ticks, x).tolist() if ticks and crowded else list(x)

    def table(self) -> pd.DataFrame:
        """A row for each point of each curve."""
        columns = [
            {"series": c.key or c.name, self.x_label: c.x, self.y_label: c.y}
            | ({"low": c.band[0], "high": c.band[1]} if c.band else {})
            | ({"note": c.mark} if c.mark else {})
            for c in self.series
        ]
        return pd.concat(map(pd.DataFrame, columns))


@dataclass(frozen=True)
class Bar:
    """A value with its interval."""

    name: str
    value: float
    low: float
    high: float
    colour: str
    inner: tuple[float, float] | None = None
    """A narrower interval, drawn thicker."""
    mark: str = ""
    """A word or two under the name, which is never cut when the name is shortened."""
    key: str = ""
    """Its name in a CSV, if that is another."""


@dataclass(frozen=True, eq=False)
class Intervals(_Chart):
    """Named values, one to a row, with a dotted line at `reference`."""

    bars: Sequence[Bar]
    x_label: str
    share: bool = True
    """Whether the values read as percentages."""
    reference: float | None = None

    @property
    def limits(self) -> tuple[float, float] | None:
        """The ends of the x axis, where it reads as a percentage."""
        values = [value for bar in self.bars for value in (bar.value, bar.low, bar.high)]
        if self.reference is not None:
            values.append(self.reference)
        return _share_limits(values) if self.share and values else None

    def text(self, value: float) -> str:
        """A value as the chart writes it."""
        return f"{value:z.1%}" if self.share else f"{value:.3g}"

    def table(self) -> pd.DataFrame:
        """A row for each bar."""
        return pd.DataFrame(
            {"name": b.key or b.name, self.x_label: b.value, "low": b.low, "high": b.high}
            | ({"inner_low": b.inner[0], "inner_high": b.inner[1]} if b.inner else {})
            | ({"note": b.mark} if b.mark else {})
            for b in self.bars
        )


@dataclass(frozen=True, eq=False)
class Matrix(_Chart):
    """A confusion matrix."""

    names: Sequence[str]
    counts: np.ndarray  # [true, predicted]
    totals: np.ndarray | None = None
    """[true]: all of a class's answers, where some named a class that is left out."""

    @property
    def shares(self) -> np.ndarray:
        """[true, predicted]: each count as a share of its class's answers."""
        totals = self.counts.sum(1) if self.totals is None else self.totals
        return self.counts / np.maximum(totals, 1)[:, None]

    def table(self) -> pd.DataFrame:
        """A row for each cell."""
        return pd.DataFrame(
            {"true": true, "predicted": predicted, "count": self.counts[row, column]}
            for row, true in enumerate(self.names)
            for column, predicted in enumerate(self.names)
        )


Chart = Scatter | Map | Curves | Intervals | Matrix


def without_series(chart: Chart, hidden: Collection[int]) -> Chart:
    """The chart without the series at these positions, as its legend has hidden them. One is never emptied."""
    if not isinstance(chart, Curves | Scatter):
        return chart
    drawn: Sequence[Curve | PointSeries] = chart.series
    kept = [series for position, series in enumerate(drawn) if position not in hidden]
    names = [series.name for position, series in enumerate(drawn) if position in hidden]
    if not names or not any(len(series.x if isinstance(series, Curve) else series.xy) for series in kept):
        return chart
    return replace(chart, series=kept, note=f"{chart.note} Hidden: {listing(names)}.".strip())  # type: ignore[arg-type]


@dataclass(frozen=True)
class Photo:
    """An image on a contact sheet, with the class that it was wrongly given, if any."""

    image: Image.Image
    taken_for: str


@dataclass(frozen=True)
class Strip:
    """A class's support or queries on a contact sheet: the first of `total` images."""

    name: str
    role: str
    photos: Sequence[Photo]
    total: int

    @property
    def count(self) -> str:
        """The number of images as text, such as "12" or "40 of 95"."""
        return f"{len(self.photos)} of {self.total:,}" if len(self.photos) < self.total else str(self.total)
