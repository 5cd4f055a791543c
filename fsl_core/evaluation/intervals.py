"""Confidence intervals: for these images (over episodes), and for the data itself (over images, groups or classes)."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from fsl_core.episodes.episode import Episodes

Interval = tuple[float, float]
INTERVAL_RULE = 2
"""Raised whenever the same answers would get another interval, and so perhaps another verdict."""

_SURE = 0.995  # the confidence of an upper bound on a variance
_UNSEEN = 3  # the rule of three: what n queries never showed may still happen 3 times in n


def t_quantile(count: float, level: float = 0.95) -> float:
    """How many standard errors a two-sided interval reaches, for a mean of `count` values."""
    return float(stdtrit(max(count - 1, 1), (1 + level) / 2))


def mean_interval(values: np.ndarray, level: float = 0.95) -> Interval:
    """Student's interval for the mean of independent values [value]; one value says nothing."""
    if len(values) < 2:
        return -math.inf, math.inf
    reach = t_quantile(len(values), level) * float(values.std(ddof=1)) / math.sqrt(len(values))
    return float(values.mean()) - reach, float(values.mean()) + reach


def wilson(share: float, count: float, z: float = 1.959964) -> Interval:
    """Wilson's score interval, which stays honest for few trials and near 0 or 1."""
    centre = share + z * z / (2 * count)
    weight = 1 + z * z / count
    reach = z * math.sqrt(share * (1 - share) / count + z * z / (4 * count * count))
    return max((centre - reach) / weight, 0.0), min((centre + reach) / weight, 1.0)


@dataclass(frozen=True)
class Spread:
    """A mean over queries, and its variance over fresh data."""

    mean: float
    variance: float
    units: int
    """How many independent things the variance rests on."""

    def interval(self, level: float = 0.95) -> Interval:
        """For a difference of accuracies: Student's interval, kept within ±1."""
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
    add noise of their own to each left-out mean; that part is estimated and subtracted. What remains is a small
    difference of large sums, and may by chance be nothing, so its upper confidence bound is used. Fewer episodes
    therefore widen the interval, and with many the bound closes in on the jackknife itself.
    """

    def __init__(self, episodes: Episodes, units: np.ndarray, strata: np.ndarray | None = None) -> None:
        """`units` [image] numbers each image's unit. `strata` [unit] is its class, where class sizes count as fixed."""
        unit_count = int(units.max()) + 1
        self._asked = episodes.truth >= 0
        self._asked_units = np.count_nonzero(np.bincount(units[episodes.queries[self._asked]]))
        self._appearances = _Appearances(episodes, units, unit_count)

        # A unit can be left out if that drops some of the queries, but not all.
        queries = self._asked.sum()
        dropped = np.bincount(self._appearances.units, self._appearances.dropped(self._asked), unit_count)
        remaining = queries - dropped
        usable = (remaining > 0) & (remaining < queries)
        self._usable_count = int(usable.sum())
        self._weights = np.where(usable, 1 / remaining.clip(1), 0)[self._appearances.units]

        self._strata = np.zeros(unit_count, np.int64) if strata is None else strata
        self._stratum_sizes = np.bincount(self._strata, usable).clip(1)
        self._appearance_strata = self._strata[self._appearances.units]

        # A cell is the appearances of one stratum in one episode.
        stratum_count = len(self._stratum_sizes)
        keys = self._appearances.episodes * stratum_count + self._appearance_strata
        cells, self._appearance_cells = np.unique(keys, return_inverse=True)
        self._cell_strata = cells % stratum_count

    def spread(self, values: np.ndarray) -> Spread:
        """The mean of `values` [episode, query], with its variance from the data and from the choice of episodes."""
        mean = float(values[self._asked].mean())
        residuals = np.where(self._asked, values - mean, 0)
        # How far the mean moves when a unit is left out is the sum of these terms over the unit's appearances.
        terms = self._appearances.dropped(residuals) * self._weights

        factors = (self._stratum_sizes - 1) / self._stratum_sizes
        scatter, noise = float(factors @ self._scatter(terms)), float(factors @ self._episode_noise(terms))
        episodes, queries = len(values), int(self._asked.sum())
        unbiased = episodes / max(episodes - 1, 1)
        from_episodes = unbiased * float((residuals.sum(1) ** 2).sum()) / queries**2
        from_data = unbiased * self._upper_bound(max(scatter - noise, 0.0), noise, terms)
        from_unseen = _UNSEEN / queries / self._asked_units  # a few episodes may all agree by chance
        return Spread(mean, from_data + from_episodes + from_unseen, max(min(self._usable_count, episodes), 2))

    def _upper_bound(self, estimate: float, noise: float, terms: np.ndarray) -> float:
        """The largest variance V that could have given this estimate, whose own variance is a + bV.

        A unit's squared shift, with the signal s and the noise n, varies by 2n² + 4ns.
        """
        squares = np.bincount(self._appearances.units, terms**2)  # [unit]: how the noise is shared among the units
        if noise <= 0:
            return estimate
        noisy_units = float(squares.sum() ** 2 / (squares @ squares))
        a, b, z = 2 * noise**2 / noisy_units, 4 * noise / noisy_units, float(ndtri(_SURE))
        half = z * z * b / 2
        return estimate + half + math.sqrt(half**2 + z * z * (a + b * estimate))  # solves V − z√(a + bV) = estimate

    def _scatter(self, terms: np.ndarray) -> np.ndarray:
        """[stratum]: the sum of squares of the left-out means about their own mean."""
        shifts = np.bincount(self._appearances.units, terms, len(self._strata))
        squares = np.bincount(self._strata, shifts**2)
        totals = np.bincount(self._strata, shifts)
        return squares - totals**2 / self._stratum_sizes

    def _episode_noise(self, terms: np.ndarray) -> np.ndarray:
        """[stratum]: the part of `_scatter` that pairs an episode with itself, which more episodes would remove."""
        stratum_count = len(self._stratum_sizes)
        squares = np.bincount(self._appearance_strata, terms**2, stratum_count)
        cell_totals = np.bincount(self._appearance_cells, terms)
        squared_totals = np.bincount(self._cell_strata, cell_totals**2, stratum_count)
        return squares - squared_totals / self._stratum_sizes


class _Appearances:
    """Each pair of an episode and a unit in it, as `episodes` and `units` [appearance].

    Those in which the unit is in the support come first, and then those in which it only gives queries.
    """

    def __init__(self, episodes: Episodes, units: np.ndarray, unit_count: int) -> None:
        # A pair's key is episode × unit_count + unit.
        offsets = np.arange(len(episodes))[:, None] * unit_count
        support = episodes.support.reshape(len(episodes), -1)
        support_keys = _distinct((offsets + units[support])[support >= 0])
        query_keys = offsets + units[episodes.queries]  # [episode, query]

        places = np.searchsorted(support_keys, query_keys).clip(max=len(support_keys) - 1)
        self._query_only = (episodes.truth >= 0) & (support_keys[places] != query_keys)
        query_only_keys, self._query_appearances = np.unique(query_keys[self._query_only], return_inverse=True)
        self._support_episodes = support_keys // unit_count
        self.episodes, self.units = np.divmod(np.concatenate([support_keys, query_only_keys]), unit_count)

    def dropped(self, values: np.ndarray) -> np.ndarray:
        """[appearance]: the sum of the episode's `values` [episode, query] that leaving the unit out would drop."""
        whole_episode = values.sum(1)[self._support_episodes]
        own_queries = np.bincount(self._query_appearances, values[self._query_only])
        return np.concatenate([whole_episode, own_queries])


def _distinct(keys: np.ndarray) -> np.ndarray:
    """np.unique, by sorting: its hash table is many times slower on keys that are nearly in order."""
    keys = np.sort(keys)
    return keys[np.r_[True, keys[1:] != keys[:-1]]]


class Folds:
    """Leave-one-out: each image was asked once, so units are plain clusters of trials."""

    def __init__(self, episodes: Episodes, units: np.ndarray) -> None:
        """`units` [image] numbers each image's unit."""
        self._asked = episodes.truth >= 0
        _, self._units = np.unique(units[episodes.queries[self._asked]], return_inverse=True)

    def spread(self, values: np.ndarray) -> Spread:
        """The mean of `values` [fold, query], with its cluster-robust variance."""
        trials = values[self._asked].astype(np.float64)
        sums = np.bincount(self._units, trials - trials.mean())
        count = max(len(sums), 2)
        variance = float((sums**2).sum()) * count / (count - 1) / len(trials) ** 2
        return Spread(float(trials.mean()), variance, count)
