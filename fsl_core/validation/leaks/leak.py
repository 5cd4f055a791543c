"""What the search for repeat shots reports, as a value and in words."""

from typing import Literal, get_args

import numpy as np
from msgspec import Struct

from fsl_core.base.errors import listing
from fsl_core.base.notices import Notice, info, warning
from fsl_core.data.dataset import Dataset

Kind = Literal["copies", "scenes", "numbers", "times", "folders", "columns"]
KINDS = get_args(Kind)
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


def describe(leak: Leak, labelled: int, one_scene: bool = False) -> str:
    """The warning or the note, for data with so many labelled items. With `one_scene`, most of them match."""
    sentences = [_repeats(leak)] if leak.evidence else []
    if one_scene:
        sentences.append(
            "Most images show the same scene, and are taken for different parts in one fixture. If they are shots of "
            "one part, the false alarms will be more than is said here."
        )
    return " ".join([*sentences, *cautions(leak, labelled)])


def kept_apart(leak: Leak, labelled: int, objects: int) -> str:
    """The sentence beside an estimate that kept so many objects apart. The estimate's figures are in `leak`."""
    claim = "" if leak.naive is None else f", where an ordinary test would claim {leak.naive:.0%}"
    if not leak.found:
        return f"The groups of '{leak.group}' were kept apart{claim}. {leak.sentence}".strip()
    found = f"Your {labelled:,} labelled images hold repeat shots, and seem to show only {objects:,} objects"
    return " ".join([f"{found}: each was kept apart{claim}.", *cautions(leak, labelled)])


def cautions(leak: Leak, labelled: int) -> list[str]:
    """Sentences on what keeping the groups apart leaves untested, for data with so many labelled items."""
    sentences = []
    if leak.found and leak.also_by:
        sentences.append(f"If each '{leak.also_by[0]}' is one object too, group by that for a stricter test.")
    if leak.single_classes:
        subject, which = ("Each of ", "these classes") if len(leak.single_classes) > 1 else ("", "that class")
        names = listing((f"'{name}'" for name in leak.single_classes), 5)
        sentences.append(
            f"{subject}{names} seems to show a single object, so {which} cannot be tested on a new one: "
            "add images of other objects."
        )
    if leak.searched < labelled:
        sentences.append(f"Repeat shots were sought in {leak.searched:,} of the {labelled:,} labelled images.")
    return sentences


def _repeats(leak: Leak) -> str:
    across = f" across the groups of '{leak.group}'" if leak.group else ""
    figures = leak.naive is not None and leak.grouped is not None
    if not leak.found:
        effect = ", but keeping them apart makes no clear difference to the accuracy" if figures else ""
        return f"Some images look like repeat shots of one object{across}{effect}."
    sizes = f"{sum(map(len, leak.groups)):,} images fall into {len(leak.groups):,} groups"
    found = f"The data has repeat shots of the same objects{across}: {sizes}"
    if leak.naive is None or leak.grouped is None or leak.grouped >= leak.naive:
        return f"{found}."
    return f"{found}, and a quick classifier drops from {leak.naive:.1%} to {leak.grouped:.1%} once each is kept apart."
