"""A batch of episodes as a method is given it: a `Support` and `Queries`, which name rows of a `Pool` of vectors."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from fsl_core.base.errors import UserError
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.geometry.products import (
    TINY,
    Mean,
    Points,
    QueryProducts,
    diagonal,
    large_gram,
    pairwise_squared_distances,
)

_LARGEST_GRAM = 8192  # rows: 512 MiB in float64
_GRAM_SAVING = 4  # one large product of matrices costs about this much less, for each entry, than many small ones
_MOST_CLASS_PRODUCTS = 2**27  # 1 GiB in float64
_LEAST_SAMPLED = 20  # shots of a class: past that, a sample has fewer classes instead
_OF_SPREAD = 1e-10  # float32 vectors that differ by less than this share of the squared spread are the same vector
_OF_NORM = 1e-13  # float64's rounding in a Gram matrix, as a share of its largest entry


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
        return large_gram(self.vectors.double() - self.mean)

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


@dataclass(frozen=True, eq=False)
class SupportView:
    """Support vectors with their inner products. Padding repeats a real vector, and `mask` tells them apart."""

    pool: Pool
    rows: Tensor  # [episode, way, shot] or [episode, point]
    mask: Tensor  # the same shape

    @property
    def vectors(self) -> Tensor:
        """[*rows.shape, dim]"""
        return self.pool.gather(self.rows)

    @cached_property
    def _points(self) -> Points:
        return Points.of(self.vectors, self.pool.mean if self.pool.use_gram else None)

    @cached_property
    def gram(self) -> Tensor:
        """[*rows.shape, shot or point], about the same origin as `products`."""
        if not self.pool.use_gram:
            return self._points.gram()
        return self.pool.products(self.rows, self.rows)

    @cached_property
    def mean(self) -> Mean:
        """The mean vector of each class, or of each episode."""
        return Mean.of(self.gram, self.mask)

    @cached_property
    def centred_gram(self) -> Tensor:
        """`gram` about `mean`, with zeros for padding."""
        return self.mean.centre_gram(self.gram)

    @cached_property
    def spread(self) -> Tensor:
        """The mean of ‖x − μ‖²: [episode, way] or [episode]."""
        return diagonal(self.centred_gram).sum(-1) / self.mask.sum(-1)

    def products(self, queries: Queries) -> QueryProducts:
        """`cross` is [*rows.shape, query]."""
        if queries.pool is not self.pool or not self.pool.use_gram:
            return self._points.products(queries.vectors)
        asked = queries.rows if self.rows.ndim == 2 else queries.rows[:, None]
        return QueryProducts(self.pool.products(self.rows, asked), self.pool.norms(asked))

    def centred_products(self, queries: Queries) -> QueryProducts:
        """`products` about `mean`."""
        return self.mean.centre(self.products(queries))


@dataclass(frozen=True, eq=False)
class Support:
    """The labelled images of a batch of episodes."""

    pool: Pool
    rows: Tensor  # [episode, way, shot], with -1 for padding; every class has a support image
    names: tuple[str, ...] = ()
    classes: Tensor | None = None  # [episode, way]: positions in `names`, where the classes have names

    @classmethod
    def on(cls, pool: Pool, rows: np.ndarray) -> "Support":
        """`rows` is [episode, way, shot]."""
        return cls(pool, torch.tensor(rows, device=pool.vectors.device))

    def named(self, names: tuple[str, ...], classes: np.ndarray) -> "Support":
        """The support with its classes' names. `classes` [episode, way] are positions in `names`."""
        return Support(self.pool, self.rows, names, torch.tensor(classes, device=self.rows.device))

    def __getitem__(self, episodes: slice | Tensor) -> "Support":
        classes = None if self.classes is None else self.classes[episodes]
        return Support(self.pool, self.rows[episodes], self.names, classes)

    @property
    def ways(self) -> int:
        """The classes in each episode."""
        return self.rows.shape[1]

    @cached_property
    def mask(self) -> Tensor:
        """[episode, way, shot]: false for padding."""
        return self.rows >= 0

    @cached_property
    def size(self) -> int:
        """The most support images in one episode."""
        return int(self.mask.sum((1, 2)).max())

    @cached_property
    def filled_rows(self) -> Tensor:
        """`rows`, with another image of the class standing in for padding."""
        return self.rows.where(self.mask, self.rows.amax(-1, keepdim=True))

    @property
    def vectors(self) -> Tensor:
        """[episode, way, shot, dim], where padding repeats one of the class's images."""
        return self.pool.gather(self.filled_rows)

    @property
    def feature_maps(self) -> Tensor:
        """[episode, way, shot, channel, height, width], padded likewise."""
        return self.pool.feature_maps(self.filled_rows)

    @cached_property
    def by_class(self) -> SupportView:
        """[episode, way, shot], for a method that gives each class a shape of its own."""
        _, ways, shots = self.rows.shape
        if ways * shots**2 > _MOST_CLASS_PRODUCTS:
            raise UserError(
                f"{ways:,} classes of up to {shots:,} support images are too many for a method that gives each class "
                "a shape. Use auto, ridge or logistic, or fewer images of the largest class."
            )
        return SupportView(self.pool, self.filled_rows, self.mask)

    @cached_property
    def _places(self) -> Tensor:
        """[episode, point]: the real images' positions in way × shot, then padding up to `size`."""
        return (~self.mask).flatten(1).byte().argsort(stable=True)[:, : self.size]

    @cached_property
    def joined(self) -> SupportView:
        """[episode, point], for a method that fits all classes together. A small class costs it no padding."""
        rows, mask = (values.flatten(1).gather(1, self._places) for values in (self.filled_rows, self.mask))
        return SupportView(self.pool, rows, mask)

    @cached_property
    def labels(self) -> Tensor:
        """[episode, point]: the way of each point of `joined`."""
        return self._places // self.rows.shape[2]

    @cached_property
    def one_hot(self) -> Tensor:
        """`labels` as [episode, point, way], with zeros for padding."""
        return torch.nn.functional.one_hot(self.labels, self.ways).double() * self.joined.mask[..., None]

    @cached_property
    def tolerance(self) -> Tensor:
        """[episode, way]: a squared length within a class below which all is rounding error."""
        largest = diagonal(self.by_class.gram).detach().amax((1, 2))
        return _OF_SPREAD * self.by_class.spread.detach() + _OF_NORM * largest[:, None] + TINY

    @cached_property
    def distinct(self) -> Tensor:
        """`mask`, without the later copies of a duplicated support vector."""
        same = pairwise_squared_distances(self.by_class.centred_gram.detach()) <= self.tolerance[..., None, None]
        repeats_earlier = (same & self.mask[..., None, :]).tril(-1).any(-1)
        return self.mask & ~repeats_earlier

    @property
    def has_one_point_a_class(self) -> bool:
        """Whether every class is one vector, or copies of it. Any shape on such a class is that point."""
        return self.size == self.ways or bool((self.distinct.sum(-1) == 1).all())

    @property
    def is_two_points(self) -> bool:
        """Two ways of one shot. A linear rule that treats them alike can only cut halfway between them."""
        return self.size == self.ways == 2

    def sample(self, most: int) -> "Support":
        """At most `most` images of each episode, whatever their order. Large classes are cut to an equal share."""
        counts = self.mask.sum(-1, keepdim=True)  # [episode, way, 1]
        kept = counts.clamp_max(max(most // self.ways, _LEAST_SAMPLED))
        turns = torch.arange(int(kept.max()), device=kept.device)
        evenly_spaced = ((2 * turns + 1) * counts // (2 * kept)).minimum(counts - 1)
        rows = self.rows.gather(-1, self.canonical_order(self.mask).gather(-1, evenly_spaced))
        shuffled = torch.randperm(self.ways, generator=torch.Generator().manual_seed(0)).to(kept.device)
        ways = shuffled[kept.amax((0, 2))[shuffled].cumsum(0) <= most].sort().values
        classes = None if self.classes is None else self.classes[:, ways]
        return Support(self.pool, rows.where(turns < kept, -1)[:, ways], self.names, classes)

    def canonical_order(self, keep: Tensor) -> Tensor:
        """[episode, way, shot]: the shots, those in `keep` first, in an order that depends on the vectors alone."""
        vectors = self.pool.vectors.detach()
        direction = torch.randn(self.pool.dim, generator=torch.Generator().manual_seed(0)).to(vectors)
        rows, position = self.filled_rows.unique(return_inverse=True)
        along_direction = (vectors[rows].double() * direction).sum(-1)[position]
        return along_direction.masked_fill(~keep, torch.inf).argsort(stable=True)
