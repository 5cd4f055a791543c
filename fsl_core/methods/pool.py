"""The vectors that a batch of episodes is drawn from, and its queries."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from fsl_core.base.errors import UserError
from fsl_core.encoders.embeddings.embed import Embeddings

_LARGEST_GRAM = 8192  # rows: 512 MiB in float64
_GRAM_SAVING = 4  # one large product of matrices costs about this much less, for each entry, than many small ones


@dataclass(frozen=True, eq=False)
class Pool:
    """Episodes name rows of a pool, so that no vector is copied for each episode that it is in."""

    vectors: Tensor  # [row, dim]
    embeddings: Embeddings | None = field(default=None, repr=False)
    """Where the rows' feature maps come from."""
    use_gram: bool = False
    """Whether inner products are looked up in the pool's Gram matrix instead of being computed for each episode."""
    maps: Tensor | None = field(default=None, repr=False)  # [row, channel, height, width], in place of `embeddings`
    spots: Tensor | None = field(default=None, repr=False)  # [row, dim]
    """What each image's unusual patches show, in a classifier that has a normal class."""

    @classmethod
    def of(cls, embeddings: Embeddings, products: int = 0) -> "Pool":
        """`products` is how many inner products will be asked for; the Gram matrix is built where it fits and pays."""
        rows = len(embeddings.vectors)
        return cls(embeddings.tensor(), embeddings, rows <= _LARGEST_GRAM and rows * rows < _GRAM_SAVING * products)

    @property
    def dim(self) -> int:
        """The length of a vector."""
        return self.vectors.shape[1]

    @cached_property
    def mean(self) -> Tensor:
        """The mean vector [dim]."""
        return self.vectors.double().mean(0)

    @cached_property
    def gram(self) -> Tensor:
        """Inner products [row, row] about `mean`."""
        centred = self.vectors.double() - self.mean
        return centred @ centred.T

    def products(self, first: Tensor, second: Tensor) -> Tensor:
        """Entries [..., first, second] of `gram`, for rows [..., first] and [..., second]."""
        places = first.int()[..., None] * len(self.gram) + second.int()[..., None, :]
        return self.gram.view(-1).index_select(0, places.flatten()).view(places.shape)  # thrice as fast as `take`

    def norms(self, rows: Tensor) -> Tensor:
        """The diagonal of `gram` at these rows."""
        return self.gram.diagonal().contiguous().index_select(0, rows.flatten()).view(rows.shape)

    def gather(self, rows: Tensor) -> Tensor:
        """Vectors [*rows.shape, dim]."""
        return torch.nn.functional.embedding(rows, self.vectors)

    def feature_maps(self, rows: Tensor) -> Tensor:
        """[*rows.shape, channel, height, width] in float32."""
        if self.maps is not None:
            return self.maps[rows].float()
        if not (self.embeddings and self.embeddings.features.has_feature_maps):
            raise UserError("There are no feature maps here. A method that reads them sets needs = Needs.FEATURE_MAPS.")
        distinct, position = rows.unique(return_inverse=True)
        return self.embeddings.feature_maps(distinct.cpu().numpy()).to(rows.device).float()[position]


@dataclass(frozen=True, eq=False)
class Queries:
    """The queries of a batch of episodes. Their pool need not be the support's."""

    pool: Pool
    rows: Tensor  # [episode, query]
    padding: Tensor | None = None  # [episode, query]: true where a row only fills up its episode

    @classmethod
    def on(cls, pool: Pool, rows: np.ndarray) -> "Queries":
        """`rows` is [episode, query]. Padding, -1, gets an answer too, which the caller ignores."""
        given = torch.tensor(rows, device=pool.vectors.device)
        return cls(pool, given.clamp_min(0), given < 0)

    @classmethod
    def all_of(cls, pool: Pool) -> "Queries":
        """One episode that asks about every row."""
        return cls(pool, torch.arange(len(pool.vectors), device=pool.vectors.device)[None])

    def __getitem__(self, episodes: slice) -> "Queries":
        return Queries(self.pool, self.rows[episodes], None if self.padding is None else self.padding[episodes])

    @property
    def mask(self) -> Tensor:
        """[episode, query]: false for padding."""
        return torch.ones_like(self.rows, dtype=torch.bool) if self.padding is None else ~self.padding

    @property
    def vectors(self) -> Tensor:
        """[episode, query, dim]"""
        return self.pool.gather(self.rows)

    @property
    def feature_maps(self) -> Tensor:
        """[episode, query, channel, height, width]"""
        return self.pool.feature_maps(self.rows)
