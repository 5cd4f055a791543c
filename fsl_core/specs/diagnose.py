"""The request for a diagnosis."""

from typing import Annotated

import msgspec


class DiagnosisSpec(msgspec.Struct, frozen=True, tag="diagnose", tag_field="kind"):
    label: str | None = None
    against: str | None = None
    """A second labelling that may dominate the embedding. Without one, clusters stand in."""
    encoder: str | None = None
    seed: Annotated[int, msgspec.Meta(ge=0)] = 0
    group: str | None = None
    """A labelling whose groups stay on one side of every test, `repeats` for those that are found, or `none`."""
