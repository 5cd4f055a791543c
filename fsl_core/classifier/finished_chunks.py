"""The answers for each finished chunk of a batch, which wait on the disk until the whole batch is done."""

from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from fsl_core.base.storage import content_digest, write_bytes
from fsl_core.encoders.embeddings.embed import Part

_FOLDER = "chunks-1"  # its number changes with `Chunk`, and with how an answer is computed
_DIGEST_BYTES = len(content_digest(b""))


class Chunk(msgspec.Struct, frozen=True):
    """What a classifier found in one chunk of images."""

    faults: dict[str, str]
    """The reason for each id that has no answer."""
    columns: dict[str, list[bool | int | float | str]] = {}
    """The table of the answers."""
    vectors: dict[str, bytes] = {}
    """By id, in float32."""
    parts: tuple[Part, ...] = ()
    changed: bool = False
    """Whether a file changed after it was listed, so that its answer is not about the content in the chunk's key."""


class FinishedChunks:
    """Chunks by key: in a scratch folder, or without one in memory. A damaged file counts as missing."""

    def __init__(self, scratch_dir: Path | None) -> None:
        self._folder = scratch_dir and scratch_dir / _FOLDER
        self._held: dict[str, bytes] = {}

    def save(self, key: str, chunk: Chunk) -> None:
        """Keep the chunk, in place of any other of this key."""
        body = msgspec.msgpack.encode(chunk, enc_hook=np.generic.item)
        content = content_digest(body).encode() + body
        if self._folder:
            write_bytes(self._folder / key, content)
        else:
            self._held[key] = content

    def load(self, key: str) -> Chunk | None:
        """The chunk of this key, if it is there and whole."""
        with suppress(OSError, KeyError):
            content = (self._folder / key).read_bytes() if self._folder else self._held[key]
            digest, body = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
            if content_digest(body).encode() == digest:
                return msgspec.msgpack.decode(body, type=Chunk)
        return None
