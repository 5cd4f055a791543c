"""Charts in Plotly. Plotly reads HTML in every text and TeX between dollar signs, so all text goes through `plain`."""

import html
import textwrap

import numpy as np
import plotly.graph_objects as go

from fsl_core.figures.charts import MOST_IN_LEGEND, Chart, Curves, Intervals, Matrix, Scatter
from fsl_core.figures.palette import COLOURS, GREY
from fsl_core.figures.text import shortened


def plain(text: str) -> str:
    return html.escape(text, quote=False).replace("$", "&#36;").replace("%{", "&#37;{")


def figure(chart: Chart, standalone: bool = False) -> go.Figure:
    """In the app the page sets the title and the note; a `standalone` figure carries them itself."""
    drawn = go.Figure(layout={"height": 380, "margin": {"l": 10, "r": 10, "t": 10, "b": 10}})
    drawn.update_xaxes(automargin=True).update_yaxes(automargin=True)
    match chart:
        case Scatter():
            _scatter(drawn, chart)
        case Curves():
            _curves(drawn, chart)
        case Intervals():
            _intervals(drawn, chart)
        case Matrix():
            _matrix(drawn, chart)
    if standalone:
        lines = textwrap.wrap(chart.note, 110)
        title = {
            "text": plain(chart.title),
            "subtitle": {"text": "<br>".join(map(plain, lines))},
            "x": 0.01,
            "yref": "container",
            "y": 0.96,
        }
        top = 60 + 18 * len(lines)
        drawn.update_layout(template="plotly_white", title=title, margin_t=top, height=drawn.layout.height + top)
    return drawn


def _scatter(drawn: go.Figure, chart: Scatter) -> None:
    for ends, colour, weight in chart.edges:
        line = {"color": colour, "width": 0.5 + 2.5 * weight}
        drawn.add_scatter(
            x=ends[:, 0],
            y=ends[:, 1],
            mode="lines",
            line=line,
            opacity=0.08 + 0.4 * weight,
            hoverinfo="skip",
            showlegend=False,
        )
    add = drawn.add_scattergl if sum(len(series.xy) for series in chart.series) > 3000 else drawn.add_scatter
    for series in chart.series:
        marker = {
            "color": series.style.colour,
            "size": series.size,
            "symbol": series.style.shape + "-open" * series.hollow,
        }
        x, y = series.xy.T.tolist() if len(series.xy) else ([None], [None])
        add(
            x=x,
            y=y,
            mode="markers",
            marker=marker,
            name=plain(shortened(series.name)),
            showlegend=series.in_legend,
            text=[plain(tag) for tag in series.tags] or plain(series.name),
            hoverinfo="text",
            unselected_marker_opacity=0.6,
        )
    drawn.update_layout(height=460, showlegend=sum(series.in_legend for series in chart.series) <= MOST_IN_LEGEND)
    drawn.update_xaxes(visible=False).update_yaxes(visible=False, scaleanchor="x")


def _curves(drawn: go.Figure, chart: Curves) -> None:
    for curve in chart.series:
        name, x, colour = plain(shortened(curve.name)), chart.place(curve.x), curve.style.colour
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
            legendgroup=name,
            mode="lines+markers" if chart.ticks else "lines",
            line={"color": colour, "dash": "dash" if curve.dashed else "solid"},
            marker_symbol=curve.style.shape,
        )
    drawn.update_xaxes(
        title=plain(chart.x_label),
        type="log" if chart.log_x else "linear",
    )
    if chart.ticks:
        drawn.update_xaxes(tickvals=chart.place(chart.ticks), ticktext=[f"{x:g}" for x in chart.ticks])
    elif chart.log_x:
        drawn.update_xaxes(dtick=1)
    drawn.update_yaxes(title=plain(chart.y_label), tickformat=".1~%" if chart.share else None)
    drawn.update_layout(showlegend=len(chart.series) > 1, legend_tracegroupgap=0)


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
            hovertext=f"{plain(bar.name)}: {chart.text(bar.value)} ({chart.text(bar.low)} to {chart.text(bar.high)})",
        )
    if chart.reference is not None:
        drawn.add_vline(chart.reference, line={"color": GREY, "dash": "dot", "width": 1})
    names = [plain(shortened(bar.name, 44)) for bar in chart.bars]
    drawn.update_yaxes(
        tickvals=list(range(len(names))), ticktext=names, range=[len(names) - 0.5, -0.8], showgrid=False, zeroline=False
    )
    drawn.update_xaxes(
        title=plain(chart.x_label), tickformat=".1~%" if chart.share else None, showgrid=True, zeroline=False
    )
    drawn.update_layout(showlegend=False, height=80 + 36 * len(names))


def _matrix(drawn: go.Figure, chart: Matrix) -> None:
    names, size = [plain(shortened(name, 24)) for name in chart.names], len(chart.names)
    hover = [
        [f"{true} taken for {said}: {count:,}" for said, count in zip(names, row, strict=True)]
        for true, row in zip(names, chart.counts, strict=True)
    ]
    drawn.add_heatmap(
        z=chart.shares.tolist(),
        zmin=0,
        zmax=1,
        colorscale=[[0, "#F1F5F9"], [1, COLOURS[0]]],
        showscale=False,
        xgap=1,
        ygap=1,
        hovertext=hover,
        hoverinfo="text",
        text=np.char.mod("%d", chart.counts).tolist(),
        texttemplate="%{text}" if size <= 10 else None,
    )
    ticks = {"tickvals": list(range(size)), "ticktext": names, "showgrid": False, "zeroline": False}
    drawn.update_xaxes(title="Predicted", **ticks).update_yaxes(title="True", autorange="reversed", **ticks)
    drawn.update_layout(height=min(200 + 24 * size, 760))
