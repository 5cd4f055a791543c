"""What the detectors need from each file: a small grey picture and the time of capture, cached by digest."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
from PIL import ExifTags, Image

from fsl_core.base.device import decoders
from fsl_core.base.progress import Progress
from fsl_core.base.settings import Settings
from fsl_core.data.items import BadImage, Images
from fsl_core.encoders.embeddings.store import Store

SIDE = 64
_RECORD = np.dtype([("grey", np.uint8, (SIDE, SIDE)), ("time", np.float64)])
_SHARD = 256  # images: a megabyte, and a step of the progress bar


@dataclass(frozen=True, eq=False)
class Miniatures:
    """Each image's small grey picture and time of capture. One that can no longer be read is black."""

    greys: np.ndarray  # [item, SIDE, SIDE]
    times: np.ndarray  # [item], in seconds; NaN where the file does not say


def miniatures_of(images: Images, settings: Settings, progress: Progress) -> Miniatures:
    """The images' miniatures, from the cache where it has them."""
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
    return Miniatures(records["grey"], records["time"])


def _capture_time(image: Image.Image) -> float:
    try:
        exif = image.getexif()
        text = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal) or exif[ExifTags.Base.DateTime]
        return datetime.strptime(text[:19], "%Y:%m:%d %H:%M:%S").replace(tzinfo=UTC).timestamp()
    except Exception:  # absent, blank or damaged EXIF fails in many ways
        return np.nan
