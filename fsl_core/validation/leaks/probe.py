"""A ridge probe whose held-out predictions have a closed form, so that many groupings cost one fit."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_PENALTY = 0.1  # on unit vectors, as in the `ridge` method


class Probe:
    """Ridge regression with an intercept and balanced class weights, on `vectors` [item, dim] of `classes` [item].

    With A the inverse of the penalised kernel, holding out the items g leaves the residuals A[g, g]⁻¹ (A Y)[g]
    (An, Liu and Venkatesh, Pattern Recognition 40, 2007).
    """

    def __init__(self, vectors: Tensor, classes: np.ndarray) -> None:
        _, self._classes, self._sizes = np.unique(classes, return_inverse=True, return_counts=True)
        units = functional.normalize(vectors - vectors.median(0).values)
        kernel = units @ units.T
        kernel.diagonal().add_(torch.from_numpy(_PENALTY * self._sizes[self._classes] / self._sizes.mean()))
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(kernel))
        sums = inverse.sum(0)
        self._inverse = inverse.addr_(sums, sums, alpha=-1 / float(sums.sum()))  # frees the intercept
        self._targets = functional.one_hot(torch.from_numpy(self._classes)).double()  # [item, class]
        self._duals = self._inverse @ self._targets

    def recalls(self, groups: np.ndarray) -> np.ndarray:
        """Each class's recall [class] with one of the groups [item] held out at a time."""
        order = np.argsort(groups, kind="stable")
        _, starts, sizes = np.unique(groups[order], return_index=True, return_counts=True)
        correct = np.zeros(len(groups))
        for size in np.unique(sizes[sizes < len(groups)]):
            rows = order[starts[sizes == size, None] + np.arange(size)]  # [group, member]
            residuals = torch.linalg.solve(self._inverse[rows[:, :, None], rows[:, None]], self._duals[rows])
            correct[rows] = (self._targets[rows] - residuals).argmax(2).numpy() == self._classes[rows]
        return np.bincount(self._classes, correct) / self._sizes

    def shuffled(self, groups: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """Random groups [item] that take as many items from each class as these do."""
        random = np.empty_like(groups)
        by_class = np.argsort(self._classes, kind="stable")
        random[np.lexsort((generator.random(len(groups)), self._classes))] = groups[by_class]
        return random
