"""Confidence intervals: for these images (over episodes), and for the data itself (over images, groups or classes)."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from fsl_core.specs.episode import Episodes

Interval = tuple[float, float]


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
        """Student's interval for a difference of accuracies, kept within ±1."""
        reach = t_quantile(self.units, level) * math.sqrt(self.variance)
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
