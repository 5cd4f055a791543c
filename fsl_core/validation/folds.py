"""Divide a plan's items into folds that keep each group whole, and leave every class some support."""

import numpy as np

from fsl_core.validation.plan import TrialPlan


def group_folds(plan: TrialPlan, most: int, generator: np.random.Generator | None = None) -> list[np.ndarray]:
    """What each of up to `most` folds leaves out, as a mask [item]. A group that must teach is in none.

    The rarest class's groups are dealt first, each to a fold that has fewest of that class. scikit-learn's
    StratifiedGroupKFold balances images, not objects, and can put all of a small class into one fold.
    Without a generator the groups are dealt in their order, and the first of equal folds is taken.
    """
    if not plan.may_test.any():
        return []
    objects = plan.objects
    count = int(min(plan.take(plan.may_test).objects.max(), most))
    groups, codes = np.unique(np.column_stack([plan.groups, plan.codes]), axis=0).T
    holds = np.split(codes, np.flatnonzero(np.diff(groups)) + 1)  # each group's classes
    rarest = np.array([classes[objects[classes].argmin()] for classes in holds])  # [group]
    order = generator.permutation(len(holds)) if generator else np.arange(len(holds))
    order = order[np.isin(order, plan.groups[plan.may_test])]

    dealt = np.zeros((count, len(objects)), dtype=np.int64)  # [fold, class]: groups left out
    totals, fold_of = np.zeros(count, dtype=np.int64), np.full(len(holds), -1)
    for group in order[np.argsort(objects[rarest[order]], kind="stable")]:
        leaves_support = (dealt[:, holds[group]] + 1 < objects[holds[group]]).all(1)
        if leaves_support.any():
            tie_break = totals if generator else np.arange(count)
            fold = np.lexsort((tie_break, dealt[:, rarest[group]], ~leaves_support))[0]
            fold_of[group] = fold
            dealt[fold, holds[group]] += 1
            totals[fold] += len(holds[group])
    return [fold_of[plan.groups] == fold for fold in np.unique(fold_of[fold_of >= 0])]
