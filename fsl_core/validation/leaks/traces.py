"""What the detectors need of one image: its fine detail with the lighting divided out, and its time of capture.

A saved classifier holds the traces of its support, so changing how they are made needs a migration of that format.
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np
import torch
from PIL import ExifTags, Image
from scipy import ndimage
from torch import Tensor

from fsl_core.base.device import decoders
from fsl_core.base.progress import Progress
from fsl_core.base.settings import Settings
from fsl_core.data.items import BadImage, Images
from fsl_core.encoders.embeddings.store import Store

SIDE = 64
SIZE = SIDE // 2  # of a pattern, which holds nothing finer than this can show
TRACE = np.dtype(
    [
        ("detail", "<f2", (SIZE, SIZE)),
        ("interior", bool, (SIZE, SIZE)),  # false on a plain background
        ("is_outline", bool),
        ("is_coarse", bool),
        ("time", "<f8"),  # in seconds; NaN where the file does not say
    ]
)
_RECORD = np.dtype([("grey", np.uint8, (SIDE, SIDE)), ("time", np.float64)])
_SHARD = 256  # images: a megabyte, and a step of the progress bar
_COARSE = 0.8  # of the next band of detail. Photos have 0.9 to 1.5 in their finest, and enlarged pictures under 0.7
_LEAST_INTERIOR = 0.15  # of the picture; less leaves too few pixels for a correlation to mean much


def blank_traces(count: int) -> np.ndarray:
    """Traces [item] that match nothing."""
    traces = np.zeros(count, TRACE)
    traces["time"] = np.nan
    return traces


def traces_of(images: Images, settings: Settings, progress: Progress) -> np.ndarray:
    """The images' traces [item]."""
    miniatures, traces = _miniatures_of(images, settings, progress), blank_traces(len(images.ids))
    grey = torch.from_numpy(miniatures["grey"].astype(np.float32))
    light = (grey + 8).log()  # in which lighting adds. The offset quiets the noise of black pixels
    smooth = _blurred(light, 1)
    detail = smooth - _blurred(light, 2)
    traces["is_coarse"] = ((light - smooth).std((1, 2)) < _COARSE * detail.std((1, 2))).numpy()

    # Even out the contrast, or one strong edge would decide the match. The floor keeps flat parts quiet.
    contrast = _blurred(detail.square(), 4).sqrt()
    floor = 0.3 * contrast.flatten(1).median(1).values[:, None, None] + 0.002
    detail = detail / (contrast + floor)

    interior = _interior(grey)
    traces["detail"], traces["interior"] = detail[:, ::2, ::2].numpy(), interior[:, ::2, ::2].numpy()
    traces["is_outline"], traces["time"] = (interior.mean((1, 2)) < _LEAST_INTERIOR).numpy(), miniatures["time"]
    return traces


def _blurred(pictures: Tensor, sigma: float) -> Tensor:
    """A Gaussian blur of [item, SIDE, SIDE], as two matrix products."""
    weights = torch.from_numpy(ndimage.gaussian_filter1d(np.eye(SIDE, dtype=np.float32), sigma, 0, mode="nearest"))
    return weights @ pictures @ weights.T


def _interior(grey: Tensor) -> Tensor:
    """A mask [item, SIDE, SIDE] that is 0 on a plain background and on the outlines against it, and 1 elsewhere."""
    border = torch.cat([grey[:, 0], grey[:, -1], grey[:, :, 0], grey[:, :, -1]], 1)
    colour = border.median(1).values[:, None, None]
    tolerance = 0.02 * (grey.amax((1, 2), keepdim=True) - grey.amin((1, 2), keepdim=True))
    is_like = ((grey - colour).abs() <= tolerance).float()
    is_plain = (_blurred(is_like, 1) > 0.95).float()
    has_background = is_plain.mean((1, 2), keepdim=True) > 0.05
    return ((_blurred(is_plain, 3) < 0.01) | ~has_background).float()


def _miniatures_of(images: Images, settings: Settings, progress: Progress) -> np.ndarray:
    """Each image's small grey picture and time, which are cached by digest. One that cannot be read is black."""
    store = Store(settings.cache_dir / "embeddings" / "miniatures-1")
    digests = images.digests.tolist()
    missing = set(store.missing(digests))
    cached = np.flatnonzero([digest not in missing for digest in digests])
    records = np.zeros(len(digests), _RECORD)
    records["time"] = np.nan
    wanted = np.arange(len(digests))
    if (stored := store.read(images.digests[cached].tolist())) is not None:
        records[cached] = stored.view(_RECORD)[:, 0]
        wanted = np.delete(wanted, cached)

    def read(row: int) -> bool:
        with suppress(BadImage, OSError):
            image = images.image(row, SIDE)
            grey = image.convert("L").resize((SIDE, SIDE), Image.Resampling.BILINEAR)
            records[row] = np.asarray(grey), _capture_time(image)
            return True
        return False

    with ThreadPoolExecutor(decoders()) as threads:
        for start in range(0, len(wanted), _SHARD):
            progress("Looking for repeat shots", start, len(wanted))
            rows = wanted[start : start + _SHARD]
            if len(rows := rows[list(threads.map(read, rows))]):
                store.write(images.digests[rows].tolist(), records[rows, None].view(np.uint8))
    return records


def _capture_time(image: Image.Image) -> float:
    try:
        exif = image.getexif()
        text = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal) or exif[ExifTags.Base.DateTime]
        return datetime.strptime(text[:19], "%Y:%m:%d %H:%M:%S").replace(tzinfo=UTC).timestamp()
    except Exception:  # absent, blank or damaged EXIF fails in many ways
        return np.nan
