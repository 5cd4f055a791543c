"""Snell et al., Prototypical Networks for Few-shot Learning (2017), https://arxiv.org/abs/1703.05175.

A class's prototype is the mean of its support (equation 1), and the logit is minus the squared distance (equation 2).
"""

from dataclasses import dataclass

from torch import Tensor

from fsl_core.geometry.products import Mean, root
from fsl_core.methods.episodes import Queries, Support
from fsl_core.methods.method import Fitted, Method


@dataclass(frozen=True, eq=False)
class Prototypes(Fitted):
    means: Mean

    def distances(self, queries: Queries) -> Tensor:
        squared = self.means.squared_distances(self.support.by_class.products(queries))  # [episode, way, query]
        return root(squared).mT


@dataclass(frozen=True)
class ProtoNet(Method):
    name = "protonet"
    title = "ProtoNet"
    summary = "A class is the mean of its support; a query goes to the nearest mean."
    differentiable = True

    def fit(self, support: Support) -> Fitted:
        return Prototypes(support, support.by_class.mean)

    def logits(self, distances: Tensor) -> Tensor:
        return -distances.square()
