"""A linear probe: how well the task can be read from the embeddings, given all the labels."""

import warnings

import numpy as np

from fsl_core.diagnostics.finding import Estimate
from fsl_core.diagnostics.groupings import Grouping
from fsl_core.diagnostics.sample import LEAST_IMAGES, Sample
from fsl_core.diagnostics.score import Score
from fsl_core.errors import UserError
from fsl_core.evaluation.intervals import wilson

_IMAGE_FOLDS = LEAST_IMAGES  # so that every class that can fill an episode is in every fold
_MOST_GROUP_FOLDS = 12  # each costs a fit, so further groups share folds
_PENALTY = 0.1  # of the vectors' mean squared norm, as in the `ridge` method


def probe_on_unseen_images(sample: Sample) -> Score:
    """The probe's balanced accuracy, cross-validated over images, or over the data's default groups."""
    # Dealt by hand: StratifiedKFold deals differently, and a seed has to give the figures that records hold.
    generator = np.random.default_rng(sample.seed)
    folds = np.empty(len(sample.codes), dtype=np.int64)
    for rows in sample.members:
        folds[generator.permutation(rows)] = np.arange(len(rows)) % _IMAGE_FOLDS
    if (groups := sample.dataset.groups(sample.label)) is not None:
        folds = groups % _IMAGE_FOLDS
    score = _balanced_accuracy("A linear probe", sample.codes, _held_out_predictions(sample, folds))
    if score is None:
        raise UserError(f"A diagnosis needs two classes that each occur in several groups of '{sample.dataset.group}'.")
    return score


def probe_on_unseen_groups(sample: Sample, grouping: Grouping) -> Score | None:
    """The same with whole groups held out. None where that leaves fewer than two classes to test."""
    folds = np.where(grouping.codes >= 0, grouping.codes % _MOST_GROUP_FOLDS, -1)
    return _balanced_accuracy("A linear probe on unseen groups", sample.codes, _held_out_predictions(sample, folds))


def _held_out_predictions(sample: Sample, folds: np.ndarray) -> np.ndarray:
    """Each image's class by a fit on the other folds; -1 if its fold is -1, or the other folds lack its class."""
    from sklearn.linear_model import RidgeClassifier  # slow to import, and reading a diagnosis does not need it

    centred = sample.vectors - sample.vectors.mean(0)
    typical_norm = np.sqrt(np.square(centred).sum(1).mean())
    vectors = centred / (typical_norm or 1.0)
    predictions = np.full(len(folds), -1)
    for fold in np.unique(folds[folds >= 0]):
        train = (folds != fold) & (folds >= 0)
        seen = np.unique(sample.codes[train])
        test = (folds == fold) & np.isin(sample.codes, seen)
        if len(seen) < 2 or not test.any():
            continue
        probe = RidgeClassifier(alpha=_PENALTY, class_weight="balanced")
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # many tiny classes look like regression
            probe.fit(vectors[train], sample.codes[train])
        predictions[test] = probe.predict(vectors[test])
    return predictions


def _balanced_accuracy(name: str, codes: np.ndarray, predictions: np.ndarray) -> Score | None:
    from sklearn.metrics import recall_score

    tested = predictions >= 0
    classes, sizes = np.unique(codes[tested], return_counts=True)
    if len(classes) < 2:
        return None
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # as in the fit
        accuracy = float(recall_score(codes[tested], predictions[tested], labels=classes, average="macro"))
    # A mean of recalls varies as much as a plain share of this many trials would.
    trials = float(len(classes) ** 2 / (1 / sizes).sum())
    return Score(Estimate(name, accuracy, *wilson(accuracy, trials)), chance=1 / len(classes))
