"""Samples of data that is too large to use whole."""

from bisect import bisect_right

import numpy as np

from fsl_core.base.errors import UserError
from fsl_core.base.notices import Notice, Remedy, info
from fsl_core.data.dataset import Dataset
from fsl_core.specs.episode import MOST_SUPPORT

MOST_LABELLED = 3000  # in an assessment: the work grows with its cube, and here takes about as long as encoding them
MOST_UNLABELLED = 2000  # that a classifier learns from and keeps: 3.6 MB with the two default encoders
_LEAST_ASSESSED = 2  # of a class: one to learn from, and one to test on
_LEAST_EACH = 20  # five shots and fifteen queries


def rows_by_class(codes: np.ndarray, classes: int) -> list[np.ndarray]:
    """The rows of each class, from `codes` [item]. A code of -1 is in none."""
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.searchsorted(codes[order], np.arange(classes)))[1:]


def capped_rows(
    classes: list[np.ndarray],
    most: int,
    generator: np.random.Generator,
    *,
    least_each: int = _LEAST_EACH,
    consecutive: bool = False,
) -> np.ndarray:
    """At most `most` of the rows in `classes`, sorted. Small classes stay whole, and the others get an equal share.

    Random classes are left out before any is cut below `least_each`. With `consecutive`, a class that is cut keeps
    one stretch of its rows.
    """
    sizes = np.array([len(rows) for rows in classes], dtype=np.int64)
    needed = np.minimum(sizes, min(least_each, most))
    kept = np.arange(len(classes))
    if needed.sum() > most:
        shuffled = generator.permutation(len(classes))
        kept = shuffled[needed[shuffled].cumsum() <= most]
    share = bisect_right(range(1, most + 1), most, key=lambda each: np.minimum(sizes[kept], each).sum())

    chosen = [np.empty(0, dtype=np.int64)]
    for rows in (classes[code] for code in kept):
        if consecutive:
            start = generator.integers(max(len(rows) - share, 0) + 1)
            chosen.append(rows[start : start + share])
        else:
            chosen.append(generator.permutation(rows)[:share])
    return np.sort(np.concatenate(chosen))


def check_classes(dataset: Dataset, label: str) -> None:
    """Refuse more classes than one classifier can hold."""
    most = MOST_SUPPORT // _LEAST_ASSESSED
    if (classes := len(dataset.counts(label))) > most:
        raise UserError(
            f"'{label}' has {classes:,} classes, and an assessment takes up to {most:,}.",
            Remedy("Choose another labelling", {"label": None}),
            Remedy("Keep fewer classes", {"where": None}),
        )


def sampled(dataset: Dataset, label: str, seed: int) -> tuple[Dataset, list[Notice]]:
    """The items that an assessment and the check of labels use, and notices of what was left out.

    Which labelled items are drawn does not depend on the unlabelled ones.
    """
    names, codes = dataset.codes(label)
    generator = np.random.default_rng(seed)
    classes = rows_by_class(codes, len(names))
    every_class = sum(min(len(rows), _LEAST_ASSESSED) for rows in classes)
    most = max(MOST_LABELLED, min(every_class, MOST_SUPPORT))
    labelled = capped_rows(classes, most, generator, least_each=_LEAST_ASSESSED)
    unlabelled = capped_rows([np.flatnonzero(codes < 0)], MOST_UNLABELLED, generator)

    notices = []
    if len(labelled) < (total := (codes >= 0).sum()):
        text = (
            f"The figures and the classifier use {len(labelled):,} of the {total:,} labelled images, at "
            f"most {np.bincount(codes[labelled]).max():,} of a class."
        )
        notices.append(info("sampled", text))
    if len(unlabelled) < (total := (codes < 0).sum()):
        text = f"It learns from {len(unlabelled):,} of the {total:,} unlabelled images."
        notices.append(info("sampled-unlabelled", text))
    return dataset.take(np.union1d(labelled, unlabelled)) if notices else dataset, notices
