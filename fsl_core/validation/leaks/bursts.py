"""Bursts of any length, from the vectors alone: clusters far tighter than the objects of their class are spaced."""

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from fsl_core.validation.leaks.search import Search

_TIGHT = 0.5  # of the distance to the next cluster. Breeds, styles and other kinds within a class give over 0.7
_PURE = 0.9  # of a burst's labelled items share a class, which leaves room for a wrong label
_LEAST_OBJECTS = 4  # in a class. With fewer, a cluster may be the whole of a tight class, less an outlier or two


def burst_codes(search: Search) -> np.ndarray:
    """The burst [item of the sample] that each item is a shot of, or -1."""
    codes, classes = np.full(len(search.rows), -1), search.classes
    if len(codes) < _LEAST_OBJECTS:
        return codes
    clusters = _tight_clusters(search)
    owners = np.array([_commonest(classes[rows]) if len(rows) > 1 else classes[rows[0]] for rows in clusters])
    for number, (rows, owner) in enumerate(zip(clusters, owners, strict=True)):
        if len(rows) > 1 and owner >= 0 and (owners == owner).sum() >= _LEAST_OBJECTS:
            codes[rows[np.isin(classes[rows], (owner, -1))]] = number
    return codes


def _tight_clusters(search: Search) -> list[np.ndarray]:
    """The rows of each largest cluster that is tight and of one class. An item in no other is a cluster itself."""
    tree = linkage(squareform(search.distances.numpy(), checks=False), "average")
    leaves, merges = leaves_list(tree), tree.tolist()
    nodes = [[-1, -1, 0.0, 1]] * len(leaves) + merges  # each is its two children, their distance and its size
    clusters, pending = [], [(len(nodes) - 1, 0, 0.0)]
    while pending:
        node, start, distance_to_next = pending.pop()
        left, right, distance, size = nodes[node]
        rows = leaves[start : start + int(size)]
        if size == 1 or (distance < _TIGHT * distance_to_next and _may_be_one_object(rows, search.classes)):
            clusters.append(rows)
        else:
            pending += [(int(left), start, distance), (int(right), start + int(nodes[int(left)][3]), distance)]
    return clusters


def _may_be_one_object(rows: np.ndarray, classes: np.ndarray) -> bool:
    """Whether the rows keep to one class, and some other class lies outside them to show what a class is like."""
    inside = classes[rows][classes[rows] >= 0]
    owner = _commonest(inside)
    others = ((classes >= 0) & (classes != owner)).sum()
    strays = (inside != owner).sum()
    if not others:
        return len(rows) <= len(classes) / 2
    return bool(strays <= (1 - _PURE) * len(inside) and strays < others / 2)


def _commonest(classes: np.ndarray) -> int:
    """The commonest of the classes, or -1 if all are unknown."""
    known = classes[classes >= 0]
    return int(np.bincount(known).argmax()) if len(known) else -1
