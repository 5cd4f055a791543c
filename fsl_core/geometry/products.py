"""The inner products that every geometric method is computed from, centred and in float64.

What depends on the points alone is computed once; queries enter only through their `QueryProducts`.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import torch
from torch import Tensor

TINY = 1e-200  # keeps a division by a spread of zero finite, and is lost beside any real one
_NEAR_SPAN = 1e-6  # of a query's squared norm; below it, a difference of squares has lost six digits
_ROUNDING = 1e-12  # of a squared norm: float64's error, with room for a sum over a few thousand points
_MOST_EIGH = 4096  # matrices in one call: cuSOLVER refuses about 32,000, and needs a workspace for each
_STRIP = 256  # rows of a large Gram matrix that are computed at once
_SHORTCUTS = ContextVar("shortcuts", default=True)


@contextmanager
def without_shortcuts() -> Iterator[None]:
    """Turn off the shortcuts that depend on the queries, so that a traced graph is right for any query."""
    token = _SHORTCUTS.set(False)
    try:
        yield
    finally:
        _SHORTCUTS.reset(token)


@dataclass(frozen=True)
class QueryProducts:
    """The inner products of queries with a set of points and with themselves, about some origin."""

    cross: Tensor  # [..., point, query]: ⟨x, q⟩
    norms: Tensor  # [..., query]: ‖q‖²


@dataclass(frozen=True)
class Points:
    """Each episode's points about an origin near them. Without that, an offset in the features would cost digits."""

    centred: Tensor  # [episode, ..., point, dim]
    origin: Tensor  # [episode or 1, 1, dim]

    @classmethod
    def of(cls, vectors: Tensor, origin: Tensor | None = None) -> "Points":
        """`vectors` is [episode, ..., point, dim]. `origin` is [dim], and by default each episode's mean."""
        flat = vectors.double().flatten(1, -2)
        origin = flat.detach().mean(1, keepdim=True) if origin is None else origin[None, None]
        return cls((flat - origin).view(vectors.shape), origin)

    def gram(self) -> Tensor:
        """The Gram matrices [episode, ..., point, point]."""
        *batch, points, _ = self.centred.shape
        if points > 4 * _STRIP and math.prod(batch) == 1:
            return large_gram(self.centred.flatten(0, -2)).view(*batch, points, points)
        return self.centred @ self.centred.mT

    def products(self, queries: Tensor) -> QueryProducts:
        """The inner products with `queries` [episode, query, dim]."""
        queries = queries.double() - self.origin
        cross = (self.centred.flatten(1, -2) @ queries.mT).unflatten(1, self.centred.shape[1:-1])
        norms = torch.linalg.vecdot(queries, queries)
        return QueryProducts(cross, norms if cross.ndim == 3 else norms[:, None])


@dataclass(frozen=True)
class Mean:
    """The mean μ of some points, known by its inner products with them. It moves the origin to itself."""

    weights: Tensor  # [..., 1, point]: 1 / count, and 0 for padding
    with_points: Tensor  # [..., point, 1]: ⟨x, μ⟩
    norm: Tensor  # [..., 1, 1]: ‖μ‖²

    @classmethod
    def of(cls, gram: Tensor, mask: Tensor) -> "Mean":
        """`gram` is [..., point, point], and `mask` [..., point] marks the points that count, or weighs them."""
        weights = (mask.double() / mask.sum(-1, keepdim=True))[..., None, :]
        with_points = weights @ gram
        return cls(weights, with_points.mT, with_points @ weights.mT)

    def squared_distances(self, queries: QueryProducts) -> Tensor:
        """‖q − μ‖², [..., query]."""
        return queries.norms - (2 * self.weights @ queries.cross - self.norm)[..., 0, :]

    def centre_gram(self, gram: Tensor) -> Tensor:
        """⟨xᵢ − μ, xⱼ − μ⟩, [..., point, point], with zeros for padding."""
        real = (self.weights > 0).to(gram.dtype)
        centred = gram - self.with_points  # a large one takes longer to allocate than to compute, so it is reused
        return centred.sub_(self.with_points.mT).add_(self.norm).mul_(real).mul_(real.mT)

    def centre(self, queries: QueryProducts) -> QueryProducts:
        """⟨x − μ, q − μ⟩, with zeros for padding, and ‖q − μ‖²."""
        with_queries = self.weights @ queries.cross  # [..., 1, query]
        cross = (queries.cross - with_queries - (self.with_points - self.norm)) * (self.weights.mT > 0)
        return QueryProducts(cross, queries.norms - (2 * with_queries - self.norm)[..., 0, :])


@dataclass(frozen=True)
class Span:
    """The span of vectors that may be dependent, by a regularised solve, whose gradient stays finite."""

    factor: Tensor  # [..., point, point]: the Cholesky factor of gram + tolerance
    tolerance: Tensor  # [..., 1]

    @classmethod
    def of(cls, gram: Tensor, tolerance: Tensor) -> "Span":
        """`gram` is [..., point, point]. A squared length below `tolerance` [...] is rounding error."""
        identity = torch.eye(gram.shape[-1], dtype=gram.dtype, device=gram.device)
        return cls(torch.linalg.cholesky_ex(gram + tolerance[..., None, None] * identity).L, tolerance[..., None])

    def squared_distances(self, queries: QueryProducts) -> Tensor:
        """The least ‖q − Σ wᵢxᵢ‖² + tolerance · ‖w‖², [..., query].

        For a query inside the span only the second term is left, and it decides between spans that all hold it. It is
        then computed by itself, since the subtraction would leave it buried in rounding error.
        """
        along = torch.linalg.solve_triangular(self.factor, queries.cross, upper=False)
        squared = queries.norms - along.square().sum(-2)
        if _SHORTCUTS.get() and not (squared < _NEAR_SPAN * queries.norms).any():
            return squared
        weights = torch.linalg.solve_triangular(self.factor.mT, along, upper=True)
        penalty = self.tolerance * weights.square().sum(-2)
        inside = squared - penalty < _ROUNDING * queries.norms + self.tolerance / 100
        return penalty.where(inside, squared)


def large_gram(points: Tensor) -> Tensor:
    """The inner products [point, point] of `points` [point, dim]. One triangle is computed, and then mirrored."""
    gram = points.new_empty(len(points), len(points))
    for start in range(0, len(points), _STRIP):
        rows = slice(start, start + _STRIP)
        strip = points[rows] @ points[start:].T
        gram[start:, rows] = strip.T
        gram[rows, start:] = strip
    return gram


def eigh(grams: Tensor) -> tuple[Tensor, Tensor]:
    """`torch.linalg.eigh` of [..., point, point], for any number of matrices."""
    parts = [torch.linalg.eigh(some) for some in grams.flatten(0, -3).split(_MOST_EIGH)]
    values, vectors = (torch.cat(pieces).unflatten(0, grams.shape[:-2]) for pieces in zip(*parts, strict=True))
    return values, vectors


def diagonal(gram: Tensor) -> Tensor:
    """Squared norms [..., point]."""
    return gram.diagonal(dim1=-2, dim2=-1)


def squared_distances(norms: Tensor, queries: QueryProducts) -> Tensor:
    """‖x − q‖², [..., point, query], for points of the squared `norms` [..., point]."""
    return torch.sub(norms[..., None], queries.cross, alpha=2).add_(queries.norms[..., None, :])


def pairwise_squared_distances(gram: Tensor) -> Tensor:
    """‖xᵢ − xⱼ‖², [..., point, point]."""
    return squared_distances(diagonal(gram), QueryProducts(gram, diagonal(gram)))


def root(squared: Tensor) -> Tensor:
    """A square root that accepts values rounded below zero, and has a finite gradient there."""
    return squared.clamp_min(1e-120).sqrt()
