"""The blocks of features that an image has, and the views that mix them."""

from enum import IntEnum
from typing import NamedTuple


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
    """The encoder that most of the mixture comes from."""

    @property
    def blocks(self) -> list[Block]:
        """The blocks that it mixes."""
        return [block for block, _ in self.shares]

    @property
    def kinds(self) -> set[Kind]:
        """The kinds of its blocks."""
        return {block.kind for block in self.blocks}
