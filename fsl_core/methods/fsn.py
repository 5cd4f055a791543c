"""Kvinge et al., Fuzzy Simplicial Networks (PMLR 140, 2021), https://arxiv.org/abs/2009.11253.

The distance from q to a class is Σ m(S) · d_sub(S, q) over the `dim`-simplices S on its support, with the
membership m(S) = (1 / vol S) / Σ (1 / vol S′).
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from fsl_core.base.notices import info
from fsl_core.encoders.networks.membership import Membership
from fsl_core.geometry.products import QueryProducts, Span, root
from fsl_core.geometry.simplices import Facets, Simplices, choose_vertices
from fsl_core.methods.episodes import Queries, Support
from fsl_core.methods.method import Fitted, Footprint, Method, option

_PAPERS_DIM = 8  # at 10 shots. A saved model without `dim` relies on it, so a change needs a migration


@dataclass(frozen=True)
class Complex:
    """The fuzzy complex of each of those classes that share a number of distinct shots and a dimension."""

    classes: Tensor  # [class]: positions in episode × way
    shots: Tensor  # [class, point]: the shot that each point is
    simplices: Simplices | Facets
    membership: Tensor  # [class, simplex]
    flat: Tensor  # [class]: its points span fewer than `dim` dimensions, so their hull is the one shape there is
    hull: Span | None  # if any class is flat

    def simplex_distances(self, centred: QueryProducts) -> Tensor:
        """d_sub [class, simplex, query], from the support's `by_class.centred_products`."""
        products = QueryProducts(
            centred.cross.flatten(0, 1)[self.classes[:, None], self.shots], centred.norms.flatten(0, 1)[self.classes]
        )
        squared = self.simplices.squared_distances(products)
        if self.hull:
            squared = squared.where(~self.flat[:, None, None], self.hull.squared_distances(products)[:, None])
        return root(squared)


@dataclass(frozen=True, eq=False)
class FuzzyComplexes(Fitted):
    complexes: tuple[Complex, ...]
    crisp: bool
    """Whether the nearest simplex alone counts."""
    network: Membership | None
    dims: Tensor  # [episode]

    def distances(self, queries: Queries) -> Tensor:
        centred = self.support.by_class.centred_products(queries)
        result = torch.empty_like(centred.norms.flatten(0, 1))  # [episode × way, query]
        for part in self.complexes:
            to_simplices = part.simplex_distances(centred)
            if self.crisp:
                result[part.classes] = to_simplices.masked_fill(part.membership[..., None] == 0, torch.inf).amin(1)
            else:
                result[part.classes] = (part.membership[:, None] @ to_simplices)[:, 0]
        return result.unflatten(0, (-1, self.support.ways)).mT

    def saved_state(self) -> dict[str, Tensor]:
        return {"dim": self.dims[0]} | (self.network.state_dict(prefix="method.") if self.network else {})


@dataclass(frozen=True)
class FSN(Method):
    name = "fsn"
    title = "FSN"
    summary = "A class is many small flats through its support images; the tighter a flat, the more it counts."
    differentiable = True

    dim: int | None = option(None, int, "Dimension of the simplices; by default shots − 2, from 1 to 8.", most=64)
    combine: str = option("fuzzy", str, "fuzzy weighs all simplices; min takes the nearest.", choices=("fuzzy", "min"))
    max_simplices: int = option(256, int, "A class with more uses a seeded sample of this many.", least=1, most=20_000)
    network: Membership | None = field(default=None, repr=False, kw_only=True)
    """What gives the memberships in place of the volumes, for `fsn-learned`."""

    def fit(self, support: Support) -> Fitted:
        points = support.distinct.sum(-1)  # [episode, way]
        dims = self.dims(points.amin(-1, keepdim=True)).clamp_max(support.pool.dim - 1).expand_as(points)
        order = support.canonical_order(support.distinct).flatten(0, 1)  # [episode × way, shot]
        notes, complexes = set(), []
        if self.dim is not None and dims.min() < self.dim:
            text = f"Flats of {self.dim} dimensions need more distinct shots or features, so dim was lowered."
            notes.add(info("dim-lowered", text))
        for count in points.unique().tolist():
            for dim in dims[points == count].unique().tolist():
                classes = ((points == count) & (dims == dim)).flatten().nonzero()[:, 0]
                complexes.append(self._complex(support, classes, order[classes, :count], dim))
                if math.comb(count, dim + 1) > self.max_simplices:
                    text = f"A class has too many flats (simplices), so it uses a sample of {self.max_simplices:,}."
                    notes.add(info("simplices-sampled", text))
        crisp = self.combine == "min"
        notices = tuple(sorted(notes, key=str))
        return FuzzyComplexes(support, tuple(complexes), crisp, self.network, dims[:, 0], notes=notices)

    def restore(self, support: Support, state: Mapping[str, Tensor]) -> Fitted:
        return replace(self, dim=int(state["dim"]) if self.dim is None else self.dim).fit(support)

    def reduces_to_protonet(self, support: Support) -> bool:
        return support.has_one_point_a_class

    def dims(self, shots: Tensor) -> Tensor:
        """The simplices' dimension for each number of `shots`: the distinct ones of an episode's smallest class."""
        wanted = (shots - 2).clamp(1, _PAPERS_DIM) if self.dim is None else torch.full_like(shots, self.dim)
        return wanted.minimum(shots - 1)

    def weigh(self, gram: Tensor, tolerance: Tensor, spread: Tensor, dim: int) -> tuple[Simplices | Facets, Tensor]:
        """The simplices on classes of the `gram` [class, point, point], and their membership logits [class, simplex].

        A softmax over −log vol is m(S), and neither overflows nor underflows.
        """
        count = gram.shape[-1]
        facets = Facets.of(gram, tolerance) if dim == count - 2 and count <= self.max_simplices else None
        simplices = facets or self.simplices(gram, tolerance, dim)
        return simplices, -simplices.log_volume

    def simplices(self, gram: Tensor, tolerance: Tensor, dim: int) -> Simplices:
        """All the `dim`-simplices, or a sample of `max_simplices`, each with its Gram matrix."""
        vertices = choose_vertices(gram.shape[-1], dim, self.max_simplices)
        return Simplices.of(gram, tolerance, torch.tensor(vertices, device=gram.device))

    def _complex(self, support: Support, classes: Tensor, shots: Tensor, dim: int) -> Complex:
        gram = support.by_class.centred_gram.flatten(0, 1)[classes[:, None, None], shots[..., None], shots[:, None]]
        tolerance = support.tolerance.flatten()[classes]
        spread = support.by_class.spread.flatten()[classes] + tolerance
        simplices, logits = self.weigh(gram, tolerance, spread, dim)
        flat = ~simplices.sound.any(-1)
        # A degenerate simplex has no volume, and would take all the membership.
        membership = logits.masked_fill(~(simplices.sound | flat[:, None]), -torch.inf).softmax(-1)
        hull = Span.of(gram, tolerance) if flat.any() else None
        return Complex(classes, shots, simplices, membership, flat, hull)

    def footprint(self, support: Support) -> Footprint:
        _, ways, shots = support.rows.shape
        corners = int(self.dims(torch.tensor(shots))) + 1
        vertices = ways * corners * min(math.comb(shots, corners), self.max_simplices)
        base = super().footprint(support)
        return Footprint(base.fit + 2 * vertices * corners, base.each_query + 2 * vertices)
