"""From an image's vector to the blocks of features that `blend` weighs. A lens reads no label but the good class's.

It treats a labelled image and a new one alike, so an image that is left out of a fit is a fair test.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fsl_core.encoders.embeddings.embed import Part
from fsl_core.encoders.parts import LAYERS, PATCHES, POOLED
from fsl_core.methods.kernels import damped
from fsl_core.methods.method import FitContext
from fsl_core.methods.normality import Sighting, Usual, learn_usual, restore_usual
from fsl_core.methods.pool import Pool

MOST_UNLABELLED = 2000
"""Those that a classifier learns from and keeps: 3.6 MB with the two default encoders."""
_LEAST_UNLABELLED = 2  # for each class: fewer are seldom an image's own kind
_NEIGHBOURS = (6, 20)  # the fewest and the most; between them, about as many as a class has unlabelled images
_PULL = 0.45  # the share of a smoothed vector that comes from its neighbours
_SHRINKAGE = 2.0  # times a part's mean variance, added to each feature's: a quiet feature is mostly noise
_PART_NAMES = (POOLED, *LAYERS, PATCHES)


class Kind(IntEnum):
    OWN = 0
    """The network's own vector."""
    SMOOTHED = 1
    """OWN, drawn towards the nearest unlabelled images."""
    LATE = 2
    """Statistics of the later layers: parts and patterns."""
    EARLY = 3
    """Those of the earlier ones: colour and texture."""
    RAW = 4
    """A plain encoder's vector as it is, for when its length carries the class."""
    SPOTS = 5
    """The patches that are unlike the good images'."""


_PARTS_OF = {Kind.OWN: (POOLED,), Kind.LATE: (*LAYERS[2:], PATCHES), Kind.EARLY: LAYERS[:3]}


class Block(NamedTuple):
    kind: Kind
    encoder: int = 0
    """Its place among the encoders."""


class Columns(NamedTuple):
    """A part of the vector, in numbers that a model file can hold."""

    encoder: int
    name: int
    start: int
    stop: int


@dataclass(frozen=True, eq=False)
class Seen:
    """A pool through a lens."""

    blocks: dict[Block, Pool]
    sighting: Sighting | None = None
    marked: Pool | None = None
    """SPOTS from within the masks or boxes, which stands in for that block where these images are support."""

    def as_support(self, block: Block) -> Pool:
        """The pool that a support's rows name."""
        return self.marked if self.marked and block.kind == Kind.SPOTS else self.blocks[block]

    def defect_scores(self) -> np.ndarray:
        """[row]: how unlike the good images each is."""
        assert self.sighting
        return self.sighting.unusual.double().cpu().numpy()


@dataclass(frozen=True, eq=False)
class Lens:
    parts: tuple[Columns, ...]
    standard: Tensor | None = None  # [2, dim]: each feature's mean and scale
    unlabelled: tuple[Tensor, ...] = ()  # for each encoder, OWN [image, own dim] in values that half precision holds
    neighbours: int = 0
    usual: Usual | None = None
    _seen: WeakKeyDictionary[Pool, Seen] = field(default_factory=WeakKeyDictionary, init=False, repr=False)

    @classmethod
    def of(cls, parts: Sequence[Part]) -> "Lens":
        """One that has learned nothing."""
        encoders = list(dict.fromkeys(part.encoder for part in parts))
        return cls(tuple(Columns(encoders.index(p.encoder), _PART_NAMES.index(p.name), p.start, p.stop) for p in parts))

    @property
    def encoders(self) -> range:
        """Their places."""
        return range(self.parts[-1].encoder + 1)

    def learn(self, context: FitContext, good: int | None) -> "Lens":
        """Standardise on all the images, and keep the unlabelled ones. `good` is the way of the usual images."""
        pool, beside = context.pool, context.unlabelled
        unlabelled = pool.vectors[:0] if beside is None else torch.from_numpy(beside).to(pool.vectors)
        every = self._damped(torch.cat([pool.vectors, unlabelled]))
        variance = every.var(0)
        for part in self.parts:
            variance[part.start : part.stop] += _SHRINKAGE * variance[part.start : part.stop].mean()
        lens = Lens(self.parts, torch.stack([every.mean(0), variance.sqrt().clamp_min(1e-9)]).float())
        each_class = len(unlabelled) / (context.codes.max() + 1)
        if each_class >= _LEAST_UNLABELLED and len(unlabelled) > _NEIGHBOURS[0]:
            standardised = lens._standardised(unlabelled)
            own = (lens._block(standardised, Block(Kind.OWN, encoder)) for encoder in self.encoders)
            kept = tuple(block.half().float() for block in own if block is not None)
            lens = replace(lens, unlabelled=kept, neighbours=int(np.clip(each_class, *_NEIGHBOURS)))
        if good is None:
            return lens

        groups = np.arange(len(pool.vectors)) if context.groups is None else context.groups
        usual, sighting = learn_usual(pool, np.flatnonzero(context.codes == good), groups)
        lens = replace(lens, usual=usual)
        lens.remember(pool, sighting)
        return lens

    def see(self, pool: Pool) -> Seen:
        """Computed once for each pool."""
        if pool not in self._seen:
            self.remember(pool, self.usual.look(pool) if self.usual else None)
        return self._seen[pool]

    def remember(self, pool: Pool, sighting: Sighting | None) -> None:
        """For the labelled images, whose sighting leaves their own group out."""
        standardised, blocks = self._standardised(pool.vectors), {}
        for encoder in self.encoders:
            for kind in _PARTS_OF:
                if (block := self._block(standardised, Block(kind, encoder))) is not None:
                    blocks[Block(kind, encoder)] = block
            if self.unlabelled:
                own = blocks[Block(Kind.OWN, encoder)]
                blocks[Block(Kind.SMOOTHED, encoder)] = _smoothed(own, self.unlabelled[encoder], self.neighbours)
        if len(self.parts) == 1:
            blocks[Block(Kind.RAW)] = pool.vectors
        if sighting and sighting.spots is not None:
            blocks[Block(Kind.SPOTS)] = sighting.spots
        pools = {block: Pool(vectors, use_gram=pool.use_gram) for block, vectors in blocks.items()}
        marked = Pool(sighting.marked, use_gram=pool.use_gram) if sighting and sighting.marked is not None else None
        self._seen[pool] = Seen(pools, sighting, marked)

    def state(self, support: Pool) -> dict[str, Tensor]:
        """For a saved model, with what it saw in the support's patches."""
        seen = self.see(support)
        state = {"lens.parts": torch.tensor(self.parts), "lens.neighbours": torch.tensor([self.neighbours])}
        if self.standard is not None:
            state["lens.standard"] = self.standard
        state |= {f"lens.unlabelled.{encoder}": block.half() for encoder, block in enumerate(self.unlabelled)}
        if self.usual and seen.sighting:
            state |= self.usual.state() | {"lens.unusual": seen.sighting.unusual}
        if Block(Kind.SPOTS) in seen.blocks:
            state["lens.spots"] = seen.as_support(Block(Kind.SPOTS)).vectors
        return state

    @classmethod
    def restore(cls, state: Mapping[str, Tensor], support: Pool) -> "Lens":
        """The lens that gave `state`, which is on the support's device."""
        parts = tuple(Columns(*part) for part in state["lens.parts"].tolist())
        names = (f"lens.unlabelled.{encoder}" for encoder in cls(parts).encoders)
        unlabelled = tuple(state[name].float() for name in names if name in state)
        usual = restore_usual(state)
        lens = cls(parts, state.get("lens.standard"), unlabelled, int(state["lens.neighbours"]), usual)
        lens.remember(support, Sighting(state["lens.unusual"], state.get("lens.spots")) if usual else None)
        return lens

    def _damped(self, vectors: Tensor) -> Tensor:
        """Each part has unit length. The layers' statistics have their signed power already."""
        parts = [(_PART_NAMES[part.name], vectors[:, part.start : part.stop]) for part in self.parts]
        unit = [damped(own) if name == POOLED else functional.normalize(own.double(), dim=1) for name, own in parts]
        return torch.cat(unit, 1)

    def _standardised(self, vectors: Tensor) -> Tensor:
        powered = self._damped(vectors)
        return powered if self.standard is None else (powered - self.standard[0]) / self.standard[1]

    def _block(self, standardised: Tensor, block: Block) -> Tensor | None:
        """[row, own dim] of unit length, or None if the encoder gives none of its parts."""
        parts = [
            functional.normalize(standardised[:, part.start : part.stop], dim=1)
            for part in self.parts
            if part.encoder == block.encoder and _PART_NAMES[part.name] in _PARTS_OF[block.kind]
        ]
        return functional.normalize(torch.cat(parts, 1), dim=1).float() if parts else None


def _smoothed(block: Tensor, unlabelled: Tensor, count: int) -> Tensor:
    """One step along the neighbour graph. Weights fade to 0 at the last neighbour, so a tie there changes nothing."""
    likeness, nearest = (block.double() @ unlabelled.double().T).topk(count)  # each [row, neighbour]
    weights = likeness - likeness[:, -1:] + 1e-9
    spread = likeness.new_zeros(len(block), len(unlabelled)).scatter(1, nearest, weights / weights.sum(1, keepdim=True))
    return functional.normalize(block.lerp(spread.float() @ unlabelled, _PULL), dim=1)
