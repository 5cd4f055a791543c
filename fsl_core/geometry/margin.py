"""The hard-margin linear SVM.

The squared-hinge SVM tends to the hard-margin one as its penalty λ falls, and Newton's method solves it in a few steps
(Chapelle, Training a Support Vector Machine in the Primal, 2007). scikit-learn's SVC takes minutes to give up on
inseparable points.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve
from scipy.optimize import minimize_scalar

_PENALTIES = 10.0 ** -np.arange(1, 9)  # each starts from the last one's solution; smaller ones drown in rounding
_MOST_STEPS = 30  # for each penalty; a guard, since a few usually suffice
_HARD_ENOUGH = 0.999  # the least output on a point's own side: the margin is then within 0.1% of the widest


class Margin(NamedTuple):
    """The share of points on their own side, and the margin 1 / ‖w‖ if that is all of them."""

    accuracy: float
    width: float | None


@dataclass(frozen=True, eq=False)
class _Plane:
    weights: np.ndarray  # [point]: w = Σ weightsᵢ xᵢ
    outputs: np.ndarray  # [point]: w · xᵢ + b


def hard_margin(points: np.ndarray, signs: np.ndarray) -> Margin:
    """Separate the points [point, dim] by their signs [point], which are ±1."""
    centred = points.astype(np.float64) - points.mean(0, dtype=np.float64)
    gram = centred @ centred.T
    scale = gram.trace() / len(gram) or 1.0  # so that the penalties mean the same for any features
    gram /= scale

    plane = _Plane(np.zeros(len(signs)), np.zeros(len(signs)))
    for penalty in _PENALTIES:
        plane = _newton(gram, signs, penalty, plane)
        if (signs * plane.outputs).min() > _HARD_ENOUGH:
            break

    margins = signs * plane.outputs
    accuracy = float((margins > 0).mean())
    if accuracy < 1:
        return Margin(accuracy, None)
    squared_norm = plane.weights @ gram @ plane.weights
    return Margin(accuracy, float(margins.min() * np.sqrt(scale / squared_norm)))


def _newton(gram: np.ndarray, signs: np.ndarray, penalty: float, plane: _Plane) -> _Plane:
    """Minimise λ‖w‖² + Σ max(0, 1 − signᵢ outputᵢ)², starting from `plane`."""
    for _ in range(_MOST_STEPS):
        support = _inside_margin(plane, signs)
        if not len(support):
            break
        target = _least_squares(gram, signs, penalty, support)
        if np.array_equal(_inside_margin(target, signs), support):
            return target
        plane = _line_search(gram, signs, penalty, plane, target)
    return plane


def _inside_margin(plane: _Plane, signs: np.ndarray) -> np.ndarray:
    return np.flatnonzero(signs * plane.outputs < 1)


def _least_squares(gram: np.ndarray, signs: np.ndarray, penalty: float, support: np.ndarray) -> _Plane:
    """The optimum if exactly these points are inside the margin: ridge regression onto their signs."""
    system = gram[np.ix_(support, support)] + penalty * np.eye(len(support))
    sides = np.column_stack([signs[support], np.ones(len(support))])
    for_signs, for_ones = solve(system, sides, assume_a="pos", check_finite=False).T
    bias = for_signs.sum() / for_ones.sum()  # makes the weights sum to 0
    weights = np.zeros(len(signs))
    weights[support] = for_signs - bias * for_ones
    return _Plane(weights, gram @ weights + bias)


def _line_search(gram: np.ndarray, signs: np.ndarray, penalty: float, start: _Plane, target: _Plane) -> _Plane:
    """The plane of least loss on the way from `start` to `target`."""
    weight_change = target.weights - start.weights
    output_change = target.outputs - start.outputs
    # ‖w‖² grows by step × (linear + step × quadratic).
    linear, quadratic = np.stack([2 * start.weights, weight_change]) @ (gram @ weight_change)

    def loss(step: float) -> float:
        hinge = (1 - signs * (start.outputs + step * output_change)).clip(0)
        return penalty * step * (linear + step * quadratic) + (hinge**2).sum()

    step = float(minimize_scalar(loss, bounds=(0, 1), method="bounded").x)
    return _Plane(start.weights + step * weight_change, start.outputs + step * output_change)
