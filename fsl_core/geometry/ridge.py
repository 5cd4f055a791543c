"""Kernel ridge regression, with its residuals on left-out points in closed form.

With A = (K + diag(λ))⁻¹, the dual weights are α = A Y, and a fit without the points g misses their targets by
A[g, g]⁻¹ α[g] (An, Liu and Venkatesh, Pattern Recognition 40, 2007).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

FREE_INTERCEPT = 1e3
"""Added to a kernel of unit diagonal, a constant this large leaves the intercept all but unpenalised."""
_COLUMNS = 512  # of an inverse that are solved for at once


@dataclass(frozen=True, eq=False)
class _FactoredInverse:
    """A, known by the Cholesky factor [system, point, point] of K + diag(λ)."""

    factor: Tensor

    @classmethod
    def of(cls, kernel: Tensor, penalties: Tensor | float) -> "_FactoredInverse":
        penalised = kernel.diagonal_scatter(kernel.diagonal(dim1=-2, dim2=-1) + penalties, dim1=-2, dim2=-1)
        return cls(torch.linalg.cholesky_ex(penalised.mT).L)  # it is symmetric, and LAPACK reads by columns

    @cached_property
    def whole(self) -> Tensor:
        return torch.cholesky_inverse(self.factor).mT

    def times(self, targets: Tensor) -> Tensor:
        halfway = torch.linalg.solve_triangular(self.factor, targets, upper=False)  # `cholesky_solve` would copy it
        return torch.linalg.solve_triangular(self.factor.mT, halfway, upper=True)

    def diagonal(self) -> Tensor:
        """[system, point]. Unless all of A is at hand, the squared lengths of the columns of the factor's inverse."""
        if "whole" in vars(self):
            return self.whole.diagonal(dim1=-2, dim2=-1)
        size, parts = self.factor.shape[-1], []
        for start in range(0, size, _COLUMNS):
            unit = self.factor.new_zeros(size - start, min(_COLUMNS, size - start)).fill_diagonal_(1)
            columns = torch.linalg.solve_triangular(self.factor[:, start:, start:], unit, upper=False)
            parts.append(columns.square().sum(1))
        return torch.cat(parts, 1)

    def blocks(self, systems: Tensor, points: Tensor) -> Tensor:
        """A[g, g] as [group, member, member], for `systems` and `points` [group, member]."""
        return self.whole[systems[..., None], points[..., None], points[:, None]]


@dataclass(frozen=True, eq=False)
class _LowRankInverse:
    """A = diag(1 / λ) − Z Zᵀ, which Woodbury's identity gives for a linear kernel."""

    precisions: Tensor  # [system, point]: 1 / λ
    correction: Tensor  # [system, point, dim]: Z

    @classmethod
    def of(cls, features: Tensor, penalties: Tensor) -> "_LowRankInverse":
        weighted = features / penalties[..., None]
        factor = _FactoredInverse.of(features.mT @ weighted, 1.0).factor
        return cls(1 / penalties, torch.linalg.solve_triangular(factor, weighted.mT, upper=False).mT)

    def times(self, targets: Tensor) -> Tensor:
        return self.precisions[..., None] * targets - self.correction @ (self.correction.mT @ targets)

    def diagonal(self) -> Tensor:
        return self.precisions - torch.linalg.vector_norm(self.correction, dim=-1).square()

    def blocks(self, systems: Tensor, points: Tensor) -> Tensor:
        correction = self.correction[systems, points]
        return self.precisions[systems, points].diag_embed() - correction @ correction.mT


@dataclass(frozen=True, eq=False)
class RidgeSolution:
    """The solutions of a batch of systems (K + diag(λ)) α = Y."""

    inverse: _FactoredInverse | _LowRankInverse
    dual: Tensor  # [system, point, target]

    def left_out_residuals(self, groups: np.ndarray | None = None) -> Tensor:
        """[system, point, target]: each target less its prediction by a fit without that point.

        With `groups` [system, point], the fit is without the point's whole group.
        """
        if groups is None:
            return self.dual / self.inverse.diagonal()[..., None]
        residuals = torch.empty_like(self.dual)
        for members in _groups_by_size(groups):
            if members.shape == (groups.size, 1):
                return self.left_out_residuals()
            systems, points = torch.from_numpy(np.stack(np.divmod(members, groups.shape[1]))).to(self.dual.device)
            factors = torch.linalg.cholesky_ex(self.inverse.blocks(systems, points)).L
            residuals[systems, points] = torch.cholesky_solve(self.dual[systems, points], factors)
        return residuals


def solve_ridge(kernel: Tensor, penalties: Tensor | float, targets: Tensor) -> RidgeSolution:
    """Fit `targets` [system, point, target] on a `kernel` [system, point, point], with `penalties` [system, point]."""
    inverse = _FactoredInverse.of(kernel, penalties)
    return RidgeSolution(inverse, inverse.times(targets))


def solve_linear_ridge(features: Tensor, penalties: Tensor, targets: Tensor) -> RidgeSolution:
    """`solve_ridge` on the inner products of `features` [system, point, dim], through the smaller of two systems."""
    if features.shape[1] <= features.shape[2]:
        return solve_ridge(features @ features.mT, penalties, targets)
    inverse = _LowRankInverse.of(features, penalties)
    return RidgeSolution(inverse, inverse.times(targets))


def solve_ridge_on_classes(kernel: Tensor, penalties: Tensor, classes: Tensor, count: int) -> RidgeSolution:
    """`solve_ridge` for the one-hot rows of `classes` [system, point] less 1 / `count`, or zeros where it is -1.

    A class's duals are a sum of rows of A, so any number of classes cost one inverse.
    """
    inverse, (systems, points) = _FactoredInverse.of(kernel, penalties), classes.shape
    slots = classes + 1 + (count + 1) * torch.arange(systems, device=classes.device)[:, None]
    sums = kernel.new_zeros(systems * (count + 1), points).index_add_(0, slots.flatten(), inverse.whole.flatten(0, 1))
    dual = sums.view(systems, count + 1, points)[:, 1:].mT.contiguous()
    return RidgeSolution(inverse, dual.sub_(dual.mean(-1, keepdim=True)))


def _groups_by_size(groups: np.ndarray) -> list[np.ndarray]:
    """For each size of group, the flat positions [group, member] in `groups` of the groups that have it."""
    systems = np.arange(len(groups))[:, None]
    keys = (systems * (np.ptp(groups) + 1) + groups).ravel()
    order = np.argsort(keys, kind="stable")
    _, starts, sizes = np.unique(keys[order], return_index=True, return_counts=True)
    return [order[starts[sizes == size, None] + np.arange(size)] for size in np.unique(sizes)]
