"""From what the user typed to an Encoder."""

import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from fsl_core.encoders import hub, stored
from fsl_core.encoders.encoder import Encoder, Preprocessing
from fsl_core.errors import UserError
from fsl_core.settings import Settings
from fsl_core.storage import file_stamp

DEFAULT = "resnet18"
NAMES = (*hub.ALIASES, "pixels")
_WITH_ARCH = re.compile(r"(?P<path>.+):arch=(?P<arch>.+?)(:size=(?P<size>\d+))?")


def encoder_file(name: str) -> str | None:
    """The path in an encoder's name, if it is not one that is downloaded or built in."""
    if name in NAMES or name.startswith(("timm:", "hf:")):
        return None
    own = _WITH_ARCH.fullmatch(name)
    return own["path"] if own else name


def load_encoder(name: str, settings: Settings) -> Encoder:
    """A short name, `timm:NAME`, `hf:NAME`, a checkpoint's path, or `PATH:arch=NAME[:size=N]` for a state dict."""
    if (typed := encoder_file(name)) is None:
        return _named(name)
    path = settings.permitted(typed)
    if not path.is_file():
        raise UserError(
            f"There is no encoder or file '{typed}'. Use {', '.join(NAMES)}, timm:NAME, hf:NAME or a checkpoint's path."
        )
    return _from_file(name, path, file_stamp(path))


@lru_cache(maxsize=4)
def _named(name: str) -> Encoder:
    if name == "pixels":
        return Encoder(name, "pixels", Preprocessing(16))
    library, _, model = hub.ALIASES.get(name, name).partition(":")
    return hub.timm_encoder(name, model) if library == "timm" else hub.transformers_encoder(name, model)


@lru_cache(maxsize=4)
def _from_file(name: str, path: Path, stamp: object) -> Encoder:
    if own := _WITH_ARCH.fullmatch(name):
        return stored.state_dict_encoder(name, path, own["arch"], int(own["size"]) if own["size"] else None)
    return stored.checkpoint_encoder(name, path)


def short_name(name: str, among: Iterable[str] = ()) -> str:
    """An encoder's name for a table or a legend. A file goes by its stem, unless another `among` them has that too."""
    short = Path(name).stem if name.endswith(".safetensors") else name
    return name if any(other != name and short_name(other) == short for other in among) else short
