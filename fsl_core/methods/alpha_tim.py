"""Veilleux et al., Realistic Evaluation of Transductive Few-Shot Learning (2021), https://arxiv.org/abs/2204.11181.

TIM with Tsallis's entropies, which punish unequal classes far less than Shannon's. It minimises CE − I_α, where
I_α = (mean over queries of Σ p_k^α − Σ p̂_k^α) / (α − 1), and p̂ is the queries' mean p.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from fsl_core.methods.method import option
from fsl_core.methods.tim import InformationMaximiser
from fsl_core.methods.transductive import EpisodeVectors

_AT_ONE_SHOT, _AT_MORE_SHOTS = 2.0, 7.0  # the paper's for miniImageNet, at one shot and at five


@dataclass(frozen=True)
class AlphaTIM(InformationMaximiser):
    name = "alpha-tim"
    title = "α-TIM"
    summary = "As TIM, with a measure of information that tolerates unequal numbers of queries in the classes."

    alpha: float | None = option(
        None, float, "α; near 1 is Shannon's entropy. By default it follows the shots.", least=1.001, most=100
    )

    @property
    def assumes_balance(self) -> bool:
        return False

    def loss(self, episodes: EpisodeVectors, cross_entropy: Tensor, log_p: Tensor) -> Tensor:
        alpha = self._alphas(episodes)  # [episode, 1, 1]
        confidence = episodes.query_mean((alpha * log_p).exp())  # [episode, 1, way]
        concentration = episodes.query_mean(log_p.exp()) ** alpha
        information = ((confidence - concentration) / (alpha - 1)).sum((1, 2))
        return cross_entropy - information

    def _alphas(self, episodes: EpisodeVectors) -> Tensor:
        fewest_shots = episodes.shots.amin(1, keepdim=True)
        if self.alpha is not None:
            return torch.full_like(fewest_shots, self.alpha)
        return torch.where(fewest_shots > 1, _AT_MORE_SHOTS, _AT_ONE_SHOT).double()
