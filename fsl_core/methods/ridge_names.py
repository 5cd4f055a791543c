"""Ridge regression on what the classes' names leave unexplained.

With P the softmax of the names' logits, Y the one-hot labels and K the centred support's kernel, a query's scores are

    s(q) = w P(q) + k(q) (K + λI)⁻¹ (Y − w P)

The weight w, from 0 to 1, is the one of least leave-one-out error, so misleading names are dropped. For other ways to
fit a prior without a validation set, see Silva-Rodríguez et al. (2024), https://arxiv.org/abs/2312.12730.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from fsl_core.encoders.networks.tensor_files import prefixed, with_prefix
from fsl_core.geometry.products import TINY
from fsl_core.geometry.ridge import FREE_INTERCEPT, solve_ridge
from fsl_core.methods.episodes import Queries, Support
from fsl_core.methods.method import Discriminative, Fitted, distances_from, option
from fsl_core.methods.zero_shot import NameScores, ZeroShot

_LEAST_SPREAD = 1e-9  # of unit vectors, so that rounding error is never scaled up into a signal


@dataclass(frozen=True, eq=False)
class PriorAndResidual(Fitted):
    names: NameScores
    weight: Tensor  # [episode, 1, 1]
    coefficients: Tensor  # [episode, dim, way], on unit vectors
    intercept: Tensor  # [episode, 1, way]

    def distances(self, queries: Queries) -> Tensor:
        vectors = queries.vectors
        residual = functional.normalize(vectors.double(), dim=-1) @ self.coefficients + self.intercept
        return distances_from(self.weight * self.names.logits(vectors).softmax(-1) + residual)

    def saved_state(self) -> dict[str, Tensor]:
        state = {"weight": self.weight, "coefficients": self.coefficients, "intercept": self.intercept}
        return state | prefixed(self.names.saved_state(), "names.")


@dataclass(frozen=True)
class RidgeNames(ZeroShot):
    name = "ridge-names"
    title = "Ridge with names"
    summary = "Starts from what the classes' names say, and fits the rest to the support by ridge regression."
    sharpness = Discriminative.sharpness

    strength: float = option(1.0, float, "The penalty, in units of the support's mean squared norm.", least=1e-6)

    def fit(self, support: Support) -> Fitted:
        vectors, real = support.joined.vectors, support.joined.mask[..., None]
        shares = real.mT.double() / real.sum(1, keepdim=True)  # [episode, 1, point]
        names = self.name_scores(support)
        prior = names.logits(vectors).softmax(-1) * real  # [episode, point, way]

        unit = functional.normalize(vectors.double(), dim=-1)
        centre = shares @ unit  # [episode, 1, dim]
        centred = (unit - centre) * real
        scale = shares @ centred.square().sum(-1, keepdim=True) + _LEAST_SPREAD  # [episode, 1, 1]
        kernel = centred @ centred.mT / scale + FREE_INTERCEPT * (real & real.mT)
        solution = solve_ridge(kernel, self.strength, torch.cat([support.one_hot, prior], -1))

        of_labels, of_prior = solution.left_out_residuals().chunk(2, -1)
        agreement, size = ((of_prior * other).sum((1, 2), keepdim=True) for other in (of_labels, of_prior))
        weight = (agreement / (size + TINY)).clamp(0, 1)
        dual = solution.dual[..., : support.ways] - weight * solution.dual[..., support.ways :]
        coefficients = centred.mT @ dual / scale
        intercept = FREE_INTERCEPT * dual.sum(1, keepdim=True) - centre @ coefficients
        return PriorAndResidual(support, names, weight, coefficients, intercept, notes=names.notes)

    def restore(self, support: Support, state: Mapping[str, Tensor]) -> Fitted:
        names = NameScores.restore(support, with_prefix(state, "names."))
        return PriorAndResidual(support, names, state["weight"], state["coefficients"], state["intercept"])
