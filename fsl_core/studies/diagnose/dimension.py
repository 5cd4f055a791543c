"""The singular-value energy of each class, against as many isotropic Gaussian points."""

import numpy as np
import torch

from fsl_core.base.errors import listing
from fsl_core.geometry.spectra import cumulative_energy
from fsl_core.studies.diagnose.finding import Details, Estimate, Finding, too_little, verdict_of
from fsl_core.studies.diagnose.measurements import Measurements
from fsl_core.studies.diagnose.sample import Sample

HYPOTHESIS = "The classes are low-dimensional, so a centroid is the wrong shape for them."
LEAST_EACH = 10  # fewer images span too few dimensions to differ from Gaussian points
MOST_CLASSES = 12  # about as many curves as can be told apart
_MOST_EACH = 1000  # bounds the time of the eigendecompositions
_ENERGY = 0.9  # the share that counts as nearly all of a class's spread
_DECIMALS = 4  # of a stored curve: finer than any chart shows
# Ratios to the dimensions that Gaussian points need. The gap between them keeps a borderline case inconclusive.
_LOW_RATIO = 0.5
_HIGH_RATIO = 0.75


def energy_curves(sample: Sample) -> Details | None:
    """The cumulative energy of the largest classes and of Gaussian points. None if every class is too small."""
    classes = _largest_classes(sample)
    if not classes:
        return None
    size = min(map(len, classes.values()))
    curves = {name: cumulative_energy(points) for name, points in classes.items()}
    gaussian = _gaussian_curve(sample, size)
    return Details(
        images_each=size,
        dimensions={name: _dimensions_needed(curve) for name, curve in curves.items()},
        gaussian_dimensions=_dimensions_needed(gaussian),
        curves={name: curve.round(_DECIMALS).tolist() for name, curve in curves.items()},
        gaussian_curve=gaussian.round(_DECIMALS).tolist(),
        left_out=_left_out(sample),
    )


def examine(measured: Measurements) -> Finding:
    """Supported where the median class needs under half of the dimensions that Gaussian points do."""
    sample = measured.sample
    details = energy_curves(sample)
    if details is None:
        return too_little(f"a class of {LEAST_EACH} images")
    gaussian = details.gaussian_dimensions
    ratios = [needed / gaussian for needed in details.dimensions.values()]
    ratio = float(np.median(ratios))
    low, high = np.quantile(ratios + _ratios_of_parts(sample, details.images_each), [0.025, 0.975]).tolist()

    name = f"Dimensions for {_ENERGY:.0%} of a class's energy"
    figure = Estimate(name, ratio * gaussian, low * gaussian, high * gaussian, share=False)
    control = Estimate("For Gaussian points", gaussian, gaussian, gaussian, share=False)
    verdict = verdict_of(
        supported=ratio < _LOW_RATIO and high < _HIGH_RATIO, refuted=ratio > _HIGH_RATIO and low > _LOW_RATIO
    )
    reason = (
        f"{_ENERGY:.0%} of a class's variation (energy) lies along {figure} directions. "
        f"{details.images_each:,} random (Gaussian) points need {gaussian}."
    )
    return Finding(verdict, reason, figure, control, details=details)


def _by_size(sample: Sample) -> list[np.ndarray]:
    """The codes of the classes that get a curve, of the others that are large enough, and of the small ones."""
    sizes = sample.plan.sizes
    eligible = int((sizes >= LEAST_EACH).sum())
    return np.split(np.argsort(-sizes, kind="stable"), [min(eligible, MOST_CLASSES), eligible])


def _largest_classes(sample: Sample) -> dict[str, torch.Tensor]:
    """Equally many vectors [image, dim] of each of the largest classes, since a curve depends on their number."""
    chosen, _, _ = _by_size(sample)
    size = sample.plan.sizes[chosen].min(initial=_MOST_EACH)
    generator = np.random.default_rng(sample.seed)
    vectors = sample.embeddings.tensor()
    names, members = sample.plan.classes, sample.plan.members
    return {names[code]: vectors[generator.permutation(members[code])[:size]] for code in np.sort(chosen)}


def _left_out(sample: Sample) -> list[str]:
    def named(codes: np.ndarray) -> str:
        return listing(f"{sample.plan.classes[code]} ({sample.plan.sizes[code]:,})" for code in codes)

    _, surplus, small = _by_size(sample)
    left_out = sample.left_out()
    if len(surplus):
        left_out.append(f"Left out, past the {MOST_CLASSES} largest classes: {named(surplus)}.")
    if len(small):
        left_out.append(f"Left out, with fewer than {LEAST_EACH} images: {named(small)}.")
    return left_out


def _ratios_of_parts(sample: Sample, images_each: int) -> list[float]:
    """The ratio for the first and the last four fifths of each class, which shows how it depends on the images."""
    size = images_each * 4 // 5
    gaussian = _dimensions_needed(_gaussian_curve(sample, size))
    parts = [part for points in _largest_classes(sample).values() for part in (points[:size], points[-size:])]
    return [_dimensions_needed(cumulative_energy(part)) / gaussian for part in parts]


def _gaussian_curve(sample: Sample, count: int) -> np.ndarray:
    generator = torch.Generator().manual_seed(sample.seed % 2**64)
    return cumulative_energy(torch.randn(count, sample.vectors.shape[1], generator=generator))


def _dimensions_needed(curve: np.ndarray) -> int:
    return int(np.searchsorted(curve, _ENERGY)) + 1
