"""Cover and Hart, Nearest neighbor pattern classification (1967), https://doi.org/10.1109/TIT.1967.1053964."""

from dataclasses import dataclass

from torch import Tensor

from fsl_core.geometry.products import diagonal, root, squared_distances
from fsl_core.methods.episodes import Queries, Support
from fsl_core.methods.method import Fitted, Method


@dataclass(frozen=True, eq=False)
class Neighbours(Fitted):
    norms: Tensor  # [episode, way, shot]

    def distances(self, queries: Queries) -> Tensor:
        squared = squared_distances(self.norms, self.support.by_class.products(queries))  # [episode, way, shot, query]
        # Padding repeats an image of the class, so it cannot change the minimum.
        return root(squared.amin(2)).mT


@dataclass(frozen=True)
class Nearest(Method):
    name = "nearest"
    title = "Nearest neighbour"
    summary = "A query goes to the class of the single nearest support image."
    differentiable = True

    def fit(self, support: Support) -> Fitted:
        return Neighbours(support, diagonal(support.by_class.gram))

    def reduces_to_protonet(self, support: Support) -> bool:
        return support.has_one_point_a_class
