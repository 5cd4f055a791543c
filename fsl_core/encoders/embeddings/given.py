"""The public `embed`, and the checks of the data and encoders that the public functions are given."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch

from fsl_core.base.errors import UserError
from fsl_core.base.progress import Progress, shown
from fsl_core.base.settings import Settings
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import Embeddings, embed_dataset
from fsl_core.encoders.modules import Transform, module_encoder


def embed(
    dataset: Dataset,
    encoder: str | os.PathLike[str] | torch.nn.Module | None = None,
    *,
    transform: Transform | None = None,
    device: str | torch.device = "auto",
    progress: Progress | None = None,
) -> Embeddings:
    """Encode what the cache lacks. The result has `vectors` [image, dim], and a `dataset` with their ids and labels.

    `encoder` is a name, a checkpoint, or your own module, whose `transform` makes a tensor of a PIL image. An image
    that fails to decode moves to the result's `dataset.skipped`.
    """
    check_dataset(dataset, "embed")
    if isinstance(encoder, torch.nn.Module):
        encoder = module_encoder(encoder, transform).name
    elif transform is not None:
        raise UserError("A transform belongs to your own module. A named encoder has its own; leave it out.")
    elif not isinstance(encoder, str | os.PathLike | None):
        raise UserError(f"An encoder is a name, a checkpoint's path or a torch module, not a {type(encoder).__name__}.")
    settings = Settings.from_environment(device)
    with shown(progress) as report, settings.writing():
        return embed_dataset(dataset, os.fspath(encoder) if encoder else None, settings, report)


def check_dataset(data: object, function: str) -> Dataset:
    """Refuse anything but a Dataset as the first argument of the public `function`."""
    if not isinstance(data, Dataset):
        raise UserError(f"{function} takes what open_data gives, not a {type(data).__name__}. Open the data first.")
    return data


def data_and_encoders(data: object, encoders: object, function: str) -> tuple[Dataset, list[str]]:
    """The Dataset and the encoders' names for the public `function`. Embeddings as `data` stand for both."""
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
