"""The cache: arrays by image digest, in shards that are written once and then renamed into place."""

import shutil
import threading
import time
import uuid
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import count, filterfalse
from pathlib import Path
from typing import Any

import numpy as np

from fsl_core.base.scratch import SCRATCH
from fsl_core.base.storage import file_stamp, fingerprint, replacing

_PARTS = ("demo", "downloads", "embeddings", "projections", "repeats", "scans", SCRATCH, "unpacked")
_ROWS = 2**32  # more than any shard has


def _checksums(keys: Iterable[bytes], values: np.ndarray) -> list[int]:
    """The CRC-32 of each key followed by the bytes of its value."""
    rows: Iterable[Any] = np.ascontiguousarray(values).reshape(len(values), -1).view(np.uint8)
    return list(map(zlib.crc32, rows, map(zlib.crc32, keys)))


@lru_cache(maxsize=2**14)
def _keys_in(shard: Path, stamp: object) -> list[str]:
    """A shard's keys. They are cached, since parsing its header takes a millisecond and there may be thousands."""
    return [key.decode() for key in np.load(shard, mmap_mode="r")["keys"][0].tolist()]


class Store:
    """A shard is an .npy file of one record: its keys, a checksum for each, and the memory-mapped values.

    Shards never change, so processes share a folder without locks. A damaged shard is deleted when it is met, and
    its images then count as missing.
    """

    def __init__(self, folder: Path, scratch_dir: Path | None = None) -> None:
        """With a `scratch_dir`, new shards go there, and those in `folder` are only read."""
        self._folder = folder
        self._scratch = scratch_dir and scratch_dir / fingerprint(folder)
        self._shards: set[Path] = set()
        self._paths: list[Path] = []  # of every shard that was met, by its number
        self._index: dict[str, int] = {}  # a key's place: its shard's number × _ROWS + its row
        self._lock = threading.RLock()

    def missing(self, keys: Sequence[str]) -> list[str]:
        """The distinct keys that no shard has, including the shards that other processes have added since."""
        with self._lock:
            if not all(map(self._index.__contains__, keys)):
                present = {path for folder in (self._folder, self._scratch) if folder for path in folder.glob("*.npy")}
                for path in sorted(present - self._shards):
                    with self._reading(path):
                        self._add_to_index(path)
            return list(dict.fromkeys(filterfalse(self._index.__contains__, keys)))

    def _add_to_index(self, path: Path) -> None:
        # A scratch folder's shards are soon gone, and their keys would only fill the memory.
        read_keys = _keys_in.__wrapped__ if path.parent == self._scratch else _keys_in
        places = dict(zip(read_keys(path, file_stamp(path)), count(len(self._paths) * _ROWS)))
        for key in places.keys() & self._index.keys():
            del places[key]
        self._index |= places
        self._paths.append(path)
        self._shards.add(path)

    def write(self, keys: Sequence[str], values: np.ndarray) -> None:
        """Add a shard of values [key, ...]."""
        size = len(keys)
        shard = np.zeros(1, [("keys", "S32", (size,)), ("sums", "u4", (size,)), ("values", values.dtype, values.shape)])
        shard["keys"], shard["values"] = keys, values
        shard["sums"] = _checksums(map(str.encode, keys), values)
        path = (self._scratch or self._folder) / f"{time.time_ns():020d}-{uuid.uuid4().hex[:8]}.npy"
        with replacing(path) as scratch, scratch.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(shard))
            file.write(shard.tobytes())  # np.save would hide a full disk's errno

    def read(self, keys: Sequence[str]) -> np.ndarray | None:
        """The values in order, or None if any of them turns out to be missing or damaged."""
        with self._lock:
            if self.missing(keys):
                return None
            places = np.fromiter(map(self._index.__getitem__, keys), np.int64, len(keys))
            order, wanted = places.argsort(), np.array(keys, dtype="S")
            numbers, starts = np.unique(places[order] // _ROWS, return_index=True)
            paths, result = [self._paths[number] for number in numbers], None
            for path, positions in zip(paths, np.split(order, starts)[1:], strict=True):
                with self._reading(path):
                    shard, rows = np.load(path, mmap_mode="r"), places[positions] % _ROWS
                    values = np.asarray(shard["values"][0][rows])
                    if _checksums(wanted[positions].tolist(), values) != shard["sums"][0][rows].tolist():
                        raise ValueError("wrong checksum")
                    if result is None:
                        result = np.empty((len(keys), *values.shape[1:]), values.dtype)
                    result[positions] = values
            return result if self._shards.issuperset(paths) else None

    @contextmanager
    def _reading(self, path: Path) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise
        except Exception:  # a damaged header fails in NumPy's parser in many ways
            with suppress(OSError):
                path.unlink()
            self._shards.discard(path)
            lost = [key for key, place in self._index.items() if self._paths[place // _ROWS] == path]
            for key in lost:
                del self._index[key]


def cache_usage(cache_dir: Path) -> dict[str, int]:
    """Bytes in each part of the cache."""
    parts = sorted(path for path in cache_dir.glob("*") if path.name in _PARTS)
    return {part.name: sum(file.stat().st_size for file in part.rglob("*") if file.is_file()) for part in parts}


def clear_cache(cache_dir: Path) -> None:
    """Delete the parts that this project made, and nothing else."""
    for part in _PARTS:
        shutil.rmtree(cache_dir / part, ignore_errors=True)
