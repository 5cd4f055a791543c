"""Snell et al., Prototypical Networks for Few-shot Learning (2017)."""

from dataclasses import dataclass

from torch import Tensor

from fsl_core.geometry.products import root
from fsl_core.methods.method import Method
from fsl_core.methods.task import Task


@dataclass(frozen=True)
class ProtoNet(Method):
    name = "protonet"
    summary = "A class is the mean of its support; a query goes to the nearest mean."
    differentiable = True

    def distances(self, task: Task) -> Tensor:
        return root(task.products.to_centroids(task.mask)).mT

    def logits(self, distances: Tensor) -> Tensor:
        return -distances.square()
