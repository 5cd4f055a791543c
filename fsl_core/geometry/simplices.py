"""Volumes of simplices, and distances to their affine hulls, indexed out of one Gram matrix for each class."""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations

import numpy as np
import torch
from torch import Tensor

from fsl_core.geometry.products import QueryProducts, diagonal


@lru_cache(maxsize=64)
def choose_vertices(points: int, dim: int, most: int) -> np.ndarray:
    """Every `dim`-simplex on so many points, or a seeded sample of `most`: [simplex, dim + 1]."""
    if math.comb(points, dim + 1) <= most:
        return np.array(list(combinations(range(points), dim + 1)))
    generator = np.random.default_rng(0)
    chosen: set[tuple[int, ...]] = set()
    while len(chosen) < most:
        chosen.add(tuple(sorted(generator.choice(points, dim + 1, replace=False).tolist())))
    return np.array(sorted(chosen))


@dataclass(frozen=True)
class Simplices:
    """The same simplices on each of several classes of equally many points. A holds the edges xᵢ − x₀ as columns."""

    vertices: Tensor  # [simplex, dim + 1]: positions among the class's points
    gram: Tensor  # [class, simplex, dim, dim]: AᵀA
    factor: Tensor  # its Cholesky factor, or the identity where it is not `sound`
    sound: Tensor  # [class, simplex]: of full numerical rank
    first_norm: Tensor  # [class, simplex, 1]: ‖x₀‖²
    edges_with_first: Tensor  # [class, simplex, dim, 1]: Aᵀx₀

    @classmethod
    def of(cls, gram: Tensor, tolerance: Tensor, vertices: Tensor) -> "Simplices":
        """`gram` is [class, point, point]. A squared height below `tolerance` [class] is rounding error."""
        block = gram[:, vertices[:, :, None], vertices[:, None, :]]  # [class, simplex, dim + 1, dim + 1]
        edges_with_first = block[..., 1:, :1] - block[..., :1, :1]
        edge_gram = block[..., 1:, 1:] - block[..., :1, 1:] - edges_with_first
        factor, sound = _factor(edge_gram, tolerance)
        return cls(vertices, edge_gram, factor, sound, block[..., 0, :1], edges_with_first)

    @property
    def log_volume(self) -> Tensor:
        """log √det(AᵀA), [class, simplex]: the volume's logarithm, up to a constant."""
        return diagonal(self.factor).log().sum(-1)

    def from_first_vertex(self, queries: QueryProducts) -> QueryProducts:
        """Aᵀ(q − x₀), [class, simplex, dim, query], and ‖q − x₀‖², [class, simplex, query]."""
        with_vertices = queries.cross[:, self.vertices]  # [class, simplex, dim + 1, query]
        cross = with_vertices[:, :, 1:] - with_vertices[:, :, :1] - self.edges_with_first
        return QueryProducts(cross, queries.norms[:, None] - 2 * with_vertices[:, :, 0] + self.first_norm)

    def squared_distances(self, queries: QueryProducts) -> Tensor:
        """d_sub², [class, simplex, query]."""
        moved = self.from_first_vertex(queries)
        along = torch.linalg.solve_triangular(self.factor, moved.cross, upper=False)
        return moved.norms - (along * along).sum(-2)


@dataclass(frozen=True)
class Facets:
    """The simplices that leave out one point each, in closed form.

    With hᵢ the height of xᵢ over the others, b the query's barycentric coordinates and d its distance to the whole
    hull, facet i has a volume proportional to 1 / hᵢ and lies at the squared distance d² + bᵢ²hᵢ².
    """

    vertices: Tensor  # [simplex, dim + 1]
    whole: Simplices
    inverse: Tensor  # [class, dim + 1, dim + 1]: of the whole simplex's factor
    gradients: Tensor  # [class, dim + 1, simplex]: column i is the gradient of bᵢ
    steepness: Tensor  # [class, simplex]: 1 / hᵢ²

    @classmethod
    def of(cls, gram: Tensor, tolerance: Tensor) -> "Facets | None":
        """As `Simplices.of`; None if any class's points are dependent."""
        points = torch.arange(gram.shape[-1], device=gram.device)
        whole = Simplices.of(gram, tolerance, points[None])
        if not whole.sound.all():
            return None
        identity = torch.eye(len(points) - 1, dtype=gram.dtype, device=gram.device)
        inverse = torch.linalg.solve_triangular(whole.factor[:, 0], identity, upper=False)
        gradients = torch.cat([-inverse.sum(-1, keepdim=True), inverse], -1)
        all_but_one = points[:-1] + (points[:-1] >= points[:, None])
        return cls(all_but_one, whole, inverse, gradients, gradients.square().sum(1))

    @property
    def sound(self) -> Tensor:
        """[class, simplex]: all true."""
        return self.whole.sound.expand_as(self.steepness)

    @property
    def log_volume(self) -> Tensor:
        """[class, simplex], up to a constant for each class."""
        return self.steepness.log() / 2

    def squared_distances(self, queries: QueryProducts) -> Tensor:
        """d_sub², [class, simplex, query]."""
        moved = self.whole.from_first_vertex(queries)
        along = self.inverse @ moved.cross[:, 0]  # [class, dim + 1, query]
        to_hull = (moved.norms - (along * along).sum(1, keepdim=True)).clamp_min(0)
        at_first_vertex = torch.arange(len(self.vertices), device=along.device) == 0
        barycentric = self.gradients.mT @ along + at_first_vertex[:, None]
        return to_hull + barycentric.square() / self.steepness[..., None]


def _factor(gram: Tensor, tolerance: Tensor) -> tuple[Tensor, Tensor]:
    """Cholesky factors, with the identity standing in for each matrix of deficient rank; and which are sound."""
    factor, failed = torch.linalg.cholesky_ex(gram.detach())
    sound = (failed == 0) & (diagonal(factor).square() > tolerance[:, None, None]).all(-1)
    identity = torch.eye(gram.shape[-1], dtype=gram.dtype, device=gram.device)
    if gram.requires_grad:
        return torch.linalg.cholesky_ex(gram.where(sound[..., None, None], identity)).L, sound
    return factor.where(sound[..., None, None], identity), sound
