"""A chart that shows itself."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from fsl_core.base.errors import UserError, listing
from fsl_core.base.storage import write_bytes
from fsl_core.figures.charts import Chart
from fsl_core.figures.export import FORMATS, export_chart
from fsl_core.figures.origin import signed

if TYPE_CHECKING:
    import matplotlib.figure
    import plotly.graph_objects

_SHOWN_AT = 0.5  # of its pixels: 150 to the inch, and sharp on a dense screen


@dataclass(frozen=True, eq=False, repr=False)
class Plot:
    """A chart that displays inline in a notebook. Its caption names the data and the encoder."""

    _chart: Chart

    def matplotlib(self) -> "matplotlib.figure.Figure":
        """A new figure, a paper's column wide. pyplot does not know of it."""
        from fsl_core.figures.page import drawing
        from fsl_core.figures.paper import draw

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
        return self._chart.table().reset_index(drop=True)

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
