"""umap-learn's UMAP, given exact neighbours: McInnes, Healy and Melville (2018), https://arxiv.org/abs/1802.03426.

This module imports no torch, so that the process which runs UMAP for the app stays small.
"""

import threading
import warnings
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

_ONE_AT_A_TIME = threading.Lock()  # two fits at once in one process can kill it


class UmapInput(NamedTuple):
    vectors: np.ndarray  # [point, dim]
    rows: np.ndarray  # [point, n_neighbors]: the point itself, then its nearest others
    distances: np.ndarray  # [point, n_neighbors]
    min_dist: float


def fit_umap(given: UmapInput) -> np.ndarray:
    """Positions [point, 2]. umap-learn's own neighbour search, which compiles for minutes, is never used."""
    # Numba changes OpenMP's number of threads, and so torch's. No limit is set here, but the earlier ones are restored.
    with _ONE_AT_A_TIME, threadpool_limits(None), warnings.catch_warnings(action="ignore"):
        import umap

        reducer = umap.UMAP(
            n_neighbors=given.rows.shape[1],
            min_dist=float(given.min_dist),
            precomputed_knn=(given.rows.astype(np.int32), given.distances.astype(np.float32)),
            random_state=0,
            n_jobs=1,
            compatibility_layout=True,  # the published algorithm; the newer optimiser compiles for minutes more
        )
        return np.asarray(reducer.fit_transform(given.vectors.astype(np.float32)))


def warm_up() -> None:
    """Compile, or load, all that a fit needs. In a new environment that takes over a minute."""
    line = np.arange(40.0)[:, None]
    distances = np.abs(line - line.T)
    fit_umap(UmapInput(np.c_[line, line], distances.argsort(1)[:, :5], np.sort(distances, 1)[:, :5], 0.1))
