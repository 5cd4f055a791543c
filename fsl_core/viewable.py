"""What lets a result show itself. The views lie in a higher layer, and are loaded only when one is asked for."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


class Viewable:
    __slots__ = ()

    def to_frame(self) -> "pd.DataFrame":
        """Its figures at full precision, with accuracies as fractions."""
        return self._view().frame

    def to_latex(self) -> str:
        """Its table, rounded and captioned. It needs the packages booktabs and graphicx."""
        return str(self._view().latex())

    def plot(self, name: str | None = None) -> Any:
        """Its main chart, or the one of this name."""
        return self._view().plot(name)

    def _repr_html_(self) -> str:
        return str(self._view().html())

    def __repr__(self) -> str:
        return f"<{self._view().summary}>"

    def _view(self) -> Any:
        return import_module("fsl_core.reports.notebook.views").view_of(self)
