"""The four kinds of chart, as plain data. `screen` and `paper` draw them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fsl_core.figures.palette import Style

Numbers = Sequence[float] | np.ndarray
MOST_IN_LEGEND = 26


@dataclass(frozen=True, eq=False)
class Points:
    name: str
    xy: np.ndarray
    style: Style
    size: float = 6
    hollow: bool = False
    tags: Sequence[str] = ()
    """What each point is: shown on hover, and given back by a click."""
    in_legend: bool = True


@dataclass(frozen=True, eq=False)
class Scatter:
    title: str
    series: Sequence[Points]
    note: str = ""
    edges: Sequence[tuple[np.ndarray, str, float]] = ()
    """Each is two points, a colour and a weight up to 1."""

    def table(self) -> pd.DataFrame:
        parts = [
            pd.DataFrame({"series": s.name, "id": list(s.tags) or "", "x": s.xy[:, 0], "y": s.xy[:, 1]})
            for s in self.series
            if len(s.xy)
        ]
        return pd.concat(parts)


@dataclass(frozen=True, eq=False)
class Curve:
    name: str
    x: Numbers
    y: Numbers
    style: Style
    band: tuple[Numbers, Numbers] | None = None
    dashed: bool = False


@dataclass(frozen=True, eq=False)
class Curves:
    title: str
    series: Sequence[Curve]
    x_label: str
    y_label: str
    note: str = ""
    share: bool = True
    log_x: bool = False

    @property
    def ticks(self) -> list[float] | None:
        """The x values themselves, where there are few."""
        values = sorted({float(x) for curve in self.series for x in curve.x})
        return values if len(values) <= 12 else None

    def place(self, x: Numbers) -> list[float]:
        """Where x values are drawn. A few that would crowd, such as 0, 1, 2 and 100, are spaced evenly."""
        ticks = self.ticks
        crowded = ticks and len(ticks) > 2 and 15 * np.diff(ticks).min() < np.ptp(ticks)
        return np.searchsorted(ticks, x).tolist() if ticks and crowded else list(x)

    def table(self) -> pd.DataFrame:
        columns = [
            {"series": c.name, self.x_label: c.x, self.y_label: c.y}
            | ({"low": c.band[0], "high": c.band[1]} if c.band else {})
            for c in self.series
        ]
        return pd.concat(map(pd.DataFrame, columns))


@dataclass(frozen=True)
class Bar:
    name: str
    value: float
    low: float
    high: float
    colour: str
    inner: tuple[float, float] | None = None
    """A narrower interval, drawn thicker."""


@dataclass(frozen=True, eq=False)
class Intervals:
    title: str
    bars: Sequence[Bar]
    x_label: str
    note: str = ""
    share: bool = True
    reference: float | None = None

    def text(self, value: float) -> str:
        return f"{value:z.1%}" if self.share else f"{value:.3g}"

    def table(self) -> pd.DataFrame:
        return pd.DataFrame(
            {"name": b.name, self.x_label: b.value, "low": b.low, "high": b.high}
            | ({"inner_low": b.inner[0], "inner_high": b.inner[1]} if b.inner else {})
            for b in self.bars
        )


@dataclass(frozen=True, eq=False)
class Matrix:
    title: str
    names: Sequence[str]
    counts: np.ndarray  # [true, predicted]
    note: str = ""

    @property
    def shares(self) -> np.ndarray:
        return self.counts / np.maximum(self.counts.sum(1, keepdims=True), 1)

    def table(self) -> pd.DataFrame:
        return pd.DataFrame(
            {"true": true, "predicted": predicted, "count": self.counts[row, column]}
            for row, true in enumerate(self.names)
            for column, predicted in enumerate(self.names)
        )


Chart = Scatter | Curves | Intervals | Matrix
