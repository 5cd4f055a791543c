"""Ziko et al., Laplacian Regularized Few-Shot Learning (2020), https://arxiv.org/abs/2006.15486.

It minimises Σ y_q · a_q + λ/2 Σ w(q, p) ‖y_q − y_p‖², where a_q holds a query's squared distances to the prototypes
and w(q, p) is 1 if p is among q's nearest queries. Each step on the paper's bound is y_q = softmax(−a_q + λ Σ w y_p).

The prototypes are rectified first, as in Liu et al., Prototype Rectification for Few-Shot Learning (2020),
https://arxiv.org/abs/1911.10713.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from fsl_core.methods.method import option
from fsl_core.methods.transductive import EpisodeVectors, Transductive, squared_distances, unit

_QUERIES_AT_ONCE = 256  # rows of the table of distances between queries, which is never held whole


@dataclass(frozen=True)
class LaplacianShot(Transductive):
    name = "laplacianshot"
    title = "LaplacianShot"
    summary = "The nearest prototype wins, but each query is also drawn to the classes of the queries nearest to it."

    strength: float = option(0.7, float, "λ, the pull of each neighbour.", most=100)
    neighbours: int = option(3, int, "How many other queries pull on each.", least=1, most=100)
    shift: float = option(1.0, float, "The part of the way that the queries' mean is moved to the support's.", most=1)
    steps: int = option(20, int, "Updates of the assignments.", most=1000)

    @property
    def assumes_balance(self) -> bool:
        return self.shift > 0

    def prepared(self, episodes: EpisodeVectors) -> EpisodeVectors:
        """Normalised, with the queries moved by Δ, the difference between the two sides' means."""
        episodes = episodes.normalised()
        delta = episodes.support_mean - episodes.query_mean(episodes.queries)
        return replace(episodes, queries=episodes.queries + self.shift * delta)

    def infer(self, episodes: EpisodeVectors) -> Tensor:
        episodes = self.prepared(episodes)
        costs = squared_distances(episodes.queries, _rectified(episodes))  # a: [episode, query, way]
        nearest, affinities = _neighbours(episodes, self.neighbours)
        episode = torch.arange(len(costs), device=costs.device)[:, None, None]
        logits = -costs
        for _ in range(self.steps):
            votes = logits.softmax(-1)[episode, nearest]  # [episode, query, neighbour, way]
            logits = -costs + self.strength * (affinities[..., None] * votes).sum(2)
        return logits.log_softmax(-1)


def _rectified(episodes: EpisodeVectors) -> Tensor:
    """[episode, way, dim]: the mean of a class's support and of the queries nearest to it, weighted by exp(cosine)."""
    directions = unit(episodes.prototypes).mT  # [episode, dim, way]
    query_cosines = unit(episodes.queries) @ directions  # [episode, query, way]
    guesses = query_cosines == query_cosines.amax(-1, keepdim=True)
    query_weights = query_cosines.exp() * guesses * episodes.asked
    support_weights = (unit(episodes.support) @ directions).exp() * episodes.one_hot
    sums = support_weights.mT @ episodes.support + query_weights.mT @ episodes.queries
    return sums / (support_weights.sum(1) + query_weights.sum(1))[..., None]


def _neighbours(episodes: EpisodeVectors, count: int) -> tuple[Tensor, Tensor]:
    """Each query's nearest other queries, and w, which is 0 where too few are real: [episode, query, neighbour]."""
    queries, padding = episodes.queries, episodes.asked.mT == 0  # padding: [episode, 1, query]
    places = torch.arange(queries.shape[1], device=queries.device)
    found = []
    for part in places.split(_QUERIES_AT_ONCE):
        itself = part[:, None] == places
        distances = squared_distances(queries[:, part], queries).masked_fill(itself | padding, torch.inf)
        found.append(distances.topk(min(count, len(places)), largest=False))
    nearest = torch.cat([part.indices for part in found], 1)
    return nearest, torch.cat([part.values for part in found], 1).isfinite().double()
