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
        self._asked = episodes.truth >= 0
        count = int(units.max()) + 1
        offsets = np.arange(len(episodes))[:, None] * count
        support = episodes.support.reshape(len(episodes), -1)
        supports = _distinct((offsets + units[support])[support >= 0])  # episode × unit
        keys = offsets + units[episodes.queries]
        self._alone = self._asked & (supports[np.searchsorted(supports, keys).clip(max=len(supports) - 1)] != keys)
        queries, self._query_slots = np.unique(keys[self._alone], return_inverse=True)
        self._supported, self._query_count = supports // count, len(queries)
        episode, self._units = np.divmod(np.concatenate([supports, queries]), count)
        self._left = self._asked.sum() - np.bincount(self._units, self._touching(self._asked), count)
        self._usable = (self._left > 0) & (self._left < self._asked.sum())
        self._strata = np.zeros(count, np.int64) if strata is None else strata
        self._sizes = np.bincount(self._strata, self._usable).clip(1)
        cells, self._cells = np.unique(episode * len(self._sizes) + self._strata[self._units], return_inverse=True)
        self._cell_strata = cells % len(self._sizes)

    def _touching(self, values: np.ndarray) -> np.ndarray:
        """For each unit in each episode, the sum of the values that leaving the unit out would drop."""
        own = np.bincount(self._query_slots, values[self._alone], self._query_count)
        return np.concatenate([values.sum(1)[self._supported], own])

    def spread(self, values: np.ndarray) -> Spread:
        """`values` is [episode, query]."""
        mean, strata, sizes = float(values[self._asked].mean()), self._strata, self._sizes
        residuals = (values - mean) * self._asked
        terms = self._touching(residuals) * (self._usable / self._left.clip(1))[self._units]
        shifts = np.bincount(self._units, terms, len(strata))
        # Both are sums of squares about a stratum's mean: of the units' shifts, and of each episode's own terms.
        scatter = np.bincount(strata, shifts**2) - np.bincount(strata, shifts) ** 2 / sizes
        noise = np.bincount(strata[self._units], terms**2, len(sizes))
        noise -= np.bincount(self._cell_strata, np.bincount(self._cells, terms) ** 2, len(sizes)) / sizes
        from_data = float(((sizes - 1) / sizes * (scatter - noise)).sum()) * len(values) / max(len(values) - 1, 1)
        from_episodes = float((residuals.sum(1) ** 2).sum()) / int(self._asked.sum()) ** 2
        return Spread(mean, max(from_data, 0.0) + from_episodes, max(int(self._usable.sum()), 2))


def _distinct(keys: np.ndarray) -> np.ndarray:
    """np.unique, by sorting: its hash table is many times slower on keys that are nearly in order."""
    keys = np.sort(keys)
    return keys[np.r_[True, keys[1:] != keys[:-1]]]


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
