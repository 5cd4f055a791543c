"""Sub-folders, and numbered beginnings of file names such as cow12_left, that each hold one object."""

import re

import numpy as np
import pandas as pd

from fsl_core.validation.leaks.partitions import Partition
from fsl_core.validation.leaks.search import Links, Search, links_within

_DEEPEST = 3  # levels of folders, or numbers in a name, that are tried
_LEAST_IN_FOLDER = 3  # parts, on average
_NUMBERED = re.compile(r"\d+(?=[_ .-])")


def find(search: Search) -> Links | None:
    """The division of fewest parts whose images look alike. One that is also a labelling is left to `columns`."""
    places = [id_.rpartition("/") for id_ in search.whole.ids]
    divisions = []
    for level in range(_DEEPEST):
        folders = [folder.rsplit("/", level)[0] for folder, _, _ in places]
        stems = [(stem := _beginning(name, level)) and f"{folder}/{stem}" for folder, _, name in places]
        divisions += [(folders, "share a sub-folder"), (stems, "have names that begin alike")]

    found = []
    for values, reason in divisions:
        if len(set(values)) == 1:
            continue
        parts = Partition(search, pd.Series([value or None for value in values]).factorize()[0])
        if not parts.divides_classes or _is_labelling(search, parts):
            continue
        are_alike = parts.is_nested and parts.looks_alike and not parts.splits(search.repeats)
        if parts.matches(search.repeats) or (are_alike and (_are_serial(values) or parts.holds_repeats)):
            found.append((parts, reason))
    if not found:
        return None
    parts, reason = min(found, key=lambda each: each[0].count)
    return Links(links_within(parts.codes), f"{reason}, and look alike", sure=True, across=True)


def _are_serial(paths: list[str]) -> bool:
    """Whether the parts are numbered, and several to a folder. Others may be kinds, such as styles or breeds."""
    places = [path.rpartition("/") for path in set(paths) - {""}]
    are_numbered = all(re.search(r"\d", name) for _, _, name in places)
    return are_numbered and len(places) >= _LEAST_IN_FOLDER * len({folder for folder, _, _ in places})


def _beginning(name: str, level: int) -> str:
    """The name up to its first, second or third number, or the empty text."""
    ends = [number.end() for number in _NUMBERED.finditer(name.rpartition(".")[0] or name)]
    return name[: ends[level]] if level < len(ends) else ""


def _is_labelling(search: Search, parts: Partition) -> bool:
    rows = search.rows
    for column in search.whole.labels:
        codes = search.whole.codes(column)[1][rows]
        cells = np.unique(np.column_stack([codes, parts.codes[rows]]), axis=0)
        if len(cells) == len(np.unique(codes)) == len(np.unique(parts.codes[rows])):
            return True
    return False
