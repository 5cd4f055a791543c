"""Weigh how unusual an image is against the classifier's odds, into one defect score."""

import numpy as np
import torch
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

from fsl_core.classifier.defects import DefectRule, defect_odds
from fsl_core.classifier.fitting import Fit
from fsl_core.studies.assess.pass_fail import PassFail, Scores, pass_fail
from fsl_core.validation.folds import group_folds
from fsl_core.validation.plan import TrialPlan

_FOLDS = 5
_LEAST_SPREAD = 1e-9  # where all images score the same


def rule_and_rates(good: str, fit: Fit, miss_rate: float, seed: int) -> tuple[DefectRule, PassFail]:
    """The rule for the saved classifier, and its threshold, from images that were judged without their own object."""
    assert fit.anomalies
    plan, way = fit.learner.plan, fit.learner.plan.classes.index(good)
    rows, odds = np.arange(len(plan)), np.zeros(len(plan))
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
