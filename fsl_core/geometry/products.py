"""The inner products that every geometric method is computed from, centred and in float64."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Products:
    """Inner products within an episode, about any one origin. `support` runs over way × shot."""

    support: Tensor  # [episode, support, support]
    cross: Tensor  # [episode, support, query]
    query: Tensor  # [episode, query]: squared norms

    @classmethod
    def of_vectors(cls, support: Tensor, queries: Tensor, centre: bool = True) -> "Products":
        support, queries = support.double(), queries.double()
        if centre:
            origin = support.detach().mean(1, keepdim=True)
            support, queries = support - origin, queries - origin
        return cls(support @ support.mT, support @ queries.mT, torch.linalg.vecdot(queries, queries))

    @classmethod
    def of_table(cls, table: Tensor, support_rows: Tensor, query_rows: Tensor) -> "Products":
        starts = support_rows[:, :, None] * len(table)
        return cls(
            table.take(starts + support_rows[:, None]),
            table.take(starts + query_rows[:, None]),
            table.diagonal()[query_rows],
        )

    def about_mean(self, mask: Tensor) -> "Products":
        """The same about the mean of the support, with zeros where `mask` [episode, support] is False."""
        weights = mask.double() / mask.sum(-1, keepdim=True)
        return Products(*_recentre(self.support, self.cross, self.query, weights))

    def by_class(self, mask: Tensor) -> "ClassProducts":
        """`mask` is [episode, way, shot]."""
        blocks, cross = self._blocks(mask)
        within, cross, offset = _recentre(
            blocks, cross, self.query[:, None], mask.double() / mask.sum(-1, keepdim=True)
        )
        spread = within.diagonal(dim1=-2, dim2=-1).sum(-1) / mask.sum(-1)
        rounding = 1e-13 * self.support.detach().diagonal(dim1=-2, dim2=-1).amax(-1, keepdim=True)
        return ClassProducts(within, cross, offset, spread, 1e-10 * spread.detach() + rounding + 1e-200)

    def to_centroids(self, mask: Tensor) -> Tensor:
        """Squared distances [episode, way, query] to the class means: `by_class(mask).offset`, with less work."""
        blocks, cross = self._blocks(mask)
        weights = (mask.double() / mask.sum(-1, keepdim=True))[..., None, :]
        return self.query[:, None] - 2 * (weights @ cross)[..., 0, :] + (weights @ blocks @ weights.mT)[..., 0]

    def to_support(self) -> Tensor:
        """Squared distances [episode, support, query]."""
        return self.support.diagonal(dim1=-2, dim2=-1)[..., None] - 2 * self.cross + self.query[:, None]

    def _blocks(self, mask: Tensor) -> tuple[Tensor, Tensor]:
        shape = mask.shape[1:]
        square = self.support.unflatten(2, shape).unflatten(1, shape)  # [episode, way, shot, way, shot]
        return square.diagonal(dim1=1, dim2=3).permute(0, 3, 1, 2), self.cross.unflatten(1, shape)


@dataclass(frozen=True)
class ClassProducts:
    """Inner products about each class's own mean μ. Padding shots are zero."""

    within: Tensor  # [episode, way, shot, shot]: ⟨xᵢ − μ, xⱼ − μ⟩
    cross: Tensor  # [episode, way, shot, query]: ⟨xᵢ − μ, q − μ⟩
    offset: Tensor  # [episode, way, query]: ‖q − μ‖²
    spread: Tensor  # [episode, way]: the mean of ‖xᵢ − μ‖²
    tolerance: Tensor  # [episode, way]: a squared length below this is rounding error


def _recentre(gram: Tensor, cross: Tensor, norms: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    row = weights[..., None, :]
    with_mean = row @ gram  # [..., 1, point]
    mean_norm = with_mean @ row.mT
    query_with_mean = row @ cross  # [..., 1, query]
    real = row > 0
    return (
        (gram - with_mean - with_mean.mT + mean_norm) * (real & real.mT),
        (cross - query_with_mean - (with_mean.mT - mean_norm)) * real.mT,
        norms - (2 * query_with_mean - mean_norm)[..., 0, :],
    )


def root(squared: Tensor) -> Tensor:
    """A square root that takes rounding below zero, with a finite gradient there."""
    return squared.clamp_min(1e-120).sqrt()


def to_span(gram: Tensor, cross: Tensor, offset: Tensor, tolerance: Tensor) -> Tensor:
    """Squared distances [..., query] to the span of vectors that may be dependent, by a regularised solve."""
    ridge = tolerance[..., None, None] * torch.eye(gram.shape[-1], dtype=gram.dtype, device=gram.device)
    factor = torch.linalg.cholesky_ex(gram + ridge).L
    return offset - torch.linalg.solve_triangular(factor, cross, upper=False).square().sum(-2)
