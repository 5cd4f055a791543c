"""Charts in Plotly. Plotly reads HTML in every text and TeX between dollar signs, so all text is `escaped`."""

import html
import textwrap
from collections.abc import Iterable

import numpy as np
import plotly.graph_objects as go

from fsl_core.figures.charts import CROWDED, FADED, MARKERS_ON_CURVE, Chart, Curves, Intervals, Map, Matrix, Scatter
from fsl_core.figures.palette import COLOURS, GREY, INK, PALE
from fsl_core.figures.text import printable, short_names, with_mark

# Characters of a name that leave the plot most of half a page.
_LEGEND_NAME, _BAR_NAME, _MATRIX_NAME = 32, 44, 24
_CAPTION_WIDTH = 110  # characters that fit across a laptop's window
_MOST_COUNTED = 10  # classes whose cells have room for a count
_MAP_HEIGHT = 640  # pixels: a map that has the window to itself
_MAP_MARGIN = 0.05  # of a map's extent, so that no point is cut by the edge
_PANE_WIDTH = 0.36  # of the page, for each of two: the first one's legend goes between them


def escaped(text: str) -> str:
    """Escape text so that Plotly shows it literally."""
    return html.escape(printable(text), quote=False).replace("$", "&#36;").replace("%{", "&#37;{")


def _labels(names: Iterable[str], most: int) -> dict[str, str]:
    return {name: escaped(short) for name, short in short_names(names, most).items()}


def figure(chart: Chart) -> go.Figure:
    """The chart without its title and caption, which the app's page sets. A trace's `meta` is its series' position."""
    drawn = go.Figure(layout={"height": 380, "margin": {"l": 10, "r": 10, "t": 10, "b": 10}})
    drawn.update_xaxes(automargin=True).update_yaxes(automargin=True)
    match chart:
        case Map():
            _map(drawn, chart)
        case Scatter():
            _scatter(drawn, chart)
        case Curves():
            _curves(drawn, chart)
        case Intervals():
            _intervals(drawn, chart)
        case Matrix():
            _matrix(drawn, chart)
    return drawn


def standalone(chart: Chart, caption: str) -> go.Figure:
    """The chart with its title and caption, for a file."""
    drawn = figure(chart)
    lines = [line for text in caption.split("\n") for line in textwrap.wrap(printable(text), _CAPTION_WIDTH)]
    top = 60 + 18 * len(lines)
    height = drawn.layout.height + top
    title = {
        "text": escaped(chart.title),
        "subtitle": {"text": "<br>".join(map(escaped, lines))},
        "x": 0.01,
        "yref": "container",
        "yanchor": "top",
        "y": 1 - 16 / height,
    }
    return drawn.update_layout(template="plotly_white", title=title, margin_t=top, height=height)


def _map(drawn: go.Figure, chart: Map) -> None:
    """One or two panes. They zoom together, and each has its legend to its right."""
    margin = _MAP_MARGIN * (np.ptp(chart.corners, axis=0).max() or 1)
    x_range, y_range = (chart.corners.T + np.array([-margin, margin])).tolist()
    width = 1 if len(chart.panes) == 1 else _PANE_WIDTH
    for number, pane in enumerate(chart.panes):
        suffix = str(number + 1) if number else ""
        _points(drawn, pane, suffix)
        left, right = (1 - width, 1) if number else (0, width)
        x_axis = {"visible": False, "range": x_range, "domain": [left, right], "anchor": f"y{suffix}"}
        y_axis = {"visible": False, "range": y_range, "anchor": f"x{suffix}"}
        drawn.update_layout(
            {
                f"xaxis{suffix}": x_axis | ({"matches": "x"} if number else {}),
                f"yaxis{suffix}": y_axis | ({"matches": "y"} if number else {"scaleanchor": "x"}),
                f"legend{suffix}": {"title_text": escaped(pane.title), "x": right + 0.005, "itemsizing": "constant"},
            }
        )
    drawn.update_layout(height=_MAP_HEIGHT, showlegend=True)


def _scatter(drawn: go.Figure, chart: Scatter) -> None:
    for edge in chart.edges:
        drawn.add_scatter(
            x=edge.ends[:, 0],
            y=edge.ends[:, 1],
            mode="lines",
            line={"color": edge.colour, "width": 0.5 + 2.5 * edge.weight},
            opacity=edge.opacity,
            hoverinfo="skip",
            showlegend=False,
        )
    _points(drawn, chart)
    drawn.update_layout(height=460, showlegend=True)
    drawn.update_xaxes(visible=False).update_yaxes(visible=False, scaleanchor="x")


def _points(drawn: go.Figure, chart: Scatter, pane: str = "") -> None:
    """Add a trace for each series. `pane` is the suffix of a further pane's axes and legend in Plotly."""
    trace = go.Scattergl if sum(len(series.xy) for series in chart.series) > CROWDED else go.Scatter
    names = _labels((series.name for series in chart.series), _LEGEND_NAME)
    listed = set(chart.legend)
    traces = []
    for position, series in enumerate(chart.series):
        marker = {
            "color": series.style.colour,
            "size": series.size,
            "symbol": f"{series.style.shape}-open" if series.hollow else series.style.shape,
            "opacity": series.opacity,
            "line": {"color": INK, "width": 1.5} if series.outlined else None,
        }
        x, y = series.xy.T.tolist() if len(series.xy) else ([None], [None])
        selected = None if series.selected is None else np.flatnonzero(series.selected).tolist()
        traces.append(
            trace(
                x=x,
                y=y,
                mode="markers+text" if series.code else "markers",
                marker=marker,
                name=names[series.name],
                meta=position,
                showlegend=series in listed,
                text=series.code or None,
                textposition="top right",
                hovertext=[escaped(tag) for tag in series.tags] or escaped(series.name),
                hoverinfo="text+name" if series.tags else "text",
                hoverlabel_namelength=-1,
                selectedpoints=selected,
                unselected_marker_opacity=0.6 if selected is None else FADED,
                xaxis=f"x{pane}",
                yaxis=f"y{pane}",
                legend=f"legend{pane}",
            )
        )
    drawn.add_traces(traces)


def _curves(drawn: go.Figure, chart: Curves) -> None:
    names = _labels((curve.name for curve in chart.series), _LEGEND_NAME)
    for position, curve in enumerate(chart.series):
        name = with_mark(names[curve.name], escaped(curve.mark))
        x, colour = chart.place(curve.x), curve.style.colour
        if curve.band:
            outline = [*curve.band[0], *curve.band[1][::-1]]
            drawn.add_scatter(
                x=x + x[::-1],
                y=outline,
                fill="toself",
                fillcolor=colour,
                opacity=0.12,
                mode="none",
                hoverinfo="skip",
                showlegend=False,
                legendgroup=name,
            )
        drawn.add_scatter(
            x=x,
            y=list(curve.y),
            name=name,
            meta=position,
            legendgroup=name,
            mode="lines+markers" if chart.ticks or chart.legend else "lines",
            line={"color": colour, "dash": "dash" if curve.dashed else "solid"},
            marker={"symbol": curve.style.shape, "maxdisplayed": 0 if chart.ticks else MARKERS_ON_CURVE},
        )
    drawn.update_xaxes(title=escaped(chart.x_label), type="log" if chart.log_x else "linear")
    if ticks := chart.numbered_ticks:
        drawn.update_xaxes(tickvals=chart.place(ticks), ticktext=[f"{x:g}" for x in ticks])
    elif chart.log_x:
        drawn.update_xaxes(dtick=1)
    drawn.update_yaxes(title=escaped(chart.y_label), range=chart.limits, tickformat=".1~%" if chart.share else None)
    drawn.update_layout(showlegend=bool(chart.legend), legend_tracegroupgap=0)


def _intervals(drawn: go.Figure, chart: Intervals) -> None:
    for row, bar in enumerate(chart.bars):
        for ends, width in (((bar.low, bar.high), 2), (bar.inner, 7)):
            if ends:
                drawn.add_scatter(
                    x=list(ends),
                    y=[row, row],
                    mode="lines",
                    line={"color": bar.colour, "width": width},
                    hoverinfo="skip",
                )
        drawn.add_scatter(
            x=[bar.value],
            y=[row],
            mode="markers+text",
            marker={"color": bar.colour, "size": 10},
            text=chart.text(bar.value),
            textposition="top center",
            cliponaxis=False,
            hoverinfo="text",
            hovertext=f"{escaped(bar.name)}: {chart.text(bar.value)} ({chart.text(bar.low)} to {chart.text(bar.high)})",
        )
    if chart.reference is not None:
        drawn.add_vline(chart.reference, line={"color": GREY, "dash": "dot", "width": 1})
    short = _labels((bar.name for bar in chart.bars), _BAR_NAME)
    names = [with_mark(short[bar.name], escaped(bar.mark), "<br>") for bar in chart.bars]
    drawn.update_yaxes(
        tickvals=list(range(len(names))), ticktext=names, range=[len(names) - 0.5, -0.8], showgrid=False, zeroline=False
    )
    drawn.update_xaxes(
        title=escaped(chart.x_label),
        range=chart.limits,
        tickformat=".1~%" if chart.share else None,
        showgrid=True,
        zeroline=False,
    )
    drawn.update_layout(showlegend=False, height=80 + 36 * len(names))


def _matrix(drawn: go.Figure, chart: Matrix) -> None:
    short, size = _labels(chart.names, _MATRIX_NAME), len(chart.names)
    names, whole = [short[name] for name in chart.names], [escaped(name) for name in chart.names]
    hover = [
        [f"{true} taken for {said}: {count:,}" for said, count in zip(whole, row, strict=True)]
        for true, row in zip(whole, chart.counts, strict=True)
    ]
    drawn.add_heatmap(
        z=chart.shares.tolist(),
        zmin=0,
        zmax=1,
        colorscale=[[0, PALE], [1, COLOURS[0]]],
        showscale=False,
        xgap=1,
        ygap=1,
        hovertext=hover,
        hoverinfo="text",
        text=np.char.mod("%d", chart.counts).tolist(),
        texttemplate="%{text}" if size <= _MOST_COUNTED else None,
    )
    ticks = {"tickvals": list(range(size)), "ticktext": names, "showgrid": False, "zeroline": False}
    drawn.update_xaxes(title="Predicted", **ticks).update_yaxes(title="True", autorange="reversed", **ticks)
    row_height = np.clip(560 / size, 16, 24)  # pixels: it fits a window while it can, but a name needs 16
    drawn.update_layout(height=200 + int(row_height * size))
