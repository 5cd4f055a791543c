"""The request for an ONNX file."""

import msgspec


class ExportSpec(msgspec.Struct, frozen=True, tag="export", tag_field="kind"):
    model: str
    """The saved classifier's path."""
    encoder: str | None = None
    """Where the model's encoder is, if its file has moved."""
