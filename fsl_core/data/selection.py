"""Choose among a dataset's items and labellings."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fsl_core.base.errors import UserError, listing
from fsl_core.data.cells import clean
from fsl_core.data.dataset import Dataset
from fsl_core.data.split_names import SPLITS


def filtered(dataset: Dataset, conditions: Sequence[str]) -> Dataset:
    """Keep the items that meet `COLUMN=VALUE` conditions. Values for one column are alternatives."""
    wanted = defaultdict(list)
    for condition in conditions:
        name, equals, value = condition.partition("=")
        if not equals:
            raise UserError(f"The filter '{condition}' has no '='. Write it as COLUMN=VALUE, such as split=test.")
        column = dataset.column(name)
        value = dataset.spelt(column, clean(value))
        if value not in dataset.labels[column] and all(
            item.classes.get(column) != value for item in dataset.unreadable
        ):
            raise UserError(f"No image has {column}={value}. Its values are: {listing(dataset.counts(column), 20)}.")
        wanted[column].append(value)
    if not wanted:
        return dataset
    keep = np.all([np.isin(dataset.labels[column], values) for column, values in wanted.items()], axis=0)
    unreadable = tuple(
        item
        for item in dataset.unreadable
        if all(column not in item.classes or item.classes[column] in values for column, values in wanted.items())
    )
    if not keep.any() and not any(item.classes for item in unreadable):
        raise UserError(f"No image meets all of {listing(conditions)}. Drop one of these filters.")
    return replace(dataset.take(np.flatnonzero(keep)), unreadable=unreadable)


def given_split(dataset: Dataset, label: str) -> dict[str, list[str]] | None:
    """The classes on each side of the data's `split`, if no class is on two sides and some are for training."""
    if "split" not in dataset.labels:
        return None
    pairs = set(zip(dataset.labels[label], dataset.labels["split"], strict=True))
    sides = sorted({(name, SPLITS.get(side.lower(), "")) for name, side in pairs if name and side})
    classes = defaultdict(list)
    for name, side in sides:
        classes[side].append(name)
    return classes if len(sides) == len(dict(sides)) and classes["train"] else None


def shuffled_ids(dataset: Dataset, keep: np.ndarray) -> list[str]:
    """The ids where `keep` [item] is true, in a fixed random order, so that a first page shows the data's variety."""
    order = np.random.default_rng(0).permutation(len(dataset))
    return dataset.ids[order[keep[order]]].tolist()


def crossing_labelling(dataset: Dataset, task: str) -> str | None:
    """The coarsest other labelling that has several classes, some of which hold several of the task's."""

    def crosses(column: str) -> bool:
        pairs = np.unique(np.stack([dataset.codes(task)[1], dataset.codes(column)[1]]), axis=1)
        return 1 < len(dataset.codes(column)[0]) < (pairs >= 0).all(0).sum()

    crossing = [column for column in dataset.labels if column not in (task, "split") and crosses(column)]
    named_first = sorted(crossing, key=lambda column: column == "label" or bool(re.fullmatch(r"level\d+", column)))
    return min(named_first, key=lambda column: len(dataset.codes(column)[0]), default=None)
