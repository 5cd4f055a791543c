"""The request to encode images."""

import msgspec


class EncodingSpec(msgspec.Struct, frozen=True, tag="encode", tag_field="kind"):
    """Encode whatever the cache lacks."""

    encoder: str | None = None
