"""Ridge regression onto one-hot labels on the centred support, solved in the dual."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fsl_core.methods.method import Method, option
from fsl_core.methods.task import Task


@dataclass(frozen=True)
class Scoring(Method):
    """A method that scores classes. Its distance is exp(−score), so that the nearest class still wins."""

    sharpness = 8.0

    def logits(self, distances: Tensor) -> Tensor:
        return -distances.log()

    def scores(self, distances: Tensor) -> Tensor:
        return self.logits(distances)

    @staticmethod
    def from_scores(scores: Tensor) -> Tensor:
        return (-scores).clamp(-600, 600).exp()


def unit_kernel(task: Task) -> tuple[Tensor, Tensor]:
    """The centred support's Gram matrix and its products with the queries, in units of its mean squared norm."""
    mask = task.mask.flatten(1)
    centred = task.products.about_mean(mask)
    scale = centred.support.diagonal(dim1=1, dim2=2).sum(-1) / mask.sum(-1)
    scale = (scale + 1e-9 * task.products.support.diagonal(dim1=1, dim2=2).amax(-1) + 1e-200)[:, None, None]
    return centred.support / scale, centred.cross / scale


@dataclass(frozen=True)
class Ridge(Scoring):
    name = "ridge"
    summary = "A linear fit to the support's labels, which learns to ignore what varies within the classes."

    strength: float = option(0.1, float, "The penalty, in units of the support's mean squared norm.", least=1e-6)

    def distances(self, task: Task) -> Tensor:
        gram, cross = unit_kernel(task)
        mask = task.mask.flatten(1)[..., None]
        share = task.one_hot.sum(1, keepdim=True) / mask.sum(1, keepdim=True)
        factor = torch.linalg.cholesky_ex(
            gram + self.strength * torch.eye(gram.shape[1], device=gram.device, dtype=gram.dtype)
        ).L
        return self.from_scores(cross.mT @ torch.cholesky_solve((task.one_hot - share) * mask, factor) + share)
