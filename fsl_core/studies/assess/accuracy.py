"""From held-out answers to the balanced accuracy that the saved classifier will have, and each class's recall.

Cross-validation fits on fewer labels than the saved classifier has. With three labels of a class that costs several
points, so the figure is read from the learning curve at the full count.

Skill is accuracy above chance, as a share of what there is to gain. The curve's model is

    skill = ceiling · sigmoid(level + slope · mean log objects of a class).

The level puts the curve through the cross-validated point. The slope and the ceiling have priors from validation
classes, which the measured points update by importance sampling.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
from scipy.special import expit, logit
from scipy.stats import beta

from fsl_core.studies.assess.evidence import correlation_within, effective_count
from fsl_core.studies.assess.learning_curve import LearningCurvePoint, log_objects_as_support
from fsl_core.validation.cross_validation import HeldOut
from fsl_core.validation.intervals import wilson
from fsl_core.validation.plan import TrialPlan

_DRAWS = 4000
_SLOPE = (1.0, 0.55)  # its median, and the standard deviation of its logarithm
_HEADROOM = (4.0, 1.0)  # a beta distribution for the share of today's errors that more labels could ever remove
_LEAST_SKILL = 0.002  # keeps the logit finite at chance and at 100%
_FOLD_DEPENDENCE = 1.5  # answers share their support, so they vary this much more than independent trials would
_MISFIT = 0.015  # how far a real learning curve strays from the model's shape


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
        """95%, for the doubt about both the anchor and the curve's shape."""
        low, high = np.quantile(self._through(self.anchors, log_objects), [0.025, 0.975])
        expected = self.expected(log_objects)
        return _outwards(min(low, expected), max(high, expected))

    def _through(self, accuracy: float | np.ndarray, log_objects: float) -> np.ndarray:
        """[draw]: where each curve is at `log_objects`, if it has this accuracy at the anchor."""
        skill = np.clip((accuracy - self.chance) / (1 - self.chance), _LEAST_SKILL, 1 - _LEAST_SKILL)
        ceiling = skill + self.headrooms * (1 - skill)
        moved = ceiling * expit(logit(skill / ceiling) + self.slopes * (log_objects - self.anchor.log_objects))
        return np.clip(accuracy + (moved - skill) * (1 - self.chance), 0, 1)


def _outwards(low: float, high: float) -> tuple[float, float]:
    """The interval in whole points, so that a verdict follows it as it is printed."""
    return math.floor(round(100 * low, 9)) / 100, math.ceil(round(100 * high, 9)) / 100


def _plausible(accuracy: float, trials: float) -> np.ndarray:
    """Evenly spaced quantiles [draw] of the true accuracy: Jeffreys's below, and towards Clopper and Pearson's above.

    One hard image among a few labels is asked about in every repeat, so cross-validation is more often far too low
    than far too high.
    """
    shares, right = (np.arange(_DRAWS) + 0.5) / _DRAWS, accuracy * trials
    return beta.ppf(shares, right + np.maximum(shares, 0.5), trials - right + np.minimum(1 - shares, 0.5))


class ClassRecall(msgspec.Struct, frozen=True):
    recall: float | None
    """None for a class that could not be tested."""
    ci95: tuple[float, float]
    images: int
    objects: int


@dataclass(frozen=True, eq=False)
class Accuracy:
    """The learning curve of the classes that could be tested. The others lack an object to leave out."""

    plan: TrialPlan
    held_out: np.ndarray  # [class]: recalls, NaN where untested
    trials: np.ndarray  # [class]: the independent trials that each is worth
    curves: Curves
    measured: tuple[Measured, ...]
    untested_recall: float
    """What is expected of a class that could not be tested."""

    @classmethod
    def of(
        cls, plan: TrialPlan, answers: HeldOut, curve: Sequence[LearningCurvePoint], untested_recall: float, seed: int
    ) -> "Accuracy":
        """`curve` may be empty, and the curve then has the shape of its prior."""
        rows, right = answers.by_image(answers.scores.argmax(1) == plan.codes[answers.rows])
        codes, groups = plan.codes[rows], plan.groups[rows]
        recalls, correlation = plan.recalls(rows, right), correlation_within(right, codes, groups)
        tested = ~np.isnan(recalls)
        trials, weights = np.zeros(len(recalls)), plan.balanced_weights(rows)
        for code in np.flatnonzero(tested):
            trials[code] = effective_count(weights[codes == code], groups[codes == code], correlation)
        in_all = effective_count(weights, groups, correlation) / _FOLD_DEPENDENCE

        log_objects = log_objects_as_support(plan, answers)
        anchor = Measured(float(log_objects[tested].mean()), float(recalls[tested].mean()), 0.0)
        points = [_measured(point, plan.objects, tested, anchor, in_all) for point in curve]
        measured = tuple(point for point in points if point and point.log_objects < anchor.log_objects - 0.1)
        curves = Curves.fit(anchor, in_all, measured, 1 / len(recalls), seed)
        return cls(plan, recalls, trials, curves, measured, untested_recall)

    @property
    def tested(self) -> np.ndarray:
        """Whether each class [class] was tested."""
        return ~np.isnan(self.held_out)

    def at(self, objects: np.ndarray) -> tuple[float, tuple[float, float]]:
        """The balanced accuracy and its interval, if the classes had `objects` [class].

        An untested class may have any recall. With more objects it is expected to close on the others.
        """
        tested, logs = self.tested, np.log(objects)
        share, level = float(tested.mean()), float(logs[tested].mean())
        low, high = self.curves.interval(level)
        expected = self.curves.expected(level)
        caught_up = float((logs - np.log(self.plan.objects))[~tested].mean()) / level if share < 1 else 0.0
        untested = self.untested_recall + min(caught_up, 1) * max(expected - self.untested_recall, 0)
        return share * expected + (1 - share) * untested, _outwards(share * low, share * high + 1 - share)

    def recalls(self) -> list[ClassRecall]:
        """Each class's expected recall. Its errors shrink by the factor by which the curve lowers all."""
        plan, anchor = self.plan, self.curves.anchor.accuracy
        expected = self.curves.expected(float(np.log(plan.objects[self.tested]).mean()))
        errors_left = (1 - expected) / (1 - anchor) if anchor < 1 else 1.0
        recalls = []
        for held_out, trials, images, objects in zip(
            self.held_out.tolist(), self.trials, plan.sizes.tolist(), plan.objects.tolist(), strict=True
        ):
            if np.isnan(held_out):
                recalls.append(ClassRecall(None, (0.0, 1.0), images, objects))
            else:
                recall = 1 - errors_left * (1 - held_out)
                low, high = wilson(held_out, float(trials))[0], wilson(recall, float(trials))[1]
                recalls.append(ClassRecall(recall, (min(low, recall), max(high, recall)), images, objects))
        return recalls


def _measured(
    point: LearningCurvePoint, objects: np.ndarray, tested: np.ndarray, anchor: Measured, trials: float
) -> Measured | None:
    """The point's accuracy and error; None if some class was never asked about, which makes it another task."""
    recalls = point.recalls[:, tested]
    asked = ~np.isnan(recalls)
    if not asked.any(0).all():
        return None
    means = np.nanmean(recalls, 0)
    draws = np.where(asked, recalls, means).mean(1)
    # Two classifiers disagree on more images than the gap between their accuracies.
    disagreement = abs(anchor.accuracy - draws.mean()) + anchor.accuracy * (1 - anchor.accuracy) / 2
    error = np.sqrt(draws.var(ddof=1) / len(draws) + disagreement / trials + _MISFIT**2)
    log_objects = np.log(np.minimum(objects[tested] - 1, point.objects)).mean()
    return Measured(float(log_objects), float(draws.mean()), float(error))
