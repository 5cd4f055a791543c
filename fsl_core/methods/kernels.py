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
_LEAST_SCALE = 1e-9  # a kernel's scale, where all support vectors are the same


@dataclass(frozen=True)
class Gaussian:
    """exp(−‖x − y‖² / width), where the width is twice the mean squared distance within the support."""

    norms: Tensor  # [episode, point]
    width: Tensor  # [episode, 1, 1]

    def at(self, squared: Tensor) -> Tensor:
        """The kernel at squared distances [episode, point, ...]."""
        return (-squared.clamp_min(0) / self.width).exp()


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
            spread = _mean_diagonal(Mean.of(gram, mask).centre_gram(gram), mask)
            gaussian = Gaussian(diagonal(gram).clone(), 4 * spread + rounding)
            gram = gaussian.at(pairwise_squared_distances(gram) - rounding)
        mean = Mean.of(gram, mask)
        centred = mean.centre_gram(gram)
        scale = _mean_diagonal(centred, mask) + _LEAST_SCALE
        return cls(gaussian, mean, scale), centred / scale + _FREE_INTERCEPT * (mask[..., None] & mask[:, None])

    def with_queries(self, products: QueryProducts) -> Tensor:
        """[episode, point, query]. Padding's rows hold anything, since its dual weights are zero."""
        if self.gaussian:
            products = QueryProducts(self.gaussian.at(squared_distances(self.gaussian.norms, products)), products.norms)
        return self.mean.centre(products).cross / self.scale + _FREE_INTERCEPT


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
    mask = support.joined.mask
    kernel, matrix = Kernel.fit(gram, mask, linear=linear)
    targets = (support.one_hot - 1 / support.ways) * mask[..., None]
    class_shots = support.mask.sum(-1).double()  # [episode, way]
    own_shots = class_shots.gather(1, support.labels)  # [episode, point]
    # A class with more shots gets a larger penalty on each, so that all classes weigh the same.
    penalties = own_shots / class_shots.mean(1, keepdim=True)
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
        factor = torch.linalg.cholesky_ex(matrix + torch.diag_embed(strength * penalties)).L
        inverse = torch.cholesky_inverse(factor)
        dual = inverse @ targets
        if together is None:
            left_out_residuals = dual / diagonal(inverse)[..., None]
        else:
            left_out_residuals = torch.cholesky_solve(dual, torch.linalg.cholesky_ex(inverse * together).L)
        error = (left_out_residuals.square().sum(-1) * can_be_left_out / penalties).sum(-1)
        duals.append(dual)
        log_evidence.append(-trials * (error + _ROUNDING).log())
    return Regressions(kernel, torch.stack(duals), torch.stack(log_evidence))


def damped(vectors: Tensor) -> Tensor:
    """Raise to a signed power, then scale to unit length. exp and log are several times faster than `pow`."""
    powered = (vectors.abs().clamp_min(1e-36).log() * _POWER).exp().copysign(vectors).double()
    return powered / powered.norm(dim=-1, keepdim=True)


def _mean_diagonal(centred: Tensor, mask: Tensor) -> Tensor:
    return (diagonal(centred).sum(-1) / mask.sum(-1))[:, None, None]
