"""The pairs of classes that ProtoNet confuses most, with images that show why."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from fsl_core.studies.diagnose.measurements import Measurements

_MOST_PAIRS = 3
_MOST_IMAGES = 6  # on each side: one line of half a page
_LEAST_SHARE = 0.01  # of a class's queries: rarer mistakes explain nothing


@dataclass(frozen=True)
class ConfusedPair:
    """Images of the class `actual` that were mistaken for `predicted`, and images of `predicted` that are like them."""

    actual: str
    predicted: str
    share: float
    """Of the queries of `actual`."""
    ids: tuple[str, ...]
    """The images that were mistaken most often."""
    lookalikes: tuple[str, ...]
    """For each of `ids` in turn, the nearest image of `predicted` that is not listed yet, while there is one."""


def confused_pairs(measured: Measurements) -> tuple[ConfusedPair, ...]:
    """The pairs by falling share. Two classes that are mistaken for each other are listed once, the worse way round."""
    episodes, sample = measured.accuracy.episodes, measured.sample
    asked = episodes.truth >= 0
    rows = episodes.queries[asked]
    ways = episodes.truth, measured.accuracy.predictions("protonet")
    actual, predicted = (np.take_along_axis(episodes.classes, way.astype(np.int64), 1)[asked] for way in ways)
    cells, counts = np.unique(np.column_stack([actual, predicted])[actual != predicted], axis=0, return_counts=True)
    shares = counts / np.bincount(actual)[cells[:, 0]]

    pairs: dict[frozenset[str], ConfusedPair] = {}
    for place in np.argsort(-shares, kind="stable"):
        if len(pairs) == _MOST_PAIRS or shares[place] < _LEAST_SHARE:
            break
        first, second = cells[place]
        names = episodes.names[first], episodes.names[second]
        if frozenset(names) in pairs:
            continue
        mistaken, times = np.unique(rows[(actual == first) & (predicted == second)], return_counts=True)
        mistaken = mistaken[np.argsort(-times, kind="stable")[:_MOST_IMAGES]]
        members = sample.plan.members[sample.plan.classes.index(names[1])]
        alike = members[_nearest_distinct(cdist(sample.vectors[mistaken], sample.vectors[members]))]
        ids, lookalikes = (tuple(episodes.ids[part].tolist()) for part in (mistaken, alike))
        pairs[frozenset(names)] = ConfusedPair(*names, float(shares[place]), ids, lookalikes)
    return tuple(pairs.values())


def _nearest_distinct(distances: np.ndarray) -> list[int]:
    """For each row of `distances` [row, column] in turn, the nearest column that no earlier row has taken."""
    taken: list[int] = []
    for row in distances[: distances.shape[1]]:
        taken.append(next(column for column in row.argsort().tolist() if column not in taken))
    return taken
