"""Images that a program names or holds, as the files of a Source, so that they are read as any others are."""

import io
import os
import tempfile
import unicodedata
import uuid
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from PIL import Image, ImageOps

from fsl_core.base.errors import UserError, listing
from fsl_core.base.progress import Progress
from fsl_core.base.storage import file_stamp
from fsl_core.data import limits
from fsl_core.data.memory.held import CHANNELS, as_array
from fsl_core.data.pixels.recognising import why_undecoded
from fsl_core.data.sources.packed import Span, append, open_packed
from fsl_core.data.sources.source import TOO_LARGE, Source

Scaling = Literal["shared", "each", "none"]
"""Whether arrays are scaled to 8 bits by one factor, each by its own, or not at all."""

_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA")
_MOST_BANDS = 16  # an axis that is longer is a side of the image
_OVERSHOOT = 0.1  # by which a resized image of 0 to 1 may pass its ends
_SURELY_LEVELS = 64  # floats from 0 that reach this and stay within 255 are 8-bit levels, even if they are not whole
_IN_MEMORY = 2**28  # bytes of images, past which they wait in a temporary file


def listed(paths: Sequence[str | os.PathLike[str]]) -> tuple[Source, list[str]]:
    """The files at some paths, and each one's id: its path within the folder that holds them all."""
    whole = [Path(os.path.abspath(os.path.expanduser(path))) for path in paths]  # noqa: PTH100, PTH111
    if missing := [path for path in whole if not path.is_file()]:
        raise UserError(f"There is no file at {listing(missing, 3)}. Check the paths, and the current folder.")
    if repeated := [path for path, count in Counter(whole).items() if count > 1]:
        raise UserError(f"These files are listed twice: {listing(repeated, 3)}. List each once.")
    place = Path(os.path.commonpath([path.parent for path in whole]))
    ids = [unicodedata.normalize("NFC", path.relative_to(place).as_posix()) for path in whole]
    files = dict(zip(ids, whole, strict=True))
    stamps = {id_: str(file_stamp(path)) for id_, path in files.items() if path.stat().st_size <= limits.FILE_BYTES}
    stamps = {id_: stamp for id_, stamp in stamps.items() if not why_undecoded(id_)}
    skipped = [(id_, why_undecoded(id_) or TOO_LARGE) for id_ in files if id_ not in stamps]
    return Source(place, stamps, lambda id_: files[id_].read_bytes(), skipped), ids


def copied(items: Iterable[object], ids: Sequence[str], scaling: Scaling, progress: Progress) -> Source:
    """A copy of the images as they are now, in their order."""
    pack = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
    spans: list[Span] = []
    waiting: dict[int, np.ndarray] = {}  # those whose scale depends on all the others
    for row, item in enumerate(items):
        progress("Copying images", row, 0)
        file = _file_or_array(item, row)
        if isinstance(file, np.ndarray):
            waiting[row], file = file, b""
        spans.append(append(pack, file))
    shared = _scale_to_8_bits(list(waiting.values())) if waiting and scaling == "shared" else None
    for row, values in waiting.items():
        scale = _scale_to_8_bits([values]) if scaling == "each" else shared
        ordinary = None if scale is None else (values * scale).round().clip(0, 255).astype(np.uint8)
        spans[row] = append(pack, _encoded(values if ordinary is None else ordinary))
    named = dict(zip(ids or map(str, range(len(spans))), spans, strict=True))
    return open_packed(Path("memory"), pack, named, uuid.uuid4().hex)


def _file_or_array(item: object, row: int) -> bytes | np.ndarray:
    """An image file's content, or the values [height, width, channel] of an image that is not 8-bit."""
    if isinstance(item, Mapping) and "bytes" in item:  # as Hugging Face stores an image
        item = item["bytes"] or item.get("path")
    try:
        if isinstance(item, str | os.PathLike):
            return Path(item).expanduser().read_bytes()
        if isinstance(item, Image.Image):
            return _of_picture(ImageOps.exif_transpose(item))
    except (OSError, ValueError, AssertionError, AttributeError) as error:  # Pillow's, where a file has been closed
        raise UserError(f"Image {row} cannot be read ({error!r}). If its file is closed, give its path.") from error
    if isinstance(item, bytes):
        return item
    if not isinstance(item, np.ndarray | torch.Tensor):
        raise UserError(
            f"Item {row} is of the type {type(item).__name__}. An image is a PIL image, a path, bytes or an array."
        )
    values = _channels_last(as_array(item))
    if values.dtype.kind == "f" and not np.isfinite(values).any():
        raise UserError(f"Image {row} holds nothing but NaN or infinite values. Remove it.")
    if values.dtype == bool:
        values = values * np.uint8(255)
    return _encoded(values) if values.dtype == np.uint8 else values


def _of_picture(image: Image.Image) -> bytes:
    if image.mode.startswith(("I", "F")):
        return _encoded(np.asarray(image)[..., None])
    file = io.BytesIO()
    (image if image.mode in _PNG_MODES else image.convert("RGB")).save(file, "PNG", compress_level=0, icc_profile=None)
    return file.getvalue()


def _encoded(values: np.ndarray) -> bytes:
    """An image file that holds the values [height, width, channel] without loss."""
    grey = values.shape[2] == 1
    if values.dtype == np.uint8 and values.shape[2] in CHANNELS:
        return _of_picture(Image.fromarray(values[..., 0] if grey else values))
    import tifffile

    file = io.BytesIO()
    stored = values.astype(np.float32) if values.dtype.kind == "f" or values.dtype.itemsize > 4 else values
    if grey:
        tifffile.imwrite(file, stored[..., 0])
    else:
        tifffile.imwrite(file, stored, photometric="minisblack", planarconfig="contig")
    return file.getvalue()


def _channels_last(image: np.ndarray) -> np.ndarray:
    """[height, width, channel], from an image that has its channels first, last or not at all."""
    if image.dtype.kind in "buif" and image.size:
        if image.ndim == 2:
            return image[..., None]
        if image.ndim == 3 and min(image.shape[0], image.shape[2]) <= _MOST_BANDS:
            last = image.shape[2] in CHANNELS or (image.shape[0] not in CHANNELS and image.shape[2] <= len(image))
            return image if last else image.transpose(1, 2, 0)
    raise UserError(
        f"An array of {image.dtype} {list(image.shape)} is no image. Give numbers as [height, width], [height, width, "
        "channel] or [channel, height, width]."
    )


def _scale_to_8_bits(images: Sequence[np.ndarray]) -> float | None:
    """The factor that makes them all ordinary images, or None if they are measurements that need an intensity range.

    None of `images` [height, width, channel] is 8-bit already. One factor serves all, as brightness may be the class.
    """
    if any(image.dtype.kind in "ui" and image.dtype.itemsize < 4 for image in images):
        return None
    low = min(float(image.min()) for image in images)
    high = max(float(image.max()) for image in images)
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
