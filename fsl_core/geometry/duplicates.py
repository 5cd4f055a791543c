"""The test for near copies: two vectors that are much closer than their neighbours, and than is typical."""

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import pdist, squareform
from torch import Tensor

from fsl_core.geometry.neighbours import nearest, neighbours

RANK = 30  # the neighbour that sets the local scale; a longer run of near copies reads as a tight class
_OF_LOCAL = 0.4  # of the distance to that neighbour: the members of a tight class are all about equally far
_OF_TYPICAL = 0.25  # of the median distance: two outliers are not copies for being far from the rest
_MEDIAN_SAMPLE = 600  # vectors, whose 180,000 distances fix the median well enough


def near_copies(
    vectors: Tensor, classes: np.ndarray, found: tuple[Tensor, Tensor] | None = None, rows: np.ndarray | None = None
) -> np.ndarray:
    """Pairs [pair, 2] of the vectors [item, dim], the closest first. `classes` [item] is -1 where it is unknown.

    Items of different classes are copies only if their vectors are equal. With `rows`, only their copies are sought.
    `found` is `neighbours(vectors, RANK)`, where the caller has it already.
    """
    if len(vectors) < 2:
        return np.empty((0, 2), dtype=np.int64)
    rows = np.arange(len(vectors)) if rows is None else rows
    distances, near = (part.cpu().numpy() for part in found or neighbours(vectors, RANK, torch.from_numpy(rows)))
    radius = np.full(len(vectors), _OF_TYPICAL * _typical_distance(vectors))
    radius[rows] = np.minimum(radius[rows], _OF_LOCAL * distances[:, -1])
    radius = _within_classes(radius, vectors, classes)

    is_near = distances <= np.minimum(radius[rows, None], radius[near])
    mine, theirs = classes[rows, None], classes[near]
    are_rivals = (mine != theirs) & (mine >= 0) & (theirs >= 0) & (distances > 0)
    places, ranks = (is_near & ~are_rivals).nonzero()
    pairs = np.column_stack([rows[places], near[places, ranks]])
    return pairs[distances[places, ranks].argsort(kind="stable")]


def components(count: int, pairs: np.ndarray) -> np.ndarray:
    """A group number for each of `count` items, where chains of `pairs` [pair, 2] form one group."""
    graph = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(count, count))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def _typical_distance(vectors: Tensor) -> float:
    """The median distance between two of the vectors."""
    rows = torch.randperm(len(vectors), generator=torch.Generator().manual_seed(0))[:_MEDIAN_SAMPLE]
    return float(torch.pdist(vectors[rows].cpu()).median())


def _within_classes(radius: np.ndarray, vectors: Tensor, classes: np.ndarray) -> np.ndarray:
    """The `radius` [item], lowered so that a small, tight class is not a set of copies.

    There the `RANK`th neighbour is of another class, so a far classmate sets the local scale instead.
    """
    radius = radius.copy()
    known, unknown = np.flatnonzero(classes >= 0), np.flatnonzero(classes < 0)
    for code, size in zip(*np.unique(classes[known], return_counts=True), strict=True):
        if 0 < (far := 3 * size // 4) < RANK:
            rows = np.flatnonzero(classes == code)
            distances = np.sort(squareform(pdist(vectors[rows].cpu().numpy())), 1)  # its own comes first
            radius[rows] = np.minimum(radius[rows], _OF_LOCAL * distances[:, far])
    if len(known) and len(unknown):  # each is likeliest to be of its nearest labelled item's class
        _, closest = nearest(vectors[unknown], vectors[known], 1)
        radius[unknown] = np.minimum(radius[unknown], radius[known][closest[:, 0].cpu().numpy()])
    return radius
