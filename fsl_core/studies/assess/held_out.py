"""Fit on some labelled objects and ask about the others. The method weighs its views anew in each fit."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fsl_core.base.progress import Progress
from fsl_core.methods.batching import answers_in_chunks
from fsl_core.methods.method import Method
from fsl_core.methods.pool import Pool, Queries
from fsl_core.methods.support import Support
from fsl_core.specs.episode import padded
from fsl_core.validation.folds import group_folds
from fsl_core.validation.plan import TrialPlan
from fsl_core.validation.sample import rows_by_class

# A fit costs the cube of its support, so larger data gets fewer of them. Each entry is (images up to, fits).
_FITS = ((100, 20), (800, 10), (np.inf, 5))
_MOST_FOLDS = 10
_MOST_REPEATS = 5  # other pairings of a few labels; more change the figure by under half a point
_DRAWS = ((400, 8), (np.inf, 2))  # for each point of the learning curve, likewise


@dataclass(frozen=True, eq=False)
class Labelled:
    """The labelled images, as the rows of a pool."""

    pool: Pool
    codes: np.ndarray  # [image]
    groups: np.ndarray  # [image]

    @cached_property
    def plan(self) -> TrialPlan:
        """Without the pool."""
        return TrialPlan.of_codes(self.codes, self.groups)

    @cached_property
    def sizes(self) -> np.ndarray:
        """[class]: its images."""
        return np.bincount(self.codes)

    @cached_property
    def objects(self) -> np.ndarray:
        """[class]: its groups."""
        return self.plan.objects

    @cached_property
    def testable(self) -> np.ndarray:
        """[class]: whether one of its groups can be left out, and every class still have some support."""
        needed = np.isin(self.groups, self.groups[self.objects[self.codes] == 1])  # [image]
        return np.bincount(self.codes[~needed], minlength=len(self.sizes)) > 0

    @property
    def has_repeats(self) -> bool:
        """Whether some group has several images."""
        return len(np.unique(self.groups)) < len(self.groups)

    def recalls(self, rows: np.ndarray, right: np.ndarray) -> np.ndarray:
        """[class]: the mean of `right` over its images among `rows`, or NaN if there are none."""
        asked = np.bincount(self.codes[rows], minlength=len(self.sizes))
        return np.bincount(self.codes[rows], right, len(self.sizes)) / np.where(asked, asked, np.nan)


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Answers about images whose group was not in the support. An image has one for each repeat of the folds."""

    rows: np.ndarray  # [answer]
    scores: np.ndarray  # [answer, way]
    folds: np.ndarray  # [answer]: the fit that gave it
    log_objects: np.ndarray  # [class]: the mean log of how many of its objects were support, when it was asked about

    def right(self, labelled: Labelled) -> np.ndarray:
        """[answer]"""
        return self.scores.argmax(1) == labelled.codes[self.rows]

    def by_image(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows [image] that were asked about, and the mean [image, ...] of `values` [answer, ...] for each."""
        rows, places, counts = np.unique(self.rows, return_inverse=True, return_counts=True)
        totals = np.zeros((len(rows), *values.shape[1:]))
        np.add.at(totals, places, values)
        return rows, (totals.T / counts).T


@dataclass(frozen=True)
class LearningCurvePoint:
    """A point of the learning curve: each class had at most `objects` objects as support."""

    objects: int
    recalls: np.ndarray  # [draw, class], with NaN where a class had no image left to ask about


def cross_validate(method: Method, labelled: Labelled, seed: int, progress: Progress, stage: str) -> HeldOut:
    """Every image that can be left out is asked about equally often."""
    generator, fits = np.random.default_rng(seed), _for_size(_FITS, len(labelled.codes))
    left_out: list[np.ndarray] = []
    for _ in range(_MOST_REPEATS):
        masks = group_folds(labelled.plan, min(fits, _MOST_FOLDS), generator)
        if len(left_out) + len(masks) > fits:
            break
        left_out += masks

    asked = [np.flatnonzero(mask) for mask in left_out]
    scores = []
    for own in _scores(method, labelled, [~mask for mask in left_out], asked):
        scores.append(own)
        progress(stage, len(scores), len(asked))
    rows = np.concatenate(asked)
    kept = np.array([labelled.plan.take(~mask).objects for mask in left_out])
    fit_of = np.arange(len(asked)).repeat([len(own) for own in asked])
    log_objects = labelled.recalls(rows, np.log(kept[fit_of, labelled.codes[rows]]))
    return HeldOut(rows, np.concatenate(scores), fit_of, log_objects)


def learning_curve(method: Method, labelled: Labelled, seed: int, progress: Progress) -> list[LearningCurvePoint]:
    """With 1, 2, 4 and so on objects of a class as support, up to about half of what a typical class has."""
    generator, draws = np.random.default_rng(seed), _for_size(_DRAWS, len(labelled.codes))
    typical = np.exp(np.log(labelled.objects).mean())
    counts = [1 << power for power in range(int(np.log2(1.2 * typical)))]
    rungs: list[LearningCurvePoint] = []
    for count in counts:
        progress("Measuring the learning curve", len(rungs), len(counts))
        supports = [_few_objects(labelled, count, generator) for _ in range(draws)]
        asked = [np.flatnonzero(~np.isin(labelled.groups, labelled.groups[kept])) for kept in supports]
        if not all(map(len, asked)):
            break
        recalls = [
            labelled.recalls(rows, scores.argmax(1) == labelled.codes[rows])
            for rows, scores in zip(asked, _scores(method, labelled, supports, asked), strict=True)
        ]
        rungs.append(LearningCurvePoint(count, np.array(recalls)))
    return rungs


def recall_of_one_object(method: Method, labelled: Labelled, seed: int) -> float:
    """That of a class which is cut to one object while the others keep all theirs, or 0 if none can be cut.

    It stands in for the classes that cannot be tested. The learning curve would flatter them, as it cuts every class.
    """
    generator, draws = np.random.default_rng(seed), _for_size(_FITS, len(labelled.codes))
    supports, asked = [], []
    for code in np.resize(generator.permutation(np.flatnonzero(labelled.testable)), draws):
        own = labelled.codes == code
        left_out = generator.permutation(np.unique(labelled.groups[own]))[1:]
        support = ~np.isin(labelled.groups, left_out)
        if len(np.unique(labelled.codes[support])) == len(labelled.sizes):
            supports.append(support)
            asked.append(np.flatnonzero(own & ~support))
    if not supports:
        return 0.0
    answers = zip(asked, _scores(method, labelled, supports, asked), strict=True)
    return float(np.mean([(scores.argmax(1) == labelled.codes[rows]).mean() for rows, scores in answers]))


def _few_objects(labelled: Labelled, count: int, generator: np.random.Generator) -> np.ndarray:
    """[image]: the images of up to `count` objects of each class. A class keeps one back, unless it has no other."""
    order = generator.permutation(labelled.groups.max() + 1)[labelled.groups]  # [image]: its group's turn
    kept = np.zeros(len(order), dtype=bool)
    for rows in rows_by_class(labelled.codes, len(labelled.sizes)):
        turns = np.unique(order[rows])
        kept[rows] = order[rows] <= turns[max(min(count, len(turns) - 1), 1) - 1]
    return kept


def _scores(
    method: Method, labelled: Labelled, supports: list[np.ndarray], asked: list[np.ndarray]
) -> Iterator[np.ndarray]:
    """[query, way] for each support, which is a mask [image], and the rows that it is asked about."""
    classes = rows_by_class(labelled.codes, len(labelled.sizes))
    kept = [[rows[mask[rows]] for rows in classes] for mask in supports]
    shots = max(len(rows) for support in kept for rows in support)
    support = Support.on(labelled.pool, np.stack([padded(own, shots) for own in kept]))
    chunks = answers_in_chunks(method, support, Queries.on(labelled.pool, padded(asked)))
    episodes = (scores for chunk in chunks for scores in method.scores(chunk.distances).cpu().numpy())
    for scores, rows in zip(episodes, asked, strict=True):
        yield scores[: len(rows)]


def _for_size(table: tuple[tuple[float, int], ...], images: int) -> int:
    return next(count for most, count in table if images <= most)
