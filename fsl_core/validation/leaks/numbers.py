"""Runs of file numbers. Files are often numbered with no repeats, so the pictures decide."""

import re

import numpy as np

from fsl_core.validation.leaks.runs import runs_in
from fsl_core.validation.leaks.search import Links, Search

_NUMBER = re.compile(r"\d{1,15}")  # float64 holds no more digits
_MOST_NUMBERS = 3  # from the end of a name, which is where a counter stands
_LEAST_DISTINCT = 0.5  # of the items: a number that most share with a neighbour is a setting, not a counter


def find(search: Search) -> Links:
    """Try each number in the names as the counter, with the other numbers held fixed and then disregarded."""
    places = [id_.rpartition("/") for id_ in search.dataset.ids]
    names = [name.rpartition(".")[0] or name for _, _, name in places]
    numbers = [list(_NUMBER.finditer(name))[::-1] for name in names]
    best = np.empty((0, 2), dtype=np.int64)
    for place in range(_MOST_NUMBERS):
        positions = np.full(len(names), np.nan)
        rests = [("", "")] * len(names)
        for row, (name, found) in enumerate(zip(names, numbers, strict=True)):
            if place < len(found):
                positions[row] = float(found[place][0])
                rests[row] = places[row][0], f"{name[: found[place].start()]}/{name[found[place].end() :]}"
        for series in (rests, [(folder, _NUMBER.sub("", rest)) for folder, rest in rests]):
            if len(set(zip(search.classes, series, positions.tolist(), strict=True))) >= _LEAST_DISTINCT * len(names):
                best = max(best, runs_in(search, positions, series), key=len)
    return Links(search.rows[best], "have file numbers that follow each other, and look alike")
