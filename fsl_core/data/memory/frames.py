"""A DataFrame or a Hugging Face data set: one column of images or vectors, and the others as labellings."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image

from fsl_core.base.errors import UserError, listing
from fsl_core.data.cells import clean
from fsl_core.data.headings import names_classes, names_files
from fsl_core.data.memory.held import Held, Labellings, as_array, class_texts, is_vector
from fsl_core.data.parquet import could_be_vectors, likeliest_images, likeliest_vectors, names_vectors
from fsl_core.data.pixels.images import is_image

_GLANCE = 8  # rows, which tell nearly every column from a labelling


def held_frame(frame: pd.DataFrame, labellings: Labellings, name: str = "the DataFrame") -> Held:
    """A column that is one of the `labellings`, by its name or its cells, is never taken for the items."""
    frame = _with_text_headings(frame)
    free = [column for column in frame if frame[column].notna().any() and not _is_among(frame[column], labellings)]
    first = {column: frame[column].dropna().iloc[0] for column in free}
    images = [column for column, cell in first.items() if _is_picture(cell)]
    files = [column for column, cell in first.items() if isinstance(cell, str | os.PathLike) and is_image(str(cell))]
    lists = [column for column, cell in first.items() if _is_embedding(column, cell)]
    numbers = _number_columns(frame[free], numbered_only=bool(files))
    if images or not (lists or numbers):
        if not (images or files):
            raise UserError(
                f"No column of {name} holds images, their paths or vectors. Its columns are: {listing(frame, 20)}."
            )
        column = likeliest_images(images or files)
        held, used = Held(name, frame[column].tolist(), account=(f"The images are the column '{column}'.",)), [column]
    elif lists:
        column = likeliest_vectors(lists)
        if files and not names_vectors(column):
            raise UserError(
                f"In {name}, '{files[0]}' names images, and '{column}' may hold vectors. Drop one of the two, or call "
                "the second 'embedding'."
            )
        held, used = Held(name, frame[column].tolist(), account=(f"The vectors are the column '{column}'.",)), [column]
    else:
        held, used = _held_numbers(frame[free], numbers, name), numbers
    columns = _labellings(frame.drop(columns=used))
    named = (key for key, cells in columns.items() if names_files(key) and len(set(cells)) == len(cells))
    ids = columns.pop(next(named, ""), None) or _index(frame)
    return replace(held, columns=columns, ids=ids)


def with_dimensions(frame: pd.DataFrame, dimensions: Sequence[str]) -> pd.DataFrame:
    """The frame with these columns, in this order, as its vectors."""
    frame = _with_text_headings(frame)
    numeric = frame.select_dtypes(["number", "bool"])
    if missing := [column for column in dimensions if column not in numeric]:
        raise UserError(f"The model was fitted on columns of numbers that the DataFrame lacks: {listing(missing)}.")
    vectors = frame[list(dimensions)].to_numpy(np.float32, na_value=np.nan)
    return frame[[column for column in frame if names_files(column)]].assign(embedding=list(vectors))


def _held_numbers(frame: pd.DataFrame, used: list[str], name: str) -> Held:
    others = [column for column in frame.select_dtypes("number") if column not in used]
    left_out = [column for column in others if not (names_classes(column) or names_files(column))]
    warning = f"These columns are not part of the vectors: {listing(left_out)}. To choose, give an array."
    return Held(
        name,
        frame[used].to_numpy(np.float32, na_value=np.nan),
        account=(f"The vectors are the columns {listing(used)}.",),
        warnings=(warning,) if left_out else (),
        dimensions=tuple(used),
    )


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
    sentence = f"The images are the column '{column}'."
    return Held(name, (row[column] for row in stored), _labellings(_with_text_headings(frame)), account=(sentence,))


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
    """Lists of whole numbers are more often tags, tokens or a shape."""
    if not (is_vector(cell) and len(cell) > 1 and could_be_vectors(column)):
        return False
    return names_vectors(column) or as_array(cell).dtype.kind == "f"


def _is_among(cells: pd.Series, labellings: Labellings) -> bool:
    if cells.name in labellings:
        return True
    if not pd.api.types.is_numeric_dtype(cells):
        return False
    start = class_texts(cells.head(_GLANCE))
    return any(own[:_GLANCE] == start and own == class_texts(cells) for own in labellings.values())


def _number_columns(frame: pd.DataFrame, numbered_only: bool) -> list[str]:
    """The longest run such as f0, f1 and so on, or else the columns of fractions. A class must never be among them."""
    numeric = [column for column in frame.select_dtypes("number") if not names_classes(column)]
    runs = defaultdict(list)
    for column in numeric:
        if column[-1:].isdigit():
            runs[column.rstrip("0123456789")].append(column)
    longest = max(runs.values(), key=len, default=[])
    fractions = [] if numbered_only else [column for column in numeric if (frame[column].dropna() % 1).any()]
    # Beside file names, a few numbered columns are more likely a box's corners or several people's votes.
    least = 8 if numbered_only else 2
    return next((columns for columns in sorted((longest, fractions), key=len)[::-1] if len(columns) >= least), [])


def _labellings(frame: pd.DataFrame) -> dict[str, list[str]]:
    """The columns that have one plain value in a row."""
    plain = [column for column in frame if all(cell is None or pd.api.types.is_scalar(cell) for cell in frame[column])]
    return {column: class_texts(frame[column]) for column in plain}


def _index(frame: pd.DataFrame) -> Sequence[str] | None:
    """The rows' own names, so that a result can be joined back on."""
    names = [clean(name) for name in frame.index]
    return names if len(set(names)) == len(names) else None
