"""What every kind of container is first turned into: its items, and its columns as text."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import torch

from fsl_core.base.errors import UserError
from fsl_core.data.cells import clean

EXPECTED = (
    "a path; an array or a tensor of vectors [row, dim] or of images [image, height, width, channel]; a list of PIL "
    "images, paths or arrays; a DataFrame; or a torch or Hugging Face data set"
)
Labellings = Mapping[str, list[str]]


@dataclass(frozen=True, eq=False)
class Held:
    name: str
    items: Iterable[object]
    """Images or vectors. It may be read only once, and may fill `columns` as it goes."""
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    ids: Sequence[str] | None = None
    account: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    dimensions: tuple[str, ...] = ()
    """As `Vectors.dimensions`."""


def is_vector(item: object) -> bool:
    """Whether it is one row of numbers."""
    if isinstance(item, torch.Tensor):
        return item.ndim == 1
    if isinstance(item, np.ndarray) and item.dtype != object:
        return item.ndim == 1 and item.dtype.kind in "buif"
    return isinstance(item, list | tuple | np.ndarray) and len(item) > 0 and all(map(pd.api.types.is_number, item))


def as_array(values: object) -> np.ndarray:
    """A tensor may be on any device, have a gradient, or be of a type that NumPy lacks."""
    if not isinstance(values, torch.Tensor):
        return np.asarray(values)
    return (values.float() if values.dtype == torch.bfloat16 else values).numpy(force=True)


def class_text(value: Any, names: Sequence[str] | None = None) -> str:
    """One label as a class. With `names`, a whole number stands for a name, and a negative one for no class."""
    if isinstance(value, torch.Tensor | np.ndarray) and value.shape in ((), (1,)):
        value = value.item()
    if not (value is None or pd.api.types.is_scalar(value)):
        raise UserError(
            f"A label must be one text or number, not a {type(value).__name__}. For one-hot rows, take their argmax."
        )
    if pd.isna(value):
        return ""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    if names is not None and isinstance(value, int | np.integer) and value < len(names):
        return clean(names[int(value)]) if value >= 0 else ""
    return clean(value.decode(errors="replace") if isinstance(value, bytes) else value)


def class_texts(values: Any, names: Sequence[str] | None = None) -> list[str]:
    """A labelling, in the order of its rows."""
    if isinstance(values, str | bytes | Mapping | set) or not np.iterable(values):
        raise UserError(f"A labelling must be a list with a class for each item, not a {type(values).__name__}.")
    return [class_text(value, names) for value in (as_array(values) if isinstance(values, torch.Tensor) else values)]
