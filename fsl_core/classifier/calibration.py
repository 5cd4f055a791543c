"""Turn distances into probabilities, with one factor fitted on support images that are left out in turn."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from torch import Tensor

from fsl_core.methods.batching import all_distances
from fsl_core.methods.method import Fitted, Method
from fsl_core.methods.pool import Queries
from fsl_core.methods.support import Support
from fsl_core.validation.folds import group_folds
from fsl_core.validation.plan import TrialPlan

_BINS = 10  # the usual number for the expected calibration error
_LEAST_LEFT_OUT = 4  # fewer images say less than the method's default does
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


def calibrate(method: Method, fitted: Fitted, groups: np.ndarray | None = None) -> Calibration:
    """`fitted` is of one episode. With `groups` [pool row], whole groups are left out."""
    support = fitted.support
    rows = support.rows.gather(-1, support.canonical_order(support.mask))[0].cpu().numpy()  # [way, shot]
    most = _FOLDS if rows.size <= _LARGE_SUPPORT else _FOLDS_IF_LARGE
    folds = _folds(rows, groups, most)
    if sum(out.sum() for out in folds) < _LEAST_LEFT_OUT:
        return Calibration(method.sharpness)
    # A few choices that so many images have made do not flatter any one of them. With groups they may.
    refit = method.settled(fitted) if support.size > _LARGE_SUPPORT and groups is None else method
    return calibration_of(method, *_left_out_scores(refit, support, rows, folds), grouped=groups is not None)


def calibration_of(method: Method, scores: Tensor, truth: Tensor, grouped: bool) -> Calibration:
    """From the method's scores [image, way] for left-out images of the true ways [image]."""
    sharpness = _best_sharpness(scores, truth, method.sharpness)
    confidence, predicted = (sharpness * scores).softmax(-1).max(-1)
    right = (predicted == truth).numpy()
    error = calibration_error(confidence.numpy(), right)
    return Calibration(sharpness, float(right.mean()), error, len(truth), grouped)


def _folds(rows: np.ndarray, groups: np.ndarray | None, most: int) -> list[np.ndarray]:
    """What each fold leaves out of `rows` [way, shot], whose canonical order makes the support's order irrelevant."""
    real = rows >= 0
    plan = TrialPlan.of_codes(real.nonzero()[0], None if groups is None else groups[rows[real]])
    folds = group_folds(plan, most, None if groups is None else np.random.default_rng(0))
    return [np.isin(rows, rows[real][out]) for out in folds]


def _left_out_scores(
    method: Method, support: Support, rows: np.ndarray, folds: list[np.ndarray]
) -> tuple[Tensor, Tensor]:
    """Scores [image, way] and true ways [image]."""
    scores, truths = [], []
    for out in folds:
        rest = Support.on(support.pool, np.where(out, -1, rows)[None])
        distances = all_distances(method, rest, Queries.on(support.pool, rows[out][None]))[0]
        scores.append(method.scores(distances).cpu())
        truths.append(torch.from_numpy(out.nonzero()[0]))
    return torch.cat(scores), torch.cat(truths)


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
