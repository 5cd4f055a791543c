"""A blend of kernel ridge regressions, weighted by their leave-one-out error on the support.

The blend is this project's own. The kernels and constants were chosen on validation classes; docs/methods.md says
which.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from fsl_core.geometry.products import Points
from fsl_core.methods.kernels import Kernel, RidgeSystem, damped, regress
from fsl_core.methods.method import Discriminative, Fitted, Footprint, Method, distances_from
from fsl_core.methods.pool import Queries
from fsl_core.methods.support import Support

_STRENGTHS = (0.01, 0.03, 0.1, 0.3)  # tasks with a strong nuisance favour the low end, and clean classes the high one
_RAW_PRIOR = -3.0  # the raw features must earn their place: they win only where a vector's length carries the class
_NEGLIGIBLE = 1e-3  # a weight; on a large support one or two fits have nearly all


class _Choice(NamedTuple):
    raw: bool
    linear: bool


_KERNELS = (_Choice(raw=False, linear=True), _Choice(raw=False, linear=False), _Choice(raw=True, linear=False))


@dataclass(frozen=True, eq=False)
class WeightedKernels(Fitted):
    normalised: Points
    kernels: dict[int, Kernel]
    """By their place in `_KERNELS`."""
    duals: Tensor  # [kernel, episode, point, way]: summed over the strengths, with their weights
    weights: Tensor  # [kernel, strength, episode]

    def distances(self, queries: Queries) -> Tensor:
        normalised = self.normalised.products(damped(queries.vectors))
        scores = []
        for (place, kernel), dual in zip(self.kernels.items(), self.duals, strict=True):
            products = self.support.joined.products(queries) if _KERNELS[place].raw else normalised
            scores.append(kernel.with_queries(products).mT @ dual)
        return distances_from(torch.stack(scores).sum(0) + 1 / self.support.ways)


@dataclass(frozen=True)
class Auto(Discriminative):
    name = "auto"
    summary = "Blends linear and curved fits, with and without normalising, by how well each predicts left-out support."

    weights: Tensor | None = field(default=None, repr=False, kw_only=True)  # [kernel, strength, 1], once settled

    def fit(self, support: Support) -> Fitted:
        normalised = Points.of(damped(support.joined.vectors))
        normalised_gram = cache(normalised.gram)

        def gram(choice: _Choice) -> Tensor:
            return support.joined.gram if choice.raw else normalised_gram()

        if self.weights is not None:
            return WeightedKernels(support, normalised, *_weighted_fits(support, gram, self.weights), self.weights)
        candidates = [regress(support, gram(choice), _STRENGTHS, linear=choice.linear) for choice in _KERNELS]
        evidence = torch.stack([fits.log_evidence for fits in candidates])  # [kernel, strength, episode]
        evidence[-1] += _RAW_PRIOR
        weights = evidence.flatten(0, 1).softmax(0).view_as(evidence)
        duals = (weights[..., None, None] * torch.stack([fits.duals for fits in candidates])).sum(1)
        return WeightedKernels(support, normalised, dict(enumerate(fits.kernel for fits in candidates)), duals, weights)

    def settled(self, fitted: Fitted) -> Method:
        assert isinstance(fitted, WeightedKernels)
        return replace(self, weights=fitted.weights)

    def footprint(self, support: Support) -> Footprint:
        each = 8 * support.size + 2 * support.pool.dim
        return Footprint(support.size * (each + 2 * 3 * len(_STRENGTHS) * support.ways), each)


def _weighted_fits(
    support: Support, gram: Callable[[_Choice], Tensor], weights: Tensor
) -> tuple[dict[int, Kernel], Tensor]:
    """The kernels and their duals, without the fits that count for next to nothing."""
    kernels, duals = {}, []
    for place, (choice, own) in enumerate(zip(_KERNELS, weights[..., 0].tolist(), strict=True)):
        counted = [(weight, strength) for weight, strength in zip(own, _STRENGTHS, strict=True) if weight > _NEGLIGIBLE]
        if counted:
            system = RidgeSystem.of(support, gram(choice), linear=choice.linear)
            kernels[place] = system.kernel
            weighted = [weight * system.dual(system.factor(strength)) for weight, strength in counted]
            duals.append(torch.stack(weighted).sum(0))
    return kernels, torch.stack(duals)
