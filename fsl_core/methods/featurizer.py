"""Turn an image's vector into the blocks of features that the kernel ensemble mixes.

A featurizer reads no label, and treats a labelled image and a new one alike, so a held-out image is a fair test.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fsl_core.encoders.embeddings.embed import Part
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
    standard: Tensor | None = None  # [2, dim]: each feature's mean and scale
    unlabelled: tuple[Tensor, ...] = ()  # for each encoder, POOLED [image, dim] in values that half precision holds
    neighbours: int = 0
    pull: float = 0.0

    @classmethod
    def of(cls, parts: Sequence[Part]) -> "Featurizer":
        """A featurizer with blocks for each encoder's pooled vector and layers, which has learned nothing."""
        members = {}
        for encoder, name in enumerate(dict.fromkeys(part.encoder for part in parts)):
            for kind, wanted in _PARTS_OF_KIND.items():
                if found := [index for index, part in enumerate(parts) if part.encoder == name and part.name in wanted]:
                    members[Block(kind, encoder)] = found
        # The layers' statistics have their signed power already.
        columns = (Columns(part.start, part.stop, POWER if part.name == POOLED else 1.0) for part in parts)
        return cls(tuple(columns), members)

    @classmethod
    def plain(cls, dim: int, power: float) -> "Featurizer":
        """A featurizer that takes the whole vector as one part."""
        return cls((Columns(0, dim, power),), {Block(Kind.POOLED): [0]})

    def learn(self, labelled: Tensor, unlabelled: Tensor, ways: int) -> "Featurizer":
        """Standardise on all the vectors [image, dim], and keep the unlabelled ones if they are enough to help."""
        features = self._normalised(torch.cat([labelled, unlabelled]))
        variance = features.var(0)
        for start, stop, _ in self.parts:
            variance[start:stop] += _SHRINKAGE * variance[start:stop].mean()
        learned = replace(self, standard=torch.stack([features.mean(0), variance.sqrt().clamp_min(1e-9)]).float())
        each_class = len(unlabelled) / ways
        if each_class < _LEAST_UNLABELLED or len(unlabelled) <= _NEIGHBOURS[0]:
            return learned
        blocks = learned._joined_parts(unlabelled)
        kept = tuple(vectors.half().float() for block, vectors in blocks.items() if block.kind == Kind.POOLED)
        return replace(learned, unlabelled=kept, neighbours=int(np.clip(each_class, *_NEIGHBOURS)), pull=_PULL)

    def transform(self, pool: Pool, rows: Tensor) -> tuple[Blocks, Tensor]:
        """A pool for each block, and the rows in them that stand for `rows` of this one.

        A pool with a Gram matrix is transformed whole and once, so that its blocks have Gram matrices too.
        """
        if not pool.use_gram:
            chosen = rows.flatten()
            spots = None if pool.spots is None else pool.spots[chosen]
            positions = torch.arange(len(chosen), device=rows.device).view(rows.shape)
            return self._blocks(Pool(pool.gather(chosen), spots=spots)), positions
        cache = _CACHE.setdefault(self, WeakKeyDictionary())
        if pool not in cache:
            cache[pool] = self._blocks(pool)
        return cache[pool], rows

    def state(self) -> dict[str, Tensor]:
        """The whole featurizer, as tensors for a saved model."""
        members = [(*block, part) for block, parts in self.members.items() for part in parts]
        state = {
            "parts": torch.tensor(self.parts, dtype=torch.float64),
            "members": torch.tensor(members),
            "smoothing": torch.tensor([self.neighbours, self.pull], dtype=torch.float64),
        }
        if self.standard is not None:
            state["standard"] = self.standard
        return state | {f"unlabelled.{encoder}": vectors.half() for encoder, vectors in enumerate(self.unlabelled)}

    @classmethod
    def restore(cls, state: Mapping[str, Tensor]) -> "Featurizer":
        """The featurizer that gave `state`."""
        parts = tuple(Columns(int(start), int(stop), power) for start, stop, power in state["parts"].tolist())
        members: dict[Block, list[int]] = {}
        for kind, encoder, part in state["members"].tolist():
            members.setdefault(Block(Kind(kind), encoder), []).append(part)
        unlabelled = tuple(state[name].float() for name in sorted(state) if name.startswith("unlabelled."))
        neighbours, pull = state["smoothing"].tolist()
        return cls(parts, members, state.get("standard"), unlabelled, int(neighbours), pull)

    def _blocks(self, pool: Pool) -> Blocks:
        blocks = self._joined_parts(pool.vectors)
        for encoder, unlabelled in enumerate(self.unlabelled):
            blocks[Block(Kind.SMOOTHED, encoder)] = self._smoothed(blocks[Block(Kind.POOLED, encoder)], unlabelled)
        if len(self.parts) == 1:
            blocks[Block(Kind.RAW)] = pool.vectors
        if pool.spots is not None:
            blocks[Block(Kind.SPOTS)] = pool.spots
        return {block: Pool(vectors, use_gram=pool.use_gram) for block, vectors in blocks.items()}

    def _joined_parts(self, vectors: Tensor) -> dict[Block, Tensor]:
        """Each of `members` as [row, dim] of unit length, in which every standardised part weighs the same."""
        features = self._normalised(vectors)
        if self.standard is not None:
            features = (features - self.standard[0]) / self.standard[1]
        parts = [functional.normalize(features[:, start:stop]) for start, stop, _ in self.parts]
        joined = {block: torch.cat([parts[index] for index in indices], 1) for block, indices in self.members.items()}
        return {block: functional.normalize(features).float() for block, features in joined.items()}

    def _normalised(self, vectors: Tensor) -> Tensor:
        """Each part at its signed power and of unit length, in float64."""
        powered = [_signed_power(vectors[:, start:stop], power).double() for start, stop, power in self.parts]
        return torch.cat([functional.normalize(part, eps=1e-100) for part in powered], 1)

    def _smoothed(self, vectors: Tensor, unlabelled: Tensor) -> Tensor:
        """One step along the neighbour graph. Weights fade to 0 at the last neighbour, so a tie there is harmless."""
        likeness, nearest = (vectors.double() @ unlabelled.double().T).topk(self.neighbours)  # each [row, neighbour]
        weights = likeness - likeness[:, -1:] + 1e-9
        weights = weights / weights.sum(1, keepdim=True)
        graph = likeness.new_zeros(len(vectors), len(unlabelled)).scatter(1, nearest, weights)
        return functional.normalize(vectors.lerp(graph.float() @ unlabelled, self.pull))


def _signed_power(values: Tensor, power: float) -> Tensor:
    """exp and log are several times faster than `pow`."""
    return values if power == 1 else (values.abs().clamp_min(1e-36).log() * power).exp().copysign(values)
