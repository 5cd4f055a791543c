"""Split a dataset into a training set and a validation set, by class or else by image."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from fsl_core.base.errors import TooLittleData, UserError
from fsl_core.data.dataset import Dataset
from fsl_core.data.selection import given_split
from fsl_core.encoders.networks.checkpoint import ClassSplit
from fsl_core.training.recipes import LEAST_MEMBERSHIP_SHOTS
from fsl_core.validation.sample import rows_by_class

LEAST_CLASSES = 4  # two to learn from, and two to validate on
_VALIDATION_IMAGES = 3000  # an encoder's are encoded again at every validation
_ROOMY = 30  # validation images of a class: room for 10 shots and 15 queries
_LEAST_TO_VALIDATE = 2  # images of a class: a shot and a query
_LEAST_TO_LEARN = {"tfh": 1, "vfh": 1, "membership": LEAST_MEMBERSHIP_SHOTS + 1}  # images of a class


class Division(NamedTuple):
    """The training set and the validation set, with the classes of each."""

    split: ClassSplit
    train: Dataset
    val: Dataset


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
        return ClassSplit(tuple(given["train"]), tuple(given["val"]), tuple(given["test"]), "the data's 'split'")
    names = given["train"] if given else list(dataset.codes(label)[0])
    if len(names) < LEAST_CLASSES:
        raise TooLittleData(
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
            train, val, tuple(given["test"]), "the data's 'split', with 15% of its train classes for validation"
        )
    reason = ", because the data's 'split' does not divide classes" if "split" in dataset.labels else ""
    return ClassSplit(train, val, test, f"a random split of the classes{reason}")


def divide(dataset: Dataset, label: str, network: str, most_each: int | None) -> Division:
    """Split by class. Where classes are too few or too small, a network on a frozen encoder splits by image."""
    if network == "encoder":
        return _by_class(dataset, label, most_each)
    least = _LEAST_TO_LEARN[network]
    with suppress(UserError):
        division = _by_class(dataset, label, most_each)
        learns = second_largest(division.train.counts(label).values()) >= least
        if learns and second_largest(division.val.counts(label).values()) >= _LEAST_TO_VALIDATE:
            return division
    return _by_image(dataset, label, least, most_each)


def second_largest(sizes: Iterable[int]) -> int:
    """The size of the second largest class, or 0 if there are fewer than two."""
    return sorted([0, 0, *sizes])[-2]


def of_classes(dataset: Dataset, label: str, classes: tuple[str, ...], most_each: int | None) -> Dataset:
    """A seeded sample of each of these classes."""
    return _taken(dataset, [rows[:most_each] for rows in _shuffled(dataset, label, classes)])


def _by_class(dataset: Dataset, label: str, most_each: int | None) -> Division:
    split = split_classes(dataset, label)
    each = max(_VALIDATION_IMAGES // len(split.val), _ROOMY)
    train = of_classes(dataset, label, split.train, most_each)
    return Division(split, train, of_classes(dataset, label, split.val, min(each, most_each or each)))


def _by_image(dataset: Dataset, label: str, least: int, most_each: int | None) -> Division:
    """Each class gives a third of its images to validation. The data's own test classes stay out, if others remain."""
    counts, need = dataset.counts(label), max(least, _LEAST_TO_VALIDATE)
    if second_largest(counts.values()) < need:
        raise TooLittleData(
            f"This training needs two classes of {need} images each, and '{label}' has "
            f"{sum(count >= need for count in counts.values())} of that size. Label more images, or train on other "
            "data."
        )
    test = tuple((given_split(dataset, label) or {}).get("test", ()))
    if second_largest(count for name, count in counts.items() if name not in test) < need:
        test = ()
    classes = tuple(name for name in counts if name not in test)
    members = [rows[:most_each] for rows in _shuffled(dataset, label, classes)]

    divisible = least + _LEAST_TO_VALIDATE
    if second_largest(map(len, members)) < divisible:
        rule = "too few images to hold any out, so validation is on the training images"
        return Division(ClassSplit(classes, classes, test, rule), _taken(dataset, members), _taken(dataset, members))
    held = [max(len(rows) // 3, _LEAST_TO_VALIDATE) if len(rows) >= divisible else 0 for rows in members]
    train = _taken(dataset, [rows[count:] for rows, count in zip(members, held, strict=True)])
    val = _taken(dataset, [rows[:count] for rows, count in zip(members, held, strict=True)])
    rule = "too few classes to hold any out, so validation is on other images of the base classes"
    return Division(ClassSplit(classes, tuple(val.counts(label)), test, rule), train, val)


def _shuffled(dataset: Dataset, label: str, classes: tuple[str, ...]) -> list[np.ndarray]:
    names, codes = dataset.codes(label)
    members = dict(zip(names, rows_by_class(codes, len(names)), strict=True))
    generator = np.random.default_rng(0)
    return [generator.permutation(members[name]) for name in classes]


def _taken(dataset: Dataset, parts: list[np.ndarray]) -> Dataset:
    return dataset.take(np.sort(np.concatenate(parts)))
