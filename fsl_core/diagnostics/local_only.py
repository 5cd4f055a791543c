"""A hard-margin SVM against a Gaussian control, and a probe that is tested on groups it has not seen."""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist

from fsl_core.diagnostics.finding import Finding, too_little, verdict_of
from fsl_core.diagnostics.subject import GOOD_SKILL, LEAST_IMAGES, Grouping, Subject
from fsl_core.geometry.margin import hard_margin

HYPOTHESIS = "The features work inside each group, but not across groups."
_MOST_EACH = 750
_MOST_PAIRS = 3
_MOST_FOLDS = 12
_SVM_FIELDS = (("svm_accuracy", "margin"), ("control_accuracy", "control_margin"))


@lru_cache(maxsize=1)
def _separation(subject: Subject) -> dict[str, Any]:
    """The SVM on the worst of the three pairs of classes whose means are closest, and its control."""
    generator = np.random.default_rng(subject.seed)
    classes = [code for code, rows in enumerate(subject.members) if len(rows) >= LEAST_IMAGES]
    gaps = pdist([subject.vectors[subject.members[code]].mean(0) for code in classes])
    tried = []
    for pair in np.transpose(np.triu_indices(len(classes), 1))[gaps.argsort()[:_MOST_PAIRS]]:
        first, second = (generator.permutation(subject.members[classes[n]])[:_MOST_EACH] for n in pair)
        points, signs = subject.vectors[np.r_[first, second]], np.r_[np.ones(len(first)), -np.ones(len(second))]
        tried.append((*hard_margin(points, signs), [subject.names[classes[n]] for n in pair], points, signs))
    accuracy, margin, names, points, signs = min(tried, key=lambda attempt: (attempt[0], attempt[1] or 0))
    # Random mixes of the centred points are Gaussian with the same covariance.
    gaussian = generator.standard_normal((len(points),) * 2) @ (points - points.mean(0)) / np.sqrt(len(points) - 1)
    control = hard_margin(gaussian, generator.permutation(signs))
    return {
        "classes": names,
        "svm_accuracy": accuracy,
        "margin": margin,
        "control_accuracy": control[0],
        "control_margin": control[1],
    }


def _separated(accuracy: float, margin: float | None) -> str:
    return f"separates all with a margin of {margin:.3g}" if margin else f"cannot separate them ({accuracy:.1%})"


def examine(grouping: Grouping) -> Finding:
    subject, inside, svm = grouping.subject, grouping.inside, _separation(grouping.subject)
    folds = np.where(grouping.codes >= 0, grouping.codes % _MOST_FOLDS, -1)
    across = (inside and subject.cross_validate("A linear probe on unseen groups", folds)) or subject.probe
    if inside is None and across.skill("low") < GOOD_SKILL:
        return too_little(f"a group with {LEAST_IMAGES} images in each of two classes")
    local = bool(inside and inside.skill("low") >= GOOD_SKILL and across.skill("high") < inside.skill() / 2)
    nowhere = bool(inside and inside.skill("high") < GOOD_SKILL)
    within = f", and ProtoNet inside a group {inside.estimate}" if inside else ""
    real, control = (_separated(svm[accuracy], svm[margin]) for accuracy, margin in _SVM_FIELDS)
    reason = (
        f"{across.estimate.name} reaches {across.estimate}{within}. On {' against '.join(svm['classes'])}, a linear "
        f"SVM {real}; on Gaussian points with random labels it {control}."
    )
    verdict = verdict_of(local, nowhere or across.skill("low") >= GOOD_SKILL)
    return Finding(verdict, reason, across.estimate, (inside or subject.protonet).estimate, details=dict(svm))
