"""The paths in a stored request or a result: follow a checkpoint that has moved, and keep folders out of a report."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from fsl_core.base.errors import UserError
from fsl_core.base.schema import with_texts
from fsl_core.base.settings import Settings
from fsl_core.base.storage import file_stamp
from fsl_core.encoders.names import encoder_file, load_encoder, short_name
from fsl_core.encoders.networks.checkpoint import candidates_for, recorded_checkpoint
from fsl_core.reports.requests import Inputs

T = TypeVar("T")


def moved(value: T, moves: Mapping[str, str]) -> T:
    """The value with each checkpoint's new path, wherever an encoder's or a method's name has the old one."""
    if not moves:
        return value
    old = re.compile(rf"(?:^|(?<=checkpoint=)|(?<= · ))(?:{_any_of(moves)})(?=$|[+: ])")
    return with_texts(value, lambda text: old.sub(lambda match: moves[match[0]], text))


def checkpoint_moves(inputs: Inputs, settings: Settings) -> dict[str, str]:
    """For each checkpoint behind the inputs that is no longer where it was, where its content is now, if anywhere."""
    moves = {}
    for name, identity in inputs.encoders.items():
        if (file := checkpoint_file(name)) and _identity(name, settings) != identity:
            others = (str(other.path) for other in candidates_for(file, settings) if other.kind == "encoder")
            alike = (other for other in others if _identity(other + name.removeprefix(file), settings) == identity)
            if found := next(alike, None):
                moves[file] = found
    for ref in inputs.checkpoints.values():
        if ref.digest and (now := recorded_checkpoint(ref, settings)) and str(now.path) != ref.path:
            moves |= {ref.path: str(now.path), Path(ref.path).name: now.path.name}
    return moves


def checkpoint_file(encoder: str) -> str | None:
    """The checkpoint's path in an encoder's name, if it has one."""
    if ".safetensors" not in encoder or ":arch=" in encoder:
        return None
    with suppress(UserError):  # whoever loads the encoder says what is wrong with its name
        file = encoder_file(encoder)
        return file if file and file.endswith(".safetensors") else None
    return None


def _identity(encoder: str, settings: Settings) -> str | None:
    with suppress(UserError, OSError):
        return _loaded_identity(encoder, file_stamp(settings.permitted(checkpoint_file(encoder) or "")), settings)
    return None


@lru_cache(maxsize=256)
def _loaded_identity(encoder: str, stamp: object, settings: Settings) -> str:
    return load_encoder(encoder, settings).identity


def without_folders(files: Iterable[str], folders: Iterable[Path]) -> Callable[[str], str]:
    """What takes the folders out of a text: those of the `files`, as far as they stay distinct, and the `folders`."""
    paths = [file for file in dict.fromkeys(files) if Path(file).is_absolute()]
    short = {f"{folder}{os.sep}": "" for folder in folders if folder.is_absolute() and folder.name}
    for path in paths:
        told_apart = short_name(path, paths)
        short[path] = Path(path).name if told_apart == short_name(path) else told_apart
    if not short:
        return str
    known = re.compile(rf"(?<![\w./\\])(?:{_any_of(short)})")
    return lambda text: known.sub(lambda match: short[match[0]], text)


def _any_of(texts: Iterable[str]) -> str:
    """A pattern for the longest of these texts."""
    return "|".join(map(re.escape, sorted(texts, key=len, reverse=True)))
