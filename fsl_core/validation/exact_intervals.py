"""Intervals for a fixed classifier on test objects, which hold their level however few those are."""

import math
from typing import Literal

import msgspec
import numpy as np
from scipy.special import betaincinv

from fsl_core.validation.intervals import Interval, t_quantile
from fsl_core.validation.plan import TrialPlan


class Gain(msgspec.Struct, frozen=True):
    """The balanced accuracy less that of the other classifier, on the same objects."""

    value: float
    ci95: tuple[float, float]

    @property
    def verdict(self) -> Literal["better", "worse", "unclear"]:
        """What the whole interval says."""
        return "better" if self.ci95[0] > 0 else "worse" if self.ci95[1] < 0 else "unclear"

    @property
    def points(self) -> str:
        """The difference with its interval, in percentage points."""
        low, high = self.ci95
        return f"{100 * self.value:+z.1f} ({100 * low:+z.1f} to {100 * high:+z.1f})"


def clopper_pearson(share: float, count: float, level: float = 0.95) -> Interval:
    """The exact binomial interval. `count` may be an effective number of trials (Korn and Graubard, 1998)."""
    hits, misses, tail = share * count, (1 - share) * count, (1 - level) / 2
    low = betaincinv(hits, misses + 1, tail) if hits > 1e-9 else 0.0
    high = betaincinv(hits + 1, misses, 1 - tail) if misses > 1e-9 else 1.0
    return float(low), float(high)


def exact_accuracy(plan: TrialPlan, rows: np.ndarray, right: np.ndarray) -> tuple[float, Interval]:
    """The balanced accuracy of `right` [row] over the objects among `rows`, with its interval.

    Further shots of an object are worth nothing. Unequal classes are worth fewer trials than they have objects.
    """
    parts, count = _by_object(plan, rows, right)
    accuracy = round(float(parts.sum()), 12)  # the weights' sum is 1 only up to rounding
    return accuracy, clopper_pearson(accuracy, count)


def paired_difference(
    plan: TrialPlan, rows: np.ndarray, gains: np.ndarray, weights: np.ndarray | None = None
) -> tuple[float, Interval]:
    """The difference of two balanced accuracies on the same objects. `gains` [row] is from −1 to 1.

    The interval is Bonett and Price's (2012), which adds one object that each classifier alone gets right.
    `weights` [row] count within a class. Without them, each object counts once.
    """
    parts, count = _by_object(plan, rows, gains, weights)
    difference = round(float(parts.sum()), 12)
    # The mean square is weighted as the variance is: an object of a small class counts for more in both.
    mean_square = count * float(np.square(parts).sum())
    centre = count * difference / (count + 2)
    variance = max((count * mean_square + 2) / (count + 2) - centre**2, 2 / (count + 2)) / (count + 2)
    reach = t_quantile(count + 2) * math.sqrt(variance)
    return difference, (max(min(centre - reach, difference), -1.0), min(max(centre + reach, difference), 1.0))


def _by_object(
    plan: TrialPlan, rows: np.ndarray, values: np.ndarray, weights: np.ndarray | None = None
) -> tuple[np.ndarray, float]:
    """Each object's part [object] of the balanced mean of `values` [row], and Kish's effective count of objects."""
    codes, groups = plan.codes[rows], np.unique(plan.groups[rows], return_inverse=True)[1]
    if weights is None:
        weights = plan.balanced_weights(rows)
    else:
        totals = np.bincount(codes, weights)
        weights = weights / np.where(totals, totals, 1)[codes] / np.count_nonzero(totals)
    return np.bincount(groups, weights * values), float(1 / np.square(np.bincount(groups, weights)).sum())


def span(ci95: Interval) -> str:
    """An interval of shares, in whole percent."""
    return f"{100 * ci95[0]:.0f} to {ci95[1]:.0%}"
