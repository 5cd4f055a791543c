"""A linear probe: how well the task can be read from the embeddings, given all the labels."""

import numpy as np
import torch
from torch import Tensor

from fsl_core.base.errors import UserError
from fsl_core.studies.diagnose.finding import Estimate
from fsl_core.studies.diagnose.groupings import Grouping
from fsl_core.studies.diagnose.sample import LEAST_IMAGES, Sample
from fsl_core.studies.diagnose.score import Score
from fsl_core.validation.intervals import wilson

_IMAGE_FOLDS = LEAST_IMAGES  # so that every class that can fill an episode is in every fold
_MOST_GROUP_FOLDS = 12  # each costs a fit, so further groups share folds
_PENALTY = 0.1  # of the vectors' mean squared norm, as in the `ridge` method


def probe_on_unseen_images(sample: Sample) -> Score:
    """The probe's balanced accuracy, cross-validated over images, or over the sample's groups."""
    # Dealt by hand: StratifiedKFold deals differently, and a seed has to give the figures that records hold.
    generator = np.random.default_rng(sample.seed)
    folds = np.empty(len(sample.codes), dtype=np.int64)
    for rows in sample.members:
        folds[generator.permutation(rows)] = np.arange(len(rows)) % _IMAGE_FOLDS
    if sample.groups is not None:
        # Groups are dealt class by class, so that a class with few of them is still in several folds.
        _, firsts, groups = np.unique(sample.groups, return_index=True, return_inverse=True)
        folds = np.argsort(np.argsort(sample.codes[firsts], kind="stable"))[groups] % _IMAGE_FOLDS
    score = _balanced_accuracy("A linear probe", sample.codes, _held_out_predictions(sample, folds))
    if score is None:
        raise UserError("A diagnosis needs two classes that each occur in several groups. Group by something finer.")
    return score


def probe_on_unseen_groups(sample: Sample, grouping: Grouping) -> Score | None:
    """The same with whole groups held out. None where that leaves fewer than two classes to test."""
    folds = np.where(grouping.codes >= 0, grouping.codes % _MOST_GROUP_FOLDS, -1)
    return _balanced_accuracy("A linear probe on unseen groups", sample.codes, _held_out_predictions(sample, folds))


def _held_out_predictions(sample: Sample, folds: np.ndarray) -> np.ndarray:
    """Each image's class by a fit on the other folds; -1 if its fold is -1, or the other folds lack its class."""
    centred = sample.embeddings.tensor()
    centred = centred - centred.mean(0)
    typical_norm = float(centred.square().sum(1).mean().sqrt())
    vectors = centred / (typical_norm or 1.0)
    predictions = np.full(len(folds), -1)
    for fold in np.unique(folds[folds >= 0]):
        train = (folds != fold) & (folds >= 0)
        if sample.groups is not None:
            train &= ~np.isin(sample.groups, sample.groups[folds == fold])
        seen = np.unique(sample.codes[train])
        test = (folds == fold) & np.isin(sample.codes, seen)
        if len(seen) < 2 or not test.any():
            continue
        predictions[test] = _balanced_ridge(vectors[train], sample.codes[train], vectors[test])
    return predictions


def _balanced_ridge(known: Tensor, codes: np.ndarray, asked: Tensor) -> np.ndarray:
    """The classes of `asked` [image, dim], as scikit-learn's RidgeClassifier gives them with balanced class weights.

    Importing that would make a diagnosis a tenth slower.
    """
    classes, own, sizes = np.unique(codes, return_inverse=True, return_counts=True)
    weights = torch.from_numpy(sizes.mean() / sizes[own]).to(known)[:, None]  # [image, 1], with a mean of 1
    centre = (weights * known).mean(0)
    inputs = (known - centre) * weights.sqrt()
    targets = (torch.eye(len(classes))[own].to(known) - 1 / len(classes)) * weights.sqrt()  # [image, class]
    if len(inputs) < inputs.shape[1]:  # the smaller of the two equivalent systems
        coefficients = inputs.T @ _solve_penalised(inputs @ inputs.T, targets)
    else:
        coefficients = _solve_penalised(inputs.T @ inputs, inputs.T @ targets)
    return np.asarray(classes[((asked - centre) @ coefficients).argmax(1).cpu().numpy()])


def _solve_penalised(gram: Tensor, right: Tensor) -> Tensor:
    return torch.cholesky_solve(right, torch.linalg.cholesky(gram + _PENALTY * torch.eye(len(gram)).to(gram)))


def _balanced_accuracy(name: str, codes: np.ndarray, predictions: np.ndarray) -> Score | None:
    tested = predictions >= 0
    classes, own, sizes = np.unique(codes[tested], return_inverse=True, return_counts=True)
    if len(classes) < 2:
        return None
    recalls = np.bincount(own, predictions[tested] == codes[tested]) / sizes
    accuracy = float(recalls.mean())
    # A mean of recalls varies as much as a plain share of this many trials would.
    trials = float(len(classes) ** 2 / (1 / sizes).sum())
    return Score(Estimate(name, accuracy, *wilson(accuracy, trials)), chance=1 / len(classes))
