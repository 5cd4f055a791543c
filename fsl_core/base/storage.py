"""How files are named by their content, and written whole or not at all."""

import errno
import hashlib
import json
import os
import platform
import re
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from fsl_core.base.errors import UserError
from fsl_core.base.notices import Remedy
from fsl_core.base.schema import plain

T = TypeVar("T")
_PAUSES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1)  # seconds; a virus scanner holds a new file longest
_HOST = hashlib.sha256(platform.node().encode()).hexdigest()[:8]
_SCRATCH = re.compile(r"\.(?:fewshot-(?P<host>\w{8})-(?P<pid>\d+)-)?[0-9a-f]{32}\.part")
_DIGITS = 32  # 128 bits, so that no two contents meet by chance
_LONGEST_WRITE = 3600  # seconds after which a scratch file is a leftover, whoever wrote it


def fingerprint(*parts: object) -> str:
    """A short stable name for JSON-like and typed values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=plain).encode()).hexdigest()[:16]


def file_stamp(path: Path) -> tuple[int, int, int]:
    """The file's size and times, which change whenever it does."""
    stat = path.stat()
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def content_digest(content: bytes) -> str:
    """The SHA-256 digest, in 32 hexadecimal digits, that identifies an image or a file."""
    return hashlib.sha256(content).hexdigest()[:_DIGITS]


def file_digest(path: Path) -> str:
    """The `content_digest` of a file. It is read again only when it has changed."""
    return _file_digest(path, file_stamp(path))


@lru_cache(maxsize=256)
def _file_digest(path: Path, stamp: object) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:_DIGITS]


def when_free(use: Callable[[], T]) -> T:
    """Call `use`, and retry on PermissionError: Windows locks a file that another process has open or is replacing."""
    for pause in _PAUSES:
        with suppress(PermissionError):
            return use()
        time.sleep(pause)
    return use()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block has succeeded."""
    scratch = path.with_name(f".fewshot-{_HOST}-{os.getpid()}-{uuid.uuid4().hex}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _sweep_once(path.parent)
        try:
            yield scratch
            when_free(lambda: scratch.replace(path))
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise UserError(
                f"The disk that holds {path.parent} is full. Free some space, or set FEWSHOT_HOME to a folder on "
                "another disk.",
                Remedy("Clear the cache", {"clear": True}, "cache"),
            ) from error
        raise UserError(f"Cannot write {path}: {error.strerror or error}. Choose another place.") from error


def write_bytes(path: Path, content: bytes) -> None:
    """Write a file atomically: a failure leaves what was there."""
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def remove_leftovers(paths: Iterable[Path]) -> None:
    """Delete the scratch files among `paths` that `replacing` left behind in a killed process."""
    for path in paths:
        if name := _SCRATCH.fullmatch(path.name):
            with suppress(OSError):
                ended = name["host"] == _HOST and _has_ended(int(name["pid"]))
                if ended or time.time() - path.stat().st_mtime > _LONGEST_WRITE:
                    path.unlink()


@lru_cache(maxsize=256)
def _sweep_once(folder: Path) -> None:
    remove_leftovers(folder.glob(".*.part"))


def _has_ended(pid: int) -> bool:
    if os.name != "posix":  # on Windows, signal 0 is no probe
        return False
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    return False
