"""What a diagnostic reports."""

from dataclasses import dataclass, field
from typing import Any

SUPPORTED, REFUTED, INCONCLUSIVE = "supported", "refuted", "inconclusive"


@dataclass(frozen=True)
class Estimate:
    """A figure with its 95% interval."""

    name: str
    value: float
    low: float
    high: float
    share: bool = True
    """Whether it reads as a percentage."""

    def __str__(self) -> str:
        form = "{:.1%}" if self.share else "{:.3g}"
        spread = f" ({form.format(self.low)} to {form.format(self.high)})" if self.high > self.low else ""
        return form.format(self.value) + spread


@dataclass(frozen=True)
class Finding:
    verdict: str
    reason: str
    figure: Estimate | None = None
    control: Estimate | None = None
    others: tuple[Estimate, ...] = ()
    details: dict[str, Any] = field(default_factory=dict)
    hypothesis: str = ""


def verdict_of(supported: bool, refuted: bool) -> str:
    return SUPPORTED if supported else REFUTED if refuted else INCONCLUSIVE


def too_little(needs: str) -> Finding:
    return Finding(INCONCLUSIVE, f"There is too little data: this needs {needs}.")
