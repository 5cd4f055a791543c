"""The request for predictions."""

import msgspec


class PredictionSpec(msgspec.Struct, frozen=True, tag="predict", tag_field="kind"):
    model: str
    """The saved classifier's path."""
    unknown: bool = False
    encoder: str | None = None
    """Where the model's encoder is, if its file has moved."""
    heat_maps: bool = False
    """Whether a job draws every image's heat map, in place of the table."""
