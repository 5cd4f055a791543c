"""What the app was started with."""

from dataclasses import dataclass

from fsl_core.base.settings import Settings
from fsl_core.specs.data import DataSpec


@dataclass(frozen=True)
class Launch:
    """`data` and `encoder` are what a new tab opens. Without them it goes on where the last one left off."""

    settings: Settings
    data: DataSpec | None = None
    encoder: str | None = None
    seed: int = 0
