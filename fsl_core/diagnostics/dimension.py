"""The singular-value energy of each class, against as many isotropic Gaussian points."""

from typing import Any

import numpy as np
import torch

from fsl_core.diagnostics.finding import Estimate, Finding, too_little, verdict_of
from fsl_core.diagnostics.subject import Subject
from fsl_core.geometry.spectra import cumulative_energy

HYPOTHESIS = "The classes are low-dimensional, so a centroid is the wrong shape for them."
LEAST = 10
_MOST_CLASSES = 12
_MOST_EACH = 1000


def _needed(curve: np.ndarray) -> int:
    return int(np.searchsorted(curve, 0.9)) + 1


def _gaussian(count: int, dim: int, seed: int) -> np.ndarray:
    return cumulative_energy(torch.randn(count, dim, generator=torch.Generator().manual_seed(seed)))


def _samples(subject: Subject) -> dict[str, torch.Tensor]:
    """Equally many vectors of each of the largest classes."""
    codes = sorted(
        (c for c, rows in enumerate(subject.members) if len(rows) >= LEAST), key=lambda c: -len(subject.members[c])
    )
    size = min([_MOST_EACH, *(len(subject.members[code]) for code in codes[:_MOST_CLASSES])])
    generator, vectors = np.random.default_rng(subject.seed), subject.embeddings.tensor()
    return {
        subject.names[c]: vectors[generator.permutation(subject.members[c])[:size]]
        for c in sorted(codes[:_MOST_CLASSES])
    }


def energy_curves(subject: Subject) -> dict[str, Any] | None:
    if not (samples := _samples(subject)):
        return None
    size, dim = next(iter(samples.values())).shape
    curves, gaussian = (
        {name: cumulative_energy(points) for name, points in samples.items()},
        _gaussian(size, dim, subject.seed),
    )
    return {
        "images_each": size,
        "dimensions": {name: _needed(curve) for name, curve in curves.items()},
        "gaussian_dimensions": _needed(gaussian),
        "curves": {name: curve.round(4).tolist() for name, curve in curves.items()},
        "gaussian_curve": gaussian.round(4).tolist(),
    }


def examine(subject: Subject) -> Finding:
    if not (details := energy_curves(subject)):
        return too_little(f"a class of {LEAST} images")
    size, full = details["images_each"], details["gaussian_dimensions"]
    ratios = [needed / full for needed in details["dimensions"].values()]
    # The range covers the classes, and four fifths of each against a Gaussian of that size.
    fewer = size * 4 // 5
    reduced = _needed(_gaussian(fewer, subject.vectors.shape[1], subject.seed))
    again = [
        _needed(cumulative_energy(part)) / reduced
        for points in _samples(subject).values()
        for part in (points[:fewer], points[-fewer:])
    ]
    ratio, (low, high) = float(np.median(ratios)), np.quantile(ratios + again, [0.025, 0.975]).tolist()
    figure = Estimate("Dimensions for 90% of a class's energy", ratio * full, low * full, high * full, share=False)
    control = Estimate("For Gaussian points", full, full, full, share=False)
    reason = f"90% of a class's energy lies in {figure} dimensions; {size:,} Gaussian points need {full}."
    return Finding(
        verdict_of(ratio < 0.5 and high < 0.75, ratio > 0.75 and low > 0.5), reason, figure, control, details=details
    )
