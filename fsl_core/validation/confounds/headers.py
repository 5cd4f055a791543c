"""Each file's size, format and camera, cached by digest."""

from contextlib import suppress

import numpy as np

from fsl_core.base.progress import Progress
from fsl_core.base.settings import Settings
from fsl_core.data.annotations.regions import RegionPixels
from fsl_core.data.items import BadImage, Images
from fsl_core.data.pixels.files import FilePixels
from fsl_core.data.pixels.images import header_of
from fsl_core.encoders.embeddings.store import Store

_RECORD = np.dtype([("width", np.int64), ("height", np.int64), ("format", "U16"), ("camera", "U48")])
_STEP = 200  # files, for the progress bar


def headers_of(images: Images, settings: Settings, progress: Progress) -> np.ndarray:
    """A record [item] of `header_of`, which is blank where no file can be read. A box has its photo's."""
    pixels, ids, digests = images.pixels, images.ids.tolist(), images.contents.tolist()
    if isinstance(pixels, RegionPixels):
        ids = [pixels.regions[id_].image for id_ in ids]
        digests = [pixels.photo_contents[id_] for id_ in ids]
        pixels = pixels.photos
    records = np.zeros(len(ids), _RECORD)
    if not isinstance(pixels, FilePixels):
        return records

    store = Store(settings.cache_dir / "embeddings" / "headers-1")
    missing, id_of = store.missing(digests), dict(zip(digests, ids, strict=True))
    read = {}
    for done, digest in enumerate(missing):
        if done % _STEP == 0:
            progress("Reading sizes and cameras", done, len(missing))
        with suppress(BadImage, OSError):
            read[digest] = header_of(pixels.source.read(id_of[digest]))
    if read:
        store.write(list(read), np.array(list(read.values()), _RECORD)[:, None].view(np.uint8))
    unread = set(missing) - set(read)
    rows = [row for row, digest in enumerate(digests) if digest not in unread]
    if (stored := store.read([digests[row] for row in rows])) is not None:
        records[rows] = stored.view(_RECORD)[:, 0]
    return records
