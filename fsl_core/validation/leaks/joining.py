"""From links to groups, without letting a chain of likenesses swallow a class."""

from collections import Counter

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from fsl_core.validation.leaks.search import Links

_SMALL = 12  # items. A chain is long; a set this small may well be most of a small class


def united(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The finest groups [item] that hold together all that either of two groupings [item] does."""
    others = first.max() + 1 + second
    links = coo_array((np.ones(len(first)), (first, others)), shape=(others.max() + 1,) * 2)
    return connected_components(links, directed=False)[1][first]


class Groups:
    """Disjoint sets of the items, whose `classes` [item] are -1 where unlabelled. They start as `given` [item]."""

    def __init__(self, given: np.ndarray, classes: np.ndarray) -> None:
        _, firsts, codes = np.unique(given, return_index=True, return_inverse=True)
        self._parents = firsts[codes]
        self._classes = classes
        self._most = np.maximum(np.bincount(classes[classes >= 0]) / 2, _SMALL)  # [class]
        self._counts: dict[int, Counter[int]] = {}
        for row in np.flatnonzero(np.bincount(codes)[codes] > 1):
            self._counts.setdefault(int(self._parents[row]), Counter())[classes[row]] += 1

    def join(self, links: Links) -> np.ndarray:
        """Follow the links, but no unsure one that would put most of a class into a group. Returns those that hold."""
        holds = np.ones(len(links.pairs), dtype=bool)
        for link, (pair, sure) in enumerate(zip(links.pairs, np.broadcast_to(links.sure, holds.shape), strict=True)):
            root, other = sorted(map(self._root, pair))
            if root == other:
                continue
            counts = self._count(root) + self._count(other)
            if sure or all(count <= self._most[code] for code, count in counts.items() if code >= 0):
                self._parents[other] = root
                self._counts[root] = counts
            else:
                holds[link] = False
        return links.pairs[holds]

    def codes(self) -> np.ndarray:
        """Each item's group [item], as its first row."""
        while ((above := self._parents[self._parents]) != self._parents).any():
            self._parents = above
        return self._parents.copy()

    def _count(self, root: int) -> Counter[int]:
        return self._counts.get(root) or Counter([self._classes[root]])

    def _root(self, row: int) -> int:
        while self._parents[row] != row:
            self._parents[row] = self._parents[self._parents[row]]
            row = self._parents[row]
        return int(row)
