"""Parse an encoder's name, and load the encoder."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from fsl_core.base.errors import UserError
from fsl_core.base.settings import Settings
from fsl_core.base.storage import file_stamp
from fsl_core.encoders import hub, modules, stored
from fsl_core.encoders.encoder import Encoder, Preprocessing
from fsl_core.encoders.readout import SUFFIX, Readout
from fsl_core.encoders.timm_models import timm_encoder
from fsl_core.encoders.transformers_models import transformers_encoder
from fsl_core.specs.defaults import DEFAULT_ENCODER, PIXELS

DEFAULT = DEFAULT_ENCODER
NAMES = (*hub.ALIASES, PIXELS)
_CHECKPOINT = re.compile(r"(?P<path>.*\.safetensors)(?P<rest>(\+\w+)*)", re.DOTALL)
_STATE_DICT = re.compile(r"(?P<path>.+)(?P<rest>:arch=.+)", re.DOTALL)
_WITH_ARCH = re.compile(r"(?P<path>.+):arch=(?P<arch>.+?)(:size=(?P<size>\d+))?")


def split_name(name: str, settings: Settings | None = None) -> tuple[str, Readout]:
    """An encoder's name without its read-out, and that read-out. A file that exists keeps its whole name.

    `settings` say where a relative path starts; without them it is the current folder.
    """
    base, readout = name, Readout()
    while (found := SUFFIX.search(base)) and not _is_file(base, settings):
        size = int(found["size"]) if found["size"] else None
        if size and readout.size:
            raise UserError(f"The encoder {name} names two sizes. Keep one.")
        if found["pose"] and readout.pose:
            raise UserError(f"The encoder {name} names two poses. Keep one.")
        readout |= Readout(found[0] == "+layers", found[0] == "+patches", size, found["pose"])
        base = base[: found.start()]
    return base, readout


def with_readout(name: str, readout: Readout, settings: Settings | None = None) -> str:
    """The name with `readout` added to its own. A size replaces the one that the name had."""
    base, present = split_name(name, settings)
    return base + (present | readout).suffix


def encoder_file(name: str) -> str | None:
    """The path in an encoder's name, if it is not one that is downloaded or built in."""
    return _path_in(split_name(name)[0])


def load_encoder(name: str, settings: Settings) -> Encoder:
    """Load a short name, `timm:NAME`, `hf:NAME`, a checkpoint's path, or a state dict as `PATH:arch=NAME[:size=N]`.

    Any of `+layers`, `+patches`, a size such as `+336px`, and `+flipped` or `+turned` may follow.
    """
    base, readout = split_name(name, settings)
    _refuse_unknown_readout(base, settings)
    encoder = _load_plain(base, settings)
    if base == name:
        return encoder
    if not encoder.has_stages:
        why = "is your own module" if encoder.build else "has no network"
        raise UserError(f"{base} {why}, so there is no {name}. Use {base} alone, or {DEFAULT}{readout.suffix}.")
    if readout.size and readout.size != encoder.preprocessing.size:
        encoder = _resized(encoder, readout.size)
    by_mean = encoder.vector_is_map_mean and not readout.widens
    return replace(encoder, name=name, readout=readout, vector_is_map_mean=by_mean)


def _path_in(base: str) -> str | None:
    if base in NAMES or base.startswith(("timm:", "hf:")):
        return None
    with_arch = _WITH_ARCH.fullmatch(base)
    return with_arch["path"] if with_arch else base


def _is_file(typed: str, settings: Settings | None) -> bool:
    # Unlike Path's, these never raise: a name may be too long for a path, or start with an unknown ~user.
    return os.path.isfile(settings.permitted(typed) if settings else os.path.expanduser(typed))  # noqa: PTH111, PTH113


def _refuse_unknown_readout(base: str, settings: Settings) -> None:
    pieces = base.split("+")
    with_arch = _WITH_ARCH.fullmatch(base)
    if len(pieces) == 1 or _is_file(base, settings) or (with_arch and "+" not in with_arch["arch"]):
        return
    heads = ("+".join(pieces[:count]) for count in range(1, len(pieces)))
    if with_arch or any(_path_in(head) is None or _is_file(head, settings) for head in heads):
        raise UserError(
            f"'+{pieces[-1]}' is not a read-out. Use +layers, +patches, +flipped, +turned or a size such as +336px."
        )


def _load_plain(base: str, settings: Settings) -> Encoder:
    if (typed := _path_in(base)) is None:
        return _named(base)
    path = settings.permitted(typed)
    if modules.is_module_name(base) and not path.is_file():
        return modules.known_module(base)
    if not path.is_file():
        raise UserError(
            f"There is no encoder or file '{typed}'. Use {', '.join(NAMES)}, timm:NAME, hf:NAME or a checkpoint's path."
        )
    return _from_file(base, path, file_stamp(path))


@lru_cache(maxsize=4)
def _resized(encoder: Encoder, size: int) -> Encoder:
    return encoder.resized(size)


@lru_cache(maxsize=8)
def _named(name: str) -> Encoder:
    if name == PIXELS:
        return Encoder(name, "pixels", Preprocessing(16), canonical_name=PIXELS)
    library, _, model = hub.ALIASES.get(name, name).partition(":")
    return timm_encoder(name, model) if library == "timm" else transformers_encoder(name, model)


@lru_cache(maxsize=4)
def _from_file(name: str, path: Path, stamp: object) -> Encoder:
    if with_arch := _WITH_ARCH.fullmatch(name):
        size = int(with_arch["size"]) if with_arch["size"] else None
        return stored.state_dict_encoder(name, path, with_arch["arch"], size)
    return stored.checkpoint_encoder(name, path)


def short_name(name: str, among: Iterable[str] = ()) -> str:
    """An encoder's name for a table or a legend. A file goes by its stem.

    If another `among` them has that too, it keeps as many of its folders as tell the two apart.
    """
    file = _CHECKPOINT.fullmatch(name) or _STATE_DICT.fullmatch(name)
    short = Path(file["path"]).stem + file["rest"] if file else name
    namesakes = [Path(other).parts for other in among if other != name and short_name(other) == short]
    parts = Path(name).parts
    tails = (parts[-count:] for count in range(2, len(parts)))
    telling = (tail for tail in tails if all(other[-len(tail) :] != tail for other in namesakes))
    return str(Path(*next(telling, parts))) if namesakes else short
