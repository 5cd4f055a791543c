"""Work that one server does for all its tabs."""

import threading
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from cachetools import cached

from fsl_core.base.settings import Settings
from fsl_core.workspace.tidying import tidy
from fsl_core.workspace.umap_process import UmapProcess

if TYPE_CHECKING:
    from fsl_core.workspace.projections import Projector

_PAUSE = 0.7  # seconds, in which the browser fetches what the first page needs


@cached({}, condition=threading.Condition())
def _umap_process() -> UmapProcess:
    return UmapProcess()


@cache
def projector() -> "Projector":
    """The server's one projector, which computes and caches every map's layout."""
    from fsl_core.workspace.projections import Projector

    return Projector(lambda given: _umap_process().fit(given))


@cache
def warm_up(settings: Settings) -> None:
    """Compile umap-learn, import torch and delete unused files, once and in the background.

    It is called after the first page has been sent, and waits a moment more, so that it never delays that page.
    """

    def work() -> None:
        _umap_process()
        import_module("fsl_app.loading")
        tidy(settings)

    timer = threading.Timer(_PAUSE, work)
    timer.daemon = True
    timer.start()
