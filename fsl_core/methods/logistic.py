"""Multinomial logistic regression with an L2 penalty, in the span of the centred support.

As a few-shot classifier: Tian et al., Rethinking Few-Shot Image Classification (2020),
https://arxiv.org/abs/2003.11539.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from fsl_core.geometry.products import eigh
from fsl_core.methods.episodes import Queries, Support
from fsl_core.methods.method import Discriminative, Fitted, distances_from, option
from fsl_core.methods.ridge import LinearScores, feature_scale

_DECAY = 14  # the error shrinks by e every 1 / rate steps, so this leaves about a millionth of it
_MOST_STEPS = 5000  # bounds the time at the smallest penalties


@dataclass(frozen=True, eq=False)
class LogProbabilities(LinearScores):
    def distances(self, queries: Queries) -> Tensor:
        return distances_from(self.scores(queries).log_softmax(-1))


@dataclass(frozen=True)
class Logistic(Discriminative):
    """Minimises Σ cross-entropy + strength / 2 · ‖W‖², with a free intercept, on features of unit mean square.

    The Hessian is at most kernel / 2 + strength (Böhning's bound). Steps against that bound never overshoot, and
    Nesterov's momentum speeds them up. All episodes step together, which scikit-learn's solvers cannot do.
    """

    name = "logistic"
    title = "Logistic regression"
    summary = "Logistic regression on the support, with a penalty on large weights."
    sharpness = 2.0

    strength: float = option(0.02, float, "The penalty, in units of the support's mean squared norm.", least=1e-4)

    def fit(self, support: Support) -> Fitted:
        scale, truth, real = feature_scale(support), support.one_hot, support.joined.mask[..., None]
        values, directions = eigh(support.joined.centred_gram / scale)
        spanned = slice(-support.pool.dim, None)  # with more points than dimensions, the other directions are empty
        values = values[:, spanned, None].clamp_min(0)  # [episode, direction, 1]
        directions = directions[..., spanned]
        to_logits = directions * values.mT  # [episode, point, direction]
        curvature = values / 2 + self.strength
        bias_curvature = real.sum(1, keepdim=True) / 2
        rate = (self.strength / curvature.amax(1, keepdim=True).clamp_min(0.5)).sqrt().clamp_max(1)
        momentum = (1 - rate) / (1 + rate)

        weights = weights_ahead = torch.zeros_like(truth[:, spanned])  # [episode, direction, way]
        bias = bias_ahead = torch.zeros_like(truth[:, :1])
        for _ in range(min(math.ceil(_DECAY / float(rate.min())), _MOST_STEPS)):
            error = ((to_logits @ weights_ahead + bias_ahead).softmax(-1) - truth) * real
            new_weights = weights_ahead - (directions.mT @ error + self.strength * weights_ahead) / curvature
            new_bias = bias_ahead - error.sum(1, keepdim=True) / bias_curvature
            weights_ahead = new_weights + momentum * (new_weights - weights)
            bias_ahead = new_bias + momentum * (new_bias - bias)
            weights, bias = new_weights, new_bias
        return LogProbabilities(support, directions @ weights / scale, bias)

    def reduces_to_protonet(self, support: Support) -> bool:
        return support.is_two_points
