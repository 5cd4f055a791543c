"""Multinomial logistic regression with an L2 penalty, in the span of the centred support."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from fsl_core.methods.method import option
from fsl_core.methods.ridge import Scoring, unit_kernel
from fsl_core.methods.task import Task


@dataclass(frozen=True)
class Logistic(Scoring):
    """Minimises Σ cross-entropy + strength / 2 · ‖W‖², with a free intercept, on features of unit mean square."""

    name = "logistic"
    summary = "Logistic regression on the support, with a penalty on large weights."
    sharpness = 2.0

    strength: float = option(0.02, float, "The penalty, in units of the support's mean squared norm.", least=1e-4)

    def distances(self, task: Task) -> Tensor:
        gram, cross = unit_kernel(task)
        values, directions = torch.linalg.eigh(gram)
        values = values.clamp_min(0)[..., None]
        mask = task.mask.flatten(1)[..., None]
        count = mask.sum(1, keepdim=True)
        # The Hessian is at most gram / 2 + strength (Böhning's bound). Steps against that bound never overshoot, and
        # Nesterov's momentum speeds them up. The weights are supportᵀ · directions · dual.
        bound = values / 2 + self.strength
        ratio = (self.strength / bound.amax(1, keepdim=True).clamp_min(0.5)).sqrt().clamp_max(1)
        momentum = (1 - ratio) / (1 + ratio)
        to_logits = directions * values.mT
        dual = ahead = torch.zeros_like(task.one_hot)
        bias = bias_ahead = torch.zeros_like(task.one_hot[:, :1])
        for _ in range(min(math.ceil(14 / float(ratio.min())), 5000)):
            error = ((to_logits @ ahead + bias_ahead).softmax(-1) - task.one_hot) * mask
            step = ahead - (directions.mT @ error + self.strength * ahead) / bound
            bias_step = bias_ahead - 2 * error.sum(1, keepdim=True) / count
            ahead, bias_ahead = step + momentum * (step - dual), bias_step + momentum * (bias_step - bias)
            dual, bias = step, bias_step
        return self.from_scores((cross.mT @ (directions @ dual) + bias).log_softmax(-1))
