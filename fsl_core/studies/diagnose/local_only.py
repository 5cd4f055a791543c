"""ProtoNet inside each group, against a probe that is tested on groups it has not seen."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import pdist

from fsl_core.geometry.margin import Margin, hard_margin
from fsl_core.studies.diagnose.finding import REFUTED, Details, Finding, too_little, verdict_of
from fsl_core.studies.diagnose.measurements import Measurements, over_groupings
from fsl_core.studies.diagnose.sample import LEAST_IMAGES, Grouping, Sample

HYPOTHESIS = "The features work inside each group, but not across groups."
_MOST_FOLDS = 12  # bounds the time, so further groups share folds
_MOST_EACH = 750  # the SVM's time grows with the cube of its points
_MOST_PAIRS = 3  # the closest means need not be the hardest pair, so a few are tried


def examine(measured: Measurements) -> Finding:
    """Supported where skill is good inside groups, and under half of it carries over to unseen ones.

    The SVM is reported and does not decide, since fewer points than dimensions always separate.
    """
    finding = over_groupings(_across_groups, measured)
    if finding.figure is None:
        return finding
    classes, svm, control = _separation(measured.sample)
    reason = (
        f"{finding.reason} For the hardest pair, {' and '.join(classes)}, the best flat boundary (a linear SVM) "
        f"{_in_words(svm)}. For random points with random labels, it {_in_words(control)}."
    )
    details = Details(
        classes=classes,
        svm_accuracy=svm.accuracy,
        margin=svm.width,
        control_accuracy=control.accuracy,
        control_margin=control.width,
    )
    return replace(finding, reason=reason, details=details)


def _in_words(svm: Margin) -> str:
    if svm.width:
        return f"separates them all, with a margin of {svm.width:.3g}"
    return f"cannot separate them ({svm.accuracy:.1%})"


def _across_groups(measured: Measurements, grouping: Grouping) -> Finding:
    inside = measured.inside[grouping].mean
    if inside is None:
        across = measured.probe
        if not across.clearly_good:
            return too_little(f"a group with {LEAST_IMAGES} images in each of two classes")
        verdict = REFUTED
        control = measured.protonet.estimate
        scores = f"{across.estimate.name} reaches {across.estimate}."
    else:
        fold_of = np.where(grouping.codes >= 0, grouping.codes % _MOST_FOLDS, -1)
        folds = [fold_of == fold for fold in np.unique(fold_of[fold_of >= 0])]
        across = measured.probe_score("A linear probe on unseen groups", folds) or measured.probe
        verdict = verdict_of(
            supported=inside.clearly_good and across.skill_high < inside.skill / 2,
            refuted=inside.clearly_poor or across.clearly_good,
        )
        control = inside.estimate
        scores = f"{across.estimate.name} reaches {across.estimate}, and ProtoNet inside a group {inside.estimate}."

    return Finding(verdict, scores, across.estimate, control)


@dataclass(frozen=True, eq=False)
class _Pair:
    classes: list[str]
    points: np.ndarray  # [point, dim]
    signs: np.ndarray  # [point]: ±1
    svm: Margin


def _separation(sample: Sample) -> tuple[list[str], Margin, Margin]:
    """The hardest among the three pairs of classes whose means are closest, its hard-margin SVM, and a control.

    The control is an SVM on Gaussian points of the same covariance, with random labels.
    """
    generator = np.random.default_rng(sample.seed)
    pairs = [_fit_pair(sample, first, second, generator) for first, second in _closest_pairs(sample)]
    hardest = min(pairs, key=lambda pair: (pair.svm.accuracy, pair.svm.width or 0))
    gaussian = _gaussian_like(hardest.points, generator)
    control = hard_margin(gaussian, generator.permutation(hardest.signs))
    return hardest.classes, hardest.svm, control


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
