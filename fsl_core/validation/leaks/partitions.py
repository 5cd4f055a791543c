"""Whether a division of the items, such as a column or the sub-folders, sets objects apart."""

from functools import cached_property

import numpy as np

from fsl_core.validation.leaks.search import Search, are_alike

_MOST = 0.9  # a share that leaves room for a few stray items
_MOST_UNSPLIT = 0.8  # sets of repeats for each piece that the parts cut them into
_MOST_SETS = 2  # of repeats in a part, on average. One with more holds several objects, as a species or a site does


class Partition:
    """A division of the items. `codes` [item of the whole dataset] number its parts, with -1 for none."""

    def __init__(self, search: Search, codes: np.ndarray) -> None:
        self.codes = codes
        self._search = search
        self._items = np.flatnonzero((search.classes >= 0) & (codes[search.rows] >= 0))  # of the sample
        self._parts = codes[search.rows][self._items]
        self._classes = search.classes[self._items]
        self._cells = len(set(zip(self._parts, self._classes, strict=True)))

    @property
    def count(self) -> int:
        """How many parts hold labelled items."""
        return len(set(self._parts))

    @property
    def divides_classes(self) -> bool:
        """Whether a class lies in two parts or more on average, and some classmates share one."""
        return 0 < 1.5 * len(set(self._classes)) <= self._cells < len(self._items)

    @property
    def is_nested(self) -> bool:
        """Whether nearly every part lies in one class."""
        return self.count >= _MOST * self._cells

    @property
    def looks_alike(self) -> bool:
        """Whether classmates in one part are clearly more alike than other classmates."""
        return are_alike(self._search.remoteness[tuple(self._pairs.T)], typically=0.35)

    @property
    def holds_repeats(self) -> bool:
        """Whether classmates in one part are as near as shots of one object, and not only as those of one kind."""
        return self._search.are_repeats(self._pairs)

    @cached_property
    def _pairs(self) -> np.ndarray:
        """Random pairs [pair, 2] of the sample's classmates that share a part."""
        order = np.lexsort((np.random.default_rng(0).random(len(self._items)), self._parts, self._classes))
        together = (np.diff(self._parts[order]) == 0) & (np.diff(self._classes[order]) == 0)
        items = self._items[order]
        return np.column_stack([items[:-1], items[1:]])[together]

    def splits(self, repeats: np.ndarray) -> bool:
        """Whether many sets of `repeats` [item of the whole dataset] lie in several parts, as under camera or light."""
        sets = repeats[self._search.rows][self._items]
        pieces = len(set(zip(sets, self._parts, strict=True)))
        return len(set(sets)) < _MOST_UNSPLIT * pieces

    def matches(self, repeats: np.ndarray) -> bool:
        """Whether the parts are much the same as the sets of `repeats` [item of the whole dataset]."""
        sets = repeats[self._search.rows][self._items]
        is_repeated = np.bincount(sets)[sets] > 1
        return bool(
            is_repeated.mean() >= 0.5 and len(set(sets)) <= _MOST_SETS * self.count and not self.splits(repeats)
        )
