"""The pass or fail rule, from held-out images.

It weighs how unusual an image is against the classifier's odds, into one defect score. The threshold on that score
trades missed defects against false alarms.
"""

import math
from bisect import bisect_right
from typing import Any

import msgspec
import numpy as np
import torch
from msgspec.structs import replace
from scipy.optimize import brentq
from scipy.stats import beta, norm
from sklearn.metrics import roc_auc_score, roc_curve

from fsl_core.classifier.defects import CONFIDENCE, MISS_RATE, DefectRule, Rate, defect_odds, defects_needed
from fsl_core.classifier.fitting import Fit
from fsl_core.classifier.scoring.verdicts import Scores, shot_counts
from fsl_core.validation.folds import group_folds
from fsl_core.validation.intervals import wilson
from fsl_core.validation.plan import TrialPlan

FALSE_ALARMS = 0.05
"""The share of good parts that may fail, where there is no defect to set the threshold by."""
_Z = 1.959964
_DOUBT = (0.1, 0.9)  # quantiles of the threshold: combined with Wilson's 95%, the whole is at least 95%
_FOLDS = 5
_LEAST_SPREAD = 1e-9  # where all images score the same


class PassFail(msgspec.Struct, frozen=True):
    """An image fails if its `defect_score` is at least `threshold`. Rates are those expected on new objects."""

    good: str | tuple[str, ...]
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

    @property
    def goods(self) -> tuple[str, ...]:
        """The good classes, as a tuple."""
        return (self.good,) if isinstance(self.good, str) else self.good

    @property
    def defects_needed(self) -> int:
        """How many different defects it takes for the bearable miss rate to hold with 95% confidence."""
        return defects_needed(self.bearable_miss_rate or MISS_RATE)

    def miss_rate_bound(self, passed: float | None = None) -> float:
        """The miss rate that holds with 95% confidence, at a threshold that lets so many of the defects pass."""
        passed = self.defect_scores.objects_below(self.threshold) if passed is None else passed
        return float(_share_beyond(passed, self.defect_scores.trials).ppf(CONFIDENCE))

    def confident_miss_rate(self) -> float | None:
        """The average miss rate to ask for, for the bearable one to hold with 95% confidence; None if none would."""
        bearable, count = self.bearable_miss_rate or 0, self.defect_scores.trials
        enough = bisect_right(range(math.ceil(count)), bearable, key=self.miss_rate_bound)
        return enough / (count + 1) if enough else None

    def roc(self) -> tuple[np.ndarray, np.ndarray]:
        """False alarms and missed defects, each [threshold], among the held-out objects."""
        truth, scores, weights = _pooled(self.good_scores, self.defect_scores)
        false_alarms, caught, _ = roc_curve(truth, scores, sample_weight=weights)
        return false_alarms, 1 - caught


def rule_and_rates(goods: tuple[str, ...], fit: Fit, miss_rate: float, seed: int) -> tuple[DefectRule, PassFail]:
    """The rule for the saved classifier, and its threshold, from images that were judged without their own object."""
    assert fit.anomalies
    plan = fit.learner.plan
    rows, odds = np.flatnonzero(plan.may_test), np.zeros(plan.may_test.sum())
    if fit.held_out:
        logits = torch.from_numpy(fit.predictor.calibration.sharpness * fit.held_out.scores)
        rows, odds = fit.held_out.by_image(defect_odds(logits, plan.classes, goods).numpy())
    unusual = fit.anomalies.scores.double().cpu().numpy()[rows]
    is_defect, groups, ids = ~plan.is_of(goods)[rows], plan.groups[rows], plan.ids[rows]

    scores = held_out_scores(unusual, odds, is_defect, groups, seed)
    passing, failing = (Scores.of(scores[side], ids[side], groups[side]) for side in (~is_defect, is_defect))
    rates = pass_fail(goods if len(goods) > 1 else goods[0], passing, failing, miss_rate)
    rule = fit_rule(unusual, odds, is_defect, groups)
    return replace(rule, good=goods[0], also_good=goods[1:], threshold=rates.threshold, miss_rate=miss_rate), rates


def fit_rule(unusual: np.ndarray, odds: np.ndarray, is_defect: np.ndarray, groups: np.ndarray) -> DefectRule:
    """Fit on held-out values [image]. Good parts score 0 on average, and the unit is about one standard deviation.

    Each of the two counts by the square of how far it sets defects from good parts. Each object counts once.
    """
    signals, by_object = np.stack([unusual, odds]), 1 / shot_counts(2 * groups + is_defect)
    if is_defect.any() and odds.any():
        # Few defects can all rank first by luck, so the area is drawn towards a half by one defect's worth.
        areas = np.array([roc_auc_score(is_defect, signal, sample_weight=by_object) for signal in signals])
        defects = by_object @ is_defect
        merits = norm.ppf((areas * defects + 0.5) / (defects + 1)).clip(0.01) ** 2
    else:
        merits = np.array([1.0, 0.0])
    spreads = np.sqrt(np.cov(signals, aweights=by_object, bias=True).diagonal())
    weights = merits / merits.sum() / np.maximum(spreads, _LEAST_SPREAD)
    offset = -float(weights @ np.average(signals, 1, by_object * ~is_defect))
    return DefectRule("", float(weights[0]), float(weights[1]), offset)


def held_out_scores(
    unusual: np.ndarray, odds: np.ndarray, is_defect: np.ndarray, groups: np.ndarray, seed: int
) -> np.ndarray:
    """Scores [image], each under weights that were chosen without its group, on the scale of the rule for all."""
    scores = fit_rule(unusual, odds, is_defect, groups).scores(unusual, odds)
    if not (is_defect.any() and odds.any()):
        return scores
    plan = TrialPlan.of_codes(is_defect.astype(np.int64), groups)
    good_weights = plan.weights(np.arange(len(plan))) * ~is_defect
    for out in group_folds(plan, _FOLDS, np.random.default_rng(seed)):
        without_fold = fit_rule(unusual[~out], odds[~out], is_defect[~out], groups[~out]).scores(unusual, odds)
        scores[out] = without_fold[out] - np.average(without_fold, weights=good_weights)
    return scores


def pass_fail(good: str | tuple[str, ...], good_scores: Scores, defect_scores: Scores, miss_rate: float) -> PassFail:
    """The fewest false alarms that keep to the miss rate on average, and then the fewest misses.

    Without defects, the lowest threshold that keeps to FALSE_ALARMS.
    """
    goods, defects = np.array(good_scores.values), np.array(defect_scores.values)
    if not len(defects):
        threshold = math.nextafter(goods[-_rank(good_scores.weights[::-1], FALSE_ALARMS)], math.inf)
        rejected = _share_beyond(good_scores.trials * good_scores.share_from(threshold), good_scores.trials)
        return PassFail(good, threshold, None, None, _rate(rejected), None, good_scores, defect_scores)

    bearable = defects[_rank(defect_scores.weights, miss_rate) - 1]
    highest_passed = goods[goods < bearable].max(initial=-np.inf)
    threshold = float(defects[defects > highest_passed][0])
    missed = _share_beyond(defect_scores.objects_below(threshold), defect_scores.trials)
    if threshold == defects[0] and highest_passed > -np.inf:
        threshold = (threshold + highest_passed) / 2  # no held-out good part lies between, so the margin costs nothing
    lowest, highest = defect_scores.quantiles(missed.ppf(_DOUBT))
    low = wilson(good_scores.share_from(max(highest, threshold)), good_scores.trials)[0]
    high = wilson(good_scores.share_from(min(lowest, threshold)), good_scores.trials)[1]
    false_alarms = Rate(good_scores.share_from(threshold), (low, high))
    auroc = _auroc(good_scores, defect_scores)
    return PassFail(good, float(threshold), miss_rate, _rate(missed), false_alarms, auroc, good_scores, defect_scores)


def _rank(weights: np.ndarray, bearable: float) -> int:
    """The furthest rank from the start of `weights` [image] with this share beyond it, or less, on average."""
    beyond = weights.cumsum() - weights
    return max(int((beyond + 1 <= bearable * (weights.sum() + 1) + 1e-9).sum()), 1)


def _share_beyond(beyond: float, objects: float) -> Any:
    """The distribution of the share of new objects beyond a score, where so many of the labelled ones are.

    A new score falls into any of the n + 1 gaps with equal chance, so the share beyond the jth is Beta(j, n + 1 − j).
    """
    return beta(beyond + 1, max(objects - beyond, 0.5))


def _rate(share: Any) -> Rate:
    low, high = share.ppf([0.025, 0.975]).tolist()
    return Rate(float(share.mean()), (low, high))


def _auroc(good_scores: Scores, defect_scores: Scores) -> Rate:
    """The area, with Newcombe's interval (Statistics in Medicine 25, 2006, method 5), which has width at 1 too."""
    truth, scores, weights = _pooled(good_scores, defect_scores)
    area = min(float(roc_auc_score(truth, scores, sample_weight=weights)), 1.0)
    goods, defects = good_scores.trials, defect_scores.trials

    def outside(true: float) -> float:
        shape = (1 - true) / (2 - true) + true / (1 + true)
        variance = true * (1 - true) * (1 + ((goods + defects) / 2 - 1) * shape) / (goods * defects)
        return abs(area - true) - _Z * math.sqrt(variance)

    inside = float(np.clip(area, 1e-9, 1 - 1e-9))
    low = brentq(outside, 0, inside) if area > 0 else 0.0
    high = brentq(outside, inside, 1) if area < 1 else 1.0
    return Rate(area, (low, high))


def _pooled(good_scores: Scores, defect_scores: Scores) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Whether it is a defect, its score and its weight, each [image]."""
    is_defect = np.repeat([False, True], [len(good_scores.values), len(defect_scores.values)])
    weights = np.concatenate([good_scores.weights, defect_scores.weights])
    return is_defect, np.array(good_scores.values + defect_scores.values), weights
