"""The requests to fit a classifier and to apply one."""

import msgspec


class FitSpec(msgspec.Struct, frozen=True, tag="fit", tag_field="kind"):
    label: str | None = None
    support: dict[str, str] | None = None
    """Id -> class. Without it, the support is every image that has a class in `label`."""
    method: str = "auto"
    encoder: str | None = None
    group: str | None = None
    ignore: tuple[str, ...] = ()
    """Like `group`, as in an assessment."""
    seed: int = 0


class PredictionSpec(msgspec.Struct, frozen=True, tag="predict", tag_field="kind"):
    model: str
    """The saved classifier's path."""
    unknown: bool = False
    encoder: str | None = None
    """Where the model's encoder is, if its file has moved."""
    heat_maps: bool = False
    """Whether a job draws every image's heat map, in place of the table."""
