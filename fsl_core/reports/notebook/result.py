"""What the public functions return: results and charts that display themselves in a notebook."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import jinja2
import pandas as pd

from fsl_core.base.errors import UserError, listing
from fsl_core.base.notices import as_texts
from fsl_core.base.storage import write_bytes
from fsl_core.figures.charts import Chart
from fsl_core.figures.export import FORMATS, export_chart
from fsl_core.figures.latex import latex_table
from fsl_core.figures.origin import signed, with_warnings
from fsl_core.figures.text import html_tag, printable
from fsl_core.reports.registry import kind_named
from fsl_core.reports.requests import ResultView

if TYPE_CHECKING:
    import matplotlib.figure
    import plotly.graph_objects

T = TypeVar("T")

_SHOWN_AT = 0.5  # of its pixels: 150 to the inch, and sharp on a dense screen
_MOST_ROWS = 60  # in HTML, as pandas shows
# The two classes keep MathJax from reading a name's dollar signs as mathematics.
_HTML = jinja2.Environment(autoescape=True, finalize=printable).from_string("""
<div class="tex2jax_ignore mathjax_ignore">
{% for text in view.sentences %}<p>{{ text }}</p>{% endfor %}
{% for notice in warnings if notice.text not in view.sentences %}<p><b>Warning:</b> {{ notice }}</p>{% endfor %}
{% if view.rows %}<table>
<thead><tr>{% for name in view.header %}<th style="text-align: left">{{ name }}</th>{% endfor %}</tr></thead>
<tbody>{% for row in view.rows[:most] %}
<tr>{% for cell in row %}<td style="text-align: left"><{{ tag(cell) }}>{{ cell }}</{{ tag(cell) }}></td>
{% endfor %}</tr>
{% endfor %}</tbody>
</table>{% endif %}
{% if view.rows | length > most %}<p>to_frame() has the other rows.</p>{% endif %}
<small>{{ view.caption }} {{ view.origin or '' }}</small><br>
{% for text in view.notes if text not in warnings %}<small>{{ text }}</small><br>{% endfor %}
</div>""")


@dataclass(frozen=True, eq=False, repr=False)
class Plot:
    """A chart that displays inline in a notebook. Its caption names the data and the encoder."""

    _chart: Chart

    def matplotlib(self) -> "matplotlib.figure.Figure":
        """A new figure, a paper's column wide. pyplot does not know of it."""
        from fsl_core.figures.printing.page import drawing
        from fsl_core.figures.printing.paper import draw

        with drawing():
            figure = draw(self._chart, self._caption)
            figure.draw_without_rendering()  # ticks are made as it is drawn, and take the settings of that moment
        return figure

    def plotly(self) -> "plotly.graph_objects.Figure":
        """A new interactive figure."""
        from fsl_core.figures.screen import standalone

        return standalone(self._chart, self._caption)

    def to_frame(self) -> pd.DataFrame:
        """The numbers that are drawn."""
        return with_warnings(self._chart.table().reset_index(drop=True), self._chart.origin)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the chart in the format of the path's ending: png, svg, pdf, html or csv."""
        if not isinstance(path, str | os.PathLike) or (kind := Path(path).suffix[1:].lower()) not in FORMATS:
            raise UserError(f"A chart cannot be saved as {path}. Give a path that ends in one of: {listing(FORMATS)}.")
        write_bytes(Path(path).expanduser(), export_chart(self._chart, kind))

    @property
    def _caption(self) -> str:
        return signed(self._chart.caption, self._chart.origin)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        content = export_chart(self._chart, "png")
        return content, {"width": round(_SHOWN_AT * int.from_bytes(content[16:20]))}  # from the PNG's header

    def __repr__(self) -> str:
        return f"<Chart: {self._chart.title}>"


@dataclass(frozen=True, repr=False)
class Result(Generic[T]):
    """It has every attribute of `value`, with `notes` as strings."""

    _kind: str
    value: T

    def to_frame(self) -> pd.DataFrame:
        """Its figures at full precision, with accuracies as fractions."""
        view = self._view()
        return with_warnings(view.frame, view.origin)

    def to_latex(self) -> str:
        """Its table, rounded and captioned. It needs the packages booktabs and graphicx."""
        view = self._view()
        if not view.rows:
            raise UserError("This result has no table.")
        name = f"{self._kind} {view.origin.data if view.origin else ''}"
        return latex_table(view.header, view.rows, signed(view.caption, view.origin), name)

    def plot(self, name: str | None = None) -> Plot:
        """Its main chart, or the one of this name."""
        if not (charts := self._view().charts()):
            raise UserError("This result has too little data for any chart.")
        if name is not None and name not in list(charts):
            raise UserError(f"This result has no chart '{name}'. Choose from: {listing(charts, 20)}.")
        return Plot(charts[name or next(iter(charts))])

    def _view(self) -> ResultView:
        return kind_named(self._kind).view(self.value)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # pickle and IPython look for hooks, and pickle does so before `value` is set
            raise AttributeError(name)
        attribute = getattr(self.value, name)
        return tuple(as_texts(attribute)) if name == "notes" else attribute

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *(name for name in dir(self.value) if not name.startswith("_"))]

    def _repr_html_(self) -> str:
        view = self._view()
        return _HTML.render(
            view=view, warnings=view.origin.warnings if view.origin else (), most=_MOST_ROWS, tag=html_tag
        )

    def __repr__(self) -> str:
        view = self._view()
        warnings = view.origin.warning_lines if view.origin else ()
        unsaid = [line for line in warnings if line.removeprefix("Warning: ") not in view.summary]
        return f"<{' '.join([view.summary, *unsaid])}>"
