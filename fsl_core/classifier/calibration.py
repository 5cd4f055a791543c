"""Turn distances into probabilities, with one factor fitted on support images that are left out in turn."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from torch import Tensor

from fsl_core.methods.episodes import Support
from fsl_core.validation.cross_validation import HeldOut
from fsl_core.validation.folds import group_folds
from fsl_core.validation.plan import TrialPlan

_BINS = 10  # the usual number for the expected calibration error
_LARGE_SUPPORT = 500  # each fold is a whole fit, so a support past this gets few
_FOLDS, _FOLDS_IF_LARGE = 20, 5
_LOG_SHARPNESS = (-5, 9)  # from all but uniform to all but certain


@dataclass(frozen=True)
class Calibration:
    sharpness: float
    accuracy: float | None = None
    error: float | None = None
    """The expected calibration error on the left-out images."""
    left_out: int = 0
    grouped: bool = False
    """Whether whole groups were left out."""


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, over ten bins of confidence. Both arrays are [image]."""
    bins = np.minimum((confidence * _BINS).astype(np.int64), _BINS - 1)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(right))


def calibration_folds(plan: TrialPlan, support: Support) -> list[np.ndarray]:
    """What each fold leaves out, [item]. Without groups, they do not depend on the order of the support."""
    most = _FOLDS if support.rows.numel() <= _LARGE_SUPPORT else _FOLDS_IF_LARGE
    if plan.has_repeats:
        return group_folds(plan, most, np.random.default_rng(0))
    in_order = support.rows.gather(-1, support.canonical_order(support.mask)).flatten().cpu().numpy()
    ranks = np.argsort(in_order[in_order >= 0])
    return group_folds(plan.regrouped(ranks), most)


def calibrate(held_out: HeldOut, plan: TrialPlan, default: float) -> Calibration:
    """The factor that best turns the held-out scores into probabilities. `default` is the method's."""
    rows, mean_scores = held_out.by_image(held_out.scores)
    scores, truth = torch.from_numpy(mean_scores), torch.from_numpy(plan.codes[rows])
    sharpness = _best_sharpness(scores, truth, default)
    confidence, predicted = (sharpness * scores).softmax(-1).max(-1)
    right = (predicted == truth).numpy()
    error = calibration_error(confidence.numpy(), right)
    return Calibration(sharpness, float(right.mean()), error, len(truth), plan.has_repeats)


def _best_sharpness(scores: Tensor, truth: Tensor, default: float) -> float:
    """The likeliest factor, under a log-normal prior about the method's default."""
    ways = scores.shape[1]
    # Platt's smoothing: a few left-out images that are all right must not make the model certain.
    smoothing = ways / (ways - 1) / (len(truth) + 2)

    def loss(log_sharpness: float) -> float:
        logits = np.exp(log_sharpness) * scores
        misfit = torch.nn.functional.cross_entropy(logits, truth, label_smoothing=smoothing, reduction="sum")
        return float(misfit) + (log_sharpness - np.log(default)) ** 2 / 2

    return float(np.exp(minimize_scalar(loss, bounds=_LOG_SHARPNESS, method="bounded").x))
