"""Arrays and tensors: which hold vectors, which images, and how their numbers become pixels."""

from collections.abc import Sequence

import numpy as np
import torch

from fsl_core.base.errors import UserError
from fsl_core.data.memory.held import Held, as_array
from fsl_core.data.tables.table import Table

_CHANNELS = (1, 3, 4)  # grey, RGB and RGBA
_MOST_BANDS = 16  # an axis that is longer is a side of the image
_OVERSHOOT = 0.1  # by which a resized image of 0 to 1 may pass its ends
_SURELY_LEVELS = 64  # floats from 0 that reach this and stay within 255 are 8-bit levels, even if they are not whole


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
        if array.shape[2] in _CHANNELS or (len(array) in _CHANNELS and isinstance(data, torch.Tensor)):
            return Held([array], Table("the image"))
        if len(array) in _CHANNELS[1:]:
            raise UserError(
                f"An array of the shape {list(array.shape)} may be one image or {len(array)} grey ones. Give a list: "
                "[array] for one, or list(array) for several."
            )
    return Held(array, Table("the array"))


def channels_last(image: np.ndarray) -> np.ndarray:
    """[height, width, channel], from an image that has its channels first, last or not at all."""
    if image.dtype.kind in "buif" and image.size:
        if image.ndim == 2:
            return image[..., None]
        if image.ndim == 3 and min(image.shape[0], image.shape[2]) <= _MOST_BANDS:
            last = image.shape[2] in _CHANNELS or (image.shape[0] not in _CHANNELS and image.shape[2] <= len(image))
            return image if last else image.transpose(1, 2, 0)
    raise UserError(
        f"An array of {image.dtype} {list(image.shape)} is no image. Give numbers as [height, width], [height, width, "
        "channel] or [channel, height, width]."
    )


def scale_to_8_bits(images: Sequence[np.ndarray]) -> float | None:
    """The factor that makes them all ordinary images, or None if they are measurements that need an intensity range.

    None of `images` [height, width, channel] is 8-bit already. One factor serves all, as brightness may be the class.
    """
    if any(image.dtype.kind in "ui" and image.dtype.itemsize < 4 for image in images):
        return None
    low, high = min(float(image.min()) for image in images), max(float(image.max()) for image in images)
    if not np.isfinite([low, high]).all():
        return None
    if low >= -_OVERSHOOT and high <= 1 + _OVERSHOOT:
        return 255.0
    if low >= 0 and high <= 255 and (high >= _SURELY_LEVELS or not any((image % 1).any() for image in images)):
        if any(image.max() <= 1 and (image % 1).any() for image in images):
            raise UserError(
                "Some images run from 0 to 1, and others up to 255. Give all on one scale, or say what is black and "
                "white: intensity=(low, high)."
            )
        return 1.0
    if low < 0 and any(image.shape[2] == 3 for image in images):
        raise UserError(
            f"The images run from {low:.3g} to {high:.3g}, as normalised ones do, and each encoder normalises for "
            "itself. Give them as 0 to 1 or 0 to 255, or say what is black and white: intensity=(low, high)."
        )
    return None
