"""Charts in Matplotlib, with no browser. A page is a paper's column wide, and grows to hold its names."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter

from fsl_core.figures.charts import (
    CROWDED,
    FADED,
    MARKERS_ON_CURVE,
    Chart,
    Curve,
    Curves,
    Intervals,
    Map,
    Matrix,
    PointSeries,
    Scatter,
)
from fsl_core.figures.palette import COLOURS, GREY, INK, PALE
from fsl_core.figures.printing.page import (
    COLUMN,
    MARGIN,
    SMALL,
    TEXT,
    TITLE,
    caption_lines,
    drawing,
    labels,
    legible,
    saved,
    text_height,
    widest,
    wrapped,
    write_caption,
)
from fsl_core.figures.text import with_mark

_MARKERS = {
    "circle": "o",
    "square": "s",
    "triangle-up": "^",
    "diamond": "D",
    "cross": "P",
    "triangle-down": "v",
    "x": "X",
    "star": "*",
}
_PERCENT = FuncFormatter(lambda value, _: f"{round(100 * value, 6):g}%")
_LONG_LEGEND = 60  # entries: more would make one column's legend taller than its chart, so the page takes two
_MANY_CODES = 40  # points with a code beside them: in one column, more would cover each other
_LEGEND_NAME = 26  # characters: two such names fit side by side in a column
_LEGEND_KEY = 0.3  # inches: an entry's symbol and the gaps around it
_LEGEND_SPACING = 0.3  # font sizes between entries
_LEGEND_LINE = 1.15  # an entry's height in lines, with that spacing
_LEGEND_MARKER = 4  # points: the least at which the shapes can be told apart
_BAR_NAME, _BAR_NAME_WIDTH = 44, 24  # characters, in all and on a line: that leaves the bars half of the page
_MATRIX_NAME = 22  # characters: leaves the cells half of the page
_MOST_COUNTED = 8  # classes whose cells have room for a count
# Inches that a plot needs to be read, and that an axis's title and ticks take.
_CURVES_HEIGHT, _MATRIX_SIDE, _AXIS = 2.2, 1.7, 0.45
_SCATTER_ASPECT = 0.8  # height to width, about that of the map on the screen


@dataclass(frozen=True)
class _Legend:
    """A legend's layout. It is made before the page, whose height depends on it."""

    handles: list[Line2D]
    names: list[str]
    columns: int

    @classmethod
    def of(cls, chart: Chart, width: float) -> "_Legend":
        entries = chart.legend
        short = labels((entry.name for entry in entries), _LEGEND_NAME)
        names = [with_mark(short[entry.name], entry.mark if isinstance(entry, Curve) else "") for entry in entries]
        columns = int((width - 2 * MARGIN) / (widest(names, SMALL) + _LEGEND_KEY))
        return cls([_key(entry) for entry in entries], names, max(columns, 1))

    @property
    def height(self) -> float:
        return text_height(_LEGEND_LINE * math.ceil(len(self.names) / self.columns), SMALL) + MARGIN

    def draw(self, page: Figure, centre: float, top: float) -> None:
        """Add it to the page. The labels are passed, or Matplotlib would drop those that start with `_`."""
        if self.names:
            page.legend(
                self.handles,
                self.names,
                loc="upper center",
                bbox_to_anchor=(centre, top),
                ncols=self.columns,
                columnspacing=1,
                handlelength=1.6,
                handletextpad=0.5,
                labelspacing=_LEGEND_SPACING,
                borderaxespad=0,
            )


def render(chart: Chart, caption: str, kind: str) -> bytes:
    """The chart as a png, svg or pdf file."""
    with drawing():
        return saved(draw(chart, caption), kind)


def draw(chart: Chart, caption: str) -> Figure:
    """The page. From the top: the title, the panes side by side, each one's legend, and the caption."""
    panes: Sequence[Chart] = chart.panes if isinstance(chart, Map) else [chart]
    pane_width, plot_height = max(map(_size, panes))
    width = pane_width * len(panes)
    title, notes = wrapped(chart.title, TITLE, width), caption_lines(caption, width)
    legends = [_Legend.of(pane, pane_width) for pane in panes]
    below = max(legend.height for legend in legends) + text_height(len(notes), SMALL) + MARGIN
    height = below + plot_height + text_height(len(title), TITLE) + MARGIN

    page = Figure((width, height))
    page.set_layout_engine("constrained", rect=(0, below / height, 1, plot_height / height))
    page.text(0.5, 1 - MARGIN / height, "\n".join(title), fontsize=TITLE, ha="center", va="top")
    write_caption(page, notes, MARGIN + text_height(len(notes), SMALL))
    for number, (pane, legend) in enumerate(zip(panes, legends, strict=True)):
        axes = page.add_subplot(1, len(panes), number + 1)
        match pane:
            case Scatter():
                _scatter(axes, pane)
            case Curves():
                _curves(axes, pane)
            case Intervals():
                _intervals(axes, pane)
            case Matrix():
                _matrix(axes, pane)
        if isinstance(chart, Map):
            axes.update_datalim(chart.corners)
            axes.set_title("\n".join(wrapped(pane.title, TEXT, pane_width)) if len(panes) > 1 else "")
        legend.draw(page, (number + 0.5) / len(panes), below / height)
    return page


def _size(chart: Chart) -> tuple[float, float]:
    """The plot's width and height in inches, with its axes."""
    if isinstance(chart, Intervals):
        lines = max((name.count("\n") + 1 for name in _bar_names(chart)), default=1)
        return COLUMN, _AXIS + len(chart.bars) * text_height(lines + 0.6, TEXT)
    if isinstance(chart, Matrix):
        names = _matrix_names(chart)
        side, name_width = max(_MATRIX_SIDE, text_height(len(names), TEXT)), widest(names, TEXT)
        return max(COLUMN, side + name_width + _AXIS), side + _AXIS + (name_width if _upright(names) else 0)
    coded = sum(len(series.xy) for series in chart.series if series.code) if isinstance(chart, Scatter) else 0
    width = COLUMN if len(chart.legend) <= _LONG_LEGEND and coded <= _MANY_CODES else 2 * COLUMN
    return width, _CURVES_HEIGHT if isinstance(chart, Curves) else _SCATTER_ASPECT * width


def _dots(series: PointSeries, xy: np.ndarray, outlined: bool, opacity: float) -> Line2D:
    colour = series.style.colour
    return Line2D(
        xy[:, 0],
        xy[:, 1],
        linestyle="",
        marker=_MARKERS[series.style.shape],
        markersize=series.size / 2,
        markerfacecolor="none" if series.hollow else colour,
        markeredgecolor=INK if outlined else colour,
        markeredgewidth=0.5 if series.hollow or outlined else 0,
        alpha=opacity,
        zorder=3 if outlined else 2,
    )


def _line(curve: Curve, x: Sequence[float]) -> Line2D:
    return Line2D(
        x,
        np.asarray(curve.y),
        linestyle="--" if curve.dashed else "-",
        color=curve.style.colour,
        marker=_MARKERS[curve.style.shape],
        markersize=3,
        linewidth=1,
    )


def _key(entry: PointSeries | Curve) -> Line2D:
    if isinstance(entry, Curve):
        return _line(entry, list(entry.x))
    key = _dots(entry, np.empty((0, 2)), entry.outlined, entry.opacity)
    key.set_markersize(min(max(key.get_markersize(), _LEGEND_MARKER), SMALL))
    return key


def _scatter(axes: Axes, chart: Scatter) -> None:
    for edge in chart.edges:
        axes.plot(*edge.ends.T, color=edge.colour, linewidth=0.2 + edge.weight, alpha=edge.opacity, zorder=0)
    for series in chart.series:
        if series.selected is None:
            layers = [_dots(series, series.xy, series.outlined, series.opacity)]
        else:
            rest, selected = series.xy[~series.selected], series.xy[series.selected]
            layers = [_dots(series, rest, False, FADED), _dots(series, selected, True, 1)]
        for layer in layers:
            layer.set_rasterized(len(series.xy) > CROWDED)
            axes.add_line(layer)
        for point in series.xy if series.code else ():
            axes.annotate(series.code, point, (3, 2), textcoords="offset points", fontsize=SMALL)
    axes.autoscale()
    axes.set(xticks=[], yticks=[])
    axes.set_aspect("equal", "datalim")
    axes.spines[:].set_visible(False)


def _curves(axes: Axes, chart: Curves) -> None:
    for curve in chart.series:
        x = chart.place(curve.x)
        line = axes.add_line(_line(curve, x))
        if not chart.ticks:
            line.set_markevery(1 / MARKERS_ON_CURVE if chart.legend else [])
        if curve.band:
            axes.fill_between(x, curve.band[0], curve.band[1], color=curve.style.colour, alpha=0.12, linewidth=0)
    axes.set(xlabel=legible(chart.x_label), ylabel=legible(chart.y_label), xscale="log" if chart.log_x else "linear")
    axes.autoscale()
    axes.minorticks_off()
    axes.xaxis.set_major_formatter("{x:g}")
    if ticks := chart.numbered_ticks:
        axes.set_xticks(chart.place(ticks), [f"{x:g}" for x in ticks])
    if chart.share:
        axes.yaxis.set_major_formatter(_PERCENT)
        axes.set_ylim(chart.limits)
    axes.grid(linewidth=0.3, alpha=0.5)


def _bar_names(chart: Intervals) -> list[str]:
    short = labels((bar.name for bar in chart.bars), _BAR_NAME)
    return [textwrap.fill(with_mark(short[bar.name], bar.mark), _BAR_NAME_WIDTH) for bar in chart.bars]


def _intervals(axes: Axes, chart: Intervals) -> None:
    for row, bar in enumerate(chart.bars):
        for ends, width in (((bar.low, bar.high), 0.9), (bar.inner, 3)):
            if ends:
                axes.plot(ends, [row, row], color=bar.colour, linewidth=width, solid_capstyle="butt")
        axes.plot(bar.value, row, "o", color=bar.colour, markersize=4)
        axes.annotate(chart.text(bar.value), (1, row), (4, 0), ("axes fraction", "data"), "offset points", va="center")
    if chart.reference is not None:
        axes.axvline(chart.reference, color=GREY, linestyle=":", linewidth=0.8)
    axes.set_yticks(range(len(chart.bars)), _bar_names(chart), va="center")
    axes.set(xlabel=legible(chart.x_label), ylim=(len(chart.bars) - 0.5, -0.5))
    axes.locator_params("x", nbins=4)
    if chart.share:
        axes.xaxis.set_major_formatter(_PERCENT)
        axes.set_xlim(chart.limits)
    axes.grid(axis="x", linewidth=0.3, alpha=0.5)


def _matrix_names(chart: Matrix) -> list[str]:
    short = labels(chart.names, _MATRIX_NAME)
    return [short[name] for name in chart.names]


def _upright(names: Sequence[str]) -> bool:
    """Whether the columns' names have to be turned to fit."""
    return len(names) * (widest(names, TEXT) + MARGIN) > _MATRIX_SIDE


def _matrix(axes: Axes, chart: Matrix) -> None:
    names, size, shares = _matrix_names(chart), len(chart.names), chart.shares
    axes.imshow(shares, vmin=0, vmax=1, cmap=LinearSegmentedColormap.from_list("", [PALE, COLOURS[0]]), aspect="auto")
    axes.set_xticks(range(size), names, rotation=90 if _upright(names) else 0)
    axes.set_yticks(range(size), names)
    axes.set(xlabel="Predicted", ylabel="True")
    if size <= _MOST_COUNTED:
        for (row, column), count in np.ndenumerate(chart.counts):
            dark = shares[row, column] > 0.6
            axes.text(column, row, str(count), ha="center", va="center", color="white" if dark else "black")
