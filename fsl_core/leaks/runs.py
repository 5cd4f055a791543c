"""Runs of items that follow each other, by number or by time, where the pictures bear the order out."""

from collections.abc import Hashable, Sequence

import numpy as np

from fsl_core.leaks.search import Search, are_alike

_ALIKE = 0.15  # remoteness. A step to another object gets under it about one time in seven, which costs little
_PAUSE = 8  # times the gaps inside a burst: the least that makes a typical long gap a pause


def runs_in(search: Search, positions: np.ndarray, series: Sequence[Hashable]) -> np.ndarray:
    """Pairs [link, 2] of the sample's items that are next to each other in a run, the most alike first.

    `positions` [item] are numbers or times, or NaN. They are compared only inside one class and one of `series`.
    """
    numbered: dict[Hashable, int] = {}
    keys = np.array([numbered.setdefault(key, len(numbered)) for key in zip(search.classes, series, strict=True)])
    order = np.lexsort((positions, keys))
    order = order[(search.classes[order] >= 0) & np.isfinite(positions[order])]
    steps = np.column_stack([order[:-1], order[1:]])
    steps = steps[keys[steps[:, 0]] == keys[steps[:, 1]]]
    gaps = positions[steps[:, 1]] - positions[steps[:, 0]]
    remoteness = search.remoteness[steps[:, 0], steps[:, 1]]
    if not gaps.any():
        return steps[:0]

    in_burst = _in_bursts(gaps)
    linked = in_burst & are_alike(remoteness[in_burst])
    if not linked.any() and are_alike(remoteness):
        linked = remoteness <= np.maximum(
            _ALIKE, 1.5 / np.bincount(search.classes + 1)[search.classes[steps[:, 0]] + 1]
        )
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
