"""The cache: arrays by image digest, in shards that are written once and then renamed into place."""

import shutil
import threading
import time
import uuid
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

import numpy as np

from fsl_core.base.storage import file_stamp, replacing

_PARTS = ("demo", "downloads", "embeddings", "projections", "repeats", "scans", "unpacked")


def _checksum(key: str, value: np.ndarray) -> int:
    return zlib.crc32(value.tobytes(), zlib.crc32(key.encode()))


@lru_cache(maxsize=2**14)
def _keys_in(shard: Path, stamp: object) -> list[bytes]:
    """A shard's keys. They are cached, since parsing its header takes a millisecond and there may be thousands."""
    return list(np.load(shard, mmap_mode="r")["keys"][0].tolist())


class Store:
    """A shard is an .npy file of one record: its keys, a checksum for each, and the memory-mapped values.

    Shards never change, so processes share a folder without locks. A damaged shard is deleted when it is met, and
    its images then count as missing.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._shards: set[Path] = set()
        self._index: dict[str, tuple[Path, int]] = {}
        self._lock = threading.RLock()

    def missing(self, keys: Sequence[str]) -> list[str]:
        """The distinct keys that no shard has, including the shards that other processes have added since."""
        with self._lock:
            if any(key not in self._index for key in keys):
                for path in sorted(set(self._folder.glob("*.npy")) - self._shards):
                    with self._reading(path):
                        for row, key in enumerate(_keys_in(path, file_stamp(path))):
                            self._index.setdefault(key.decode(), (path, row))
                        self._shards.add(path)
            return [key for key in dict.fromkeys(keys) if key not in self._index]

    def write(self, keys: Sequence[str], values: np.ndarray) -> None:
        """Add a shard of values [key, ...]."""
        count = len(keys)
        shard = np.zeros(
            1, [("keys", "S32", (count,)), ("sums", "u4", (count,)), ("values", values.dtype, values.shape)]
        )
        shard["keys"], shard["values"] = keys, values
        shard["sums"] = [_checksum(key, value) for key, value in zip(keys, values, strict=True)]
        path = self._folder / f"{time.time_ns():020d}-{uuid.uuid4().hex[:8]}.npy"
        with replacing(path) as scratch, scratch.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(shard))
            file.write(shard.tobytes())  # np.save would hide a full disk's errno

    def read(self, keys: Sequence[str]) -> np.ndarray | None:
        """The values in order, or None if any of them turns out to be missing or damaged."""
        with self._lock:
            if self.missing(keys):
                return None
            wanted = defaultdict(list)
            for position, key in enumerate(keys):
                path, row = self._index[key]
                wanted[path].append((position, row))
            result = None
            for path, pairs in wanted.items():
                with self._reading(path):
                    shard = np.load(path, mmap_mode="r")
                    positions, rows = np.array(pairs).T
                    values = np.asarray(shard["values"][0][rows])
                    if list(map(_checksum, (keys[p] for p in positions), values)) != shard["sums"][0][rows].tolist():
                        raise ValueError("wrong checksum")
                    if result is None:
                        result = np.empty((len(keys), *values.shape[1:]), values.dtype)
                    result[positions] = values
            return result if wanted.keys() <= self._shards else None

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
            lost = [key for key, (shard, _) in self._index.items() if shard == path]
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
