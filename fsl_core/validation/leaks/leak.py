"""What the search for repeat shots reports."""

import numpy as np
from msgspec import Struct

from fsl_core.base.notices import Notice, info, warning
from fsl_core.data.dataset import Dataset

COPIES, SCENES, NUMBERS, TIMES, FOLDERS, COLUMNS = "copies", "scenes", "numbers", "times", "folders", "columns"
KINDS = (COPIES, SCENES, NUMBERS, TIMES, FOLDERS, COLUMNS)
"""The kinds of evidence, one for each detector."""


class Evidence(Struct, frozen=True):
    """What one detector found."""

    kind: str
    sentence: str
    examples: tuple[tuple[str, ...], ...]
    """A few sets of ids, each of which it takes for one object."""
    column: str | None = None
    """For `columns`, the labelling that acts as groups."""


class Leak(Struct, frozen=True):
    """Whether repeat shots flatter the accuracy, and the groups that an honest estimate keeps apart."""

    found: bool = False
    """Whether repeats that no given group covers lower the accuracy once they are kept apart."""
    sentence: str = ""
    """A warning if `found`, and otherwise a note. It is empty where there is nothing to say."""
    naive: float | None = None
    """A ridge probe's balanced accuracy with one image held out at a time."""
    grouped: float | None = None
    """The same with one of `groups` held out at a time. Neither figure covers `single_classes`."""
    evidence: tuple[Evidence, ...] = ()
    group: str | None = None
    """The labelling whose groups were given, or are the data's default."""
    single_classes: tuple[str, ...] = ()
    """The classes whose images all lie in one group, so that they cannot be tested on a new object."""
    also_by: tuple[str, ...] = ()
    """Labellings that hold several groups each. Only the user knows whether their values are objects or kinds."""
    searched: int = 0
    """How many of the labelled items were searched."""
    groups: tuple[tuple[str, ...], ...] = ()
    """The ids in each group of two or more, largest first: the given groups, joined by the repeats."""

    @property
    def notices(self) -> tuple[Notice, ...]:
        """The sentence as a warning or a note, if there is one."""
        make = warning if self.found else info
        return (make("repeat-shots", self.sentence),) if self.sentence else ()

    def codes(self, dataset: Dataset) -> np.ndarray:
        """Each item's group [item], numbered from 0 without gaps. An item in none of `groups` stands alone."""
        codes = np.arange(len(dataset))
        for ids in self.groups:
            if rows := [dataset.row_of[id_] for id_ in ids if id_ in dataset.row_of]:
                codes[rows] = min(rows)
        return np.unique(codes, return_inverse=True)[1]


def ids_by_group(ids: np.ndarray, codes: np.ndarray) -> tuple[tuple[str, ...], ...]:
    """The `ids` [item] in each of the groups `codes` [item] that has several, largest first."""
    shared = np.flatnonzero(np.bincount(codes)[codes] > 1)
    sets: dict[int, list[str]] = {}
    for code, id_ in zip(codes[shared].tolist(), ids[shared].tolist(), strict=True):
        sets.setdefault(code, []).append(id_)
    return tuple(sorted(map(tuple, sets.values()), key=len, reverse=True))
