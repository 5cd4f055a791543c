"""The accuracy across a confound's values or across sites: held-out answers, weighted so that neither helps."""

import numpy as np

from fsl_core.studies.assess.accuracy import Accuracy, Curves, Measured
from fsl_core.studies.assess.evidence import correlation_within, effective_count
from fsl_core.validation.balancing import weights_across
from fsl_core.validation.cross_validation import HeldOut
from fsl_core.validation.plan import TrialPlan

_FOLD_DEPENDENCE = 2.0  # answers share their support, and more so in unusual cells, which few objects teach


def across_confound(plan: TrialPlan, answers: HeldOut, name: str, variance: float) -> Accuracy | None:
    """The accuracy if the confound's values came equally often in every class, or None if too few classes can show it.

    `variance` is that of `weighted_accuracy`.
    """
    rows, right = answers.by_image(answers.scores.argmax(1) == plan.codes[answers.rows])
    if (weights := weights_across(plan, rows, name)) is None:
        return None
    kept = weights > 0
    return weighted_accuracy(plan, rows[kept], right[kept], weights[kept], variance)


def weighted_accuracy(
    plan: TrialPlan, rows: np.ndarray, right: np.ndarray, weights: np.ndarray, variance: float = 0.0
) -> Accuracy:
    """The balanced accuracy of `right` [row], where `weights` [row] count within a class.

    `variance` is further doubt, on the arcsine scale, where n trials have 1 / 4n. No gain is claimed for the labels
    that the folds left out, since the learning curve is an ordinary test's. An untested class is put at chance.
    """
    codes, groups, ways = plan.codes[rows], plan.groups[rows], len(plan.classes)
    weights = weights / np.bincount(codes, weights)[codes]
    correlation = correlation_within(right, codes, groups)

    def trials_of(chosen: np.ndarray, dependence: float) -> float:
        return 1 / (dependence / effective_count(weights[chosen], groups[chosen], correlation) + 4 * variance)

    tested = np.bincount(codes, minlength=ways) > 0
    recalls = np.where(tested, np.bincount(codes, weights * right, ways).clip(0, 1), np.nan)
    trials = np.array([trials_of(codes == code, 1.0) if tested[code] else 0.0 for code in range(ways)])
    anchor = Measured(float(np.log(plan.objects[tested]).mean()), float(recalls[tested].mean()), 0.0)
    curves = Curves.fit(anchor, trials_of(codes >= 0, _FOLD_DEPENDENCE), (), 1 / ways, plan.seed)
    return Accuracy(plan, recalls, trials, curves, (), 1 / ways)
