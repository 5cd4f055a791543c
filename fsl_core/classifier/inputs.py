"""Prepare new data for a saved classifier, so that it is read as the support was or else refused."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec
import numpy as np
import pandas as pd
import torch

from fsl_core.base.errors import UserError, listing
from fsl_core.base.notices import Notice, Remedy, info, warning
from fsl_core.base.progress import Progress
from fsl_core.base.settings import Settings
from fsl_core.classifier.info import ModelInfo
from fsl_core.data.annotations.regions import NoBoxes
from fsl_core.data.cells import clean
from fsl_core.data.dataset import Dataset, with_reasons
from fsl_core.data.memory.frames import with_dimensions
from fsl_core.data.memory.held import as_array, is_vector
from fsl_core.data.memory.opening import LAYOUT
from fsl_core.data.opening import even_if_unreadable, open_dataset, open_in_memory, path_text
from fsl_core.data.pixels.intensity import describe_bands, describe_range
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.encoders.embeddings.features import STORED
from fsl_core.encoders.names import load_encoder
from fsl_core.specs.data import DataSpec

_DARKEST = 8  # floats that stay below this are more likely 0 to 1, overshot


def data_for(model: ModelInfo, spec: DataSpec, open_: Callable[[DataSpec], Dataset]) -> Dataset:
    """The data to classify. For a model that was fitted on boxes it is the boxes, if there are any.

    It has no items if none can be read.
    """
    if model.reading.context is not None and not spec.regions:
        with suppress(NoBoxes):
            return even_if_unreadable(partial(open_, msgspec.structs.replace(spec, regions=True)))
    return even_if_unreadable(partial(open_, spec))


def data_to_classify(given: object, model: ModelInfo, dim: int, progress: Progress) -> Dataset:
    """A dataset from whatever `predict` was given. `dim` is the length of the model's vectors."""
    settings = Settings.from_environment()
    if isinstance(given, Dataset | Embeddings):
        return given if isinstance(given, Dataset) else given.dataset
    if isinstance(given, str | os.PathLike):
        return data_for(model, DataSpec(path_text(given)), lambda spec: open_dataset(spec, settings, progress))
    # Measurements keep their values, however few and dark these are.
    scale = None if model.reading.includes_8_bits else model.reading.intensity
    spec = DataSpec("", intensity=scale and f"{scale[0]!r},{scale[1]!r}")
    dataset = even_if_unreadable(partial(open_in_memory, _as_items(given, model, dim), None, spec, settings, progress))
    if dataset.skipped and dataset.layout == LAYOUT:  # not a file's fault, but the program's
        raise UserError(
            f"These cannot be classified: {with_reasons(dataset.skipped)}. Remove them, or give open_data(...) for a "
            "row that says so."
        )
    return dataset if model.reading.intensity else _as_8_bit_levels(dataset)


def _as_items(given: Any, model: ModelInfo, dim: int) -> object:
    """The model tells what the data alone does not: one vector from several items, and vectors from a grey image."""
    if isinstance(given, pd.Series) and model.dimensions and set(model.dimensions) <= set(map(clean, given.index)):
        given = given.to_frame().T.infer_objects()
    if isinstance(given, pd.DataFrame):
        return with_dimensions(given, model.dimensions) if model.dimensions else given
    if is_vector(given.to_numpy() if isinstance(given, pd.Series) else given):
        return as_array(given)[None]
    if not (isinstance(given, np.ndarray | torch.Tensor) and given.ndim == 2):
        return given
    array = as_array(given)
    if model.encoder.name == STORED or (array.shape[1] == dim and array.dtype.kind == "f"):
        return array
    if array.dtype.kind == "f" and not model.reading.intensity:
        raise UserError(
            f"An array of the shape {list(array.shape)} does not hold vectors of {dim} numbers. If it is one grey "
            "image, give [array]."
        )
    return [array]


def _as_8_bit_levels(dataset: Dataset) -> Dataset:
    """Dark floats of 0 to 255 look like measurements, and would be stretched."""
    intensity = dataset.images.reading.intensity if dataset.has_images else None
    if not (intensity and intensity[0] >= 0 and _DARKEST < intensity[1] <= 256):
        return dataset
    reading = msgspec.structs.replace(dataset.images.reading, intensity=(0.0, 255.0))
    return replace(dataset, items=replace(dataset.images, reading=reading))


def checked_encoders(model: ModelInfo, moved: str | None, settings: Settings) -> list[str]:
    """The names of the model's encoders, once they are known to be those that it was fitted with."""
    if model.encoder.name == STORED:
        raise UserError("This model was fitted on stored vectors. Give it vectors from the same encoder, not images.")
    names = model.encoder_names(moved)
    encoders = [load_encoder(name, settings) for name in names]
    if len(encoders) == len(model.encoders):
        pairs = zip(encoders, model.encoders, strict=True)
        if all(encoder.migrated(stored.identity) == encoder.identity for encoder, stored in pairs):
            return names
    if moved:
        fitted_with = ",".join(encoder.name for encoder in model.encoders)
        raise UserError(
            f"{','.join(names)} is not the encoder that this model was fitted with ({fitted_with}).",
            Remedy("Name that one", {"encoder": None}),
        )
    raise UserError(
        f"{','.join(names)} now gives other vectors than this model was fitted on: its weights have changed, or this "
        "release reads it more truly. Fit again.",
        Remedy("Or name the old weights", {"encoder": None}),
    )


def check_bands(model: ModelInfo, dataset: Dataset) -> None:
    """Refuse images that lack a band which the model reads. A grey image may stand in for a colour one."""
    needed = max(model.reading.bands or (1,))
    if needed > max(3, *dataset.images.band_counts):
        raise UserError(
            f"This model reads band {needed}, and the images in {dataset.name} have "
            f"{listing(sorted(dataset.images.band_counts))}. Give it images of the kind that it was fitted on."
        )


def reading_notices(model: ModelInfo, dataset: Dataset) -> list[Notice]:
    """Say where the images are read in another way than they are shown, or are not of the model's kind."""
    if not (dataset.has_images and len(dataset)):
        return []
    fitted, shown = model.reading, dataset.images.reading
    used, notices = fitted.applied_to(shown), []
    if used.version_1 and (shown.key(bool(dataset.images.scientific)) != used.key(False)):
        text = "An earlier release saved this model, so images are read as it read them. Fit again to change that."
        notices.append(warning("earlier-reading", text))
    elif shown.intensity and not fitted.intensity and used.intensity:
        text = f"The model has seen only 8-bit images. In these, {describe_range(used.intensity)}."
        notices.append(warning("deeper-images", text))
    elif shown.intensity != used.intensity and (shown.intensity or dataset.images.scientific):
        how = describe_range(used.intensity) if used.intensity else "no intensity range is applied"
        notices.append(info("model-intensity", f"Images are read as the model's were: {how}."))
    if fitted.bands and max(fitted.bands) > min(dataset.images.band_counts):
        text = f"Images that lack the model's band {max(fitted.bands)} cannot be read as its own were."
        notices.append(warning("missing-band", text))
    elif used.bands and shown.bands and used.bands != shown.bands:
        notices.append(info("model-bands", f"Bands are chosen as the model's were: {describe_bands(used.bands)}."))
    if fitted.context is not None and shown.context is None:
        text = "The model was fitted on boxes, so each of these images is taken for one object."
        notices.append(warning("whole-images", text))
    return notices
