"""Boudiaf et al., Transductive Information Maximization for Few-Shot Learning (2020), https://arxiv.org/abs/2008.11297.

The classifier is p(k | z) ∝ exp(−τ/2 ‖w_k − z‖²). Its weights start at the prototypes, and Adam minimises
λ · CE − [H(Y) − α · H(Y | X)]: the support's cross-entropy, less the information that the queries hold about their
classes. This is the paper's TIM-GD.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from fsl_core.geometry.products import TINY
from fsl_core.methods.method import option
from fsl_core.methods.transductive import EpisodeVectors, Transductive


@dataclass(frozen=True)
class InformationMaximiser(Transductive):
    """The classifier and its training, for any measure of information."""

    temperature: float = option(15.0, float, "τ, the factor on the distances.", least=0.01, most=100)
    steps: int = option(100, int, "Adam steps on each episode.", most=10_000)
    rate: float = option(1e-3, float, "Their learning rate.", most=1)

    def loss(self, episodes: EpisodeVectors, cross_entropy: Tensor, log_p: Tensor) -> Tensor:
        """[episode], from the support's `cross_entropy` [episode] and the queries' `log_p` [episode, query, way]."""
        raise NotImplementedError

    def prepared(self, episodes: EpisodeVectors) -> EpisodeVectors:
        """The features z."""
        return episodes.normalised()

    @torch.enable_grad()
    def infer(self, episodes: EpisodeVectors) -> Tensor:
        episodes = self.prepared(episodes)
        weights = episodes.prototypes.requires_grad_()  # [episode, way, dim]
        targets = episodes.one_hot / episodes.shots.sum(1, keepdim=True)  # [episode, point, way]
        # Adam treats each number by itself, so the sum of the losses trains every episode as if it were alone.
        optimiser = torch.optim.Adam([weights], self.rate, fused=True)
        for _ in range(self.steps):
            cross_entropy = -(targets * self._log_p(episodes.support, weights)).sum((1, 2))
            optimiser.zero_grad()
            self.loss(episodes, cross_entropy, self._log_p(episodes.queries, weights)).sum().backward()
            optimiser.step()
        return self._log_p(episodes.queries, weights.detach())

    def _log_p(self, points: Tensor, weights: Tensor) -> Tensor:
        """[episode, point, way]. ‖z‖² is the same for every class, so the softmax does without it."""
        logits = weights @ points.mT - weights.square().sum(-1, keepdim=True) / 2  # [episode, way, point]
        return (self.temperature * logits).log_softmax(1).mT


@dataclass(frozen=True)
class TIM(InformationMaximiser):
    name = "tim"
    title = "TIM"
    summary = "Trains the prototypes until the queries' classes are both confident and equally frequent."

    support_weight: float = option(0.1, float, "λ, the weight of the support's cross-entropy.", most=100)
    confidence_weight: float = option(0.1, float, "α, the weight of each query's own entropy.", most=100)

    def loss(self, episodes: EpisodeVectors, cross_entropy: Tensor, log_p: Tensor) -> Tensor:
        p = log_p.exp()
        marginal = episodes.query_mean(p)  # [episode, 1, way]
        marginal_entropy = -(marginal * (marginal + TINY).log()).sum((1, 2))
        conditional_entropy = -episodes.query_mean(p * log_p).sum((1, 2))
        information = marginal_entropy - self.confidence_weight * conditional_entropy
        return self.support_weight * cross_entropy - information
