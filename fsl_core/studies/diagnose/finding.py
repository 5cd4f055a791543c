"""What a diagnostic reports."""

from dataclasses import dataclass, field

import numpy as np
from msgspec import UNSET, Struct, UnsetType

from fsl_core.validation.intervals import mean_interval
from fsl_core.validation.mistakes import Suspect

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

    @classmethod
    def of_mean(cls, name: str, values: np.ndarray, *, share: bool = True) -> "Estimate":
        """The mean of independent values, with Student's interval."""
        return cls(name, float(values.mean()), *mean_interval(values), share)

    def __str__(self) -> str:
        form = "{:.1%}" if self.share else "{:.3g}"
        spread = f" ({form.format(self.low)} to {form.format(self.high)})" if self.high > self.low else ""
        return form.format(self.value) + spread


class Details(Struct, frozen=True, omit_defaults=True, repr_omit_defaults=True):
    """The evidence behind a finding. Each diagnostic fills its own fields, and only those are stored."""

    # local-only: the SVM on two classes, and on Gaussian points. A margin is None where it cannot separate them.
    classes: list[str] = []
    svm_accuracy: float | None = None
    margin: float | UnsetType | None = UNSET
    control_accuracy: float | None = None
    control_margin: float | UnsetType | None = UNSET

    # bias: what centring each group adds to the accuracy.
    gain: float | None = None
    ci95: tuple[float, float] | None = None

    # dimension: by class, the dimensions that hold 90% of the energy, and the cumulative energy.
    images_each: int = 0
    dimensions: dict[str, int] = {}
    gaussian_dimensions: int = 0
    curves: dict[str, list[float]] = {}
    gaussian_curve: list[float] = []

    # duplicates: how many groups of copies, images in them and exact copies there are, and what they add to accuracy.
    count: int | None = None
    images: int | None = None
    exact: int | None = None
    inflation: float | None = None

    # Two diagnostics store this key. Read it through `copies` or `subspace_groups`.
    groups: list[str | list[str]] | None = None

    # subspaces: each one's class and place in the plane, and how much the plane distorts their distances.
    labels: list[str] = []
    points: list[tuple[float, float]] = []
    stress: float | None = None

    # labels: the most doubtful first.
    suspects: list[Suspect] | None = None

    # dimension and subspaces: a sentence for each reason why part of the data is not in the chart.
    left_out: list[str] = []

    @property
    def copies(self) -> list[list[str]]:
        """The ids in each group of near copies."""
        return [ids for ids in self.groups or () if isinstance(ids, list)]

    @property
    def subspace_groups(self) -> list[str]:
        """The name of each subspace's group."""
        return [name for name in self.groups or () if isinstance(name, str)]


@dataclass(frozen=True)
class Finding:
    """The verdict on one hypothesis, with the figure that decided it and that figure's control."""

    verdict: str
    reason: str
    figure: Estimate | None = None
    control: Estimate | None = None
    others: tuple[Estimate, ...] = ()
    details: Details = field(default_factory=Details)
    hypothesis: str = ""


def verdict_of(*, supported: bool, refuted: bool) -> str:
    """Inconclusive where neither holds; supported where both do."""
    if supported:
        return SUPPORTED
    return REFUTED if refuted else INCONCLUSIVE


def too_little(needs: str) -> Finding:
    """An inconclusive finding that says what data it would take."""
    return Finding(INCONCLUSIVE, f"There is too little data: this needs {needs}.")
