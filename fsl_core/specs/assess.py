"""The request for an assessment."""

from typing import Annotated

import msgspec


class AssessmentSpec(msgspec.Struct, frozen=True, tag="assess", tag_field="kind"):
    label: str | None = None
    group: str | None = None
    """A labelling whose groups are objects, or `none`. Without it, repeat shots are searched for."""
    good: str | None = None
    """The class that passes. All others are defects."""
    target: float = 0.95
    miss_rate: float = 0.05
    """The share of defects that may pass."""
    encoders: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    """Kinds of evidence for repeat shots that the user has rejected."""
    seed: Annotated[int, msgspec.Meta(ge=0)] = 0
    notes: tuple[str, ...] = ()
    """Why a default was filled in as it was."""
