"""A chart or a table on the page, with its downloads."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import streamlit as st

from fsl_app.widgets.component import mount
from fsl_app.widgets.display import centred_row, download, safe, text_table
from fsl_core.figures.charts import Chart, Matrix, without_series
from fsl_core.figures.export import FORMATS, export_chart
from fsl_core.figures.tables import TABLE_FORMATS, ResultTable

_NAMES = {"png": "PNG (300 dpi)", "html": "Interactive HTML", "md": "Markdown", "tex": "LaTeX"}


class Click(NamedTuple):
    """A point of a chart. A matrix's has its row as `y` and its column as `x`."""

    series: int
    x: float
    y: float


def downloads(name: str, kinds: Sequence[str], make: Callable[[str], bytes], label: str = "Download") -> None:
    """Draw a menu with a download for each file type. `make` runs only when its button is pressed."""
    with st.popover(label, icon=":material/download:", type="tertiary", key=f"download-{name}"):
        for kind in kinds:
            title = _NAMES.get(kind, kind.upper())
            download(title, partial(make, kind), f"{name}.{kind}", icon=None, key=f"{name}-{kind}", width="stretch")


def show_chart(
    chart: Chart, name: str, clickable: bool = False, height: int | None = None, caption: str | None = None
) -> Click | None:
    """Draw a chart with its title, caption and downloads. A clickable one returns the point that was clicked.

    A page that has said the rest already gives a shorter `caption`. The downloads keep the whole one.
    """
    from fsl_core.figures.screen import figure

    hidden = st.session_state.setdefault("hidden-series", {})
    with centred_row():
        st.markdown(f"**{safe(chart.title)}**", width="stretch")
        downloads(
            name, FORMATS, partial(export_chart, without_series(chart, hidden.get(name, ()) if chart.legend else ()))
        )
    drawn, config = figure(chart), {"displayModeBar": False}
    if height:
        drawn.update_layout(height=height)
    if clickable and isinstance(chart, Matrix):  # Plotly cannot select a heatmap's cell, so a clear marker covers each
        rows, columns = (axis.ravel().tolist() for axis in np.indices(chart.counts.shape))
        marker = {"size": max(260 // len(chart.names), 8), "symbol": "square", "color": "rgba(0,0,0,0)"}
        drawn.add_scatter(
            x=columns,
            y=rows,
            mode="markers",
            marker=marker,
            hovertext=np.ravel(drawn.data[0].hovertext),
            hoverinfo="text",
        )
        drawn.data[0].hoverinfo = "skip"
        ends = [-0.5, len(chart.names) - 0.5]
        drawn.update_layout(xaxis_range=ends, yaxis_range=ends[::-1], yaxis_autorange=False, hoverdistance=-1)
    on_select: Any = "rerun" if clickable else "ignore"
    with st.container(key=f"with-legend-{name}"):
        event = st.plotly_chart(drawn, key=f"chart-{name}", config=config, on_select=on_select, selection_mode="points")
        if chart.legend:
            data = {"images": name, "hidden": hidden.get(name, [])}
            mount(("legend",), f"legend-of-{name}", data, lambda click: hidden.update({name: click.rows}))
    points = event["selection"]["points"] if clickable else []
    if caption := chart.caption if caption is None else caption:
        st.caption(safe(caption))
    return Click(points[0]["curve_number"], points[0]["x"], points[0]["y"]) if points else None


def show_charts(charts: Mapping[str, Chart], height: int | None = None, caption: str | None = None) -> None:
    """Draw charts side by side, each under the name of its download."""
    for column, (name, chart) in zip(st.columns(len(charts) or 1), charts.items(), strict=False):
        with column:
            show_chart(chart, name, height=height, caption=caption)


def show_table(table: ResultTable, name: str, title: str, caption: str) -> None:
    """Draw a table with its downloads, which have its whole caption."""
    with centred_row():
        st.markdown(f"**{safe(title)}**", width="stretch")
        downloads(name, TABLE_FORMATS, table.export, "Table")
    text_table(table.header, table.rows)
    st.caption(safe(caption))
