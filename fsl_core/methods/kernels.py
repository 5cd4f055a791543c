"""Kernel ridge regressions on a support, each with its error on left-out images.

The closed form of that error is in Rifkin and Lippert, Notes on Regularized Least Squares (2007),
https://hdl.handle.net/1721.1/37318. For a group, the diagonal entry of the inverse becomes the group's block.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from fsl_core.geometry.products import (
    TINY,
    Mean,
    QueryProducts,
    diagonal,
    pairwise_squared_distances,
    squared_distances,
)
from fsl_core.methods.support import Support

_POWER = 0.7  # damps the few large features that would otherwise decide every distance
_FREE_INTERCEPT = 1e3  # a constant this large in a kernel of unit diagonal leaves the intercept all but unpenalised
_ROUNDING = 1e-12  # of the largest squared norm, or of an error of about 1
_COLUMNS = 512  # of an inverse that are solved for at once
_LEAST_SCALE = 1e-9  # a kernel's scale, where all support vectors are the same


@dataclass(frozen=True)
class Gaussian:
    """exp(−‖x − y‖² / width), where the width is twice the mean squared distance within the support."""

    norms: Tensor  # [episode, point]
    width: Tensor  # [episode, 1, 1]

    def at(self, squared: Tensor) -> Tensor:
        """The kernel at squared distances [episode, point, ...]."""
        return squared.clamp_min(0).div_(-self.width).exp_()


@dataclass(frozen=True)
class Kernel:
    """A linear or a Gaussian kernel on the support, centred, of unit mean diagonal, plus a constant."""

    gaussian: Gaussian | None
    mean: Mean
    scale: Tensor  # [episode, 1, 1]

    @classmethod
    def fit(cls, gram: Tensor, mask: Tensor, *, linear: bool) -> tuple["Kernel", Tensor]:
        """The kernel, and its matrix, from the support's `gram`. Both matrices are [episode, point, point]."""
        gaussian = None
        if not linear:
            rounding = _ROUNDING * diagonal(gram).amax(-1)[:, None, None] + TINY
            spread = _mean_diagonal(gram, mask) - Mean.of(gram, mask).norm
            gaussian = Gaussian(diagonal(gram).clone(), 4 * spread.clamp_min(0) + rounding)
            gram = gaussian.at(pairwise_squared_distances(gram).sub_(rounding))
        mean = Mean.of(gram, mask)
        centred = mean.centre_gram(gram)
        scale = _mean_diagonal(centred, mask) + _LEAST_SCALE
        real = mask.double()
        return cls(gaussian, mean, scale), centred.div_(scale).addcmul_(
            _FREE_INTERCEPT * real[..., None], real[:, None]
        )

    def with_queries(self, products: QueryProducts) -> Tensor:
        """[episode, point, query]. Padding's rows hold anything, since its dual weights are zero."""
        if self.gaussian:
            products = QueryProducts(self.gaussian.at(squared_distances(self.gaussian.norms, products)), products.norms)
        return self.mean.centre(products).cross / self.scale + _FREE_INTERCEPT


@dataclass(frozen=True)
class RidgeSystem:
    """(matrix + strength · penalties) · dual = targets, which are one-hot and centred."""

    kernel: Kernel
    matrix: Tensor  # [episode, point, point]
    penalties: Tensor  # [episode, point]
    targets: Tensor  # [episode, point, way]

    @classmethod
    def of(cls, support: Support, gram: Tensor, *, linear: bool) -> "RidgeSystem":
        """A class with more shots gets a larger penalty on each, so that all classes weigh the same."""
        mask, class_shots = support.joined.mask, support.mask.sum(-1).double()  # [episode, way]
        penalties = class_shots.gather(1, support.labels) / class_shots.mean(1, keepdim=True)
        targets = (support.one_hot - 1 / support.ways) * mask[..., None]
        return cls(*Kernel.fit(gram, mask, linear=linear), penalties, targets)

    def factor(self, strength: float) -> Tensor:
        """Cholesky's, [episode, point, point]."""
        penalised = self.matrix.diagonal_scatter(diagonal(self.matrix) + strength * self.penalties, dim1=-2, dim2=-1)
        return torch.linalg.cholesky_ex(penalised.mT).L  # it is symmetric, and LAPACK reads by columns

    def dual(self, factor: Tensor) -> Tensor:
        """[episode, point, way]. `cholesky_solve` would copy the factor."""
        halfway = torch.linalg.solve_triangular(factor, self.targets, upper=False)
        return torch.linalg.solve_triangular(factor.mT, halfway, upper=True)


@dataclass(frozen=True)
class Regressions:
    """One kernel's fits, one for each strength."""

    kernel: Kernel
    duals: Tensor  # [strength, episode, point, way]
    log_evidence: Tensor  # [strength, episode]


def regress(
    support: Support, gram: Tensor, strengths: Sequence[float], *, linear: bool, groups: Tensor | None = None
) -> Regressions:
    """Fit centred one-hot targets at each strength. A fit's evidence is its left-out error to the power −n.

    With `groups` [episode, point], whole groups are left out, and n counts them.
    """
    mask, system = support.joined.mask, RidgeSystem.of(support, gram, linear=linear)
    own_shots = support.mask.sum(-1).gather(1, support.labels)  # [episode, point]
    if groups is None:
        together, can_be_left_out = None, mask & (own_shots > 1)
        trials = can_be_left_out.sum(-1).double()
    else:
        together = (groups[..., None] == groups[:, None]) & (mask[..., None] == mask[:, None])
        fellows = (together.double() @ support.one_hot * support.one_hot).sum(-1)  # of its class and its group
        can_be_left_out = mask & (own_shots > fellows)
        trials = (can_be_left_out / fellows.clamp_min(1)).sum(-1)

    duals, log_evidence = [], []
    for strength in strengths:
        factor = system.factor(strength)
        dual = system.dual(factor)
        if together is None:
            left_out_residuals = dual / _diagonal_of_inverse(factor)[..., None]
        else:
            blocks = torch.cholesky_inverse(factor) * together
            left_out_residuals = torch.cholesky_solve(dual, torch.linalg.cholesky_ex(blocks).L)
        error = (left_out_residuals.square().sum(-1) * can_be_left_out / system.penalties).sum(-1)
        duals.append(dual)
        log_evidence.append(-trials * (error + _ROUNDING).log())
    return Regressions(system.kernel, torch.stack(duals), torch.stack(log_evidence))


def _diagonal_of_inverse(factor: Tensor) -> Tensor:
    """[episode, point]: the squared lengths of the columns of L⁻¹, which are zero above the diagonal.

    On 2,000 points, four strengths take half as long this way as the one eigendecomposition that would serve them all.
    """
    size, parts = factor.shape[-1], []
    for start in range(0, size, _COLUMNS):
        unit = torch.eye(size - start, min(_COLUMNS, size - start), dtype=factor.dtype, device=factor.device)
        parts.append(torch.linalg.solve_triangular(factor[:, start:, start:], unit, upper=False).square().sum(1))
    return torch.cat(parts, 1)


def damped(vectors: Tensor) -> Tensor:
    """Raise to a signed power, then scale to unit length. exp and log are several times faster than `pow`."""
    powered = (vectors.abs().clamp_min(1e-36).log() * _POWER).exp().copysign(vectors).double()
    return powered / powered.norm(dim=-1, keepdim=True)


def _mean_diagonal(gram: Tensor, mask: Tensor) -> Tensor:
    return ((diagonal(gram) * mask).sum(-1) / mask.sum(-1))[:, None, None]
