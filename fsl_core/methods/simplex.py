"""The simplex baseline of Kvinge et al., Fuzzy Simplicial Networks (2021), https://arxiv.org/abs/2009.11253.

Its ratio vol(support ∪ q) / vol(support) equals d_sub / shots. This is d_sub itself, the distance to the support's
affine hull, so that no class is divided by another count.
"""

from dataclasses import dataclass

from torch import Tensor

from fsl_core.base.notices import warning
from fsl_core.geometry.products import Span, root
from fsl_core.methods.episodes import Queries, Support
from fsl_core.methods.method import Fitted, Method


@dataclass(frozen=True, eq=False)
class Hulls(Fitted):
    span: Span

    def distances(self, queries: Queries) -> Tensor:
        return root(self.span.squared_distances(self.support.by_class.centred_products(queries))).mT


@dataclass(frozen=True)
class Simplex(Method):
    name = "simplex"
    title = "Simplex"
    summary = "A class is the flat through all of its support images."
    differentiable = True

    def fit(self, support: Support) -> Fitted:
        shots = support.distinct.sum(-1)  # [episode, way]
        notes = []
        if (shots != shots[:, :1]).any():
            text = "Shots are unequal: a class with more has a larger hull, which favours it."
            notes.append(warning("unequal-hulls", text))
        if shots.max() > support.pool.dim:
            text = "A class has more shots than the features have dimensions, so its hull holds every query."
            notes.append(warning("full-hull", text))
        return Hulls(support, Span.of(support.by_class.centred_gram, support.tolerance), notes=tuple(notes))

    def reduces_to_protonet(self, support: Support) -> bool:
        return support.has_one_point_a_class
