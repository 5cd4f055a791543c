"""Hu et al., Leveraging the Feature Distribution in Transfer-based Few-Shot Learning (2020).

https://arxiv.org/abs/2006.03806

PT is a power transform that makes each class more Gaussian. MAP then alternates between an optimal transport of the
queries onto the classes' centres, equally many to each, and a step of each centre towards the mean of what it got.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from fsl_core.methods.method import option
from fsl_core.methods.transductive import EpisodeVectors, Transductive, squared_distances

_MOST_SCALINGS = 200  # in each step. Sinkhorn's iteration is slow only where the classes lie far apart, and are settled
_TOLERANCE = 1e-4  # of a class's share of the queries


@dataclass(frozen=True)
class PTMAP(Transductive):
    name = "pt-map"
    title = "PT-MAP"
    summary = "Shares the queries out equally among the classes, and moves each class's centre towards its share."

    power: float = option(0.5, float, "β, the power that each feature is raised to.", least=0.05, most=2)
    # Squared distances reach 4, and float64 holds e⁻⁴⁰⁰.
    strength: float = option(10.0, float, "λ; the larger, the harder the sharing.", least=0.01, most=100)
    rate: float = option(0.2, float, "α, the part of the way that a centre moves in a step.", most=1)
    steps: int = option(20, int, "How often the centres move.", most=1000)

    def prepared(self, episodes: EpisodeVectors) -> EpisodeVectors:
        """PT. The paper's features are never negative; a transformer's are, and keep their sign."""
        return episodes.transformed(lambda vectors: vectors.abs().pow(self.power).copysign(vectors)).normalised()

    def infer(self, episodes: EpisodeVectors) -> Tensor:
        episodes = self.prepared(episodes)
        centres = episodes.prototypes  # [episode, way, dim]
        support_sums = centres * episodes.shots
        plan, factors = self._transport(episodes, centres, torch.ones_like(episodes.shots))
        for _ in range(self.steps):
            shares = plan * episodes.asked  # [episode, query, way]
            means = (shares.mT @ episodes.queries + support_sums) / (shares.sum(1)[..., None] + episodes.shots)
            centres = centres + self.rate * (means - centres)
            plan, factors = self._transport(episodes, centres, factors)
        return plan.log()

    def _transport(self, episodes: EpisodeVectors, centres: Tensor, factors: Tensor) -> tuple[Tensor, Tensor]:
        """Sinkhorn's plan M* [episode, query, way]: each query's row sums to 1, and all classes get the same total.

        The classes' `factors` [episode, way, 1] start from those of the step before, and are returned with the plan.
        """
        kernel = (-self.strength * squared_distances(episodes.queries, centres)).softmax(-1)
        row_sums = episodes.asked * centres.shape[1] / episodes.query_count  # so that a class's due is 1
        for _ in range(_MOST_SCALINGS):
            totals = factors * (kernel.mT @ (row_sums / (kernel @ factors)))  # [episode, way, 1]
            unsettled = ((totals - 1).abs() > _TOLERANCE).any(1, keepdim=True) & (totals > 0)
            if not unsettled.any():
                break
            factors = torch.where(unsettled, factors / totals, factors)
        return kernel * factors.mT / (kernel @ factors), factors
