"""Tensors on disk: safetensors, with a typed description and a checksum in the metadata. No pickle is ever written."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from fsl_core.base.errors import UserError
from fsl_core.base.formats import Format
from fsl_core.base.schema import Json, as_json
from fsl_core.base.storage import file_stamp, write_bytes

T = TypeVar("T")
_KEY = "fewshot"


def write_tensors(path: Path, format_: Format[T], info: T, tensors: Mapping[str, Tensor]) -> None:
    """Write the tensors and their description atomically."""
    dense = {name: t.detach().cpu().clone(memory_format=torch.contiguous_format) for name, t in tensors.items()}
    body = as_json(format_.stamped(info))
    metadata = json.dumps(body | {"checksum": _checksum(body, dense)})
    write_bytes(path, safetensors.torch.save(dense, {_KEY: metadata}))


def read_info(path: Path, format_: Format[T]) -> T:
    """Read the description without the tensors."""
    return format_.parse(_body(path, format_.kind), path)


def stored_version(path: Path, format_: Format[T]) -> int:
    """The version of the format that a file which `read_info` accepts was written in."""
    return int(_body(path, format_.kind)["version"])


def is_of_format(path: Path, format_: Format[T]) -> bool:
    """Whether the file says that it is in this format."""
    with suppress(UserError):
        return _body(path, format_.kind).get("format") == f"fewshot-{format_.kind}"
    return False


def read_tensors(path: Path, format_: Format[T]) -> dict[str, Tensor]:
    """Read the tensors, after verifying the file's checksum."""
    _verify(path, format_.kind, file_stamp(path))
    return unmapped(path)


def unmapped(path: Path) -> dict[str, Tensor]:
    """Read a safetensors file into memory. Windows could not replace it while mapped tensors are alive."""
    return safetensors.torch.load(path.read_bytes())


def with_prefix(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """The tensors whose names start with `prefix`, without it."""
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def prefixed(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """The tensors with `prefix` before their names."""
    return {prefix + name: tensor for name, tensor in tensors.items()}


def _body(path: Path, kind: str) -> Json:
    if not path.is_file():
        raise UserError(f"There is no {kind} at {path}. Check the path.")
    try:
        with safetensors.safe_open(path, "pt") as file:
            return dict(json.loads((file.metadata() or {}).get(_KEY, "{}")))
    except (safetensors.SafetensorError, ValueError, TypeError) as error:
        raise UserError(f"{path} is not a Few-Shot Explorer {kind} file, or it is damaged ({error}).") from error


@lru_cache(maxsize=64)
def _verify(path: Path, kind: str, stamp: object) -> None:
    body = _body(path, kind)
    written = body.pop("checksum", None)
    if written is None and body.get("version") == 1:  # version 1 has none
        return
    if written != _checksum(body, unmapped(path)):
        raise UserError(
            f"{path} is damaged: its content does not match its checksum. Copy the {kind} again, or make a new one."
        )


def _checksum(body: Json, tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256(json.dumps(body, sort_keys=True).encode())
    for name in sorted(tensors):
        tensor = tensors[name]
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()
