"""The request for a training."""

from typing import Annotated, Literal

import msgspec


class TrainingSpec(msgspec.Struct, frozen=True, tag="train", tag_field="kind"):
    network: Literal["encoder", "tfh", "vfh", "membership"]
    """What is trained."""
    out: str = ""
    """The checkpoint's path. Without one, it goes into the library under a name that says what it is."""
    label: str | None = None
    preset: str = "quick"
    changes: dict[str, int | float | str] = {}
    """Values that replace the preset's."""
    seed: Annotated[int, msgspec.Meta(ge=0)] = 0
    encoder: str | None = None
    """The frozen encoder of a hallucinator or a membership network."""
    arch: str = "conv4"
    method: str = "protonet"
    pretrained: bool = False
    teacher: str | None = None


class EstimateSpec(msgspec.Struct, frozen=True, tag="estimate", tag_field="kind"):
    """How long a training would take."""

    training: TrainingSpec
