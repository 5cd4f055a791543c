"""From links to groups, without letting a chain of likenesses swallow a class."""

from collections import Counter

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from fsl_core.validation.leaks.search import Links

_SMALL = 12  # items. A chain is long; a set this small may well be most of a small class


class Groups:
    """Disjoint sets of the items, whose `classes` [item] are -1 where unlabelled. They start as `given` [item]."""

    def __init__(self, given: np.ndarray, classes: np.ndarray) -> None:
        self._given = given.tolist()
        self._sets = DisjointSet(self._given)
        self._most = np.maximum(np.bincount(classes[classes >= 0]) / 2, _SMALL)  # [class]
        self._counts: dict[int, Counter[int]] = {group: Counter() for group in self._given}
        for group, code in zip(self._given, classes.tolist(), strict=True):
            self._counts[group][code] += 1

    def join(self, links: Links) -> np.ndarray:
        """Follow the links, but no unsure one that would put most of a class into a group. Returns those that hold."""
        holds = np.ones(len(links.pairs), dtype=bool)
        for link, (pair, sure) in enumerate(zip(links.pairs, np.broadcast_to(links.sure, holds.shape), strict=True)):
            first, second = (self._sets[self._given[row]] for row in pair)
            if first == second:
                continue
            counts = self._counts[first] + self._counts[second]
            holds[link] = sure or all(count <= self._most[code] for code, count in counts.items() if code >= 0)
            if holds[link]:
                self._sets.merge(first, second)
                self._counts[self._sets[first]] = counts
        return links.pairs[holds]

    def codes(self) -> np.ndarray:
        """A number [item] for each item's group."""
        return np.array([self._sets[group] for group in self._given])
