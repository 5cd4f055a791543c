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
class RidgeSolution:
    """The solutions of a batch of systems (K + diag(λ)) α = Y."""

    factor: Tensor  # [system, point, point]: Cholesky's
    dual: Tensor  # [system, point, target]

    def left_out_residuals(self, groups: np.ndarray | None = None) -> Tensor:
        """[system, point, target]: each target less its prediction by a fit without that point.

        With `groups` [system, point], the fit is without the point's whole group.
        """
        if groups is None:
            return self.dual / self._diagonal_of_inverse()[..., None]
        residuals = torch.empty_like(self.dual)
        for members in _groups_by_size(groups):
            systems, points = torch.from_numpy(np.stack(np.divmod(members, groups.shape[1]))).to(self.dual.device)
            blocks = self._inverse[systems[..., None], points[..., None], points[:, None]]
            factors = torch.linalg.cholesky_ex(blocks).L
            residuals[systems, points] = torch.cholesky_solve(self.dual[systems, points], factors)
        return residuals

    @cached_property
    def _inverse(self) -> Tensor:
        return torch.cholesky_inverse(self.factor)

    def _diagonal_of_inverse(self) -> Tensor:
        """[system, point]: the squared lengths of the columns of the factor's inverse, which is triangular too.

        On 2,000 points, four penalties take half as long this way as one eigendecomposition that would serve them all.
        """
        size, parts = self.factor.shape[-1], []
        for start in range(0, size, _COLUMNS):
            unit = torch.eye(size - start, min(_COLUMNS, size - start), dtype=self.dual.dtype, device=self.dual.device)
            columns = torch.linalg.solve_triangular(self.factor[:, start:, start:], unit, upper=False)
            parts.append(columns.square().sum(1))
        return torch.cat(parts, 1)


def solve_ridge(kernel: Tensor, penalties: Tensor | float, targets: Tensor) -> RidgeSolution:
    """Fit `targets` [system, point, target] on a `kernel` [system, point, point], with `penalties` [system, point]."""
    penalised = kernel.diagonal_scatter(kernel.diagonal(dim1=-2, dim2=-1) + penalties, dim1=-2, dim2=-1)
    factor = torch.linalg.cholesky_ex(penalised.mT).L  # it is symmetric, and LAPACK reads by columns
    halfway = torch.linalg.solve_triangular(factor, targets, upper=False)  # `cholesky_solve` would copy the factor
    return RidgeSolution(factor, torch.linalg.solve_triangular(factor.mT, halfway, upper=True))


def _groups_by_size(groups: np.ndarray) -> list[np.ndarray]:
    """For each size of group, the flat positions [group, member] in `groups` of the groups that have it."""
    systems = np.arange(len(groups))[:, None]
    keys = (systems * (np.ptp(groups) + 1) + groups).ravel()
    order = np.argsort(keys, kind="stable")
    _, starts, sizes = np.unique(keys[order], return_index=True, return_counts=True)
    return [order[starts[sizes == size, None] + np.arange(size)] for size in np.unique(sizes)]
