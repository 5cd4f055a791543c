"""Turn what a program holds into a Dataset."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import torch.utils.data
from PIL import Image

from fsl_core.base.errors import UserError, listing
from fsl_core.base.progress import Progress
from fsl_core.data.cells import clean
from fsl_core.data.dataset import Dataset
from fsl_core.data.inference.layouts.folders import class_folders
from fsl_core.data.inference.layouts.layout import Layout
from fsl_core.data.memory.arrays import held_array
from fsl_core.data.memory.frames import held_frame, held_hub_set
from fsl_core.data.memory.held import EXPECTED, Held, Labellings, as_array, class_texts, is_vector
from fsl_core.data.memory.sources import Listed, copied
from fsl_core.data.memory.torch_sets import held_torch_set
from fsl_core.data.outsized import without_outsized
from fsl_core.data.vectors import checked_vectors

LAYOUT = "held in memory"


def open_held(
    data: object, labels: Any, keep_values: bool, read: Callable[[Layout], Dataset], progress: Progress
) -> Dataset:
    """`labels` is a labelling, several by name, or a column's name. `read` checks the images of a layout.

    With `keep_values`, arrays are measurements for an intensity range, whatever their own range suggests.
    """
    if isinstance(data, pd.DataFrame) and isinstance(labels, int | str):
        labels = clean(labels)
    _check_order(data, labels)
    given = _given(labels)
    held = _held(data, {labels: []} if isinstance(labels, str) else given, next(map(len, given.values()), None))
    rest = iter(held.items)
    try:
        first = next(rest)
    except StopIteration:
        raise UserError(f"There is nothing in {held.name}. Give at least one image or vector.") from None
    items = chain([first], rest)
    if is_vector(first) or (isinstance(first, np.ndarray) and first.ndim == 1):
        matrix = _matrix(held.items if isinstance(held.items, np.ndarray) else list(items), held.name)
        vectors = replace(checked_vectors(matrix, held.ids, held.name), dimensions=held.dimensions)
        columns = _columns(held, given, labels, len(matrix))
        labellings = {name: np.array(classes, dtype=object) for name, classes in columns.items()}
        dataset = without_outsized(Dataset(held.name, vectors, labellings, layout=LAYOUT, account=held.account))
    else:
        layout, ids = _layout(first, items, held, keep_values, progress)
        columns = _columns(held, given, labels, len(ids))
        by_id = {name: dict(zip(ids, classes, strict=True)) for name, classes in columns.items()}
        dataset = read(replace(layout, labels=by_id or layout.labels, account=held.account))
        dataset = dataset if isinstance(layout.source, Listed) else replace(dataset, name=held.name)
    doubts = (*held.warnings, *_minus_one(columns))
    for doubt in doubts:
        warnings.warn(doubt, stacklevel=4)
    return replace(dataset, warnings=(*dataset.warnings, *doubts))


def _check_order(data: object, labels: Any) -> None:
    """Labels go by position, where pandas would match them by their index."""
    for own in labels.values() if isinstance(labels, Mapping) else [labels]:
        if not (isinstance(data, pd.DataFrame | pd.Series) and isinstance(own, pd.DataFrame | pd.Series)):
            continue
        if not own.index.equals(data.index) and set(own.index) == set(data.index):
            raise UserError(
                "The labels have the data's index in another order. Give labels.loc[data.index] to match them by it, "
                "or labels.to_numpy() to match them by position."
            )


def _minus_one(columns: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """scikit-learn marks the unlabelled so. Beside a single other class, it is an SVM's negative one."""
    classes = set(columns.get("label", ())) - {""}
    if "-1" in classes and len(classes) > 2 and all(name.isdigit() for name in classes - {"-1"}):
        yield "The label -1 is taken for a class. If it means unlabelled, give None in its place."


def _held(data: Any, labellings: Labellings, labels: int | None) -> Held:
    if isinstance(data, np.ndarray | torch.Tensor):
        return held_array(data, labels)
    if isinstance(data, Image.Image | bytes):
        return Held("the image", [data])
    if isinstance(data, pd.DataFrame):
        return held_frame(data, labellings)
    if type(data).__module__.startswith("datasets.") and not isinstance(data, Sequence):  # a column is a sequence
        return held_hub_set(data, labellings)
    if isinstance(data, torch.utils.data.Dataset):
        return held_torch_set(data)
    if isinstance(data, torch.utils.data.DataLoader):
        raise UserError("A DataLoader gives batches. Give its data set: loader.dataset.")
    if isinstance(data, Sequence | pd.Series | Iterator):
        return Held("the list", data)
    raise UserError(f"The type {type(data).__name__} cannot be opened as data. Give {EXPECTED}.")


def _given(labels: Any) -> dict[str, list[str]]:
    if labels is None or isinstance(labels, str):
        return {}
    if isinstance(labels, Mapping | pd.DataFrame):
        return {clean(name): class_texts(values) for name, values in labels.items()}
    return {"label": class_texts(labels)}


def _columns(held: Held, given: Labellings, labels: object, count: int) -> dict[str, Sequence[str]]:
    """The labellings, once the items have been read. A column that `labels` names becomes the task, `label`."""
    own = {name: classes for name, classes in held.columns.items() if any(classes)}
    if isinstance(labels, str):
        if labels not in own:
            known = f"Its columns are: {listing(own, 20)}." if own else "Give a list with a class for each item."
            raise UserError(f"There is no column '{labels}' of labels in {held.name}. {known}")
        own = {"label": own.pop(labels)} | {"label_" if name == "label" else name: own[name] for name in own}
    for name, classes in given.items():
        if len(classes) != count:
            raise UserError(f"'{name}' has {len(classes):,} labels for the {count:,} items of {held.name}.")
    return {**given, **{name: classes for name, classes in own.items() if name not in given}}


def _matrix(rows: np.ndarray | list[object], name: str) -> np.ndarray:
    """A copy [row, dim], so that what the program does to its own array changes no result."""
    if isinstance(rows, np.ndarray):
        return rows.copy()
    for number, row in enumerate(rows):
        if not (is_vector(row) and isinstance(row, Sized) and len(row) == len(rows[0])):  # type: ignore[arg-type]
            raise UserError(f"Row {number} of {name} is not a vector as long as the first. Make all rows alike.")
    return np.stack([as_array(row) for row in rows])


def _layout(
    first: object, items: Iterable[Any], held: Held, keep_values: bool, progress: Progress
) -> tuple[Layout, list[str]]:
    """With every item's id. Files are read where they are, and have the classes of their folders."""
    if isinstance(first, str | os.PathLike):
        items = list(items)
        if all(isinstance(item, str | os.PathLike) for item in items):
            listed = Listed(items)
            return class_folders(listed, list(listed.stamps)), listed.ids
    source = copied(items, held.ids, keep_values, progress)
    return Layout(LAYOUT, source, list(source.stamps), {}), list(source.stamps)
