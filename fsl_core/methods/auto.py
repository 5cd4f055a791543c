"""A blend of kernel ridge regressions, weighted by their leave-one-out error on the support.

The blend is this project's own. The kernels and constants were chosen on validation classes; docs/methods.md says
which.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from fsl_core.geometry.products import Points
from fsl_core.methods.kernels import Kernel, damped, regress
from fsl_core.methods.method import Discriminative, Fitted, Footprint, distances_from
from fsl_core.methods.pool import Queries
from fsl_core.methods.support import Support

_STRENGTHS = (0.01, 0.03, 0.1, 0.3)  # tasks with a strong nuisance favour the low end, and clean classes the high one
_RAW_PRIOR = -3.0  # the raw features must earn their place: they win only where a vector's length carries the class


@dataclass(frozen=True, eq=False)
class WeightedKernels(Fitted):
    normalised: Points
    kernels: tuple[Kernel, ...]
    """Linear and Gaussian on the normalised features, and Gaussian on the raw ones."""
    duals: Tensor  # [kernel, episode, point, way]: summed over the strengths, with their weights

    def distances(self, queries: Queries) -> Tensor:
        normalised = self.normalised.products(damped(queries.vectors))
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
        normalised = Points.of(damped(support.joined.vectors))
        normalised_gram = normalised.gram()
        candidates = (
            regress(support, normalised_gram, _STRENGTHS, linear=True),
            regress(support, normalised_gram, _STRENGTHS, linear=False),
            regress(support, support.joined.gram, _STRENGTHS, linear=False),
        )
        evidence = torch.stack([fits.log_evidence for fits in candidates])  # [kernel, strength, episode]
        evidence[-1] += _RAW_PRIOR
        weights = evidence.flatten(0, 1).softmax(0).view_as(evidence)
        duals = (weights[..., None, None] * torch.stack([fits.duals for fits in candidates])).sum(1)
        return WeightedKernels(support, normalised, tuple(fits.kernel for fits in candidates), duals)

    def footprint(self, support: Support) -> Footprint:
        each = 8 * support.size + 2 * support.pool.dim
        return Footprint(support.size * (each + 2 * 3 * len(_STRENGTHS) * support.ways), each)
