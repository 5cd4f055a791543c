"""What the library's functions are given as data and as encoders, checked."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from fsl_core.base.errors import UserError
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import Embeddings, check_dataset, embed_dataset


def data_and_encoders(data: object, encoders: object, function: str) -> tuple[Dataset, list[str]]:
    """`data` is a Dataset, or Embeddings, which stand for their data with their encoder."""
    if isinstance(encoders, str) or not isinstance(encoders, Iterable):
        encoders = [] if encoders is None else [encoders]
    names: list[Any] = list(encoders)
    if not all(isinstance(name, str | os.PathLike) for name in names):
        raise UserError(f"An encoder is a name or a path. For a module, call {function}(embed(data, module)).")
    if not isinstance(data, Embeddings):
        return check_dataset(data, function), [os.fspath(name) for name in names]
    if names:
        raise UserError(f"These are vectors of {data.name} already. Give {function} the data, or name no encoder.")
    if data.encoder is None:
        return data.dataset, []
    if not np.array_equal(embed_dataset(data.dataset, data.name, data.settings).vectors, data.vectors):
        raise UserError(f"These vectors have been changed. Give {function} open_data(vectors, labels=...) instead.")
    return data.dataset, [data.name]
