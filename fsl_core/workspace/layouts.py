"""Maps, cached on disk. UMAP runs in a background thread, and PCA stands in until it is ready."""

import io
import threading
import zipfile
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import numpy as np

from fsl_core.embeddings.embed import Embeddings
from fsl_core.geometry.layout import Layout, Projection, project
from fsl_core.storage import cache_dir, fingerprint, write_bytes

_WORKER = ThreadPoolExecutor(1)
_LOCK = threading.Lock()
_RUNNING: dict[Path, Future[Layout]] = {}


def _path(embeddings: Embeddings, projection: Projection) -> Path:
    return cache_dir() / "layouts" / f"{fingerprint('layout', 1, embeddings.identity, asdict(projection))}.npz"


def _cached(path: Path) -> Layout | None:
    with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile), np.load(path) as file:
        return Layout(str(file["kind"]), file["rows"], file["points"], int(file["fitted"]), float(file["kept"]))
    return None


def _computed(embeddings: Embeddings, projection: Projection) -> Layout:
    layout, file = project(embeddings.tensor(), projection), io.BytesIO()
    np.savez(file, **asdict(layout))
    write_bytes(_path(embeddings, projection), file.getvalue())
    return layout


def best_layout(embeddings: Embeddings, projection: Projection) -> tuple[Layout, Future[Layout] | None]:
    """The layout to show now, and the work on the one that was asked for if this is not yet it."""
    pca = Projection("pca")
    path = _path(embeddings, projection) if projection.kind != "pca" else None
    if path and (layout := _cached(path)):
        return layout, None
    layout = _cached(_path(embeddings, pca)) or _computed(embeddings, pca)
    if path is None:
        return layout, None
    with _LOCK:
        if path in _RUNNING and _RUNNING[path].done():
            return _RUNNING.pop(path).result(), None
        if path not in _RUNNING:
            _RUNNING[path] = _WORKER.submit(_computed, embeddings, projection)
        return layout, _RUNNING[path]
