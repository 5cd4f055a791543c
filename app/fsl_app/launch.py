"""What the command line asked the app to start with."""

from dataclasses import dataclass
from typing import Any


@dataclass
class Launch:
    origin: dict[str, Any] | None = None
    encoder: str | None = None
    device: str = "auto"
    seed: int = 0


LAUNCH = Launch()
