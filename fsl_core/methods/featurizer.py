"""Turn an image's vector into the blocks of features that the kernel ensemble mixes.

It learns from each episode's own support and from the unlabelled images, so a held-out image is as new as any other.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fsl_core.encoders.embeddings.embed import Part
from fsl_core.encoders.networks.tensor_files import with_prefix
from fsl_core.encoders.readout import LAYERS, PATCHES, POOLED
from fsl_core.methods.episodes import Pool
from fsl_core.methods.views import Block, Kind

POWER = 0.7
"""The signed power of a pooled vector. It damps the few large features that would otherwise decide every distance."""
_LEAST_UNLABELLED = 2  # for each class: fewer are seldom an image's own kind
_NEIGHBOURS = (6, 20)  # the fewest and the most; between them, about as many as a class has unlabelled images
_PULL = 0.45  # the share of a smoothed vector that comes from its neighbours
_SHRINKAGE = 2.0  # times a part's mean variance, added to each feature's: a quiet feature is mostly noise
_PARTS_OF_KIND = {Kind.POOLED: (POOLED,), Kind.LATE: (*LAYERS[2:], PATCHES), Kind.EARLY: LAYERS[:3]}

Blocks = dict[Block, Pool]
_CACHE: WeakKeyDictionary["Featurizer", WeakKeyDictionary[Pool, Blocks]] = WeakKeyDictionary()


class Columns(NamedTuple):
    """A part of the vector, which is raised to a signed power and scaled to unit length."""

    start: int
    stop: int
    power: float


@dataclass(frozen=True, eq=False)
class Featurizer:
    parts: tuple[Columns, ...]
    members: Mapping[Block, Sequence[int]]
    """The parts that each block joins."""
    standard: Tensor | None = None
    """Each feature's mean and scale: [2, episode, 1, dim], or [2, dim] once restored."""
    unlabelled: Mapping[int, Tensor] = field(default_factory=dict)
    """For each encoder, POOLED [episode, image, dim], or [image, dim], in values that half precision holds."""
    neighbours: int = 0
    pull: float = 0.0
    unposed: Mapping[int, int] = field(default_factory=dict)
    """For each part of a flipped or turned image, that part of the image as it is. The two are averaged."""

    @classmethod
    def of(cls, parts: Sequence[Part], unposed: Mapping[int, int]) -> "Featurizer":
        """A featurizer with blocks for each encoder's pooled vector and layers, which has learned nothing.

        `unposed` gives each encoder that sees the image in a pose the one that sees it as it is.
        """
        members, encoders = {}, list(dict.fromkeys(part.encoder for part in parts))
        for encoder, name in enumerate(encoders):
            for kind, wanted in _PARTS_OF_KIND.items():
                if found := [index for index, part in enumerate(parts) if part.encoder == name and part.name in wanted]:
                    members[Block(kind, encoder)] = found
        # The layers' statistics have their signed power already.
        columns = (Columns(part.start, part.stop, POWER if part.name == POOLED else 1.0) for part in parts)
        index_of = {(encoders.index(part.encoder), part.name): index for index, part in enumerate(parts)}
        pairs = {index: index_of.get((unposed.get(encoder, -1), name)) for (encoder, name), index in index_of.items()}
        averaged = {index: other for index, other in pairs.items() if other is not None}
        return cls(tuple(columns), members, unposed=averaged)

    @classmethod
    def plain(cls, dim: int, power: float) -> "Featurizer":
        """A featurizer that takes the whole vector as one part."""
        return cls((Columns(0, dim, power),), {Block(Kind.POOLED): [0]})

    def learn(self, support: Tensor, counts: Tensor, unlabelled: Tensor, ways: int) -> "Featurizer":
        """Standardise on each `support` [episode, point, dim], weighted by `counts` [episode, point], and the rest.

        `unlabelled` [image, dim] are `normalised` already. They are kept if they are enough to help.
        """
        features, weights = self.normalised(support), counts[:, None]
        total = weights.sum(-1, keepdim=True) + len(unlabelled)
        mean = (weights @ features + unlabelled.sum(0)) / total  # [episode, 1, dim]
        squares = weights @ features.square() + unlabelled.square().sum(0)
        variance = (squares - total * mean.square()).clamp_min(0) / (total - 1)
        for start, stop, _ in self.parts:
            variance[..., start:stop] += _SHRINKAGE * variance[..., start:stop].mean(-1, keepdim=True)
        learned = replace(self, standard=torch.stack([mean, variance.sqrt().clamp_min(1e-9)]).float())
        each_class = len(unlabelled) / ways
        if each_class < _LEAST_UNLABELLED or len(unlabelled) <= _NEIGHBOURS[0]:
            return learned
        pooled = {block: parts for block, parts in self.members.items() if block.kind == Kind.POOLED}
        joined = learned._joined_parts(unlabelled, pooled)
        kept = {block.encoder: vectors.half().float() for block, vectors in joined.items()}
        return replace(learned, unlabelled=kept, neighbours=int(np.clip(each_class, *_NEIGHBOURS)), pull=_PULL)

    def normalised(self, vectors: Tensor) -> Tensor:
        """Each part of [..., dim] at its signed power and of unit length, in float64."""
        powered = [_signed_power(vectors[..., start:stop], power).double() for start, stop, power in self.parts]
        return torch.cat([functional.normalize(part, dim=-1, eps=1e-100) for part in powered], -1)

    def transform(self, pool: Pool, rows: Tensor) -> tuple[Blocks, Tensor]:
        """A pool for each block, and the rows in them that stand for `rows` [episode, point] of this one.

        Unless it has learned, a pool with a Gram matrix is transformed whole and once, and its blocks have them too.
        """
        if not pool.use_gram or self.standard is not None:
            blocks = self._blocks(pool.gather(rows), None if pool.spots is None else pool.spots[rows])
            positions = torch.arange(rows.numel(), device=rows.device).view(rows.shape)
            return {block: Pool(vectors.flatten(0, 1)) for block, vectors in blocks.items()}, positions
        cache = _CACHE.setdefault(self, WeakKeyDictionary())
        if pool not in cache:
            blocks = self._blocks(pool.vectors, pool.spots)
            cache[pool] = {block: Pool(vectors, use_gram=True) for block, vectors in blocks.items()}
        return cache[pool], rows

    def columns_of(self, blocks: Iterable[Block]) -> Tensor:
        """Whether [dim] each column of a vector goes into any of these blocks."""
        used = torch.zeros(self.parts[-1].stop, dtype=torch.bool)
        for kind, encoder in blocks:
            source = Block(Kind.POOLED if kind in (Kind.SMOOTHED, Kind.RAW) else kind, encoder)
            for index in self._with_unposed(self.members.get(source, ())):
                used[self.parts[index].start : self.parts[index].stop] = True
        return used

    def on_columns(self, kept: Tensor) -> "Featurizer":
        """The featurizer of vectors that have only the columns `kept` [dim], which are all those of some encoders."""
        indices = [index for index, part in enumerate(self.parts) if kept[part.start]]
        new = {index: position for position, index in enumerate(indices)}
        old = (self.parts[index] for index in indices)
        parts = tuple(Columns(int(kept[:start].sum()), int(kept[:stop].sum()), power) for start, stop, power in old)
        members = {block: [new[index] for index in own] for block, own in self.members.items() if own[0] in new}
        return replace(
            self,
            parts=parts,
            members=members,
            standard=None if self.standard is None else self.standard[..., kept],
            unlabelled={key: own for key, own in self.unlabelled.items() if Block(Kind.POOLED, key) in members},
            unposed={new[index]: new[other] for index, other in self.unposed.items() if index in new},
        )

    def state(self) -> dict[str, Tensor]:
        """The whole featurizer of one episode, as tensors for a saved model."""
        members = [(*block, part) for block, parts in self.members.items() for part in parts]
        state = {
            "parts": torch.tensor(self.parts, dtype=torch.float64),
            "members": torch.tensor(members),
            "smoothing": torch.tensor([self.neighbours, self.pull], dtype=torch.float64),
        }
        if self.standard is not None:
            state["standard"] = self.standard.flatten(1)
        if self.unposed:
            state["unposed"] = torch.tensor(list(self.unposed.items()))
        for encoder, vectors in self.unlabelled.items():
            state[f"unlabelled.{encoder}"] = vectors.flatten(0, -2).half()
        return state

    @classmethod
    def restore(cls, state: Mapping[str, Tensor]) -> "Featurizer":
        """The featurizer that gave `state`."""
        parts = tuple(Columns(int(start), int(stop), power) for start, stop, power in state["parts"].tolist())
        members: dict[Block, list[int]] = {}
        for kind, encoder, part in state["members"].tolist():
            members.setdefault(Block(Kind(kind), encoder), []).append(part)
        unlabelled = {int(encoder): vectors.float() for encoder, vectors in with_prefix(state, "unlabelled.").items()}
        unposed = dict(state["unposed"].tolist()) if "unposed" in state else {}
        neighbours, pull = state["smoothing"].tolist()
        return cls(parts, members, state.get("standard"), unlabelled, int(neighbours), pull, unposed)

    def _blocks(self, vectors: Tensor, spots: Tensor | None) -> dict[Block, Tensor]:
        blocks = self._joined_parts(self.normalised(vectors), self.members)
        for encoder, unlabelled in self.unlabelled.items():
            blocks[Block(Kind.SMOOTHED, encoder)] = self._smoothed(blocks[Block(Kind.POOLED, encoder)], unlabelled)
        if len(self.parts) == 1:
            blocks[Block(Kind.RAW)] = vectors
        if spots is not None:
            blocks[Block(Kind.SPOTS)] = spots
        return blocks

    def _joined_parts(self, features: Tensor, members: Mapping[Block, Sequence[int]]) -> dict[Block, Tensor]:
        """Each of `members` as [..., dim] of unit length, in which every standardised part weighs the same."""
        parts = {}
        for index in self._with_unposed(set().union(*members.values())):
            columns = slice(self.parts[index].start, self.parts[index].stop)
            part = features[..., columns]
            if self.standard is not None:
                part = (part - self.standard[0][..., columns]) / self.standard[1][..., columns]
            parts[index] = functional.normalize(part, dim=-1)
        for index in parts.keys() & self.unposed.keys():
            parts[index] = functional.normalize(parts[index] + parts[self.unposed[index]], dim=-1)
        joined = {block: torch.cat([parts[index] for index in indices], -1) for block, indices in members.items()}
        return {block: functional.normalize(vectors, dim=-1).float() for block, vectors in joined.items()}

    def _with_unposed(self, parts: Iterable[int]) -> list[int]:
        return sorted({index for part in parts for index in (part, self.unposed.get(part, part))})

    def _smoothed(self, vectors: Tensor, unlabelled: Tensor) -> Tensor:
        """One step along the neighbour graph. Weights fade to 0 at the last neighbour, so a tie there is harmless."""
        to_all = vectors.double() @ unlabelled.mT.double()  # [..., image]
        likeness, nearest = to_all.topk(self.neighbours)  # each [..., neighbour]
        weights = likeness - likeness[..., -1:] + 1e-9
        weights = weights / weights.sum(-1, keepdim=True)
        graph = torch.zeros_like(to_all).scatter(-1, nearest, weights)
        return functional.normalize(vectors.lerp(graph.float() @ unlabelled, self.pull), dim=-1)


def _signed_power(values: Tensor, power: float) -> Tensor:
    """exp and log are several times faster than `pow`."""
    return values if power == 1 else (values.abs().clamp_min(1e-36).log() * power).exp().copysign(values)
