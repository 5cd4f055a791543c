"""Whether a hyperplane separates the hardest pair of classes, beside a Gaussian control."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import pdist

from fsl_core.geometry.margin import Margin, hard_margin
from fsl_core.studies.diagnose.sample import Sample

_MOST_EACH = 750  # the SVM's time grows with the cube of its points
_MOST_PAIRS = 3  # the closest means need not be the hardest pair, so a few are tried


@dataclass(frozen=True)
class Separation:
    """A hard-margin SVM on two classes, and on Gaussian points of the same covariance with random labels."""

    classes: list[str]
    svm: Margin
    control: Margin


@dataclass(frozen=True, eq=False)
class _Pair:
    classes: list[str]
    points: np.ndarray  # [point, dim]
    signs: np.ndarray  # [point]: ±1
    svm: Margin


def separation_of(sample: Sample) -> Separation:
    """The separation of the hardest among the three pairs of classes whose means are closest."""
    generator = np.random.default_rng(sample.seed)
    pairs = [_fit_pair(sample, first, second, generator) for first, second in _closest_pairs(sample)]
    hardest = min(pairs, key=lambda pair: (pair.svm.accuracy, pair.svm.width or 0))
    gaussian = _gaussian_like(hardest.points, generator)
    control = hard_margin(gaussian, generator.permutation(hardest.signs))
    return Separation(hardest.classes, hardest.svm, control)


def _closest_pairs(sample: Sample) -> np.ndarray:
    """Class codes [pair, 2], the closest means first."""
    classes = sample.large_classes
    means = [sample.vectors[sample.plan.members[code]].mean(0) for code in classes]
    pairs = np.transpose(np.triu_indices(len(classes), 1))  # in the order of pdist
    return classes[pairs[pdist(means).argsort()[:_MOST_PAIRS]]]


def _fit_pair(sample: Sample, first: int, second: int, generator: np.random.Generator) -> _Pair:
    positive = generator.permutation(sample.plan.members[first])[:_MOST_EACH]
    negative = generator.permutation(sample.plan.members[second])[:_MOST_EACH]
    points = sample.vectors[np.concatenate([positive, negative])]
    signs = np.repeat([1.0, -1.0], [len(positive), len(negative)])
    return _Pair([sample.plan.classes[first], sample.plan.classes[second]], points, signs, hard_margin(points, signs))


def _gaussian_like(points: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Random mixes of the centred points, which are Gaussian with the same covariance."""
    count = len(points)
    return generator.standard_normal((count, count)) @ (points - points.mean(0)) / np.sqrt(count - 1)
