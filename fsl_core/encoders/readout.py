"""What is read from a network, as the end of an encoder's name says it: `dinov2-small+layers+patches+336px`."""

import re
from dataclasses import dataclass

from fsl_core.base.errors import UserError

SMALLEST, LARGEST = 16, 1024
"""The limits of an input's side, in pixels."""
SUFFIX = re.compile(r"\+(?:layers|patches|(?P<size>[0-9]{1,9})px)\Z")


@dataclass(frozen=True)
class Readout:
    """The default is the plain read-out: the network's own vector, at its own size."""

    layers: bool = False
    """Whether the vector goes on with statistics of four stages."""
    patches: bool = False
    """Whether there is a grid of patches, whose weighted mean ends the vector."""
    size: int | None = None
    """The side of the input in pixels, if it is not the network's own."""

    def __post_init__(self) -> None:
        if self.size is not None and not SMALLEST <= self.size <= LARGEST:
            raise UserError(
                f"An image size of {self.size} is outside {SMALLEST} to {LARGEST:,} pixels. Choose one inside."
            )

    def __or__(self, other: "Readout") -> "Readout":
        """The union of two read-outs, at the second one's size if it names one."""
        return Readout(self.layers or other.layers, self.patches or other.patches, other.size or self.size)

    @property
    def suffix(self) -> str:
        """The read-out as the end of a name, such as `+layers+336px`. It is empty for the plain one."""
        words = {"+layers": self.layers, "+patches": self.patches, f"+{self.size}px": self.size}
        return "".join(word for word, wanted in words.items() if wanted)

    @property
    def widens(self) -> bool:
        """Whether the vector has more parts than the network's own."""
        return self.layers or self.patches
