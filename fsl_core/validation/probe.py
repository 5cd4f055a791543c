"""A linear probe: how well the classes can be read from the vectors, given all the labels."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fsl_core.geometry.ridge import FREE_INTERCEPT, RidgeSolution, solve_linear_ridge, solve_ridge

_PENALTY = 0.1  # on vectors of length 1, as in the `ridge` method


class Probe:
    """Ridge regression with an intercept and balanced class weights, on `vectors` [item, dim] of `classes` [item].

    The `features` are the centred vectors, scaled to a mean squared length of 1. With `robust`, they are centred on
    their median and each is scaled to length 1, so that a wild one moves no other.
    """

    def __init__(self, vectors: Tensor, classes: np.ndarray, *, robust: bool = False) -> None:
        _, self._codes, self._sizes = np.unique(classes, return_inverse=True, return_counts=True)
        if robust:
            self.features = functional.normalize(vectors.double() - vectors.median(0).values)
        else:
            centred = vectors - vectors.mean(0)
            self.features = centred / (float(centred.square().sum(1).mean().sqrt()) or 1.0)
        self._targets = functional.one_hot(torch.from_numpy(self._codes)).to(self.features)  # [item, class]

    def scores(self, groups: np.ndarray) -> np.ndarray:
        """Each item's scores [item, class] without its whole group [item], at the class weights of all the items.

        This has a closed form, so any number of groupings cost one fit.
        """
        return (self._targets - self._solution.left_out_residuals(groups[None])[0]).cpu().numpy()

    def recalls(self, groups: np.ndarray) -> np.ndarray:
        """Each class's recall [class] with one of the groups [item] held out at a time."""
        return np.bincount(self._codes, self.scores(groups).argmax(1) == self._codes) / self._sizes

    def predictions(self, folds: list[np.ndarray], groups: np.ndarray) -> np.ndarray:
        """Each item's class [item] by a fit on the other `folds`, which are masks [item], less its `groups` [item].

        A large fold can unbalance the classes, so each is fitted anew. The class is -1 for an item in no fold, and
        where the fit lacks its class or has no other.
        """
        predictions, in_a_fold = np.full(len(groups), -1), np.any(folds, 0)
        for fold in folds:
            train = in_a_fold & ~np.isin(groups, groups[fold])
            seen = np.unique(self._codes[train])
            if len(seen) > 1:
                test = fold & np.isin(self._codes, seen)
                predictions[test] = self._predict(train, test)
        return predictions

    @cached_property
    def _solution(self) -> RidgeSolution:
        features = functional.pad(self.features, (0, 1), value=FREE_INTERCEPT**0.5)
        penalties = torch.from_numpy(_PENALTY * self._sizes[self._codes] / self._sizes.mean()).to(features)
        return solve_linear_ridge(features[None], penalties[None], self._targets[None])

    def _predict(self, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        """The classes of the items in the mask `test`, by a fit on those in the mask `train`."""
        classes, codes, sizes = np.unique(self._codes[train], return_inverse=True, return_counts=True)
        weights = torch.from_numpy(sizes.mean() / sizes[codes]).to(self.features)[:, None]  # with a mean of 1
        centre = (weights * self.features[train]).mean(0)
        inputs = (self.features[train] - centre) * weights.sqrt()
        targets = (self._targets[train][:, classes] - 1 / len(classes)) * weights.sqrt()
        if len(inputs) < inputs.shape[1]:  # the smaller of the two equivalent systems
            coefficients = inputs.T @ solve_ridge(inputs @ inputs.T, _PENALTY, targets).dual
        else:
            coefficients = solve_ridge(inputs.T @ inputs, _PENALTY, inputs.T @ targets).dual
        return classes[((self.features[test] - centre) @ coefficients).argmax(1).cpu().numpy()]
