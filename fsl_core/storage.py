"""Where the cache and saved work live, and how files are written whole or not at all."""

import errno
import hashlib
import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs

from fsl_core.errors import UserError

VERSIONS = {"checkpoint": 1, "episode": 1, "job": 1, "labels": 1, "model": 1, "record": 1, "results": 1, "session": 1}
"""The version that each stored format is written in. docs/formats.md describes them."""


def cache_dir() -> Path:
    """Holds only what can be computed or downloaded again."""
    home = os.environ.get("FEWSHOT_HOME")
    return Path(home).expanduser().absolute() / "cache" if home else platformdirs.user_cache_path("fewshot-explorer")


def work_dir() -> Path:
    """Holds sessions, labels, jobs, uploads, checkpoints and models."""
    home = os.environ.get("FEWSHOT_HOME")
    return Path(home).expanduser().absolute() / "work" if home else platformdirs.user_data_path("fewshot-explorer")


def fingerprint(*parts: object) -> str:
    """A short stable name for JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:16]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block has succeeded."""
    scratch = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise UserError(
                f"The disk that holds {path.parent} is full. Free some space (`fewshot cache --clear` can help), "
                "or set FEWSHOT_HOME to a folder on another disk."
            ) from error
        raise UserError(f"Cannot write {path}: {error.strerror or error}. Choose another place.") from error


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def stamped(kind: str, body: Mapping[str, Any]) -> str:
    """JSON that says which format and version it is in."""
    return json.dumps({"format": f"fewshot-{kind}", "version": VERSIONS[kind], **body}, indent=1)


def unstamped(kind: str, text: str | bytes, name: object) -> dict[str, Any]:
    """The body of what `stamped` wrote."""
    try:
        body = json.loads(text)
    except ValueError as error:
        raise UserError(f"{name} is not a Few-Shot Explorer {kind} file, or it is damaged: {error}.") from error
    if not isinstance(body, dict) or body.pop("format", None) != f"fewshot-{kind}":
        raise UserError(f"{name} is not a Few-Shot Explorer {kind} file.")
    version = body.pop("version", None)
    if version not in range(1, VERSIONS[kind] + 1):
        raise UserError(
            f"{name} is in version {version} of the {kind} format, and this release reads up to version "
            f"{VERSIONS[kind]}. Upgrade Few-Shot Explorer."
        )
    return body


def save_json(path: Path, kind: str, body: Mapping[str, Any]) -> None:
    write_bytes(path, stamped(kind, body).encode())


def load_json(path: Path, kind: str) -> dict[str, Any]:
    if not path.is_file():
        raise UserError(f"There is no {kind} file at {path}. Check the path.")
    return unstamped(kind, path.read_bytes(), path)
