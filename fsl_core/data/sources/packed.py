"""Files that lie end to end in one large file: a plain tar, or the cache's copy of what cannot be read in place."""

import threading
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, BinaryIO, TypeVar

import msgspec
from filelock import FileLock

from fsl_core.base.storage import fingerprint, replacing, write_bytes

Index = TypeVar("Index")
Span = tuple[int, int]
"""Where a file starts, and its size."""


class Packed:
    """A Source."""

    def __init__(
        self,
        place: Path,
        pack: Path | IO[bytes],
        spans: dict[str, Span],
        stamp: str,
        skipped: Iterable[tuple[str, str]] = (),
    ) -> None:
        self.place, self.skipped = place, list(skipped)
        self.stamps = {id_: f"{stamp}-{start}" for id_, (start, _) in spans.items()}
        self.warnings: tuple[str, ...] = ()
        self._spans, self._lock = spans, threading.Lock()
        self._file = pack.open("rb") if isinstance(pack, Path) else pack  # it stays readable when the cache is cleared
        weakref.finalize(self, self._file.close)

    def read(self, id_: str) -> bytes:
        """As `Source.read`."""
        start, size = self._spans[id_]
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)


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
    """Add one file."""
    start = pack.tell()
    pack.write(content)
    return start, len(content)
