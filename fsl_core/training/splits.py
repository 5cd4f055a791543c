"""Disjoint base, validation and test classes."""

import numpy as np

from fsl_core.base.errors import UserError
from fsl_core.data.dataset import Dataset
from fsl_core.data.selection import given_split
from fsl_core.encoders.networks.checkpoint import ClassSplit

LEAST_CLASSES = 4  # two to learn from, and two to validate on


def training_labelling(dataset: Dataset) -> str:
    """The default labelling if it has enough classes to split, or else the one with the most."""
    usual = dataset.column(None)
    if len(dataset.codes(usual)[0]) >= LEAST_CLASSES:
        return usual
    return max(dataset.labels, key=lambda column: len(dataset.codes(column)[0]))


def split_classes(dataset: Dataset, label: str) -> ClassSplit:
    """Follow the data's own split, or else a fixed seed, so that all training seeds hold out the same classes."""
    given = given_split(dataset, label)
    if given and given["val"]:
        return ClassSplit(tuple(given["train"]), tuple(given["val"]), tuple(given["test"]), "the data's `split`")
    names = given["train"] if given else list(dataset.codes(label)[0])
    if len(names) < LEAST_CLASSES:
        raise UserError(
            f"Training needs two classes to learn from and two others to validate on, and '{label}' has "
            f"{len(names)} to divide. Choose a labelling with more classes, or train on other data."
        )
    shuffled = [names[position] for position in np.random.default_rng(0).permutation(len(names))]
    held = max(round(0.15 * len(names)), 2)
    tested = 0 if given or len(names) < 6 else held
    val, test, train = (
        tuple(sorted(part)) for part in (shuffled[:held], shuffled[held : held + tested], shuffled[held + tested :])
    )
    if given:
        return ClassSplit(
            train, val, tuple(given["test"]), "the data's `split`, with 15% of its train classes for validation"
        )
    reason = ", because the data's `split` does not divide classes" if "split" in dataset.labels else ""
    return ClassSplit(train, val, test, f"a seeded 70/15/15 split of the classes{reason}")
