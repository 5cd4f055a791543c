"""The request for predictions."""

import msgspec


class PredictionSpec(msgspec.Struct, frozen=True, tag="predict", tag_field="kind"):
    model: str
    """The saved classifier's path."""
    unknown: bool = False
    encoder: str | None = None
    """Where the model's encoder is, if its file has moved."""
