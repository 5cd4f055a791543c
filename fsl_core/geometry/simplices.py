"""Volumes of simplices, and distances to their affine hulls, indexed out of one Gram matrix for each class."""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class Simplices:
    vertices: Tensor  # [simplex, dim + 1]: positions among the class's points
    log_volume: Tensor  # [class, simplex], up to a constant for each class
    sound: Tensor  # [class, simplex]: of full numerical rank
    squared: Tensor  # [class, simplex, query]: d_sub²
    gram: Tensor | None = None  # [class, simplex, dim, dim]: AᵀA


@lru_cache(maxsize=64)
def choose_vertices(points: int, dim: int, most: int) -> np.ndarray:
    """Every `dim`-simplex on so many points, or a seeded sample of `most`."""
    if math.comb(points, dim + 1) <= most:
        return np.array(list(combinations(range(points), dim + 1)))
    generator = np.random.default_rng(0)
    chosen: set[tuple[int, ...]] = set()
    while len(chosen) < most:
        chosen.add(tuple(sorted(generator.choice(points, dim + 1, replace=False).tolist())))
    return np.array(sorted(chosen))


def _edges(within: Tensor, cross: Tensor, offset: Tensor, vertices: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """With A the edges from each simplex's first vertex x₀: AᵀA, Aᵀ(q − x₀) and ‖q − x₀‖²."""
    block = within[:, vertices[:, :, None], vertices[:, None, :]]  # [class, simplex, dim + 1, dim + 1]
    shift = block[..., 1:, :1] - block[..., :1, :1]
    reach = cross[:, vertices]  # [class, simplex, dim + 1, query]
    return (
        block[..., 1:, 1:] - block[..., :1, 1:] - shift,
        reach[:, :, 1:] - reach[:, :, :1] - shift,
        offset[:, None] - 2 * reach[:, :, 0] + block[..., 0, :1],
    )


def _factor(gram: Tensor, tolerance: Tensor) -> tuple[Tensor, Tensor]:
    """Cholesky factors, with the identity standing in for each matrix of deficient rank; and which are sound."""
    factor, failed = torch.linalg.cholesky_ex(gram.detach())
    sound = (failed == 0) & (factor.diagonal(dim1=-2, dim2=-1).square() > tolerance[:, None, None]).all(-1)
    identity = torch.eye(gram.shape[-1], dtype=gram.dtype, device=gram.device)
    if gram.requires_grad:
        return torch.linalg.cholesky_ex(gram.where(sound[..., None, None], identity)).L, sound
    return factor.where(sound[..., None, None], identity), sound


def measure(within: Tensor, cross: Tensor, offset: Tensor, tolerance: Tensor, vertices: Tensor) -> Simplices:
    """The arguments are ClassProducts' fields with one leading axis, for classes of equally many points."""
    gram, reach, squared = _edges(within, cross, offset, vertices)
    factor, sound = _factor(gram, tolerance)
    along = torch.linalg.solve_triangular(factor, reach, upper=False)
    log_volume = factor.diagonal(dim1=-2, dim2=-1).log().sum(-1)
    return Simplices(vertices, log_volume, sound, squared - (along * along).sum(-2), gram)


def measure_facets(within: Tensor, cross: Tensor, offset: Tensor, tolerance: Tensor) -> Simplices | None:
    """The simplices that leave out one point each, in closed form; None if any class's points are dependent.

    With hᵢ the height of xᵢ over the others, b the query's barycentric coordinates and d its distance to the whole
    hull, facet i has a volume proportional to 1 / hᵢ and lies at the squared distance d² + bᵢ²hᵢ².
    """
    points = torch.arange(within.shape[-1], device=within.device)
    gram, reach, squared = _edges(within, cross, offset, points[None])
    factor, sound = _factor(gram, tolerance)
    if not sound.all():
        return None
    identity = torch.eye(len(points) - 1, dtype=gram.dtype, device=gram.device)
    inverse = torch.linalg.solve_triangular(factor[:, 0], identity, upper=False)
    along = inverse @ reach[:, 0]  # [class, dim + 1, query]
    gradients = torch.cat([-inverse.sum(-1, keepdim=True), inverse], -1)  # column i: the gradient of bᵢ
    steepness = gradients.square().sum(1)  # 1 / hᵢ²
    barycentric = gradients.mT @ along + (points == 0)[:, None]
    to_hull = (squared - (along * along).sum(1, keepdim=True)).clamp_min(0)
    vertices = points[:-1] + (points[:-1] >= points[:, None])
    return Simplices(
        vertices, steepness.log() / 2, sound.expand_as(steepness), to_hull + barycentric.square() / steepness[..., None]
    )
