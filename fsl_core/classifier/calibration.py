"""Turn distances into probabilities, with one factor fitted on support images that are left out in turn."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from torch import Tensor

from fsl_core.methods.episodes import Support
from fsl_core.validation.balancing import strictest_across
from fsl_core.validation.cross_validation import HeldOut
from fsl_core.validation.folds import group_folds
from fsl_core.validation.plan import TrialPlan

_BINS = 10  # the usual number for the expected calibration error
_LARGE_SUPPORT = 500  # each fold is a whole fit, so a support past this gets few
_FOLDS, _FOLDS_IF_LARGE = 20, 5
_LOG_SHARPNESS = (-5, 9)  # from all but uniform to all but certain
_UNEQUAL = 2  # the largest class over the smallest, past which favouring it would pass for skill


@dataclass(frozen=True)
class Calibration:
    sharpness: float
    accuracy: float | None = None
    """The balanced accuracy on the left-out objects."""
    error: float | None = None
    """The expected calibration error on the left-out images."""
    left_out: int = 0
    grouped: bool = False
    """Whether whole groups were left out."""
    across: str | None = None
    """The confound that `accuracy` was tested across."""


def calibration_error(confidence: np.ndarray, right: np.ndarray, weights: np.ndarray | None = None) -> float:
    """The mean gap between confidence and accuracy, over ten bins of confidence. All arrays are [image]."""
    weights = np.ones(len(right)) if weights is None else weights
    bins = np.minimum((confidence * _BINS).astype(np.int64), _BINS - 1)
    return float(np.abs(np.bincount(bins, weights * (confidence - right))).sum() / weights.sum())


def calibration_folds(plan: TrialPlan, support: Support) -> list[np.ndarray]:
    """What each fold leaves out, [item]. Without groups, they do not depend on the order of the support."""
    most = _FOLDS if support.rows.numel() <= _LARGE_SUPPORT else _FOLDS_IF_LARGE
    if plan.has_repeats:
        return group_folds(plan, most, np.random.default_rng(0))
    in_order = support.rows.gather(-1, support.canonical_order(support.mask)).flatten().cpu().numpy()
    ranks = np.argsort(in_order[in_order >= 0])
    return group_folds(plan.regrouped(ranks), most)


def calibrate(held_out: HeldOut, plan: TrialPlan, default: float) -> Calibration:
    """The factor that best turns the held-out scores into probabilities. `default` is the method's.

    Each object counts once, and unequal classes weigh the same.
    """
    rows, mean_scores = held_out.by_image(held_out.scores)
    scores, truth = torch.from_numpy(mean_scores), torch.from_numpy(plan.codes[rows])
    by_object, balanced = plan.weights(rows), plan.balanced_weights(rows)
    weights = balanced if plan.objects.max() > _UNEQUAL * plan.objects.min() else by_object / by_object.sum()
    objects, ways = float(by_object.sum()), len(plan.classes)
    if len(truth.unique()) == 1:  # a rule that always names this class would do as well
        return Calibration(_best_sharpness(scores, truth, objects * weights, 1.0, default))
    # Platt's smoothing, on Kish's effective count: a few objects that are all right must not make the model certain.
    smoothing = ways / (ways - 1) / (1 / np.sum(weights**2 / by_object) + 2)
    sharpness = _best_sharpness(scores, truth, objects * weights, smoothing, default)
    confidence, predicted = (sharpness * scores).softmax(-1).max(-1)
    right = (predicted == truth).numpy()
    error = calibration_error(confidence.numpy(), right, weights)
    accuracy, across = _accuracy(plan, rows, right)
    return Calibration(sharpness, accuracy, error, len(truth), plan.has_repeats, across)


def _accuracy(plan: TrialPlan, rows: np.ndarray, right: np.ndarray) -> tuple[float, str | None]:
    """The balanced accuracy of `right` [row], and the confound that it is tested across.

    A class that cannot be tested across the confound is put at chance.
    """
    if (across := strictest_across(plan, rows, right)) is None:
        return float(np.average(right, weights=plan.balanced_weights(rows))), None
    (name, weights), codes = across, plan.codes[rows]
    asked, answered = np.bincount(codes, weights), np.bincount(codes, weights * right)
    recalls = np.divide(answered, asked, out=np.full(len(asked), 1 / len(plan.classes)), where=asked > 0)
    return float(recalls[np.unique(codes)].mean()), name


def _best_sharpness(scores: Tensor, truth: Tensor, weights: np.ndarray, smoothing: float, default: float) -> float:
    """The likeliest factor with `weights` [image] and smoothed labels, under a log-normal prior about `default`."""

    def loss(log_sharpness: float) -> float:
        logits = np.exp(log_sharpness) * scores
        misfits = torch.nn.functional.cross_entropy(logits, truth, label_smoothing=smoothing, reduction="none")
        return float(weights @ misfits.numpy()) + (log_sharpness - np.log(default)) ** 2 / 2

    return float(np.exp(minimize_scalar(loss, bounds=_LOG_SHARPNESS, method="bounded").x))
