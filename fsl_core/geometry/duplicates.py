"""Groups of exact and near duplicates."""

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from fsl_core.geometry.neighbours import neighbours

RANK = 30  # the neighbour that sets the local scale; a longer run of near copies reads as a tight class
_OF_LOCAL = 0.4  # of the distance to that neighbour: the members of a tight class are all about equally far
_OF_TYPICAL = 0.25  # of the median distance: two outliers are not copies for being far from the rest
_MEDIAN_SAMPLE = 600  # vectors, whose 180,000 distances fix the median well enough


def typical_distance(vectors: Tensor) -> float:
    """The median distance between two of the vectors [image, dim]."""
    if len(vectors) < 2:
        return 0.0
    rows = torch.randperm(len(vectors), generator=torch.Generator().manual_seed(0))[:_MEDIAN_SAMPLE]
    return float(torch.pdist(vectors[rows].cpu()).median())


def duplicate_radius(distances: Tensor, typical: float) -> Tensor:
    """How near [image] a duplicate is, from each image's sorted distances [image, neighbour].

    It is near for the data set as a whole, and much nearer than the last neighbour.
    """
    return (_OF_LOCAL * distances[:, -1]).clamp_max(_OF_TYPICAL * typical)


def duplicate_groups(vectors: Tensor, found: tuple[Tensor, Tensor] | None = None) -> np.ndarray:
    """A group number [image] for the vectors [image, dim]; chains of duplicates form one group.

    `found` is `neighbours(vectors, RANK)`, where the caller has it already.
    """
    count = len(vectors)
    if count < 2:
        return np.zeros(count, dtype=np.int64)
    distances, near = found or neighbours(vectors, RANK)
    images, ranks = _are_duplicates(vectors, distances).numpy().nonzero()
    copies = near.cpu().numpy()[images, ranks]
    links = coo_array((np.ones(len(images)), (images, copies)), shape=(count, count))
    _, groups = connected_components(links, directed=False)
    return groups.astype(np.int64)


def duplicate_pairs(vectors: Tensor, rows: Tensor, others: Tensor) -> list[tuple[int, int]]:
    """The pairs of one of `rows` and one of `others` that are near duplicates. Both index the vectors [image, dim]."""
    distances, near = neighbours(vectors, RANK, rows)
    near = near.cpu()
    wanted = _are_duplicates(vectors, distances) & torch.isin(near, others)
    positions, ranks = wanted.nonzero(as_tuple=True)
    return list(zip(rows[positions].tolist(), near[positions, ranks].tolist(), strict=True))


def _are_duplicates(vectors: Tensor, distances: Tensor) -> Tensor:
    """[image, neighbour], on the CPU."""
    radius = duplicate_radius(distances, typical_distance(vectors))
    return (distances <= radius[:, None]).cpu()
