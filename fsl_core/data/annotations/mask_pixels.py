"""Whether a file looks like a mask: areas of a few flat colours, in the shape of its photo."""

from contextlib import suppress

import numpy as np
from PIL import Image

from fsl_core.data.items import BadImage
from fsl_core.data.pixels.images import decode, raster_of
from fsl_core.data.reading import AS_STORED, PixelReading
from fsl_core.data.sources.source import Source

_SIDE = 128  # pixels that are compared
_FLAT = 0.9  # of a mask's pixels lie inside its areas; a photo's noise leaves far fewer alike


def read_mask(source: Source, id_: str) -> Image.Image:
    """A mask, or a file that may be one, in RGB. Raises BadImage or OSError."""
    content, reading = source.read(id_), AS_STORED
    # In its type's range, a photo of 12 bits would be all but black, and so flat.
    if (raster := raster_of(content)) and np.isfinite(values := raster.measurements(None)).any():
        finite = values[np.isfinite(values)]
        reading = PixelReading(intensity=(float(finite.min()), float(finite.max())))
    return decode(content, reading=reading)


def is_drawing(source: Source, id_: str) -> bool:
    """Whether an image is flat areas, as a mask is and a photo is not."""
    with suppress(BadImage, OSError):
        return _is_flat(_pixels(source, id_)[0])
    return False


def is_mask_of(source: Source, id_: str, photo_id: str | None, clearly_named: bool) -> bool:
    """Whether the file looks like a mask of this photo, or without one, like any. Raises BadImage or OSError."""
    mask, aspect = _pixels(source, id_)
    if not _is_flat(mask):
        return False
    if photo_id is None or (clearly_named and _is_grey_or_on_black(mask)):
        return _is_grey_or_on_black(mask)
    photo, photo_aspect = _pixels(source, photo_id)
    same_shape = abs(aspect / photo_aspect - 1) < 0.05  # a mask may have been resized
    same_picture = np.abs(mask - photo).mean() <= max(mask.std() / 10, 1)  # JPEG changes a drawing by less
    photo_is_like_a_mask = _is_grey_or_on_black(photo) and photo.std() > 1
    both_drawings = _is_flat(photo) and (photo_is_like_a_mask or not _is_grey_or_on_black(mask))
    return same_shape and not same_picture and not both_drawings


def _pixels(source: Source, id_: str) -> tuple[np.ndarray, float]:
    """A sample [side, side, 3] of the image's values, and its width over its height."""
    image = read_mask(source, id_)
    return np.asarray(image.resize((_SIDE, _SIDE), Image.Resampling.NEAREST), np.int64), image.width / image.height


def _is_grey(pixels: np.ndarray) -> bool:
    return bool((pixels.max(2) - pixels.min(2) <= 2).all())


def _is_grey_or_on_black(pixels: np.ndarray) -> bool:
    """Whether it is coloured as most masks are. A flat image in other colours could as well be an icon."""
    return _is_grey(pixels) or bool((pixels == 0).all(2).any())


def _is_flat(pixels: np.ndarray) -> bool:
    """Whether [side, side, 3] is areas of a few values."""
    colours = pixels @ [1 << 16, 1 << 8, 1]
    counts = np.sort(np.unique(colours, return_counts=True)[1])[::-1]
    few_values = counts[:4].sum() >= _FLAT * colours.size
    # Instances and classes may be many. A photo on a plain ground has thousands of colours all the same.
    inside = (colours[1:, 1:] == colours[:-1, 1:]) & (colours[1:, 1:] == colours[1:, :-1])
    areas = inside.mean() >= _FLAT and len(counts) <= 64
    black, white = (pixels < 32).mean(), (pixels > 223).mean()  # JPEG leaves ripples around an edge
    two_tones = _is_grey(pixels) and min(black, white) > 0 and black + white >= 0.97
    return bool(few_values or areas or two_tones)
