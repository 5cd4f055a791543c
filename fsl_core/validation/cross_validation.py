"""Fit a method on some of a plan's items, and score the others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fsl_core.base.progress import Progress, silent
from fsl_core.methods.batching import answers_in_chunks
from fsl_core.methods.episodes import Pool, Queries, Support
from fsl_core.methods.method import Method
from fsl_core.specs.episode import padded
from fsl_core.validation.plan import TrialPlan


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Scores of images whose group was not in the support. An image has a row for each fold that left it out."""

    rows: np.ndarray  # [answer]: of the plan
    scores: np.ndarray  # [answer, way]
    folds: np.ndarray  # [answer]: the fold that gave it

    def by_image(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows [image] that were asked about, and the mean [image, ...] of `values` [answer, ...] for each."""
        rows, positions, counts = np.unique(self.rows, return_inverse=True, return_counts=True)
        totals = np.zeros((len(rows), *values.shape[1:]))
        np.add.at(totals, positions, values)
        return rows, (totals.T / counts).T


@dataclass(frozen=True, eq=False)
class Learner:
    """A bound method with the plan's items, which it can be fitted on in any part."""

    method: Method
    plan: TrialPlan
    as_support: Pool
    as_queries: Pool
    """The same pool, unless a support has features that a new image lacks, such as those from within its masks."""

    def support(self, masks: Sequence[np.ndarray]) -> Support:
        """An episode for each mask [item]."""
        episodes = [[rows[mask[rows]] for rows in self.plan.members] for mask in masks]
        shots = max(len(rows) for classes in episodes for rows in classes)
        support = Support.on(self.as_support, np.stack([padded(classes, shots) for classes in episodes]))
        return support.named(self.plan.classes, np.tile(np.arange(support.ways), (len(masks), 1)))

    def scores(self, masks: Sequence[np.ndarray], asked: list[np.ndarray]) -> Iterator[np.ndarray]:
        """For each mask [item] of support, the scores [query, way] of the rows that it is asked about."""
        chunks = answers_in_chunks(self.method, self.support(masks), Queries.on(self.as_queries, padded(asked)))
        episodes = (scores for chunk in chunks for scores in self.method.scores(chunk.distances).cpu().numpy())
        for scores, rows in zip(episodes, asked, strict=True):
            yield scores[: len(rows)]

    def cross_validate(self, folds: Sequence[np.ndarray], progress: Progress = silent) -> HeldOut:
        """Fit without each of `folds`, which are masks [item], and score what it leaves out and may be tested."""
        asked, scores = [np.flatnonzero(fold & self.plan.may_test) for fold in folds], []
        for fold_scores in self.scores([~fold for fold in folds], asked):
            scores.append(fold_scores)
            progress("Testing on held-out images", len(scores), len(asked))
        fold_of = np.arange(len(asked)).repeat([len(rows) for rows in asked])
        return HeldOut(np.concatenate(asked), np.concatenate(scores), fold_of)
