"""Confidence intervals: for these images (over episodes), and for the data itself (over images, groups or classes)."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from fsl_core.episodes.episode import Episodes

Interval = tuple[float, float]


def t_quantile(count: float, level: float = 0.95) -> float:
    return float(stdtrit(max(count - 1, 1), (1 + level) / 2))


def mean_interval(values: np.ndarray, level: float = 0.95) -> Interval:
    """Student's interval for a mean of values that lie within ±1 or so; one value says nothing."""
    if len(values) < 2:
        return -math.inf, math.inf
    reach = t_quantile(len(values), level) * float(values.std(ddof=1)) / math.sqrt(len(values))
    return float(values.mean()) - reach, float(values.mean()) + reach


def wilson(share: float, count: float, z: float = 1.959964) -> Interval:
    """Wilson's score interval, which stays honest for few trials and near 0 or 1."""
    centre, weight = share + z * z / (2 * count), 1 + z * z / count
    reach = z * math.sqrt(share * (1 - share) / count + z * z / (4 * count * count))
    return max((centre - reach) / weight, 0.0), min((centre + reach) / weight, 1.0)


@dataclass(frozen=True)
class Spread:
    """A mean over queries, and its variance over fresh data."""

    mean: float
    variance: float
    units: int

    def interval(self, level: float = 0.95) -> Interval:
        reach = t_quantile(self.units, level) * math.sqrt(self.variance)
        return max(self.mean - reach, -1.0), min(self.mean + reach, 1.0)

    def share_interval(self) -> Interval:
        """For an accuracy: Wilson's interval at the number of trials that would give this variance."""
        certain = self.mean in (0, 1) or self.variance == 0
        trials = self.units if certain else self.mean * (1 - self.mean) / self.variance
        return wilson(self.mean, trials, t_quantile(self.units))


class Jackknife:
    """The delete-one-unit jackknife, from episodes that have already run.

    Leaving a unit out drops the episodes that have it in their support, and its own queries elsewhere. So few episodes
    add noise of their own to each left-out mean; that part is estimated and subtracted.
    """

    def __init__(self, episodes: Episodes, units: np.ndarray, strata: np.ndarray | None = None) -> None:
        """`units` numbers each image's unit. `strata` numbers each unit's class, where class sizes count as fixed."""
        self._asked, self._strata = episodes.truth >= 0, strata
        self._count = count = int(units.max()) + 1
        offsets = np.arange(len(episodes))[:, None] * count
        support = episodes.support.reshape(len(episodes), -1)
        self._supports = np.unique((offsets + units[support])[support >= 0])  # episode × unit
        keys = offsets + units[episodes.queries]
        self._alone = self._asked & ~np.isin(keys, self._supports)
        self._queries, self._query_slots = np.unique(keys[self._alone], return_inverse=True)
        self._units = np.concatenate([self._supports, self._queries]) % count
        self._involved = np.bincount(self._units, self._touching(self._asked), count)

    def _touching(self, values: np.ndarray) -> np.ndarray:
        """For each unit in each episode, the sum of the values that leaving the unit out would drop."""
        own = np.bincount(self._query_slots, values[self._alone], len(self._queries))
        return np.concatenate([values.sum(1)[self._supports // self._count], own])

    def spread(self, values: np.ndarray) -> Spread:
        """`values` is [episode, query]."""
        total, episodes = int(self._asked.sum()), len(values)
        mean = float(values[self._asked].mean())
        residuals = (values - mean) * self._asked
        touching = self._touching(residuals)
        sums, squares = (np.bincount(self._units, part, self._count) for part in (touching, touching**2))
        usable = (self._involved > 0) & (self._involved < total)
        left = total - self._involved[usable]
        shifts, noise = sums[usable] / left, (squares - sums**2 / episodes)[usable] / left**2
        strata = np.zeros(len(left), np.int64) if self._strata is None else self._strata[usable]
        sizes = np.bincount(strata)[strata]
        centred, keep = shifts - np.bincount(strata, shifts)[strata] / sizes, (sizes - 1) / sizes
        from_data = float((keep * (centred**2 - keep * noise)).sum())
        from_episodes = float((residuals.sum(1) ** 2).sum()) / total**2
        return Spread(mean, max(from_data, 0.0) + from_episodes, max(int(usable.sum()), 2))


class Folds:
    """Leave-one-out: each image was asked once, so units are plain clusters of trials."""

    def __init__(self, episodes: Episodes, units: np.ndarray) -> None:
        self._asked = episodes.truth >= 0
        self._units = np.unique(units[episodes.queries[self._asked]], return_inverse=True)[1]

    def spread(self, values: np.ndarray) -> Spread:
        trials = values[self._asked].astype(np.float64)
        sums = np.bincount(self._units, trials - trials.mean())
        count = max(len(sums), 2)
        return Spread(float(trials.mean()), float((sums**2).sum()) * count / (count - 1) / len(trials) ** 2, count)
