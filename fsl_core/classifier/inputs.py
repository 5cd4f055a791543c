"""Prepare new data for a saved classifier, so that it is read as the support was or else refused."""

import os
from collections.abc import Callable
from contextlib import suppress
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
from fsl_core.data.dataset import Dataset, NothingReadable, with_reasons
from fsl_core.data.memory.frames import with_dimensions
from fsl_core.data.memory.held import as_array, is_vector
from fsl_core.data.memory.opening import LAYOUT
from fsl_core.data.opening import even_if_unreadable, open_dataset, open_in_memory, path_text
from fsl_core.data.pixels.choosing import describe_bands
from fsl_core.data.pixels.intensity import describe_range, other_depths, saturation
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.encoders.embeddings.features import STORED
from fsl_core.encoders.hub import no_substitute
from fsl_core.encoders.names import load_encoder
from fsl_core.specs.data import DataSpec


def data_for(model: ModelInfo, spec: DataSpec, open_: Callable[[DataSpec], Dataset]) -> Dataset:
    """The data to classify. For a model that was fitted on boxes it is the boxes, if there are any.

    Its files are joined as channels if the model's were, and in the same order. It has no items if none can be read.
    """
    dataset, fitted = _whole_images_or_boxes(model, spec, open_), model.reading
    if not dataset.has_images or spec.channels or "channels" in spec.no_guess:
        return dataset
    reads_several_bands = fitted.channels or (max(fitted.bands or (1,)) > 1 and not fitted.includes_8_bits)
    if fitted.channels and dataset.images.reading.channels != fitted.channels:
        spec = msgspec.structs.replace(spec, channels=",".join(fitted.channels))
    elif dataset.images.reading.channels and not reads_several_bands:
        spec = msgspec.structs.replace(spec, no_guess=(*spec.no_guess, "channels"))
    else:
        return dataset
    return _whole_images_or_boxes(model, spec, open_)


def _whole_images_or_boxes(model: ModelInfo, spec: DataSpec, open_: Callable[[DataSpec], Dataset]) -> Dataset:
    if model.reading.context is not None and not spec.regions:
        with suppress(NoBoxes):
            return even_if_unreadable(partial(open_, msgspec.structs.replace(spec, regions=True)))
    return even_if_unreadable(partial(open_, spec))


def data_to_classify(
    given: object, model: ModelInfo, dim: int, progress: Progress, settings: Settings | None = None
) -> Dataset:
    """A dataset from whatever `predict` was given. `dim` is the length of the model's vectors."""
    settings = settings or Settings.from_environment()
    if isinstance(given, Dataset | Embeddings):
        return given if isinstance(given, Dataset) else given.dataset
    if isinstance(given, str | os.PathLike):
        return data_for(model, DataSpec(path_text(given)), lambda spec: open_dataset(spec, settings, progress))
    # Measurements keep their values, however few and dark these are.
    scale = None if model.reading.includes_8_bits else model.reading.intensity
    spec = DataSpec("", intensity=scale and f"{scale[0]!r},{scale[1]!r}", channels=",".join(model.reading.channels))
    items = _as_items(given, model, dim)
    dataset = even_if_unreadable(partial(open_in_memory, items, None, spec, settings, progress, separately=True))
    if dataset.skipped and dataset.layout == LAYOUT:  # not a file's fault, but the program's
        raise UserError(
            f"These cannot be classified: {with_reasons(dataset.skipped)}. Remove them, or give open_data(...) for a "
            "row that says so."
        )
    return dataset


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


@no_substitute()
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


def read_as_fitted(model: ModelInfo, dataset: Dataset) -> Dataset:
    """The data as the model reads it, without the images that lack one of its bands. Grey may stand for colour."""
    fitted, given = model.reading.channels, dataset.images.reading.channels
    if fitted and given and fitted != given:
        remedy = Remedy("Read the model's", {"channels": ",".join(fitted)})
        raise UserError(f"This model reads the channels {listing(fitted)}, and not {listing(given)}.", remedy)
    dataset = dataset.read_with(model.reading)
    images, needed = dataset.images, max(model.reading.bands or (1,))
    if needed <= 3 and not fitted:
        return dataset
    if not fitted and not any(images.reading.band_count(samples) >= needed for samples in images.samples.values()):
        raise UserError(
            f"This model reads band {needed}, which the images in {dataset.name} lack. Give it images of the kind "
            "that it was fitted on."
        )
    counts = [images.reading.band_count(images.samples.get(content)) for content in images.contents]
    lacking = {row: f"it lacks band {needed}, which the model reads" for row, has in enumerate(counts) if has < needed}
    kept = dataset.with_unreadable(lacking) if lacking else dataset
    if not len(kept):
        raise NothingReadable(f"No image in {dataset.name} has band {needed}.", kept)
    return kept


def reading_notices(model: ModelInfo, dataset: Dataset) -> list[Notice]:
    """Say where the images are read in another way than they are shown, or are not of the model's kind."""
    if not (dataset.has_images and len(dataset)):
        return []
    images = dataset.images
    fitted, shown = model.reading, images.reading
    used, notices = fitted.applied_to(shown), []
    stored = [images.samples.get(content) for content in images.contents]
    deep = {id_: samples for id_, samples in zip(images.ids, stored, strict=True) if samples and samples.deep}
    if used.version_1:
        if any(shown.key(samples) != used.key(samples) for samples in set(stored)):
            text = "An earlier release saved this model, so images are read as it read them. Fit again to change that."
            notices.append(warning("earlier-reading", text))
    elif not used.intensity and not all(samples.windowed for samples in deep.values()):
        text = (
            "The model has no intensity range, so each image of more than 8 bits spans that of its type: 0 to 65,535 "
            "for 16 bits. One that uses fewer bits comes out dark."
        )
        notices.append(warning("deeper-images", text, Remedy("Say what is black and white", {"intensity": None})))
    elif (shown.intensity, shown.gamma) != (used.intensity, used.gamma) and (shown.intensity or deep):
        how = describe_range(used.intensity, used.gamma) if used.intensity else "no intensity range is applied"
        notices.append(info("model-intensity", f"Images are read as the model's were: {how}."))
    of_range = (*saturation(deep, used), *other_depths(deep, used))
    notices += [msgspec.structs.replace(notice, remedies=()) for notice in of_range]
    if used.alpha not in ("either", shown.alpha) and any(samples and samples.alpha for samples in stored):
        meaning = "a band" if used.alpha == "band" else "transparency"
        notices.append(warning("model-alpha", f"The images' last band is taken for {meaning}, as the model's was."))
    if fitted.bands and max(fitted.bands) > min(map(used.band_count, stored)):
        text = f"Images that lack the model's band {max(fitted.bands)} cannot be read as its own were."
        notices.append(warning("missing-band", text))
    elif used.bands and shown.bands and used.bands != shown.bands:
        notices.append(info("model-bands", f"Bands are chosen as the model's were: {describe_bands(used.bands)}."))
    if fitted.context is not None and shown.context is None:
        text = "The model was fitted on boxes, so each of these images is taken for one object."
        notices.append(warning("whole-images", text))
    return notices
