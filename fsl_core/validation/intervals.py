"""Confidence intervals: for these images (over episodes), and for the data itself (over images, groups or classes)."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from fsl_core.specs.episode import Episodes
from fsl_core.validation.plan import TrialPlan

Interval = tuple[float, float]
_PRIOR_OBJECTS = 5  # what the assumption that an object's shots all agree counts for, against the objects seen
_SURE = 0.995  # the confidence of an upper bound on a variance
_UNSEEN = 3  # the rule of three: what n queries never showed may still happen 3 times in n
_BLOCK = 2**16  # images of the episodes that are summed at once, which stay in the processor's cache
_MOST_KEPT = 2**23  # images of all episodes, past which each block's appearances are found anew for each result


def t_quantile(count: float, level: float = 0.95) -> float:
    """How many standard errors a two-sided interval reaches, for a mean of `count` values."""
    return float(stdtrit(max(count - 1, 1), (1 + level) / 2))


def mean_interval(values: np.ndarray, level: float = 0.95) -> Interval:
    """Student's interval for the mean of independent values [value]; one value says nothing."""
    if len(values) < 2:
        return -math.inf, math.inf
    reach = t_quantile(len(values), level) * float(values.std(ddof=1)) / math.sqrt(len(values))
    return float(values.mean()) - reach, float(values.mean()) + reach


def episode_means(values: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """Each episode's mean [episode] of `values` [episode, query] where `asked`.

    Where episodes are asked unequally often, it is the linearised ratio, whose mean is that over all the queries.
    """
    totals, counts = (values * asked).sum(1), asked.sum(1)
    mean = totals.sum() / counts.sum()
    return mean + (totals - mean * counts) / counts.mean()


def wilson(share: float, count: float, z: float = 1.959964) -> Interval:
    """Wilson's score interval, which stays honest for few trials and near 0 or 1."""
    centre = share + z * z / (2 * count)
    weight = 1 + z * z / count
    reach = z * math.sqrt(share * (1 - share) / count + z * z / (4 * count * count))
    return max((centre - reach) / weight, 0.0), min((centre + reach) / weight, 1.0)


def balanced_accuracy(plan: TrialPlan, rows: np.ndarray, right: np.ndarray) -> tuple[float, Interval]:
    """The mean recall of `right` [row] over the objects among `rows`, with Wilson's interval for clustered trials."""
    weights = plan.balanced_weights(rows)
    accuracy = min(float(weights @ right), 1.0)
    groups = np.unique(plan.groups[rows], return_inverse=True)[1]
    # The variance, in units of one trial's: if shots were independent, if an object's all agreed, and as it is seen.
    least, most = np.square(weights).sum(), np.square(np.bincount(groups, weights)).sum()
    spread, count = accuracy * (1 - accuracy), groups.max() + 1
    seen = np.square(np.bincount(groups, weights * (right - accuracy))).sum() / spread if spread > 1e-9 else most
    variance = (count * np.clip(seen, least, most) + _PRIOR_OBJECTS * most) / (count + _PRIOR_OBJECTS)
    return accuracy, wilson(accuracy, float(1 / variance))


@dataclass(frozen=True)
class Spread:
    """A mean over queries, and its variance over fresh data."""

    mean: float
    variance: float
    units: int
    """How many independent things the variance rests on."""

    def interval(self, level: float = 0.95) -> Interval:
        """Student's interval for a difference of accuracies, kept within ±1.

        Methods that never disagreed may yet do so as often as the rule of three allows.
        """
        reach = t_quantile(self.units, level) * math.sqrt(self.variance) or _UNSEEN / self.units
        return max(self.mean - reach, -1.0), min(self.mean + reach, 1.0)

    def share_interval(self) -> Interval:
        """Wilson's interval for an accuracy, at the number of trials that would give this variance."""
        certain = self.mean in (0, 1) or self.variance == 0
        trials = self.units if certain else self.mean * (1 - self.mean) / self.variance
        return wilson(self.mean, trials, t_quantile(self.units))


class ClusteredTrials:
    """The variance under leave-one-out. Each image was asked once, so units are plain clusters of trials."""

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


class _Sums(NamedTuple):
    """Sums, over all appearances, of the terms by which the mean moves when their unit is left out."""

    shifts: np.ndarray  # [unit]: of the terms
    squares: np.ndarray  # [unit]: of their squares
    cells: np.ndarray  # [stratum]: of the squared totals of each episode's terms
    episodes: float
    """The sum of each episode's squared total of residuals."""


class Jackknife:
    """How much a mean over episodes would vary on fresh data: the delete-one-unit jackknife, with no new runs.

    Leaving a unit out drops the episodes that have it in their support, and its own queries elsewhere. So few episodes
    add noise of their own to each left-out mean; that part is estimated and subtracted. What remains is a small
    difference of large sums, and may by chance be nothing, so its upper confidence bound is used. Fewer episodes
    therefore widen the interval, and with many the bound closes in on the jackknife itself.
    """

    def __init__(self, episodes: Episodes, units: np.ndarray, strata: np.ndarray | None = None) -> None:
        """`units` [image] numbers each image's unit. `strata` [unit] is its class, where class sizes count as fixed."""
        unit_count = int(units.max()) + 1
        self._episodes, self._units = episodes, units
        self._strata = np.zeros(unit_count, np.int64) if strata is None else strata
        self._asked = episodes.truth >= 0
        self._queries = np.count_nonzero(self._asked)
        self._kept = list(self._found()) if len(episodes) * episodes.images_each <= _MOST_KEPT else None

        dropped, is_asked = np.zeros(unit_count), np.zeros(unit_count, bool)
        for part, appearances in self._blocks():
            dropped += np.bincount(appearances.units, appearances.dropped(self._asked[part]), unit_count)
            is_asked[appearances.asked_units] = True
        self._asked_units = np.count_nonzero(is_asked)

        # A unit can be left out if that drops some of the queries, but not all.
        remaining = self._queries - dropped
        usable = (remaining > 0) & (remaining < self._queries)
        self._usable_count = int(usable.sum())
        self._weights = np.where(usable, 1 / remaining.clip(1), 0)
        self._stratum_sizes = np.bincount(self._strata, usable).clip(1)

    @classmethod
    def over_objects(cls, episodes: Episodes, plan: TrialPlan) -> "Jackknife":
        """Leave out the plan's groups or, where it has none, its images within classes of fixed size."""
        return cls(episodes, plan.groups, None if plan.grouped or plan.has_repeats else plan.codes)

    def spread(self, values: np.ndarray) -> Spread:
        """The mean of `values` [episode, query], with its variance from the data and from the choice of episodes."""
        mean = float((values * self._asked).sum() / self._queries)
        sums, sizes = self._sums(values, mean), self._stratum_sizes
        factors = (sizes - 1) / sizes
        # The sum of squares of the left-out means about their stratum's mean.
        totals = np.bincount(self._strata, sums.shifts)
        scatter = float(factors @ (np.bincount(self._strata, sums.shifts**2) - totals**2 / sizes))
        # The part of that which pairs an episode with itself, and which more episodes would remove.
        noise = float(factors @ (np.bincount(self._strata, sums.squares) - sums.cells / sizes))

        unbiased = len(values) / max(len(values) - 1, 1)
        from_episodes = unbiased * sums.episodes / self._queries**2
        from_data = unbiased * _upper_bound(max(scatter - noise, 0.0), noise, sums.squares)
        from_unseen = _UNSEEN / self._queries / self._asked_units  # a few episodes may all agree by chance
        return Spread(mean, from_data + from_episodes + from_unseen, max(min(self._usable_count, len(values)), 2))

    def _sums(self, values: np.ndarray, mean: float) -> _Sums:
        unit_count, stratum_count = len(self._strata), len(self._stratum_sizes)
        shifts, squares, cells, episodes = np.zeros(unit_count), np.zeros(unit_count), np.zeros(stratum_count), 0.0
        for part, appearances in self._blocks():
            residuals = (values[part] - mean) * self._asked[part]
            terms = appearances.dropped(residuals) * self._weights[appearances.units]
            shifts += np.bincount(appearances.units, terms, unit_count)
            squares += np.bincount(appearances.units, terms**2, unit_count)
            by_cell = np.bincount(appearances.cells, terms, len(residuals) * stratum_count)
            cells += (by_cell.reshape(-1, stratum_count) ** 2).sum(0)
            episodes += float((residuals.sum(1) ** 2).sum())
        return _Sums(shifts, squares, cells, episodes)

    def _blocks(self) -> Iterable[tuple[slice, "_Appearances"]]:
        return self._kept or self._found()

    def _found(self) -> Iterator[tuple[slice, "_Appearances"]]:
        stratum_count = int(self._strata.max()) + 1
        size = max(_BLOCK, len(self._strata)) // max(self._episodes.images_each, stratum_count) + 1
        for part, episodes in self._episodes.blocks(size):
            yield part, _Appearances(episodes, self._units, self._strata, stratum_count)


def _upper_bound(estimate: float, noise: float, squares: np.ndarray) -> float:
    """The largest variance V that could have given this estimate, whose own variance is a + bV.

    A unit's squared shift, with the signal s and the noise n, varies by 2n² + 4ns. `squares` [unit] say how the noise
    is shared among the units.
    """
    if noise <= 0:
        return estimate
    noisy_units = float(squares.sum() ** 2 / (squares @ squares))
    a, b, z = 2 * noise**2 / noisy_units, 4 * noise / noisy_units, float(ndtri(_SURE))
    half = z * z * b / 2
    return estimate + half + math.sqrt(half**2 + z * z * (a + b * estimate))  # solves V − z√(a + bV) = estimate


class _Appearances:
    """Each pair of an episode and a unit in it, as `units` and `cells` [appearance].

    A cell is one stratum of one episode. The pairs whose unit is in the support come first, and then those in which it
    only gives queries.
    """

    def __init__(self, episodes: Episodes, units: np.ndarray, strata: np.ndarray, stratum_count: int) -> None:
        support, asked = episodes.support.reshape(len(episodes), -1), episodes.truth >= 0
        support_units, query_units = units[support], units[episodes.queries]  # each [episode, image]
        numbers = np.arange(len(episodes))
        self.asked_units = query_units[asked]
        self._merging: tuple[np.ndarray, np.ndarray] | None = None
        if asked.all() and support.min() >= 0 and _all_differ(np.hstack([support_units, query_units])):
            self._support_episodes = numbers.repeat(support.shape[1])
            episode_of = np.concatenate([self._support_episodes, numbers.repeat(asked.shape[1])])
            self.units = np.concatenate([support_units.ravel(), self.asked_units])
        else:
            offsets = numbers[:, None] * len(strata)  # a pair's key is its episode's offset plus its unit
            support_keys, query_keys = _distinct((offsets + support_units)[support >= 0]), offsets + query_units
            places = np.searchsorted(support_keys, query_keys).clip(max=len(support_keys) - 1)
            query_only = asked & (support_keys[places] != query_keys)
            query_only_keys, appearance_of_query = np.unique(query_keys[query_only], return_inverse=True)
            self._merging = query_only, appearance_of_query
            self._support_episodes = support_keys // len(strata)
            episode_of, self.units = np.divmod(np.concatenate([support_keys, query_only_keys]), len(strata))
        self.cells = episode_of * stratum_count + strata[self.units]

    def dropped(self, values: np.ndarray) -> np.ndarray:
        """[appearance]: the sum of the episode's `values` [episode, query] that leaving the unit out would drop."""
        whole_episode, by_query = values.sum(1)[self._support_episodes], values.ravel()
        if self._merging:
            query_only, appearance_of_query = self._merging
            by_query = np.bincount(appearance_of_query, values[query_only])
        return np.concatenate([whole_episode, by_query])


def _distinct(keys: np.ndarray) -> np.ndarray:
    """np.unique, by sorting: its hash table is many times slower on keys that are nearly in order."""
    keys = np.sort(keys)
    return keys[np.r_[True, keys[1:] != keys[:-1]]]


def _all_differ(units: np.ndarray) -> bool:
    """Whether no row of [episode, image] has a unit twice."""
    return bool(np.diff(np.sort(units.astype(np.int32), 1), axis=1).all())
