"""How long the named encoders take for an image on this machine."""

from collections.abc import Iterable
from contextlib import suppress

from fsl_core.base.errors import UserError
from fsl_core.base.settings import Settings
from fsl_core.encoders.embeddings.encoding import Encoding
from fsl_core.encoders.hub import is_downloaded
from fsl_core.encoders.names import load_encoder, split_name

_TWO_CORES = {"resnet18": 0.02, "resnet50": 0.05, "dinov2-small": 0.08, "dinov2-base": 0.3, "siglip2": 0.24}
"""Seconds for an image on two cores with bfloat16. Their ratios hold on most machines."""
_YARDSTICK = "dinov2-small"


def seconds_per_image(names: Iterable[str], settings: Settings) -> float:
    """About how long these encoders together take for one new image. Nothing is downloaded or run.

    It is each one's pace when it last ran here, or else an estimate from the pace of `dinov2-small`.
    """
    usual = _TWO_CORES[_YARDSTICK]
    factor = (_measured(_YARDSTICK, settings) or usual) / usual
    return sum(_measured(name, settings) or factor * _TWO_CORES.get(split_name(name)[0], usual) for name in names)


def _measured(name: str, settings: Settings) -> float | None:
    base = split_name(name, settings)[0]
    if base in _TWO_CORES and not is_downloaded(base):
        return None
    with suppress(OSError, ValueError, UserError):
        return float(Encoding(load_encoder(name, settings), settings).pace.read_bytes())
    return None
