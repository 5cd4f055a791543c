"""ProtoNet inside each group, against a probe that is tested on groups it has not seen."""

import numpy as np

from fsl_core.geometry.margin import Margin
from fsl_core.studies.diagnose.finding import REFUTED, Details, Finding, too_little, verdict_of
from fsl_core.studies.diagnose.groupings import Grouping
from fsl_core.studies.diagnose.measurements import Measurements
from fsl_core.studies.diagnose.sample import LEAST_IMAGES
from fsl_core.studies.diagnose.separation import Separation

HYPOTHESIS = "The features work inside each group, but not across groups."
_MOST_FOLDS = 12  # bounds the time, so further groups share folds


def examine(measured: Measurements, grouping: Grouping) -> Finding:
    """Supported where skill is good inside groups, and under half of it carries over to unseen ones.

    The SVM is reported and does not decide, since fewer points than dimensions always separate.
    """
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

    separation = measured.separation
    reason = (
        f"{scores} On {' against '.join(separation.classes)}, a linear SVM {_in_words(separation.svm)}; "
        f"on Gaussian points with random labels it {_in_words(separation.control)}."
    )
    return Finding(verdict, reason, across.estimate, control, details=_details(separation))


def _in_words(svm: Margin) -> str:
    if svm.width:
        return f"separates all with a margin of {svm.width:.3g}"
    return f"cannot separate them ({svm.accuracy:.1%})"


def _details(separation: Separation) -> Details:
    return Details(
        classes=separation.classes,
        svm_accuracy=separation.svm.accuracy,
        margin=separation.svm.width,
        control_accuracy=separation.control.accuracy,
        control_margin=separation.control.width,
    )
