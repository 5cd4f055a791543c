"""A learning curve through the cross-validated accuracy, with its uncertainty.

Skill is accuracy above chance, as a share of what there is to gain. The model is

    skill = ceiling · sigmoid(level + slope · mean log objects of a class).

The level puts the curve through the cross-validated point. The slope and the ceiling have priors from validation
classes, which the measured points update by importance sampling.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit
from scipy.stats import beta

_DRAWS = 4000
_SLOPE = (1.0, 0.55)  # its median, and the standard deviation of its logarithm
_HEADROOM = (4.0, 1.0)  # a beta distribution for the share of today's errors that more labels could ever remove
_LEAST_SKILL = 0.002  # keeps the logit finite at chance and at 100%


@dataclass(frozen=True)
class Measured:
    """An accuracy at some mean log objects of a class."""

    log_objects: float
    accuracy: float
    error: float
    """Its standard error as a difference from the cross-validated accuracy."""


@dataclass(frozen=True, eq=False)
class Curves:
    """Plausible curves, each [draw]."""

    anchor: Measured
    chance: float
    slopes: np.ndarray
    headrooms: np.ndarray
    anchors: np.ndarray
    """Plausible true accuracies at the anchor."""

    @classmethod
    def fit(cls, anchor: Measured, trials: float, others: Sequence[Measured], chance: float, seed: int) -> "Curves":
        """`anchor` is the cross-validated accuracy, which is worth `trials` independent trials."""
        generator = np.random.default_rng(seed)
        slopes = _SLOPE[0] * np.exp(_SLOPE[1] * generator.standard_normal(_DRAWS))
        headrooms = generator.beta(*_HEADROOM, _DRAWS)
        prior = cls(anchor, chance, slopes, headrooms, generator.permutation(_plausible(anchor.accuracy, trials)))
        log_weights = np.zeros(_DRAWS)
        for point in others:
            misfit = (prior._through(anchor.accuracy, point.log_objects) - point.accuracy) / point.error
            log_weights -= 2.5 * np.log1p(misfit**2 / 4)  # Student's t with 4 degrees: one odd point decides little
        weights = np.exp(log_weights - log_weights.max())
        kept = generator.choice(_DRAWS, _DRAWS, p=weights / weights.sum())
        return cls(anchor, chance, slopes[kept], headrooms[kept], prior.anchors)

    def expected(self, log_objects: float) -> float:
        """The median accuracy with this many objects of a class."""
        return float(np.median(self._through(self.anchor.accuracy, log_objects)))

    def interval(self, log_objects: float) -> tuple[float, float]:
        """95%, for the doubt about both the anchor and the curve's shape. It is rounded outwards to whole points."""
        low, high = np.quantile(self._through(self.anchors, log_objects), [0.025, 0.975])
        expected = self.expected(log_objects)
        return math.floor(100 * min(low, expected)) / 100, math.ceil(100 * max(high, expected)) / 100

    def _through(self, accuracy: float | np.ndarray, log_objects: float) -> np.ndarray:
        """[draw]: where each curve is at `log_objects`, if it has this accuracy at the anchor."""
        skill = np.clip((accuracy - self.chance) / (1 - self.chance), _LEAST_SKILL, 1 - _LEAST_SKILL)
        ceiling = skill + self.headrooms * (1 - skill)
        moved = ceiling * expit(logit(skill / ceiling) + self.slopes * (log_objects - self.anchor.log_objects))
        return np.clip(accuracy + (moved - skill) * (1 - self.chance), 0, 1)


def _plausible(accuracy: float, trials: float) -> np.ndarray:
    """Evenly spaced quantiles [draw] of the true accuracy: Jeffreys's below, and towards Clopper and Pearson's above.

    One hard image among a few labels is asked about in every repeat, so cross-validation is more often far too low
    than far too high.
    """
    shares, right = (np.arange(_DRAWS) + 0.5) / _DRAWS, accuracy * trials
    return beta.ppf(shares, right + np.maximum(shares, 0.5), trials - right + np.minimum(1 - shares, 0.5))
