"""Simon et al., Adaptive Subspaces for Few-Shot Learning (2020)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fsl_core.geometry.products import root, to_span
from fsl_core.methods.method import Method, option
from fsl_core.methods.task import Task


@dataclass(frozen=True)
class Subspace(Method):
    name = "subspace"
    summary = "A class is the flat through its mean along its main directions of variation."
    differentiable = True

    dim: int = option(2, int, "Principal directions kept; at most the smallest class's shots − 1.", most=5000)

    def distances(self, task: Task) -> Tensor:
        classes = task.classes
        most = min(self.dim, task.mask.shape[-1] - 1, task.pool.vectors.shape[1] - 1)
        dims = task.distinct.sum(-1).amin(-1) - 1  # [episode]
        # Each direction is a detached mix of the centred support: eigh's gradient is NaN at repeated values.
        mixes = torch.linalg.eigh(classes.within.detach()).eigenvectors.flip(-1)[..., :most]
        mixes = mixes * (torch.arange(most, device=dims.device) < dims[:, None, None, None])
        gram, cross = mixes.mT @ classes.within @ mixes, mixes.mT @ classes.cross
        return root(to_span(gram, cross, classes.offset, classes.tolerance)).mT
