"""The hard-margin linear SVM."""

import numpy as np
from scipy.linalg import solve
from scipy.optimize import minimize_scalar


def hard_margin(points: np.ndarray, signs: np.ndarray) -> tuple[float, float | None]:
    """The share of points on their own side, and the margin 1 / ‖w‖ if that is all of them.

    The squared-hinge SVM tends to the hard-margin one as its penalty λ falls, and Newton's method solves it in a few
    steps (Chapelle, 2007). libsvm takes minutes to give up on the inseparable control.
    """
    centred = points.astype(np.float64) - points.mean(0, dtype=np.float64)
    gram = centred @ centred.T
    scale = gram.trace() / len(gram) or 1.0
    gram /= scale
    dual, outputs = np.zeros(len(signs)), np.zeros(len(signs))
    for penalty in 10.0 ** -np.arange(1, 9):
        for _ in range(30):
            active = np.flatnonzero(signs * outputs < 1)
            if not len(active):
                break
            system = gram[np.ix_(active, active)] + penalty * np.eye(len(active))
            fit, unit = solve(system, np.c_[signs[active], np.ones(len(active))], assume_a="pos", check_finite=False).T
            target = np.zeros_like(dual)
            target[active] = fit - (bias := fit.sum() / unit.sum()) * unit
            goal = gram @ target + bias
            if np.array_equal(np.flatnonzero(signs * goal < 1), active):
                dual, outputs = target, goal
                break
            step = _line_search(gram, signs, penalty, dual, target - dual, outputs, goal - outputs)
            dual, outputs = dual + step * (target - dual), outputs + step * (goal - outputs)
        if (signs * outputs).min() > 0.999:
            break
    worst = (signs * outputs).min()
    margin = float(worst * np.sqrt(scale / (dual @ gram @ dual))) if worst > 0 else None
    return float((signs * outputs > 0).mean()), margin


def _line_search(
    gram: np.ndarray,
    signs: np.ndarray,
    penalty: float,
    dual: np.ndarray,
    change: np.ndarray,
    outputs: np.ndarray,
    shift: np.ndarray,
) -> float:
    linear, quadratic = np.stack([2 * dual, change]) @ (gram @ change)

    def loss(step: float) -> float:
        return (
            penalty * step * (linear + step * quadratic) + ((1 - signs * (outputs + step * shift)).clip(0) ** 2).sum()
        )

    return float(minimize_scalar(loss, bounds=(0, 1), method="bounded").x)
