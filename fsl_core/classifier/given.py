"""What a classifier is asked about, opened as its own images were."""

import os
from collections.abc import Callable
from contextlib import suppress

import msgspec
import numpy as np
import torch

from fsl_core.classifier.info import ModelInfo
from fsl_core.data.dataset import Dataset
from fsl_core.data.memory.held import as_array
from fsl_core.data.opening import open_dataset, open_in_memory, path_text
from fsl_core.data.regions import NoBoxes
from fsl_core.data.spec import DataSpec
from fsl_core.embeddings.embed import STORED, Embeddings
from fsl_core.errors import UserError
from fsl_core.progress import Progress
from fsl_core.settings import Settings


def data_for(model: ModelInfo, spec: DataSpec, open_: Callable[[DataSpec], Dataset]) -> Dataset:
    """The data to classify. For a model that was fitted on boxes it is the boxes, if there are any."""
    if model.reading.context is not None and not spec.regions:
        with suppress(NoBoxes):
            return open_(msgspec.structs.replace(spec, regions=True))
    return open_(spec)


def data_to_classify(given: object, model: ModelInfo, dim: int, progress: Progress) -> Dataset:
    """From whatever `predict` was given. `dim` is the length of the model's vectors."""
    settings = Settings.from_environment()
    if isinstance(given, Dataset | Embeddings):
        return given if isinstance(given, Dataset) else given.dataset
    if isinstance(given, str | os.PathLike):
        return data_for(model, DataSpec(path_text(given)), lambda spec: open_dataset(spec, settings, progress))
    if isinstance(given, np.ndarray | torch.Tensor) and given.ndim in (1, 2):
        given = _vectors_or_grey_image(as_array(given), model, dim)
    # Measurements keep their values, however few and dark these are.
    scale = None if model.reading.includes_8_bits else model.reading.intensity
    spec = DataSpec("", intensity=scale and f"{scale[0]!r},{scale[1]!r}")
    return open_in_memory(given, None, spec, settings, progress)


def _vectors_or_grey_image(array: np.ndarray, model: ModelInfo, dim: int) -> object:
    if array.dtype.kind in "OU":
        return array
    if model.encoder.name == STORED or array.ndim == 1 or (array.shape[1] == dim and array.dtype.kind == "f"):
        return np.atleast_2d(array)
    if array.dtype.kind == "f" and not model.reading.intensity and array.min(initial=0) < 0:
        raise UserError(f"An array of the shape {list(array.shape)} is neither a grey image nor vectors of {dim}.")
    return [array]
