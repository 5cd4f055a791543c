"""What every kind of container is first turned into: its items, with a table of their classes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch

from fsl_core.base.errors import UserError
from fsl_core.data.cells import class_name
from fsl_core.data.tables.table import Table

EXPECTED = (
    "a path; an array or a tensor of vectors [row, dim] or of images [image, height, width, channel]; a list of PIL "
    "images, paths or arrays; a DataFrame; or a torch or Hugging Face data set"
)
Labellings = Mapping[str, list[str]]

CHANNELS = (1, 3, 4)  # grey, RGB and RGBA


@dataclass(frozen=True, eq=False)
class Held:
    """The items of a container, with a table that has a row for each."""

    items: Iterable[object]
    """Images or vectors. It may be read only once, and may fill the table's columns as it goes."""
    table: Table
    dimensions: tuple[str, ...] = ()
    """The names of the vectors' dimensions, if they were columns."""


def is_vector(item: object) -> bool:
    """Whether it is one row of numbers."""
    if isinstance(item, torch.Tensor):
        return item.ndim == 1
    if isinstance(item, np.ndarray) and item.dtype != object:
        return item.ndim == 1 and item.dtype.kind in "buif"
    return isinstance(item, list | tuple | np.ndarray) and len(item) > 0 and all(map(pd.api.types.is_number, item))


def as_array(values: object) -> np.ndarray:
    """The values in NumPy, even of a tensor that is on a GPU, has a gradient, or is of a type that NumPy lacks."""
    if not isinstance(values, torch.Tensor):
        return np.asarray(values)
    return (values.float() if values.dtype == torch.bfloat16 else values).numpy(force=True)


def class_text(value: Any, names: Sequence[str] | None = None) -> str:
    """`class_name` for one label, which may be a tensor or one of pandas' missing values, but no list."""
    if isinstance(value, torch.Tensor | np.ndarray) and value.shape in ((), (1,)):
        value = value.item()
    if not (value is None or pd.api.types.is_scalar(value)):
        raise UserError(
            f"A label must be one text or number, not a {type(value).__name__}. For one-hot rows, take their argmax."
        )
    return "" if pd.isna(value) else class_name(value, names)


def class_texts(values: Any, names: Sequence[str] | None = None) -> list[str]:
    """The classes of a list of labels."""
    if isinstance(values, str | bytes | Mapping | set) or not np.iterable(values):
        raise UserError(f"A labelling must be a list with a class for each item, not a {type(values).__name__}.")
    return [class_text(value, names) for value in (as_array(values) if isinstance(values, torch.Tensor) else values)]


def held_array(data: np.ndarray | torch.Tensor, labels: int | None) -> Held:
    """The vectors or images in an array. The number of `labels` tells a few grey images from one in colour."""
    array = as_array(data)
    if array.ndim == 1 and array.dtype.kind in "OU":
        return Held(array.tolist(), Table("the array"))
    if array.ndim not in (2, 3, 4):
        raise UserError(
            f"The array has the shape {list(array.shape)}. Give vectors as [row, dim], or images as [image, height, "
            "width] or [image, height, width, channel]."
        )
    if array.ndim == 3 and len(array) != labels:
        if array.shape[2] in CHANNELS or (len(array) in CHANNELS and isinstance(data, torch.Tensor)):
            return Held([array], Table("the image"))
        if len(array) in CHANNELS[1:]:
            raise UserError(
                f"An array of the shape {list(array.shape)} may be one image or {len(array)} grey ones. Give a list: "
                "[array] for one, or list(array) for several."
            )
    return Held(array, Table("the array"))
