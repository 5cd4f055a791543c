"""A blend of kernel ridge regressions, weighted by their leave-one-out error on the support.

The blend is this project's own. The closed form of that error is in Rifkin and Lippert, Notes on Regularized Least
Squares (2007), https://hdl.handle.net/1721.1/37318. The kernels and constants were chosen on validation classes;
docs/methods.md says which.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from fsl_core.geometry.products import (
    TINY,
    Mean,
    Points,
    QueryProducts,
    diagonal,
    pairwise_squared_distances,
    squared_distances,
)
from fsl_core.methods.method import Discriminative, Fitted, Footprint, distances_from
from fsl_core.methods.pool import Queries
from fsl_core.methods.support import Support

_POWER = 0.7  # damps the few large features that would otherwise decide every distance
_STRENGTHS = (0.01, 0.03, 0.1, 0.3)  # tasks with a strong nuisance favour the low end, and clean classes the high one
_RAW_PRIOR = -3.0  # the raw features must earn their place: they win only where a vector's length carries the class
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


@dataclass(frozen=True, eq=False)
class Blend(Fitted):
    normalised: Points
    kernels: tuple[Kernel, ...]
    """Linear and Gaussian on the normalised features, and Gaussian on the raw ones."""
    duals: Tensor  # [kernel, episode, point, way]: summed over the strengths, with their weights

    def distances(self, queries: Queries) -> Tensor:
        normalised = self.normalised.products(_normalised(queries.vectors))
        seen = (normalised, normalised, self.support.joined.products(queries))
        scores = [
            kernel.with_queries(products).mT @ dual
            for kernel, products, dual in zip(self.kernels, seen, self.duals, strict=True)
        ]
        return distances_from(torch.stack(scores).sum(0) + 1 / self.support.ways)


@dataclass(frozen=True)
class Auto(Discriminative):
    name = "auto"
    summary = "Blends linear and curved fits, with and without normalising, by how well each predicts left-out support."

    def fit(self, support: Support) -> Fitted:
        normalised = Points.of(_normalised(support.joined.vectors))
        normalised_gram = normalised.gram()
        candidates = (
            _regress(support, normalised_gram, linear=True),
            _regress(support, normalised_gram, linear=False),
            _regress(support, support.joined.gram, linear=False, log_prior=_RAW_PRIOR),
        )
        evidence = torch.stack([fits.log_evidence for fits in candidates])  # [kernel, strength, episode]
        weights = evidence.flatten(0, 1).softmax(0).view_as(evidence)
        duals = (weights[..., None, None] * torch.stack([fits.duals for fits in candidates])).sum(1)
        return Blend(support, normalised, tuple(fits.kernel for fits in candidates), duals)

    def footprint(self, support: Support) -> Footprint:
        each = 8 * support.size + 2 * support.pool.dim
        return Footprint(support.size * (each + 2 * 3 * len(_STRENGTHS) * support.ways), each)


def _regress(support: Support, gram: Tensor, *, linear: bool, log_prior: float = 0.0) -> Regressions:
    """Fit centred one-hot targets at each strength. A fit's evidence is its left-out error to the power −n."""
    mask = support.joined.mask
    kernel, matrix = Kernel.fit(gram, mask, linear=linear)
    targets = (support.one_hot - 1 / support.ways) * mask[..., None]
    class_shots = support.mask.sum(-1).double()  # [episode, way]
    own_shots = class_shots.gather(1, support.labels)  # [episode, point]
    # A class with more shots gets a larger penalty on each, so that all classes weigh the same.
    penalties = own_shots / class_shots.mean(1, keepdim=True)
    can_be_left_out = mask & (own_shots > 1)

    duals, log_evidence = [], []
    for strength in _STRENGTHS:
        factor = torch.linalg.cholesky_ex(matrix + torch.diag_embed(strength * penalties)).L
        inverse = torch.cholesky_inverse(factor)
        dual = inverse @ targets
        left_out_residuals = dual / diagonal(inverse)[..., None]
        error = (left_out_residuals.square().sum(-1) * can_be_left_out / penalties).sum(-1)
        duals.append(dual)
        log_evidence.append(log_prior - can_be_left_out.sum(-1) * (error + _ROUNDING).log())
    return Regressions(kernel, torch.stack(duals), torch.stack(log_evidence))


def _normalised(vectors: Tensor) -> Tensor:
    """Raise to a signed power, then scale to unit length. exp and log are several times faster than `pow`."""
    damped = (vectors.abs().clamp_min(1e-36).log() * _POWER).exp().copysign(vectors).double()
    return damped / damped.norm(dim=-1, keepdim=True)


def _mean_diagonal(centred: Tensor, mask: Tensor) -> Tensor:
    return (diagonal(centred).sum(-1) / mask.sum(-1))[:, None, None]
