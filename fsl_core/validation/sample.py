"""Which images an assessment uses. Its classifier is fitted on the same ones, so the figure is that classifier's."""

import numpy as np

from fsl_core.base.errors import UserError
from fsl_core.data.dataset import Dataset
from fsl_core.methods.featurizer import MOST_UNLABELLED
from fsl_core.specs.episode import MOST_SUPPORT
from fsl_core.validation.episodes.sampling import rows_by_class

MOST_LABELLED = 3000  # the work grows with the cube of this, and here takes about as long as encoding them
_LEAST_EACH = 2  # one to learn from, and one to test on


def check_classes(dataset: Dataset, label: str) -> None:
    """Refuse more classes than one classifier can hold."""
    if (classes := len(dataset.counts(label))) * _LEAST_EACH > MOST_SUPPORT:
        raise UserError(
            f"'{label}' has {classes:,} classes, and an assessment takes up to {MOST_SUPPORT // _LEAST_EACH:,}. "
            "Choose another labelling, or fewer classes with --where."
        )


def sampled(dataset: Dataset, label: str, seed: int) -> tuple[Dataset, list[str]]:
    """The data, or a sample that cuts the largest classes first; and what was left out."""
    names, codes = dataset.codes(label)
    generator = np.random.default_rng(seed)
    classes, unlabelled = rows_by_class(codes, len(names)), np.flatnonzero(codes < 0)
    each = _largest_share(np.array([len(rows) for rows in classes]))
    labelled = np.concatenate([generator.permutation(rows)[:each] for rows in classes])
    beside = generator.permutation(unlabelled)[:MOST_UNLABELLED]

    notes = []
    if len(labelled) < (codes >= 0).sum():
        notes.append(
            f"The figures and the classifier use {len(labelled):,} of the {(codes >= 0).sum():,} labelled images, at "
            f"most {each:,} of a class."
        )
    if len(beside) < len(unlabelled):
        notes.append(f"It learns from {len(beside):,} of the {len(unlabelled):,} unlabelled images.")
    return dataset.take(np.sort(np.concatenate([labelled, beside]))) if notes else dataset, notes


def _largest_share(sizes: np.ndarray) -> int:
    """The most images of a class that keep the total within the limit."""
    shares = np.arange(_LEAST_EACH, MOST_LABELLED + 1)
    totals = np.minimum(sizes, shares[:, None]).sum(1)
    return int(shares[totals <= MOST_LABELLED].max(initial=_LEAST_EACH))
