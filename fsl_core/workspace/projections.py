"""Maps, cached on disk. UMAP is fitted in the background, and PCA stands in until it is ready."""

import io
import threading
import zipfile
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import torch

from fsl_core.base.storage import fingerprint, write_bytes
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.geometry.projection import Projection, ProjectionSpec, project
from fsl_core.geometry.umap import UmapInput

_PCA = ProjectionSpec("pca")


@dataclass(frozen=True)
class BestMap:
    """The map that can be shown now, and what has become of the one that was asked for."""

    projection: Projection
    coming: Future[Projection] | None = None
    """The work on the map that was asked for, if this is not yet it."""
    problem: str = ""
    """Why that map will not come."""


class Projector:
    """Fits one map at a time, each once, however many tabs ask for it."""

    def __init__(self, umap: Callable[[UmapInput], np.ndarray]) -> None:
        self._umap = umap
        self._thread = ThreadPoolExecutor(1)
        self._lock = threading.Lock()
        self._work: dict[Path, Future[Projection]] = {}

    def best(self, embeddings: Embeddings, spec: ProjectionSpec, overlay: Embeddings | None = None) -> BestMap:
        """The map that `spec` asks for if it is ready, and otherwise PCA.

        An `overlay` is projected together with the data. Placed among the data's points, strangers would look at home.
        """
        parts = [embeddings, overlay] if overlay else [embeddings]
        spec = _PCA if spec.kind == "pca" else spec
        path = _path(parts, spec)
        if projection := _cached(path):
            return BestMap(projection)
        pca = _cached(_path(parts, _PCA)) or self._computed(parts, _PCA)
        if spec == _PCA:
            return BestMap(pca)
        with self._lock:
            if path not in self._work:
                self._work[path] = self._thread.submit(self._computed, parts, spec)
            work = self._work[path]
            if not work.done():
                return BestMap(pca, coming=work)
            if error := work.exception():
                return BestMap(pca, problem=str(error))
            return BestMap(self._work.pop(path).result())

    def _computed(self, parts: list[Embeddings], spec: ProjectionSpec) -> Projection:
        vectors = torch.cat([part.tensor() for part in parts]) if len(parts) > 1 else parts[0].tensor()
        projection, file = project(vectors, spec, self._umap), io.BytesIO()
        arrays = vars(projection) | {"spec": msgspec.json.encode(projection.spec)}
        np.savez(file, allow_pickle=False, **arrays)
        write_bytes(_path(parts, spec), file.getvalue())
        return projection


def _path(parts: list[Embeddings], spec: ProjectionSpec) -> Path:
    key = fingerprint(1, *(part.identity for part in parts), spec)
    return parts[0].settings.cache_dir / "projections" / f"{key}.npz"


def _cached(path: Path) -> Projection | None:
    with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile), np.load(path) as file:
        spec = msgspec.json.decode(file["spec"].item(), type=ProjectionSpec)
        return Projection(spec, file["rows"], file["points"], int(file["fitted"]), float(file["kept"]))
    return None
