"""The accuracy of a batch of predictions, from a random sample that a person has checked."""

import heapq
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass

from scipy.stats import hypergeom

from fsl_core.base.storage import content_digest

_TAIL = 0.025  # of a 95% interval, on each side


def random_sample(ids: Iterable[str], size: int) -> list[str]:
    """A uniform sample, which is the same on every call. A larger one begins with the smaller one."""
    return heapq.nsmallest(size, ids, key=lambda id_: content_digest(id_.encode(errors="replace")))


@dataclass(frozen=True)
class Audit:
    """Of `checked` predictions, drawn at random from `population`, `right` were right."""

    right: int
    checked: int
    population: int

    @property
    def accuracy(self) -> float:
        """The estimated share of the population that is right."""
        return self.right / self.checked

    @property
    def ci95(self) -> tuple[float, float]:
        """The exact interval for sampling without replacement: the totals that neither tail of the sample rules out."""

        def at_least(total: int) -> float:
            return hypergeom.sf(self.right - 1, self.population, total, self.checked)

        def at_most(total: int) -> float:
            return hypergeom.cdf(self.right, self.population, total, self.checked)

        totals = range(self.population + 1)
        lowest = bisect_left(totals, True, key=lambda total: at_least(total) > _TAIL)
        highest = bisect_left(totals, True, key=lambda total: at_most(total) <= _TAIL) - 1
        return lowest / self.population, highest / self.population

    def joined(self, right: int, count: int) -> tuple[float, tuple[float, float]]:
        """The accuracy and its interval with `count` further predictions, which were all checked."""
        shares = (self.accuracy, *self.ci95)
        accuracy, low, high = ((share * self.population + right) / (self.population + count) for share in shares)
        return accuracy, (low, high)
