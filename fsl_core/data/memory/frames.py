"""A DataFrame or a Hugging Face data set: one column of images or vectors, and the others as labellings."""

import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image

from fsl_core.base.errors import UserError, listing
from fsl_core.base.notices import Notice, info, warning
from fsl_core.data.cells import clean
from fsl_core.data.headings import (
    could_be_vectors,
    likeliest_images,
    longest_run,
    names_classes,
    names_files,
    names_vectors,
)
from fsl_core.data.memory.held import Held, Labellings, as_array, class_texts, is_vector
from fsl_core.data.pixels.images import is_image
from fsl_core.data.tables.table import Table

_GLANCE = 8  # rows, which tell nearly every column from a labelling


def held_frame(frame: pd.DataFrame, labellings: Labellings, name: str = "the DataFrame") -> Held:
    """The frame's images or vectors. A column that is among the `labellings` is never taken for them."""
    frame = _with_text_headings(frame)
    free = [column for column in frame if frame[column].notna().any() and not _is_among(frame[column], labellings)]
    first = {column: frame[column].dropna().iloc[0] for column in free}
    images = [column for column, cell in first.items() if _is_picture(cell)]
    files = [column for column, cell in first.items() if isinstance(cell, str | os.PathLike) and is_image(str(cell))]
    lists = [column for column, cell in first.items() if _is_embedding(column, cell)]
    numbers = _number_columns(frame[free], numbered_only=bool(files))
    if not (images or files or lists or numbers):
        raise UserError(
            f"No column of {name} holds images, their paths or vectors. Its columns are: {listing(frame, 20)}."
        )
    if images or not (lists or numbers):
        used = [likeliest_images(images or files)]
        items = frame[used[0]].tolist()
        notices = [_items_are("images", used)]
    elif lists:
        used = [max(lists, key=names_vectors)]
        if files and not names_vectors(used[0]):
            raise UserError(
                f"In {name}, '{files[0]}' names images, and '{used[0]}' may hold vectors. Drop one of the two, or call "
                "the second 'embedding'."
            )
        items = frame[used[0]].tolist()
        notices = [_items_are("vectors", used)]
    else:
        used = numbers
        items = frame[used].to_numpy(np.float32, na_value=np.nan)
        notices = [_items_are("vectors", used), *_unused_numbers(frame[free].drop(columns=used))]
    table = Table(name, _labellings(frame.drop(columns=used)), _index(frame), notices=tuple(notices))
    return Held(items, table.with_keys_from(), tuple(used) if used is numbers else ())


def with_dimensions(frame: pd.DataFrame, dimensions: Sequence[str]) -> pd.DataFrame:
    """The frame with these columns, in this order, as its vectors."""
    frame = _with_text_headings(frame)
    numeric = frame.select_dtypes(["number", "bool"])
    if missing := [column for column in dimensions if column not in numeric]:
        raise UserError(f"The model was fitted on columns of numbers that the DataFrame lacks: {listing(missing)}.")
    vectors = frame[list(dimensions)].to_numpy(np.float32, na_value=np.nan)
    return frame[[column for column in frame if names_files(column)]].assign(embedding=list(vectors))


def _items_are(kind: str, columns: list[str]) -> Notice:
    where = f"column '{columns[0]}'" if len(columns) == 1 else f"columns {listing(columns)}"
    return info("item-column", f"The {kind} are the {where}.")


def _unused_numbers(frame: pd.DataFrame) -> Iterator[Notice]:
    if unused := [name for name in frame.select_dtypes("number") if not (names_classes(name) or names_files(name))]:
        text = f"These columns are not part of the vectors: {listing(unused)}. To choose, give an array."
        yield warning("unused-numbers", text)


def held_hub_set(data: Any, labellings: Labellings) -> Held:
    """A `datasets.Dataset`, or a `DatasetDict`, whose splits become the labelling `split`."""
    import datasets

    splits = dict(data) if isinstance(data, Mapping) else {"": data}
    if not all(isinstance(part, datasets.Dataset) for part in splits.values()):
        raise UserError("A streamed data set has no rows to count. Take some: Dataset.from_list(list(data.take(500))).")
    whole = datasets.concatenate_datasets([part.with_format(None) for part in splits.values()])
    name = whole.info.dataset_name or "the data set"
    images = [column for column, kind in whole.features.items() if isinstance(kind, datasets.Image)]
    frame = whole.remove_columns(images).to_pandas().reindex(range(len(whole)))
    for column, kind in whole.features.items():
        if isinstance(kind, datasets.ClassLabel):
            frame[column] = class_texts(frame[column], kind.names)
    if len(splits) > 1 and "split" not in frame:
        frame["split"] = list(chain.from_iterable([split] * len(part) for split, part in splits.items()))
    if not images:
        return held_frame(frame, labellings, name)
    column = likeliest_images(images)
    stored = whole.select_columns([column]).cast_column(column, datasets.Image(decode=False))
    table = Table(name, _labellings(_with_text_headings(frame)), notices=(_items_are("images", [column]),))
    return Held((row[column] for row in stored), table)


def _with_text_headings(frame: pd.DataFrame) -> pd.DataFrame:
    frame = frame.set_axis([clean(column) for column in frame.columns], axis=1)
    if frame.columns.has_duplicates:
        raise UserError(f"Several columns are called '{frame.columns[frame.columns.duplicated()][0]}'. Rename one.")
    return frame


def _is_picture(cell: object) -> bool:
    if isinstance(cell, np.ndarray | torch.Tensor):
        return cell.ndim in (2, 3)
    return isinstance(cell, Image.Image | bytes) or (isinstance(cell, Mapping) and "bytes" in cell)


def _is_embedding(column: str, cell: Any) -> bool:
    """Whether a cell holds a vector. Lists of whole numbers are more often tags, tokens or a shape."""
    if not (is_vector(cell) and len(cell) > 1 and could_be_vectors(column)):
        return False
    return names_vectors(column) or as_array(cell).dtype.kind == "f"


def _is_among(cells: pd.Series, labellings: Labellings) -> bool:
    """Whether a column is one of the labellings, by its name or by its cells."""
    if cells.name in labellings:
        return True
    if not pd.api.types.is_numeric_dtype(cells):
        return False
    start = class_texts(cells.head(_GLANCE))
    return any(classes[:_GLANCE] == start and classes == class_texts(cells) for classes in labellings.values())


def _number_columns(frame: pd.DataFrame, numbered_only: bool) -> list[str]:
    """The longest run such as f0, f1 and so on, or else the columns of fractions. A class must never be among them."""
    numeric = [column for column in frame.select_dtypes("number") if not names_classes(column)]
    longest = longest_run(numeric)
    fractions = [] if numbered_only else [column for column in numeric if (frame[column].dropna() % 1).any()]
    # Beside file names, a few numbered columns are more likely a box's corners or several people's votes.
    least = 8 if numbered_only else 2
    return next((columns for columns in sorted((longest, fractions), key=len)[::-1] if len(columns) >= least), [])


def _labellings(frame: pd.DataFrame) -> dict[str, list[str]]:
    """The columns that have one plain value in a row."""
    plain = [column for column in frame if all(cell is None or pd.api.types.is_scalar(cell) for cell in frame[column])]
    return {column: class_texts(frame[column]) for column in plain}


def _index(frame: pd.DataFrame) -> list[str]:
    """The frame's index, if it has no repeats, so that a result can be joined back on."""
    names = [clean(name) for name in frame.index]
    return names if len(set(names)) == len(names) else []
