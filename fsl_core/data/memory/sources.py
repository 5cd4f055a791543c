"""Images that a program names or holds, as the files of a Source, so that they are read as any others are."""

import io
import os
import tempfile
import unicodedata
import uuid
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import tifffile
import torch
from PIL import Image, ImageOps

from fsl_core.base.errors import UserError, listing
from fsl_core.base.progress import Progress
from fsl_core.base.storage import file_stamp
from fsl_core.data import limits
from fsl_core.data.memory.arrays import channels_last, scale_to_8_bits
from fsl_core.data.memory.held import as_array
from fsl_core.data.sources.packed import Span, append, open_packed
from fsl_core.data.sources.source import TOO_LARGE, Source

_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA")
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
    skipped = [(id_, TOO_LARGE) for id_ in files if id_ not in stamps]
    return Source(place, stamps, partial(_read, files), skipped), ids


def _read(files: Mapping[str, Path], id_: str) -> bytes:
    return files[id_].read_bytes()


def copied(items: Iterable[object], ids: Sequence[str], keep_values: bool, progress: Progress) -> Source:
    """A copy of the images as they are now, in their order. With `keep_values`, no array is scaled to 8 bits."""
    pack = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
    spans: list[Span] = []
    waiting: dict[int, np.ndarray] = {}  # those whose scale depends on all the others
    for row, item in enumerate(items):
        progress("Copying images", row, 0)
        file = _file_or_array(item, row)
        if isinstance(file, np.ndarray):
            waiting[row], file = file, b""
        spans.append(append(pack, file))
    scale = scale_to_8_bits(list(waiting.values())) if waiting and not keep_values else None
    for row, values in waiting.items():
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
    values = channels_last(as_array(item))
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
    if values.dtype == np.uint8 and values.shape[2] in (1, 3, 4):
        return _of_picture(Image.fromarray(values[..., 0] if grey else values))
    file = io.BytesIO()
    stored = values.astype(np.float32) if values.dtype.kind == "f" or values.dtype.itemsize > 4 else values
    if grey:
        tifffile.imwrite(file, stored[..., 0])
    else:
        tifffile.imwrite(file, stored, photometric="minisblack", planarconfig="contig")
    return file.getvalue()
