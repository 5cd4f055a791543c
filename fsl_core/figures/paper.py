"""Charts in Matplotlib, at the width of a paper's column, with no browser."""

import io
import textwrap
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter
from PIL import Image

from fsl_core.figures.charts import MOST_IN_LEGEND, Chart, Curves, Intervals, Matrix, Scatter
from fsl_core.figures.palette import COLOURS, GREY
from fsl_core.figures.text import shortened

WIDTH = 3.5  # inches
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
_DRAWING = threading.Lock()  # Matplotlib's settings are global


@contextmanager
def _page(width: float, height: float) -> Iterator[Figure]:
    settings = {
        "font.size": 7,
        "axes.titlesize": 8,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.linewidth": 0.5,
        "legend.frameon": False,
        "legend.fontsize": 6.5,
        "text.parse_math": False,
        "text.usetex": False,
        "pdf.fonttype": 42,
        "svg.hashsalt": "fewshot",
    }
    with _DRAWING, matplotlib.rc_context(settings), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure((width, height), layout="constrained")


def _saved(page: Figure, kind: str) -> bytes:
    file = io.BytesIO()
    undated = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}  # so that a replay writes the same bytes
    page.savefig(file, format=kind, dpi=300, metadata=undated.get(kind))
    return file.getvalue()


def render(chart: Chart, kind: str) -> bytes:
    """`kind` is png (300 dpi), svg or pdf."""
    title, note = textwrap.wrap(chart.title, 56), textwrap.wrap(chart.note, 76)
    with _page(WIDTH, _height(chart) + 0.13 * len(title) + 0.1 * len(note)) as page:
        axes = page.add_subplot()
        page.suptitle("\n".join(title), fontsize=8)
        if note:
            axes.annotate(
                "\n".join(note),
                (0.02, 0),
                (0, -3),
                (page.transFigure, axes.xaxis.label),
                "offset points",
                va="top",
                fontsize=6,
                color="#555555",
            )
        match chart:
            case Scatter():
                _scatter(axes, chart)
            case Curves():
                _curves(axes, chart)
            case Intervals():
                _intervals(axes, chart)
            case Matrix():
                _matrix(axes, chart)
        return _saved(page, kind)


def _height(chart: Chart) -> float:
    if isinstance(chart, Intervals):
        return 0.6 + 0.2 * len(chart.bars)
    if isinstance(chart, Matrix):
        return min(1.6 + 0.12 * len(chart.names), 3.5)
    return (2.9 if isinstance(chart, Scatter) else 2.2) + 0.07 * min(len(chart.series), MOST_IN_LEGEND)


def _legend(axes: Axes, entries: Sequence[tuple[Artist, str]]) -> None:
    # Labels are passed outright: Matplotlib would drop a class whose name begins with an underscore.
    if 1 < len(entries) <= MOST_IN_LEGEND:
        names = [shortened(name, 26) for _, name in entries]
        columns = 3 if max(map(len, names)) <= 16 else 2
        axes.figure.legend(
            [handle for handle, _ in entries], names, loc="outside lower center", ncols=columns, columnspacing=1
        )


def _scatter(axes: Axes, chart: Scatter) -> None:
    for ends, colour, weight in chart.edges:
        axes.plot(*ends.T, color=colour, linewidth=0.2 + weight, alpha=0.08 + 0.4 * weight, zorder=0)
    entries = []
    for series in chart.series:
        colour = series.style.colour
        (handle,) = axes.plot(
            *series.xy.T,
            linestyle="",
            marker=_MARKERS[series.style.shape],
            markersize=series.size / 2,
            color=colour,
            markerfacecolor="none" if series.hollow else colour,
            markeredgewidth=0.6 * series.hollow,
            rasterized=len(series.xy) > 3000,
        )
        entries += [(handle, series.name)] * series.in_legend
    axes.set(xticks=[], yticks=[])
    axes.set_aspect("equal", "datalim")
    axes.spines[:].set_visible(False)
    _legend(axes, entries)


def _curves(axes: Axes, chart: Curves) -> None:
    entries = []
    for curve in chart.series:
        marker = _MARKERS[curve.style.shape] if chart.ticks else ""
        (handle,) = axes.plot(
            chart.place(curve.x),
            curve.y,
            "--" if curve.dashed else "-",
            color=curve.style.colour,
            marker=marker,
            markersize=3,
            linewidth=1,
        )
        entries.append((handle, curve.name))
        if curve.band:
            axes.fill_between(
                chart.place(curve.x), curve.band[0], curve.band[1], color=curve.style.colour, alpha=0.12, linewidth=0
            )
    axes.set(xlabel=chart.x_label, ylabel=chart.y_label, xscale="log" if chart.log_x else "linear")
    axes.minorticks_off()
    axes.xaxis.set_major_formatter("{x:g}")
    if chart.ticks:
        axes.set_xticks(chart.place(chart.ticks), [f"{x:g}" for x in chart.ticks])
    if chart.share:
        axes.yaxis.set_major_formatter(_PERCENT)
    axes.grid(linewidth=0.3, alpha=0.5)
    _legend(axes, entries)


def _intervals(axes: Axes, chart: Intervals) -> None:
    for row, bar in enumerate(chart.bars):
        for ends, width in (((bar.low, bar.high), 0.9), (bar.inner, 3)):
            if ends:
                axes.plot(ends, [row, row], color=bar.colour, linewidth=width, solid_capstyle="butt")
        axes.plot(bar.value, row, "o", color=bar.colour, markersize=4)
        axes.annotate(chart.text(bar.value), (1, row), (4, 0), ("axes fraction", "data"), "offset points", va="center")
    if chart.reference is not None:
        axes.axvline(chart.reference, color=GREY, linestyle=":", linewidth=0.8)
    axes.set_yticks(
        range(len(chart.bars)), [textwrap.fill(shortened(bar.name, 44), 24) for bar in chart.bars], linespacing=0.9
    )
    axes.set(xlabel=chart.x_label, ylim=(len(chart.bars) - 0.5, -0.5))
    axes.locator_params("x", nbins=5)
    if chart.share:
        axes.xaxis.set_major_formatter(_PERCENT)
    axes.grid(axis="x", linewidth=0.3, alpha=0.5)


def _matrix(axes: Axes, chart: Matrix) -> None:
    names, size, shares = [shortened(name, 18) for name in chart.names], len(chart.names), chart.shares
    axes.imshow(
        shares, vmin=0, vmax=1, cmap=LinearSegmentedColormap.from_list("", ["#F1F5F9", COLOURS[0]]), aspect="auto"
    )
    font = min(7, 130 / size)
    axes.set_xticks(range(size), names, rotation=0 if size <= 3 else 90, fontsize=font)
    axes.set_yticks(range(size), names, fontsize=font)
    axes.set(xlabel="Predicted", ylabel="True")
    for row, column in np.ndindex(size, size) if size <= 8 else ():
        axes.text(
            column,
            row,
            f"{chart.counts[row, column]}",
            ha="center",
            va="center",
            color="white" if shares[row, column] > 0.6 else "black",
        )


def contact_sheet(rows: Mapping[str, Sequence[tuple[Image.Image, str]]], kind: str) -> bytes:
    """Titled rows of images, each with a caption, wrapped at ten."""
    lines = [
        (title if start == 0 else "", row[start : start + 10])
        for title, row in rows.items()
        for start in range(0, len(row), 10)
    ]
    with _page(2 * WIDTH, 0.95 * len(lines)) as page:
        page.set_layout_engine("none")
        for number, (title, line) in enumerate(lines):
            top = 1 - number / len(lines)
            page.text(0.01, top - 0.12 / len(lines), shortened(title, 100), fontsize=8, weight="bold")
            for column, (image, caption) in enumerate(line):
                axes = page.add_axes((0.01 + 0.098 * column, top - 0.85 / len(lines), 0.092, 0.68 / len(lines)))
                axes.imshow(image)
                axes.axis("off")
                axes.text(
                    0.5,
                    -0.04,
                    shortened(caption, 15),
                    transform=axes.transAxes,
                    ha="center",
                    va="top",
                    fontsize=5.5,
                    color=COLOURS[5],
                )
        return _saved(page, kind)
