"""Ridge regression onto one-hot labels on the centred support, solved in the dual.

As a few-shot classifier: Bertinetto et al., Meta-learning with differentiable closed-form solvers (2019),
https://arxiv.org/abs/1805.08136.
"""

from dataclasses import dataclass

from torch import Tensor

from fsl_core.geometry.products import TINY, diagonal
from fsl_core.geometry.ridge import solve_ridge
from fsl_core.methods.episodes import Queries, Support
from fsl_core.methods.method import Discriminative, Fitted, distances_from, option

_LEAST_SPREAD = 1e-9  # of the largest squared norm, so that rounding error is never scaled up into a signal


@dataclass(frozen=True, eq=False)
class LinearScores(Fitted):
    """A linear function for each class, whose weights are a combination of the centred support."""

    dual: Tensor  # [episode, point, way]
    intercept: Tensor  # [episode, 1, way]

    def scores(self, queries: Queries) -> Tensor:
        """The queries' class scores [episode, query, way]."""
        return self.support.joined.centred_products(queries).cross.mT @ self.dual + self.intercept

    def distances(self, queries: Queries) -> Tensor:
        return distances_from(self.scores(queries))


def feature_scale(support: Support) -> Tensor:
    """The centred support's mean squared norm, [episode, 1, 1]. A penalty in these units suits any encoder."""
    floor = _LEAST_SPREAD * diagonal(support.joined.gram).amax(-1) + TINY
    return (support.joined.spread + floor)[:, None, None]


@dataclass(frozen=True)
class Ridge(Discriminative):
    name = "ridge"
    title = "Ridge"
    summary = "A linear fit to the support's labels, which learns to ignore what varies within the classes."

    strength: float = option(0.1, float, "The penalty, in units of the support's mean squared norm.", least=1e-6)

    def fit(self, support: Support) -> Fitted:
        scale = feature_scale(support)
        kernel = support.joined.centred_gram / scale  # [episode, point, point]
        real = support.joined.mask[..., None]
        class_shares = support.one_hot.sum(1, keepdim=True) / real.sum(1, keepdim=True)  # [episode, 1, way]
        targets = (support.one_hot - class_shares) * real
        dual = solve_ridge(kernel, self.strength, targets).dual
        return LinearScores(support, dual / scale, class_shares)

    def reduces_to_protonet(self, support: Support) -> bool:
        return support.is_two_points
