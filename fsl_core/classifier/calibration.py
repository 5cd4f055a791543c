"""Turn distances into probabilities, with one factor fitted on support images that are left out in turn."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from torch import Tensor

from fsl_core.methods.method import Method, all_distances
from fsl_core.methods.task import Pool, Task

_BINS = 10


@dataclass(frozen=True)
class Calibration:
    sharpness: float
    accuracy: float | None = None
    error: float | None = None
    """The expected calibration error on the left-out images."""
    left_out: int = 0


def probabilities(method: Method, distances: Tensor, sharpness: float) -> np.ndarray:
    return (sharpness * method.scores(distances)).softmax(-1).cpu().numpy()


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, over ten bins of confidence."""
    bins = np.minimum((confidence * _BINS).astype(np.int64), _BINS - 1)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(right))


def calibrate(method: Method, pool: Pool, support: np.ndarray) -> Calibration:
    """`support` is [way, shot]. A fold leaves out an image of every class, so that no class is the smaller for it."""
    whole = Task.on(pool, support[None], support[None, :, 0])
    rows = whole.rows.gather(-1, whole.canonical_order(whole.mask))[0].cpu().numpy()
    spare = (rows >= 0) & ((rows >= 0).sum(1, keepdims=True) > 1)
    if spare.sum() < 4:
        return Calibration(method.sharpness)
    folds = min(rows.shape[1], 20 if rows.size <= 500 else 5)
    scores, truths = [], []
    for fold in range(folds):
        out = spare & (np.arange(rows.shape[1]) % folds == fold)
        task = Task.on(pool, np.where(out, -1, rows)[None], rows[out][None])
        scores.append(method.scores(all_distances(method, task)[0]).cpu())
        truths.append(torch.from_numpy(out.nonzero()[0]))
    logits, truth = torch.cat(scores), torch.cat(truths)
    # Platt's smoothing: a few left-out images that are all right must not make the model certain.
    ways = len(rows)
    smoothing = ways / (ways - 1) / (len(truth) + 2)

    def loss(log_sharpness: float) -> float:
        fit = torch.nn.functional.cross_entropy(
            np.exp(log_sharpness) * logits, truth, label_smoothing=smoothing, reduction="sum"
        )
        return float(fit) + (log_sharpness - np.log(method.sharpness)) ** 2 / 2

    sharpness = float(np.exp(minimize_scalar(loss, bounds=(-5, 9), method="bounded").x))
    confidence, predicted = (sharpness * logits).softmax(-1).max(-1)
    right = (predicted == truth).numpy()
    return Calibration(sharpness, float(right.mean()), calibration_error(confidence.numpy(), right), len(truth))


def distances_to_support(method: Method, support: Tensor, rows: np.ndarray, queries: Tensor) -> Tensor:
    """[query, way] for new queries; `rows` is [way, shot] in `support`."""
    task = Task.on(
        Pool(torch.cat([support, queries.to(support)])), rows[None], len(support) + np.arange(len(queries))[None]
    )
    return all_distances(method, task)[0]
