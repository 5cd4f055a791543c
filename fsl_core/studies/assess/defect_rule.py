"""Weigh how unusual an image is against the classifier's odds, into one defect score."""

from typing import NamedTuple

import numpy as np
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

from fsl_core.classifier.defects import DefectRule
from fsl_core.studies.assess.held_out import Labelled
from fsl_core.studies.assess.pass_fail import PassFail, Scores, pass_fail
from fsl_core.validation.folds import group_folds
from fsl_core.validation.plan import TrialPlan

_FOLDS = 5
_LEAST_SPREAD = 1e-9  # where all images score the same


class Signals(NamedTuple):
    """Of the labelled images in `rows`, each judged without its own object. All are [image]."""

    rows: np.ndarray
    unusual: np.ndarray
    odds: np.ndarray
    """Against being good. They are all 0 where no classifier could be tested."""
    is_defect: np.ndarray


def rule_and_rates(
    good: str, seen: Signals, labelled: Labelled, ids: np.ndarray, miss_rate: float, seed: int
) -> tuple[DefectRule, PassFail]:
    """The rule for the saved classifier, and its threshold. `ids` [image] are the labelled images'."""
    groups, ids = labelled.groups[seen.rows], ids[seen.rows]
    scores = held_out_scores(good, seen.unusual, seen.odds, seen.is_defect, groups, seed)
    goods, defects = (Scores.of(scores[side], ids[side], groups[side]) for side in (~seen.is_defect, seen.is_defect))
    return fit_rule(good, seen.unusual, seen.odds, seen.is_defect), pass_fail(good, goods, defects, miss_rate)


def fit_rule(good: str, unusual: np.ndarray, odds: np.ndarray, is_defect: np.ndarray) -> DefectRule:
    """From held-out values [image]. Good parts score 0 on average, and the unit is about one standard deviation.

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
    """[image]: each under weights that were chosen without its group, on the scale of the rule for all."""
    whole = fit_rule(good, unusual, odds, is_defect)
    scores = whole.scores(unusual, odds)
    if not (is_defect.any() and odds.any()):
        return scores
    plan = TrialPlan.of_codes(is_defect.astype(np.int64), groups)
    for out in group_folds(plan, _FOLDS, np.random.default_rng(seed)):
        own = fit_rule(good, unusual[~out], odds[~out], is_defect[~out]).scores(unusual, odds)
        scores[out] = own[out] - own[~is_defect].mean()
    return scores
