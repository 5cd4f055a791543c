"""Choose among a dataset's items and labellings."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fsl_core.data.dataset import Dataset, clean
from fsl_core.data.naming import classes_by_rule, excluded
from fsl_core.data.spec import DataSpec
from fsl_core.errors import UserError, listing


def filtered(dataset: Dataset, conditions: Sequence[str]) -> Dataset:
    """Keep the items that meet `COLUMN=VALUE` conditions. Values for one column are alternatives."""
    if not dataset.has_images:  # for images, this is part of understanding their files
        dataset = by_names(dataset, dataset.spec)
    wanted = defaultdict(list)
    for condition in conditions:
        name, equals, value = condition.partition("=")
        if not equals:
            raise UserError(f"The filter '{condition}' has no '='. Write it as COLUMN=VALUE, such as split=test.")
        column = dataset.column(name)
        if clean(value) not in dataset.labels[column]:
            value = re.sub(r"(?<=\d)\.0$", "", value)  # as a table spells it
        if clean(value) not in dataset.labels[column]:
            raise UserError(f"No image has {column}={value}. Its values are: {listing(dataset.counts(column), 20)}.")
        wanted[column].append(clean(value))
    if not wanted:
        return dataset
    keep = np.all([np.isin(dataset.labels[column], values) for column, values in wanted.items()], axis=0)
    if not keep.any():
        raise UserError(f"No image meets all of {listing(conditions)}. Drop one of these filters.")
    return dataset.take(np.flatnonzero(keep))


def by_names(dataset: Dataset, spec: DataSpec) -> Dataset:
    """Apply `exclude` and `from_name` to items that are not files."""
    if not spec.exclude and not spec.from_name:
        return dataset
    left_out, account, warnings = excluded(dataset.ids.tolist(), spec.exclude)
    if len(left_out) == len(dataset):
        raise UserError(f"--exclude {listing(spec.exclude)} leaves nothing. Narrow the pattern.")
    if left_out:
        dataset = dataset.take(np.flatnonzero([id_ not in left_out for id_ in dataset.ids]))
    for rule in spec.from_name:
        column, classes = classes_by_rule(dataset.ids.tolist(), rule)
        others = {own: values for own, values in dataset.labels.items() if own.casefold() != column.casefold()}
        dataset = replace(dataset, labels=others).relabel({column: classes})
    return replace(dataset, parent=None, account=(*dataset.account, *account), warnings=(*dataset.warnings, *warnings))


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
    return min(crossing, key=lambda column: (len(dataset.codes(column)[0]), column == "label"), default=None)
