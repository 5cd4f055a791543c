"""A blend of kernel ridge regressions, weighted by their closed-form leave-one-out error on the support.

The candidates and constants were chosen on validation classes; docs/methods.md says which.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from fsl_core.geometry.products import Products
from fsl_core.methods.ridge import Scoring
from fsl_core.methods.task import Task

_POWER = 0.7
_STRENGTHS = (0.01, 0.03, 0.1, 0.3)
_RAW_PRIOR = -3.0  # the raw features must earn their place: they win only where a vector's length carries the class
_FREE_INTERCEPT = 1e3


@dataclass(frozen=True)
class Auto(Scoring):
    name = "auto"
    summary = "Blends linear and curved fits, with and without normalising, by how well each predicts left-out support."

    def distances(self, task: Task) -> Tensor:
        mask = task.mask.flatten(1)
        unit = Products.of_vectors(_normalised(task.support.flatten(1, 2)), _normalised(task.queries))
        shots = task.mask.sum(-1, keepdim=True).double()
        # A class with more shots gets a larger penalty on each, so that all classes weigh the same.
        penalties = (shots / shots.mean(1, keepdim=True)).expand_as(task.mask).flatten(1)
        judges = (task.mask & (shots > 1)).flatten(1)
        targets = (task.one_hot - 1 / task.mask.shape[1]) * mask[..., None]
        scores, evidence = [], []
        for products, curved, prior in ((unit, False, 0.0), (unit, True, 0.0), (task.products, True, _RAW_PRIOR)):
            gram, cross = _kernel(products, mask, curved)
            for strength in _STRENGTHS:
                inverse = torch.cholesky_inverse(
                    torch.linalg.cholesky_ex(gram + torch.diag_embed(strength * penalties)).L
                )
                dual = inverse @ targets
                errors = dual.square().sum(-1) / inverse.diagonal(dim1=1, dim2=2).square()
                left_out = (errors * judges / penalties).sum(-1)
                scores.append(cross.mT @ dual)
                evidence.append(prior - judges.sum(-1) * (left_out + 1e-12).log())
        weights = torch.stack(evidence).softmax(0)
        return self.from_scores((weights[..., None, None] * torch.stack(scores)).sum(0) + 1 / task.mask.shape[1])

    def numbers(self, task: Task) -> tuple[int, int]:
        support, dim = task.rows[0].numel(), task.pool.vectors.shape[1]
        return support * (8 * support + 2 * dim), 8 * support + 2 * dim


def _normalised(vectors: Tensor) -> Tensor:
    """Damp the largest features with a power, then scale to unit length."""
    damped = (vectors.abs().clamp_min(1e-36).log() * _POWER).exp().copysign(vectors).double()
    return damped / damped.norm(dim=-1, keepdim=True)


def _kernel(products: Products, mask: Tensor, curved: bool) -> tuple[Tensor, Tensor]:
    """A linear or Gaussian kernel, centred and of unit mean diagonal, plus a constant that frees the intercept."""

    def mean_diagonal(of: Products) -> Tensor:
        return (of.support.diagonal(dim1=1, dim2=2).sum(-1) / mask.sum(-1))[:, None, None]

    centred = products.about_mean(mask)
    if curved:
        rounding = 1e-12 * products.support.diagonal(dim1=1, dim2=2).amax(-1)[:, None, None] + 1e-200
        norms = centred.support.diagonal(dim1=1, dim2=2)
        width = 4 * mean_diagonal(centred) + rounding  # twice the mean squared distance
        between = (norms[..., None] + norms[:, None] - 2 * centred.support - rounding).clamp_min(0)
        centred = Products(
            (-between / width).exp(), (-centred.to_support().clamp_min(0) / width).exp(), centred.query
        ).about_mean(mask)
    scale, real = mean_diagonal(centred) + 1e-9, mask[..., None]
    return centred.support / scale + _FREE_INTERCEPT * (real & real.mT), centred.cross / scale + _FREE_INTERCEPT * real
