"""The folds of an assessment, and its held-out recalls with fewer objects of a class as support."""

from dataclasses import dataclass

import numpy as np

from fsl_core.base.progress import Progress
from fsl_core.validation.cross_validation import HeldOut, Learner
from fsl_core.validation.folds import group_folds
from fsl_core.validation.plan import TrialPlan

# A fit costs the cube of its support, so larger data gets fewer of them. Each entry is (images up to, fits).
_FITS = ((100, 20), (800, 10), (np.inf, 5))
_DRAWS = ((400, 8), (np.inf, 2))  # for each point of the learning curve
_MOST_FOLDS = 10
_MOST_REPEATS = 5  # other pairings of a few labels; more change the figure by under half a point


@dataclass(frozen=True)
class LearningCurvePoint:
    """The recalls when each class had at most `objects` objects as support."""

    objects: int
    recalls: np.ndarray  # [draw, class], with NaN where a class had no image left to ask about


def repeated_folds(plan: TrialPlan, seed: int) -> list[np.ndarray]:
    """What each fold leaves out, [item]. Every item that can be left out is so in each repeat."""
    if plan.has_repeats and not plan.grouped and (mended := _folds_around_strays(plan, seed)):
        return mended
    generator, fits = np.random.default_rng(seed), _for_size(_FITS, len(plan))
    folds: list[np.ndarray] = []
    for _ in range(_MOST_REPEATS):
        repeat = group_folds(plan, min(fits, _MOST_FOLDS), generator)
        if len(folds) + len(repeat) > fits:
            break
        folds += repeat
    return [_with_every_class(plan, fold, generator) for fold in folds]


def _folds_around_strays(plan: TrialPlan, seed: int) -> list[np.ndarray]:
    """The folds that there would be without the few repeats, each of which then follows its object's first shot.

    Dealing all the folds anew would move the figure by chance. There are none if a class would be left without support.
    """
    first_shots = np.unique(plan.groups, return_index=True)[1][plan.groups]
    folds = [fold[first_shots] for fold in repeated_folds(plan.regrouped(None), seed)]
    if any(len(np.unique(plan.codes[~fold])) < len(plan.classes) for fold in folds):
        return []
    return [fold for fold in folds if (fold & plan.may_test).any()]


def _with_every_class(plan: TrialPlan, fold: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """The fold [item], with an object of each class that it lacks and that can spare one.

    A small class is at a disadvantage while it is tested, and the others at an advantage. Both must be counted.
    """
    for code in np.flatnonzero(plan.testable):
        rows = np.flatnonzero((plan.codes == code) & plan.may_test)
        if not fold[rows].any():
            larger = fold | (plan.groups == generator.choice(np.unique(plan.groups[rows])))
            if len(np.unique(plan.codes[~larger])) == len(plan.classes):
                fold = larger
    return fold


def log_objects_as_support(plan: TrialPlan, held_out: HeldOut) -> np.ndarray:
    """[class]: the mean logarithm of how many of its objects were support when it was asked about."""
    left_out = (held_out.rows[held_out.folds == fold] for fold in range(held_out.folds.max() + 1))
    kept = np.array([plan.take(np.delete(np.arange(len(plan)), rows)).objects for rows in left_out])  # [fold, class]
    return plan.recalls(held_out.rows, np.log(kept[held_out.folds, plan.codes[held_out.rows]]))


def learning_curve(learner: Learner, seed: int, progress: Progress) -> list[LearningCurvePoint]:
    """Test with 1, 2, 4 and so on objects of a class as support, up to about half of what a typical class has."""
    plan, generator = learner.plan, np.random.default_rng(seed)
    typical = np.exp(np.log(plan.objects).mean())
    counts = [1 << power for power in range(int(np.log2(1.2 * typical)))]
    if plan.objects.max() <= 2:  # the folds have one object of a class as support already
        return []
    points: list[LearningCurvePoint] = []
    for count in counts:
        progress("Measuring the learning curve", len(points), len(counts))
        supports = [_few_objects(plan, count, generator) for _ in range(_for_size(_DRAWS, len(plan)))]
        asked = [np.flatnonzero(plan.may_test & ~np.isin(plan.groups, plan.groups[support])) for support in supports]
        if not all(map(len, asked)):
            break
        answers = zip(asked, learner.scores(supports, asked), strict=True)
        recalls = [plan.recalls(rows, scores.argmax(1) == plan.codes[rows]) for rows, scores in answers]
        points.append(LearningCurvePoint(count, np.array(recalls)))
    return points


def recall_of_one_object(learner: Learner, seed: int) -> float:
    """The recall of a class that is cut to one object while the others keep all theirs, or 0 if none can be cut.

    It stands in for the classes that cannot be tested. The learning curve would flatter them, as it cuts every class.
    """
    plan, generator = learner.plan, np.random.default_rng(seed)
    supports, asked = [], []
    for code in np.resize(generator.permutation(np.flatnonzero(plan.testable)), _for_size(_FITS, len(plan))):
        in_class = plan.codes == code
        left_out = generator.permutation(np.unique(plan.groups[in_class]))[1:]
        support = ~np.isin(plan.groups, left_out)
        rows = np.flatnonzero(in_class & ~support & plan.may_test)
        if len(rows) and len(np.unique(plan.codes[support])) == len(plan.classes):
            supports.append(support)
            asked.append(rows)
    if not supports:
        return 0.0
    answers = zip(asked, learner.scores(supports, asked), strict=True)
    recalls = [plan.recalls(rows, scores.argmax(1) == plan.codes[rows]) for rows, scores in answers]
    return float(np.nanmean(recalls))


def _few_objects(plan: TrialPlan, count: int, generator: np.random.Generator) -> np.ndarray:
    """[item]: the images of up to `count` objects of each class. A class keeps one back, unless it has no other."""
    order = generator.permutation(plan.groups.max() + 1)[plan.groups]  # [item]: its group's turn
    kept = np.zeros(len(order), dtype=bool)
    for rows in plan.members:
        turns = np.unique(order[rows])
        kept[rows] = order[rows] <= turns[max(min(count, len(turns) - 1), 1) - 1]
    return kept


def _for_size(table: tuple[tuple[float, int], ...], images: int) -> int:
    return next(count for most, count in table if images <= most)
