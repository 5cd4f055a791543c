"""Runs of items that follow each other, by number or by time, where the pictures bear the order out."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from fsl_core.validation.leaks.search import Search, are_alike

_ALIKE = 0.15  # remoteness. A step to another object gets under it about one time in seven, which costs little
_NEAREST = 1.5  # in a small class, this rank among the classmates is alike enough
_OF_RANDOM = 0.7  # of the remoteness in a random order of the same series. Runs of two shots give about 0.55
_PAUSE = 8  # times the gaps inside a burst: the least that makes a typical long gap a pause


def runs_in(search: Search, positions: np.ndarray, series: Sequence[Hashable]) -> np.ndarray:
    """Pairs [link, 2] of the sample's items that are next to each other in a run, the most alike first.

    `positions` [item] are numbers or times, or NaN. They are compared only inside one class and one of `series`.
    """
    keys, _ = pd.Series(list(zip(search.classes, series, strict=True))).factorize()
    order = np.lexsort((positions, keys))
    order = order[(search.classes[order] >= 0) & np.isfinite(positions[order])]
    steps = np.column_stack([order[:-1], order[1:]])
    steps = steps[keys[steps[:, 0]] == keys[steps[:, 1]]]
    steps = steps[search.given[steps[:, 0]] != search.given[steps[:, 1]]]  # known groups would bear out any order
    gaps = positions[steps[:, 1]] - positions[steps[:, 0]]
    if not gaps.any():
        return steps[:0]
    remoteness = search.remoteness[steps[:, 0], steps[:, 1]]

    # It must be the order that makes them alike. A series may be one kind of object, and alike in any order.
    shuffled = order[np.lexsort((np.random.default_rng(0).random(len(order)), keys[order]))]
    at_random = search.remoteness[shuffled[:-1], shuffled[1:]][np.diff(keys[shuffled]) == 0].mean()

    def is_borne_out(these: np.ndarray) -> bool:
        return are_alike(these) and these.mean() <= _OF_RANDOM * at_random

    in_burst = _in_bursts(gaps)
    linked = in_burst & is_borne_out(remoteness[in_burst])
    if not linked.any() and is_borne_out(remoteness):
        classmates = np.bincount(search.classes + 1)[search.classes[steps[:, 0]] + 1]
        usual_gaps = pd.Series(gaps).groupby(keys[steps[:, 0]]).transform("median").to_numpy()
        is_alike = remoteness <= np.maximum(_ALIKE, _NEAREST / classmates)
        linked = is_alike & (gaps <= _PAUSE * np.maximum(usual_gaps, 1))
    if not search.are_repeats(steps[linked]):
        return steps[:0]
    return steps[linked][np.argsort(remoteness[linked], kind="stable")]


def _in_bursts(gaps: np.ndarray) -> np.ndarray:
    """Which gaps [step] are the short ones, where they fall into short and long (Otsu's split of their logarithms)."""
    logs = np.log1p(gaps)
    ordered = np.sort(logs)
    if ordered[0] == ordered[-1]:
        return np.zeros(len(gaps), dtype=bool)
    below = np.arange(1, len(logs))
    sums = np.cumsum(ordered)[:-1]
    apart = (ordered.sum() - sums) / below[::-1] - sums / below
    split = np.argmax(below * below[::-1] * apart**2)
    return (logs <= ordered[split]) & (apart[split] >= np.log(_PAUSE))
