"""What the transductive methods share: they see an episode's support and all of its queries together."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from fsl_core.methods.episodes import Queries, Support
from fsl_core.methods.method import Discriminative, Fitted, Footprint, distances_from

_NO_DIRECTION = 1e-9  # what is left of a unit vector after centring: anything shorter is rounding error
_NO_LENGTH = 1e-100  # far below any float32 vector but zero, and its square is still a float64


def unit(vectors: Tensor, least: float = _NO_LENGTH) -> Tensor:
    """Vectors [..., dim] scaled to unit length. One shorter than `least` stays short."""
    return torch.nn.functional.normalize(vectors, dim=-1, eps=least)


def squared_distances(points: Tensor, centres: Tensor) -> Tensor:
    """[episode, point, centre], from [episode, point, dim] and [episode, centre, dim] of about unit length."""
    point_norms = torch.linalg.vecdot(points, points)[..., None]
    centre_norms = torch.linalg.vecdot(centres, centres)[:, None]
    return point_norms - 2 * points @ centres.mT + centre_norms


@dataclass(frozen=True, eq=False)
class EpisodeVectors:
    """Both sides of a batch of episodes, in float64. Padding has a weight of zero in `one_hot` and in `asked`."""

    support: Tensor  # [episode, point, dim]
    one_hot: Tensor  # [episode, point, way]
    queries: Tensor  # [episode, query, dim]
    asked: Tensor  # [episode, query, 1]: 1 for a real query

    @classmethod
    def of(cls, support: Support, queries: Queries) -> "EpisodeVectors":
        """The episodes' vectors as the encoder gave them."""
        asked = queries.mask.double()[..., None]
        return cls(support.joined.vectors.double(), support.one_hot, queries.vectors.double(), asked)

    @property
    def shots(self) -> Tensor:
        """[episode, way, 1]"""
        return self.one_hot.sum(1)[..., None]

    @property
    def prototypes(self) -> Tensor:
        """Each class's mean, [episode, way, dim]."""
        return self.one_hot.mT @ self.support / self.shots

    @property
    def support_mean(self) -> Tensor:
        """[episode, 1, dim]. Classes weigh the same, so that unequal shots do not pull it towards the largest."""
        return self.prototypes.mean(1, keepdim=True)

    @property
    def query_count(self) -> Tensor:
        """[episode, 1, 1], and at least 1."""
        return self.asked.sum(1, keepdim=True).clamp_min(1)

    def query_mean(self, values: Tensor) -> Tensor:
        """The mean [episode, 1, n] of `values` [episode, query, n] over the real queries."""
        return self.asked.mT @ values / self.query_count

    def transformed(self, function: Callable[[Tensor], Tensor]) -> "EpisodeVectors":
        """A copy with one function applied to the support and to the queries."""
        return replace(self, support=function(self.support), queries=function(self.queries))

    def normalised(self) -> "EpisodeVectors":
        """Scaled to unit length, centred on the episode's mean, and scaled to unit length again.

        The papers centre on their base classes, which a user's data does not have.
        """
        scaled = self.transformed(unit)
        points = scaled.shots.sum(1, keepdim=True)
        total = points * scaled.support_mean + scaled.asked.mT @ scaled.queries
        mean = total / (points + scaled.query_count)
        return scaled.transformed(lambda vectors: unit(vectors - mean, _NO_DIRECTION))


@dataclass(frozen=True, eq=False)
class JointInference(Fitted):
    """All of the work depends on the queries, so nothing can be done ahead."""

    method: "Transductive"

    def distances(self, queries: Queries) -> Tensor:
        return distances_from(self.method.infer(EpisodeVectors.of(self.support, queries)))


@dataclass(frozen=True)
class Transductive(Discriminative):
    transductive = True
    sharpness = 1.0

    @property
    def assumes_balance(self) -> bool:
        """Whether it counts on every class having about equally many queries."""
        return True

    def infer(self, episodes: EpisodeVectors) -> Tensor:
        """Log-probabilities [episode, query, way]."""
        raise NotImplementedError

    def fit(self, support: Support) -> Fitted:
        return JointInference(support, self)

    def footprint(self, support: Support) -> Footprint:
        each = 4 * support.pool.dim + 8 * support.ways
        return Footprint(support.size * each, each)
