"""The data's own test split, which no classifier learns from and no episode is drawn from."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from fsl_core.base.errors import UserError, counted
from fsl_core.base.notices import Notice, Remedy, info
from fsl_core.data.dataset import Dataset
from fsl_core.data.label_sources import without_guesses
from fsl_core.data.selection import given_split
from fsl_core.data.split_names import split_in

_POOL = Remedy("Pool the test split with the rest", {"no_guess": "test"})


def in_test_split(dataset: Dataset, label: str) -> np.ndarray:
    """Whether [item] it is held out. Validation images are not, since cross-validation takes their place.

    A split is no test of the task if the other images lack most of its classes, as in few-shot benchmarks and MVTec.
    """
    is_test = _named_test(dataset, label)
    taught, tested = _classes(dataset, label, ~is_test), _classes(dataset, label, is_test)
    return is_test & (len(taught) > 1 and 2 * len(taught & tested) >= len(tested))


def without_test(dataset: Dataset, label: str) -> tuple[Dataset, tuple[Notice, ...]]:
    """The items that may teach and be cross-validated, and a notice of what became of a test split."""
    if (held_out := in_test_split(dataset, label)).any():
        text = (
            f"The data's test split, {counted(int(held_out.sum()), 'image')}, is held out: nothing is learned from it."
        )
        return dataset.take(np.flatnonzero(~held_out)), (info("test-left-out", text, _POOL),)
    is_test = _named_test(dataset, label)
    if _classes(dataset, label, is_test) & _classes(dataset, label, ~is_test):
        text = "The test split is pooled with the other images, which have too few classes to learn the task from."
        return dataset, (info("test-pooled", text),)
    return dataset, ()


def training_part(dataset: Dataset, label: str) -> tuple[Dataset, tuple[Notice, ...]]:
    """The data with a model's guesses unlabelled and without its test split, and the notices of both."""
    checked, guess_notices = without_guesses(dataset, label)
    training, split_notices = without_test(checked, label)
    return training, (*guess_notices, *split_notices)


@contextmanager
def offering_test_split(dataset: Dataset, label: str) -> Iterator[None]:
    """Add to an error about too little data that the test split was left out, and how to use it."""
    try:
        yield
    except UserError as error:
        if not in_test_split(dataset, label).any():
            raise
        text = f"{error.notice.text} That is without the data's test split."
        raise type(error)(text, *error.notice.remedies, _POOL, code=error.notice.code) from error


def _named_test(dataset: Dataset, label: str) -> np.ndarray:
    """Whether [item] the labelling `split` calls it a test image, unless that split is one of classes."""
    column = next((name for name in dataset.labels if name.casefold() == "split" and name != label), None)
    sides = given_split(dataset, "label") if "label" in dataset.labels else None
    of_classes = sides and sides["test"]
    if column is None or of_classes or "test" in dataset.spec.no_guess:
        return np.zeros(len(dataset), dtype=bool)
    names, codes = dataset.codes(column)
    return np.isin(codes, [code for code, name in enumerate(names) if split_in(name) == "test"])


def _classes(dataset: Dataset, label: str, mask: np.ndarray) -> set[str]:
    return set(dataset.labels[label][mask]) - {""}
