"""The views of the kernel ensemble. Each is a kernel on a mixture of an image's blocks of features."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import torch
from torch import Tensor

from fsl_core.geometry.products import (
    TINY,
    Mean,
    QueryProducts,
    diagonal,
    pairwise_squared_distances,
    squared_distances,
)
from fsl_core.methods.episodes import SupportView

EVEN = -1
"""In place of a view's leader: its encoders have equal shares."""
_ROUNDING = 1e-12  # of the largest squared norm
_LEAST_SPREAD = 1e-9  # of a squared length, so that rounding error is never scaled up into a signal


class Kind(IntEnum):
    """What a block of features holds. Saved models hold these numbers."""

    POOLED = 0
    """The network's pooled vector."""
    SMOOTHED = 1
    """The pooled vector, drawn towards the nearest unlabelled images."""
    LATE = 2
    """Statistics of the later layers: parts and patterns."""
    EARLY = 3
    """Statistics of the earlier layers: colour and texture."""
    RAW = 4
    """A plain encoder's vector without normalisation, for when its length carries the class."""
    SPOTS = 5
    """What the patches that are unlike the good images' show."""


class Block(NamedTuple):
    kind: Kind
    encoder: int = 0
    """Its position among the encoders."""


class View(NamedTuple):
    """A kernel on a mixture of blocks."""

    shares: tuple[tuple[Block, float], ...]
    """Each block with its share of the mixture's variance."""
    linear: bool
    """Whether the kernel is linear, or else Gaussian."""
    leader: int = 0
    """The encoder that most of the mixture comes from, or `EVEN`."""

    @property
    def blocks(self) -> list[Block]:
        """The blocks that it mixes."""
        return [block for block, _ in self.shares]

    @property
    def leaders(self) -> list[int]:
        """The encoders that have the largest share."""
        if self.leader != EVEN:
            return [self.leader]
        return sorted({block.encoder for block in self.blocks if block.kind != Kind.SPOTS})

    @property
    def kinds(self) -> set[Kind]:
        """The kinds of its blocks."""
        return {block.kind for block in self.blocks}


class Expansion(NamedTuple):
    """The scores Σᵢ coefficientᵢ · k(xᵢ, q) + bias of a query q, over the support xᵢ, under one view's kernel k."""

    factors: Tensor  # [block, episode, 1, 1]: on the inner products of each of the view's blocks
    norms: Tensor  # [episode, point]: the support's, squared, in the mixture
    width: Tensor  # [episode, 1, 1]: a Gaussian kernel is exp(−‖x − q‖² / width)
    coefficients: Tensor  # [episode, point, way]
    bias: Tensor  # [episode, 1, way]

    def scores(self, view: View, products: Mapping[Block, QueryProducts]) -> Tensor:
        """[episode, query, way], from the queries' inner products with the support in each block."""
        terms = list(zip(self.factors, (products[block] for block in view.blocks), strict=True))
        kernel = torch.stack([factor * block.cross for factor, block in terms]).sum(0)
        if not view.linear:
            query_norms = torch.stack([factor[:, 0] * block.norms for factor, block in terms]).sum(0)
            kernel = _gaussian(squared_distances(self.norms, QueryProducts(kernel, query_norms)), self.width)
        return kernel.mT @ self.coefficients + self.bias


@dataclass(frozen=True, eq=False)
class Kernel:
    """A view's kernel, centred on the support and scaled to a mean diagonal of 1, plus a constant for the intercept."""

    factors: Tensor
    norms: Tensor
    width: Tensor
    mean: Mean
    scale: Tensor  # [episode, 1, 1]
    constant: float

    @classmethod
    def fit(
        cls, view: View, support: Mapping[Block, SupportView], weights: Tensor, bandwidth: float, constant: float
    ) -> tuple["Kernel", Tensor]:
        """The kernel and its matrix [episode, point, point]. `bandwidth` is in mean squared distances.

        Means and variances are under `weights` [episode, point], which are 0 for padding.
        """
        factors = torch.stack([_factor(support[block], weights, share) for block, share in view.shares])
        gram = torch.zeros_like(support[view.blocks[0]].gram)
        for factor, block in zip(factors, view.blocks, strict=True):
            gram.addcmul_(factor, support[block].gram)

        norms = diagonal(gram).clone()
        rounding = _ROUNDING * norms.amax(-1)[:, None, None] + TINY
        width = bandwidth * 2 * _variance(gram, weights) + rounding
        if not view.linear:
            gram = _gaussian(pairwise_squared_distances(gram).sub_(rounding), width)

        mean = Mean.of(gram, weights)
        scale = _variance(gram, weights) + _LEAST_SPREAD
        real = (weights > 0).double()
        matrix = mean.centre_gram(gram).div_(scale).addcmul_(constant * real[..., None], real[:, None])
        return cls(factors, norms, width, mean, scale, constant), matrix

    def expansion(self, dual: Tensor) -> Expansion:
        """The function that `dual` [episode, point, way] defines, with the centring and scaling folded in."""
        total = dual.sum(1, keepdim=True)  # [episode, 1, way]
        coefficients = (dual - self.mean.weights.mT * total) / self.scale
        bias = self.constant * total - self.mean.with_points.mT @ coefficients
        return Expansion(self.factors, self.norms, self.width, coefficients, bias)


def _factor(block: SupportView, weights: Tensor, share: float) -> Tensor:
    """[episode, 1, 1]: gives the block this share of a variance of 1."""
    floor = _LEAST_SPREAD * block.pool.gather(block.rows[:, :1]).double().square().sum(-1, keepdim=True) + TINY
    return share / (_variance(block.gram, weights) + floor)


def _variance(gram: Tensor, weights: Tensor) -> Tensor:
    """[episode, 1, 1]: the mean of ‖x − μ‖²."""
    mean_norm = (diagonal(gram) * weights).sum(-1) / weights.sum(-1)
    return (mean_norm[:, None, None] - Mean.of(gram, weights).norm).clamp_min(0)


def _gaussian(squared: Tensor, width: Tensor) -> Tensor:
    """It overwrites `squared`."""
    return squared.clamp_min_(0).div_(-width).exp_()
