"""A confound as a result holds it, and its wording."""

from collections.abc import Iterable
from typing import Literal

import msgspec

from fsl_core.base.errors import listing
from fsl_core.base.notices import Notice, Remedy, warning

Kind = Literal["column", "folder", "size", "aspect", "format", "camera"]

CONFOUND = "confound"
"""The code of a confound's notice, and a diagnosis's cause."""
_SUBJECTS = {
    "folder": "the folder",
    "size": "the images' size",
    "aspect": "the images' aspect ratio",
    "format": "the files' format",
    "camera": "the camera",
}
_MOST_NAMED = 3  # classes in a sentence


class Association(msgspec.Struct, frozen=True):
    """The value that is most telling of a class, and the share of the class's objects that have it."""

    label: str
    value: str
    share: float


class Confound(msgspec.Struct, frozen=True):
    """Something besides the images' content that predicts the class."""

    name: str
    """The column, or a word for what was read from the files."""
    kind: Kind
    accuracy: float
    """The balanced accuracy with which it alone names the class of a left-out object."""
    chance: float
    associations: tuple[Association, ...]
    """The class that it gives away most comes first."""
    overlaps: bool
    """Whether the classes share enough of its values to be tested across them."""
    may_restate: bool
    """Whether it may just describe the class, for all that its name says."""

    @property
    def subject(self) -> str:
        """What a sentence calls it."""
        return _SUBJECTS.get(self.kind, f"'{self.name}'")

    @property
    def finding(self) -> str:
        """How well it predicts the class."""
        return f"{self._predicts[0].upper()}{self._predicts[1:]}."

    @property
    def _predicts(self) -> str:
        return (
            f"{self.subject} alone predicts the class with a balanced accuracy of {self.accuracy:.0%}, where chance "
            f"is {self.chance:.0%}"
        )

    @property
    def sentence(self) -> str:
        """What was found, and why it matters."""
        named = [f"{pair.share:.0%} of '{pair.label}' is '{pair.value}'" for pair in self.associations[:_MOST_NAMED]]
        condition = "Unless that only describes the class, a" if self.may_restate else "A"
        return (
            f"The answers may be right for the wrong reason: {self._predicts} ({listing(named)}). {condition} "
            "classifier can learn it in place of the classes, and fail where the two do not go together."
        )

    @property
    def collect(self) -> str:
        """The images that would settle it, as the object of "collect"."""
        first = self.associations[0]
        other = next((pair for pair in self.associations if pair.value != first.value), None)
        example = f", such as '{first.label}' that is '{other.value}'" if other else ""
        return f"{'more ' if self.overlaps else ''}images of every class with each value of {self.subject}{example}"

    @property
    def notices(self) -> tuple[Notice]:
        """The finding with its remedy."""
        return (warning(CONFOUND, self.sentence, Remedy(f"Collect {self.collect}")),)


def notices_of(confounds: Iterable[Confound]) -> tuple[Notice, ...]:
    """Each confound's notice."""
    return tuple(notice for confound in confounds for notice in confound.notices)
