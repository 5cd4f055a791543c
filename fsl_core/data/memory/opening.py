"""Turn what a program holds into a Dataset."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import torch.utils.data
from PIL import Image

from fsl_core.base.errors import UserError, listing
from fsl_core.base.notices import Notice, warning
from fsl_core.base.progress import Progress
from fsl_core.base.settings import Settings
from fsl_core.data.assembly import image_dataset
from fsl_core.data.cells import clean
from fsl_core.data.dataset import Dataset
from fsl_core.data.inference.layout import Layout, class_folders
from fsl_core.data.memory.frames import held_frame, held_hub_set
from fsl_core.data.memory.held import EXPECTED, Held, Labellings, as_array, class_texts, held_array, is_vector
from fsl_core.data.memory.sources import Scaling, copied, listed
from fsl_core.data.memory.torch_sets import held_torch_set
from fsl_core.data.outsized import without_outsized
from fsl_core.data.pixels.channel_files import with_fields
from fsl_core.data.tables.table import Table
from fsl_core.data.vectors import vector_dataset
from fsl_core.specs.data import DataSpec

LAYOUT = "held in memory"


def open_held(
    data: object, labels: Any, spec: DataSpec, settings: Settings, progress: Progress, separately: bool
) -> Dataset:
    """The images or vectors in `data`. `labels` is a labelling, several by name, or a column's name."""
    if isinstance(data, pd.DataFrame) and isinstance(labels, int | str):
        labels = clean(labels)
    _check_order(data, labels)
    given = _given(labels)
    held = _held(data, {labels: []} if isinstance(labels, str) else given, next(map(len, given.values()), None))
    rest = iter(held.items)
    try:
        first = next(rest)
    except StopIteration:
        raise UserError(f"There is nothing in {held.table.name}. Give at least one image or vector.") from None
    items = chain([first], rest)
    if is_vector(first) or (isinstance(first, np.ndarray) and first.ndim == 1):
        matrix = _matrix(held.items if isinstance(held.items, np.ndarray) else list(items), held.table.name)
        table = _labelled(held.table, given, labels, len(matrix))
        dataset = without_outsized(replace(vector_dataset(matrix, table, held.dimensions), layout=LAYOUT))
    else:
        # With an intensity range, arrays are measurements, whatever their own range suggests.
        scaling: Scaling = "none" if spec.intensity else "each" if separately else "shared"
        layout, ids = _layout(first, items, held.table, spec, scaling, progress)
        table = _labelled(replace(held.table, keys=ids), given, labels, len(ids))
        layout = replace(layout, labels=table.labels() or layout.labels, notices=table.notices)
        dataset = image_dataset(layout, spec, settings, progress)[0]
        if layout.name == LAYOUT:
            dataset = replace(dataset, name=table.name)
    for notice in table.notices:
        if notice.severity == "warning":
            warnings.warn(str(notice), stacklevel=4)
    return dataset


def _check_order(data: object, labels: Any) -> None:
    """Refuse labels that pandas would match by their index, in another order than their position."""
    for given in labels.values() if isinstance(labels, Mapping) else [labels]:
        if not (isinstance(data, pd.DataFrame | pd.Series) and isinstance(given, pd.DataFrame | pd.Series)):
            continue
        if not given.index.equals(data.index) and set(given.index) == set(data.index):
            raise UserError(
                "The labels have the data's index in another order. Give labels.loc[data.index] to match them by it, "
                "or labels.to_numpy() to match them by position."
            )


def _minus_one(columns: Mapping[str, Sequence[str]]) -> Iterator[Notice]:
    """Warn of a class -1, scikit-learn's mark of the unlabelled. Beside one other class, it is an SVM's negative."""
    classes = set(columns.get("label", ())) - {""}
    if "-1" in classes and len(classes) > 2 and all(name.isdigit() for name in classes - {"-1"}):
        yield warning("minus-one", "The label -1 is taken for a class. If it means unlabelled, give None in its place.")


def _held(data: Any, labellings: Labellings, labels: int | None) -> Held:
    if isinstance(data, np.ndarray | torch.Tensor):
        return held_array(data, labels)
    if isinstance(data, Image.Image | bytes):
        return Held([data], Table("the image"))
    if isinstance(data, pd.DataFrame):
        return held_frame(data, labellings)
    if type(data).__module__.startswith("datasets.") and not isinstance(data, Sequence):  # a column is a sequence
        return held_hub_set(data, labellings)
    if isinstance(data, torch.utils.data.Dataset):
        return held_torch_set(data)
    if isinstance(data, torch.utils.data.DataLoader):
        raise UserError("A DataLoader gives batches. Give its data set: loader.dataset.")
    if isinstance(data, Sequence | pd.Series | Iterator):
        return Held(data, Table("the list"))
    raise UserError(f"The type {type(data).__name__} cannot be opened as data. Give {EXPECTED}.")


def _given(labels: Any) -> dict[str, list[str]]:
    if labels is None or isinstance(labels, str):
        return {}
    if isinstance(labels, Mapping | pd.DataFrame):
        return {clean(name): class_texts(values) for name, values in labels.items()}
    return {"label": class_texts(labels)}


def _labelled(table: Table, given: Labellings, labels: object, count: int) -> Table:
    """The table with the `given` labellings, once its `count` items are read. A column in `labels` becomes `label`."""
    columns = {name: classes for name, classes in table.columns.items() if any(classes)}
    if isinstance(labels, str):
        if labels not in columns:
            known = (
                f"Its columns are: {listing(columns, 20)}." if columns else "Give a list with a class for each item."
            )
            raise UserError(f"There is no column '{labels}' of labels in {table.name}. {known}")
        task = columns.pop(labels)
        columns = {"label": task} | {"label_" if name == "label" else name: cells for name, cells in columns.items()}
    for name, classes in given.items():
        if len(classes) != count:
            raise UserError(f"'{name}' has {len(classes):,} labels for the {count:,} items of {table.name}.")
    columns = {**given, **{name: classes for name, classes in columns.items() if name not in given}}
    return replace(table, columns=columns, notices=(*table.notices, *_minus_one(columns)))


def _matrix(rows: np.ndarray | list[object], name: str) -> np.ndarray:
    """A copy [row, dim], so that what the program does to its own array changes no result."""
    if isinstance(rows, np.ndarray):
        return rows.copy()
    for number, row in enumerate(rows):
        if not (is_vector(row) and isinstance(row, Sized) and len(row) == len(rows[0])):  # type: ignore[arg-type]
            raise UserError(f"Row {number} of {name} is not a vector as long as the first. Make all rows alike.")
    return np.stack([as_array(row) for row in rows])


def _layout(
    first: object, items: Iterable[Any], table: Table, spec: DataSpec, scaling: Scaling, progress: Progress
) -> tuple[Layout, list[str]]:
    """The images, and each one's id. Files are read where they are, and have the classes of their folders."""
    if isinstance(first, str | os.PathLike):
        items = list(items)
        if all(isinstance(item, str | os.PathLike) for item in items):
            source, ids = listed(items)
            if spec.channels:  # no guess, since each path has a label of its own
                source = with_fields(source, spec)
                ids = list(dict.fromkeys(source.field_of.get(id_, id_) for id_ in ids))
            return class_folders(source, list(source.stamps)), ids
    source = copied(items, table.keys, scaling, progress)
    return Layout(LAYOUT, source, list(source.stamps), {}), list(source.stamps)
