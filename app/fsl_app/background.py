"""Work that one server does for all its tabs."""

import threading
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from fsl_core.base.settings import Settings
from fsl_core.workspace.tidying import tidy
from fsl_core.workspace.umap_process import UmapProcess

if TYPE_CHECKING:
    from fsl_core.workspace.projections import Projector


@cache
def _umap_process() -> UmapProcess:
    return UmapProcess()


@cache
def projector() -> "Projector":
    """The server's one projector, which computes and caches every map's layout."""
    from fsl_core.workspace.projections import Projector

    return Projector(lambda given: _umap_process().fit(given))


def warm_up(settings: Settings) -> None:
    """Use the time while the browser starts to compile umap-learn, import torch and delete unused files."""

    def load_then_tidy() -> None:
        import_module("fsl_core.encoders.embeddings.embed")
        tidy(settings)

    _umap_process()
    threading.Thread(target=load_then_tidy, daemon=True).start()
