"""Files that lie end to end in one large file: a plain tar, or the cache's copy of what cannot be read in place."""

import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, BinaryIO, TypeVar

import msgspec
from filelock import FileLock

from fsl_core.base.storage import fingerprint, replacing, write_bytes
from fsl_core.data.sources.source import Source

Index = TypeVar("Index")
Span = tuple[int, int]
"""Where a file starts, and its size."""


def open_packed(place: Path, pack: IO[bytes], spans: dict[str, Span], stamp: str) -> Source:
    """The files in `pack` as a Source. It stays open while that is in use, and so outlasts a clearing of the cache."""
    lock = threading.Lock()

    def read(id_: str) -> bytes:
        start, size = spans[id_]
        with lock:
            pack.seek(start)
            return pack.read(size)

    weakref.finalize(read, pack.close)
    return Source(place, {id_: f"{size}-{stamp}-{start}" for id_, (start, size) in spans.items()}, read)


def unpacked(
    place: Path, stamp: str, cache_dir: Path, schema: type[Index], unpack: Callable[[BinaryIO], Index]
) -> tuple[Path, Index]:
    """The file that `unpack` filled and the index that it returned, made once for each `stamp` of `place`."""
    folder = cache_dir / "unpacked" / fingerprint(place)
    pack, index_path = folder / f"{stamp}.bin", folder / f"{stamp}.json"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        with suppress(OSError, ValueError, msgspec.DecodeError):
            size, index = msgspec.json.decode(index_path.read_bytes(), type=tuple[int, schema])  # type: ignore[valid-type]
            if pack.stat().st_size == size:
                return pack, index
        for outdated in (*folder.glob("*.json"), *folder.glob("*.bin")):
            with suppress(OSError):
                outdated.unlink()
        with replacing(pack) as scratch, scratch.open("wb") as file:
            index = unpack(file)
        write_bytes(index_path, msgspec.json.encode((pack.stat().st_size, index)))
    return pack, index


def append(pack: IO[bytes], content: bytes) -> Span:
    """Add one file to the pack, and return where it lies."""
    start = pack.tell()
    pack.write(content)
    return start, len(content)
