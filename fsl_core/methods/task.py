"""What a method sees: a batch of episodes as rows of one pool of vectors."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from fsl_core.device import solver_device
from fsl_core.embeddings.embed import Embeddings
from fsl_core.geometry.products import ClassProducts, Products

_LARGEST_TABLE = 8192  # 512 MiB in float64


@dataclass(frozen=True, eq=False)
class Pool:
    vectors: Tensor  # [row, dim]
    embeddings: Embeddings | None = None
    """Where the rows' feature maps come from."""
    tabulate: bool = False
    """Whether inner products are looked up in one pool-by-pool table instead of being computed for each episode."""

    @classmethod
    def of(cls, embeddings: Embeddings, products: int = 0) -> "Pool":
        """`products` is how many inner products will be asked for; the table is built where it fits and pays."""
        rows = len(embeddings.vectors)
        vectors = torch.from_numpy(embeddings.vectors).to(solver_device(embeddings.device))
        return cls(vectors, embeddings, rows <= _LARGEST_TABLE and rows * rows < 4 * products)

    @cached_property
    def table(self) -> Tensor:
        centred = self.vectors.double()
        centred = centred - centred.mean(0)
        return centred @ centred.T


@dataclass(frozen=True, eq=False)
class Task:
    pool: Pool
    rows: Tensor  # [episode, way, shot], with -1 for padding; every class has a support image
    query_rows: Tensor  # [episode, query]
    notes: set[str] = field(default_factory=set)
    """What the method wants the reader of its result to know."""

    @classmethod
    def on(cls, pool: Pool, support: np.ndarray, queries: np.ndarray) -> "Task":
        device = pool.vectors.device
        return cls(pool, torch.tensor(support, device=device), torch.tensor(queries, device=device).clamp_min(0))

    @cached_property
    def mask(self) -> Tensor:
        return self.rows >= 0

    @cached_property
    def support_rows(self) -> Tensor:
        """`rows`, with another image of the class standing in for padding."""
        return self.rows.where(self.mask, self.rows.amax(-1, keepdim=True))

    @property
    def support(self) -> Tensor:
        """[episode, way, shot, dim]"""
        return torch.nn.functional.embedding(self.support_rows, self.pool.vectors)

    @property
    def queries(self) -> Tensor:
        """[episode, query, dim]"""
        return torch.nn.functional.embedding(self.query_rows, self.pool.vectors)

    @cached_property
    def products(self) -> Products:
        if self.pool.tabulate:
            return Products.of_table(self.pool.table, self.support_rows.flatten(1), self.query_rows)
        return Products.of_vectors(self.support.flatten(1, 2), self.queries)

    @cached_property
    def classes(self) -> ClassProducts:
        return self.products.by_class(self.mask)

    @cached_property
    def one_hot(self) -> Tensor:
        """[episode, way × shot, way], zero for padding."""
        ways = torch.eye(self.mask.shape[1], dtype=torch.float64, device=self.mask.device)
        return (self.mask[..., None] * ways[:, None]).flatten(1, 2)

    @cached_property
    def distinct(self) -> Tensor:
        """`mask`, without the later copies of a duplicated support vector."""
        within = self.classes.within.detach()
        norms = within.diagonal(dim1=-2, dim2=-1)
        same = norms[..., None] + norms[..., None, :] - 2 * within <= self.classes.tolerance[..., None, None]
        return self.mask & ~(same & self.mask[..., None, :]).tril(-1).any(-1)

    def canonical_order(self, keep: Tensor) -> Tensor:
        """Each class's shots, those in `keep` first, in an order that depends on the vectors and not on their order."""
        vectors = self.pool.vectors.detach()
        direction = torch.randn(vectors.shape[1], generator=torch.Generator().manual_seed(0)).to(vectors)
        rows, position = self.support_rows.unique(return_inverse=True)
        keys = (vectors[rows].double() * direction).sum(-1)[position]
        return keys.masked_fill(~keep, torch.inf).argsort(stable=True)
