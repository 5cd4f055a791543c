"""The pass or fail rule, from held-out images.

It weighs how unusual an image is against the classifier's odds, into one defect score. The threshold on that score
trades missed defects against false alarms.
"""

import math
from typing import NamedTuple

import msgspec
import numpy as np
import torch
from scipy.optimize import brentq
from scipy.stats import beta, norm
from sklearn.metrics import roc_auc_score, roc_curve

from fsl_core.classifier.defects import DefectRule, defect_odds
from fsl_core.classifier.fitting import Fit
from fsl_core.studies.assess.evidence import correlation_within, effective_count
from fsl_core.validation.folds import group_folds
from fsl_core.validation.intervals import wilson
from fsl_core.validation.plan import TrialPlan

FALSE_ALARMS = 0.05
"""The share of good parts that may fail, where there is no defect to set the threshold by."""
_Z = 1.959964
_DOUBT = (0.1, 0.9)  # quantiles of the threshold: combined with Wilson's 95%, the whole is at least 95%
_FOLDS = 5
_LEAST_SPREAD = 1e-9  # where all images score the same


class Rate(msgspec.Struct, frozen=True):
    value: float
    ci95: tuple[float, float]


class Scores(msgspec.Struct, frozen=True):
    """Held-out defect scores of the good parts, or of the defects."""

    values: tuple[float, ...]
    """Ascending."""
    ids: tuple[str, ...]
    trials: float
    """How many independent objects they are worth."""

    @classmethod
    def of(cls, values: np.ndarray, ids: np.ndarray, groups: np.ndarray) -> "Scores":
        """Sort the scores, and count the objects behind them. All three arrays are [image]."""
        if not len(values):
            return cls((), (), 0.0)
        order = np.argsort(values, kind="stable")
        correlation = correlation_within(np.argsort(order).astype(float), np.zeros_like(groups), groups)
        trials = effective_count(np.ones(len(values)), groups, correlation)
        return cls(tuple(values[order].tolist()), tuple(ids[order].tolist()), trials)


class PassFail(msgspec.Struct, frozen=True):
    """An image fails if its `defect_score` is at least `threshold`. Rates are those expected on new objects."""

    good: str
    threshold: float
    bearable_miss_rate: float | None
    miss_rate: Rate | None
    """None without labelled defects, as are `bearable_miss_rate` and `auroc`."""
    false_alarm_rate: Rate
    auroc: Rate | None
    good_scores: Scores
    defect_scores: Scores

    def at(self, miss_rate: float) -> "PassFail":
        """The same scores with the threshold for another miss rate."""
        return pass_fail(self.good, self.good_scores, self.defect_scores, miss_rate)

    @property
    def keeps_to_miss_rate(self) -> bool:
        """False where too few defects are labelled for any threshold to miss so few on average."""
        return not self.miss_rate or self.miss_rate.value <= (self.bearable_miss_rate or 0) + 1e-9

    def roc(self) -> tuple[np.ndarray, np.ndarray]:
        """False alarms and missed defects, each [threshold], among the held-out images."""
        false_alarms, caught, _ = roc_curve(*_truth_and_scores(self.good_scores, self.defect_scores))
        return false_alarms, 1 - caught


class _Tail(NamedTuple):
    """A threshold at one of n scores, the `rank`th from an end, and the share of new ones that will lie beyond it."""

    rank: int
    rate: Rate
    doubt: tuple[float, float]
    """The shares, from that end, between which the threshold would fall with other labelled objects."""


def rule_and_rates(good: str, fit: Fit, miss_rate: float, seed: int) -> tuple[DefectRule, PassFail]:
    """The rule for the saved classifier, and its threshold, from images that were judged without their own object."""
    assert fit.anomalies
    plan, way = fit.learner.plan, fit.learner.plan.classes.index(good)
    rows, odds = np.flatnonzero(plan.may_test), np.zeros(plan.may_test.sum())
    if fit.held_out:
        logits = torch.from_numpy(fit.predictor.calibration.sharpness * fit.held_out.scores)
        rows, odds = fit.held_out.by_image(defect_odds(logits, way).numpy())
    unusual = fit.anomalies.scores.double().cpu().numpy()[rows]
    is_defect, groups, ids = plan.codes[rows] != way, plan.groups[rows], plan.ids[rows]

    scores = held_out_scores(good, unusual, odds, is_defect, groups, seed)
    goods, defects = (Scores.of(scores[side], ids[side], groups[side]) for side in (~is_defect, is_defect))
    return fit_rule(good, unusual, odds, is_defect), pass_fail(good, goods, defects, miss_rate)


def fit_rule(good: str, unusual: np.ndarray, odds: np.ndarray, is_defect: np.ndarray) -> DefectRule:
    """Fit on held-out values [image]. Good parts score 0 on average, and the unit is about one standard deviation.

    Each of the two counts by the square of how far it sets defects from good parts.
    """
    signals = np.stack([unusual, odds])
    if is_defect.any() and odds.any():
        # Few defects can all rank first by luck, so the area is drawn towards a half by one defect's worth.
        areas = np.array([roc_auc_score(is_defect, signal) for signal in signals])
        merits = norm.ppf((areas * is_defect.sum() + 0.5) / (is_defect.sum() + 1)).clip(0.01) ** 2
    else:
        merits = np.array([1.0, 0.0])
    weights = merits / merits.sum() / np.maximum(signals.std(1), _LEAST_SPREAD)
    offset = -float(weights @ signals[:, ~is_defect].mean(1))
    return DefectRule(good, float(weights[0]), float(weights[1]), offset)


def held_out_scores(
    good: str, unusual: np.ndarray, odds: np.ndarray, is_defect: np.ndarray, groups: np.ndarray, seed: int
) -> np.ndarray:
    """Scores [image], each under weights that were chosen without its group, on the scale of the rule for all."""
    whole = fit_rule(good, unusual, odds, is_defect)
    scores = whole.scores(unusual, odds)
    if not (is_defect.any() and odds.any()):
        return scores
    plan = TrialPlan.of_codes(is_defect.astype(np.int64), groups)
    for out in group_folds(plan, _FOLDS, np.random.default_rng(seed)):
        without_fold = fit_rule(good, unusual[~out], odds[~out], is_defect[~out]).scores(unusual, odds)
        scores[out] = without_fold[out] - without_fold[~is_defect].mean()
    return scores


def pass_fail(good: str, good_scores: Scores, defect_scores: Scores, miss_rate: float) -> PassFail:
    """The fewest false alarms that keep to the miss rate on average, and then the fewest misses.

    Without defects, the lowest threshold that keeps to FALSE_ALARMS.
    """
    goods, defects = np.array(good_scores.values), np.array(defect_scores.values)
    if not len(defects):
        tail = _tail(good_scores, _rank(good_scores, FALSE_ALARMS))
        threshold = math.nextafter(goods[-tail.rank], math.inf)
        return PassFail(good, threshold, None, None, tail.rate, None, good_scores, defect_scores)

    bearable = defects[_rank(defect_scores, miss_rate) - 1]
    highest_passed = goods[goods < bearable].max(initial=-np.inf)
    tail = _tail(defect_scores, 1 + int((defects <= highest_passed).sum()))
    threshold = float(defects[tail.rank - 1])
    if tail.rank == 1 and (below := goods[goods < threshold]).size:
        threshold = (threshold + below[-1]) / 2  # no held-out good part lies between, so the margin costs nothing
    lowest, highest = np.quantile(defects, tail.doubt)
    low = wilson(float((goods >= max(highest, threshold)).mean()), good_scores.trials)[0]
    high = wilson(float((goods >= min(lowest, threshold)).mean()), good_scores.trials)[1]
    false_alarms = Rate(float((goods >= threshold).mean()), (low, high))
    auroc = _auroc(good_scores, defect_scores)
    return PassFail(good, float(threshold), miss_rate, tail.rate, false_alarms, auroc, good_scores, defect_scores)


def _rank(scores: Scores, bearable: float) -> int:
    """The rank furthest from an end that `_tail` puts this share beyond, or less, on average."""
    each = scores.trials / len(scores.values)
    # Repeats sort next to each other, so the extreme one stands for a whole object.
    return int(np.clip(1 + math.floor((bearable * (scores.trials + 1) - 1) / each + 1e-9), 1, len(scores.values)))


def _tail(scores: Scores, rank: int) -> _Tail:
    """A new score falls into any of the n + 1 gaps with equal chance, so the share beyond the jth is Beta.

    Its parameters are j and n + 1 − j. Repeat shots of one object count for less than one each.
    """
    beyond = 1 + (rank - 1) * scores.trials / len(scores.values)
    share = beta(beyond, max(scores.trials + 1 - beyond, 0.5))
    low, high = share.ppf([0.025, 0.975]).tolist()
    least, most = share.ppf(_DOUBT).tolist()
    return _Tail(rank, Rate(float(share.mean()), (low, high)), (least, most))


def _auroc(good_scores: Scores, defect_scores: Scores) -> Rate:
    """The area, with Newcombe's interval (Statistics in Medicine 25, 2006, method 5), which has width at 1 too."""
    area = float(roc_auc_score(*_truth_and_scores(good_scores, defect_scores)))
    goods, defects = good_scores.trials, defect_scores.trials

    def outside(true: float) -> float:
        shape = (1 - true) / (2 - true) + true / (1 + true)
        variance = true * (1 - true) * (1 + ((goods + defects) / 2 - 1) * shape) / (goods * defects)
        return abs(area - true) - _Z * math.sqrt(variance)

    inside = float(np.clip(area, 1e-9, 1 - 1e-9))
    low = brentq(outside, 0, inside) if area > 0 else 0.0
    high = brentq(outside, inside, 1) if area < 1 else 1.0
    return Rate(area, (low, high))


def _truth_and_scores(good_scores: Scores, defect_scores: Scores) -> tuple[np.ndarray, np.ndarray]:
    is_defect = np.repeat([False, True], [len(good_scores.values), len(defect_scores.values)])
    return is_defect, np.array(good_scores.values + defect_scores.values)
