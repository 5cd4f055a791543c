"""A linear probe: how well the classes can be read from the vectors, given all the labels."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fsl_core.geometry.ridge import FREE_INTERCEPT, solve_ridge

_PENALTY = 0.1  # on unit vectors, as in the `ridge` method


class Probe:
    """Ridge regression with an intercept and balanced class weights, on `vectors` [item, dim] of `classes` [item].

    The vectors are centred on their median and scaled to length 1. Held-out scores have a closed form, so any number
    of groupings cost one fit.
    """

    def __init__(self, vectors: Tensor, classes: np.ndarray) -> None:
        _, self._codes, self._sizes = np.unique(classes, return_inverse=True, return_counts=True)
        self.units = functional.normalize(vectors.double() - vectors.median(0).values)
        kernel = (self.units @ self.units.T).add_(FREE_INTERCEPT)
        penalties = torch.from_numpy(_PENALTY * self._sizes[self._codes] / self._sizes.mean()).to(kernel)
        self._targets = functional.one_hot(torch.from_numpy(self._codes)).to(kernel)  # [item, class]
        self._solution = solve_ridge(kernel[None], penalties[None], self._targets[None])

    def scores(self, groups: np.ndarray) -> np.ndarray:
        """Each item's scores [item, class] by a fit without its whole group. `groups` is [item]."""
        return (self._targets - self._solution.left_out_residuals(groups[None])[0]).cpu().numpy()

    def recalls(self, groups: np.ndarray) -> np.ndarray:
        """Each class's recall [class] with one of the groups [item] held out at a time."""
        return np.bincount(self._codes, self.scores(groups).argmax(1) == self._codes) / self._sizes

    def predictions(self, folds: list[np.ndarray], groups: np.ndarray) -> np.ndarray:
        """Each item's class [item] by a fit on the other `folds`, which are masks [item], less its own `groups` [item].

        It is -1 for an item in no fold, and where that fit lacks its class or has no other.
        """
        predictions, in_no_fold = np.full(len(groups), -1), ~np.any(folds, 0)
        for fold in folds:
            left_out = np.isin(groups, groups[fold]) | in_no_fold
            seen = np.unique(self._codes[~left_out])
            if len(seen) > 1:
                tested = fold & np.isin(self._codes, seen)
                scores = self.scores(np.where(left_out, -1, np.arange(len(groups))))
                predictions[tested] = seen[scores[tested][:, seen].argmax(1)]
        return predictions
