"""Groups of exact and near duplicates."""

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from fsl_core.geometry.neighbours import neighbours

RANK = 30
_OF_LOCAL = 0.4
_OF_TYPICAL = 0.25


def typical_distance(vectors: Tensor) -> float:
    """The median distance between two of the vectors."""
    sample = vectors[torch.randperm(len(vectors), generator=torch.Generator().manual_seed(0))[:600]]
    return float(torch.pdist(sample.cpu()).median()) if len(sample) > 1 else 0.0


def duplicate_radius(distances: Tensor, typical: float) -> Tensor:
    """How near a duplicate of each point is, from its sorted neighbour distances: near for the data set as a whole,
    and much nearer than its 30th neighbour, so that a tight class is not mistaken for copies."""
    return (_OF_LOCAL * distances[:, -1]).clamp_max(_OF_TYPICAL * typical)


def duplicate_groups(vectors: Tensor, found: tuple[Tensor, Tensor] | None = None) -> np.ndarray:
    """A group number for each vector; chains of duplicates form one group. `found` is `neighbours(vectors, RANK)`."""
    if len(vectors) < 2:
        return np.zeros(len(vectors), dtype=np.int64)
    distances, rows = found or neighbours(vectors, RANK)
    close = (distances <= duplicate_radius(distances, typical_distance(vectors))[:, None]).cpu().numpy()
    links = coo_array(
        (np.ones(close.sum()), (close.nonzero()[0], rows.cpu().numpy()[close])), shape=(len(vectors),) * 2
    )
    return connected_components(links, directed=False)[1].astype(np.int64)


def duplicate_pairs(vectors: Tensor, rows: Tensor, others: Tensor) -> list[tuple[int, int]]:
    """The pairs of one of `rows` and one of `others` that are near duplicates."""
    distances, near = (part.cpu() for part in neighbours(vectors, RANK, rows))
    close = (distances <= duplicate_radius(distances, typical_distance(vectors))[:, None]) & torch.isin(near, others)
    return list(zip(rows[close.nonzero()[:, 0]].tolist(), near[close].tolist(), strict=True))
