"""Where people have marked something in whole images, with masks or with boxes."""

from contextlib import suppress
from functools import lru_cache

import numpy as np
from PIL import Image

from fsl_core.base.storage import fingerprint
from fsl_core.data.annotations.annotated_images import pair
from fsl_core.data.annotations.boxes import Annotation, box_files, read_annotations
from fsl_core.data.annotations.masks import read_mask
from fsl_core.data.annotations.regions import regions_in
from fsl_core.data.dataset import Dataset
from fsl_core.data.items import BadImage
from fsl_core.data.pixels.files import FilePixels
from fsl_core.data.pixels.images import frame_of, is_image
from fsl_core.data.sources.source import Source

_RIPPLE = 1 / 8  # of a mask's contrast: JPEG leaves less around an edge
_WHITE_EDGE = 0.9  # of a mask's outermost pixels: past this it is drawn on white, or on nothing
_BOX_CELLS = 16  # along a side of each cell of the grid, in which a box's corners are placed


def marks(dataset: Dataset, rows: np.ndarray, height: int, width: int) -> np.ndarray:
    """The share [row, height, width] of each cell of a grid over the image that its masks, or else its boxes, cover.

    It is all 0 for an image that has neither, and for one whose masks cannot be read.
    """
    shares = np.zeros((len(rows), height, width), np.float32)
    pixels = dataset.images.pixels
    if not isinstance(pixels, FilePixels):  # a box that is an item is its own mark
        return shares
    for share, id_ in zip(shares, dataset.ids[rows], strict=True):
        with suppress(BadImage, OSError):
            if id_ in dataset.masks:
                areas = [_area(read_mask(pixels.source, mask)) for mask in dataset.masks[id_]]
            elif annotation := _annotations(pixels.source).get(id_):
                areas = [_boxed(pixels.source, id_, annotation, height * _BOX_CELLS, width * _BOX_CELLS)]
            else:
                areas = []
            for area in areas:
                cells = Image.fromarray(area.astype(np.float32)).resize((width, height), Image.Resampling.BOX)
                np.maximum(share, np.asarray(cells), out=share)
    return shares


def marks_identity(dataset: Dataset) -> str:
    """A digest that changes whenever a mask or a file that may hold boxes does."""
    if not (dataset.has_images and isinstance(pixels := dataset.images.pixels, FilePixels)):
        return ""
    stamps = pixels.source.stamps
    masks = {id_: [stamps.get(mask) for mask in files] for id_, files in dataset.masks.items()}
    return fingerprint(masks, [(id_, stamps[id_]) for ids in box_files(stamps) for id_ in ids])


def _area(mask: Image.Image) -> np.ndarray:
    """Where a mask differs from its ground, as booleans [height, width]."""
    values = np.asarray(mask)  # [height, width, colour]
    edge = np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])
    on_white = (edge.min(1) > 255 * (1 - _RIPPLE)).mean() > _WHITE_EDGE
    contrast = (255 - values if on_white else values).max(2)
    return contrast > _RIPPLE * contrast.max()


def _boxed(source: Source, id_: str, annotation: Annotation, height: int, width: int) -> np.ndarray:
    """Booleans [height, width] over the whole image that are true in its boxes."""
    frame = frame_of(source.read(id_))
    area = np.zeros((height, width), bool)
    for box in regions_in(id_, annotation, frame):
        top = box.ymin * height // frame.height
        bottom = -(-box.ymax * height // frame.height)
        left = box.xmin * width // frame.width
        right = -(-box.xmax * width // frame.width)
        area[top:bottom, left:right] = True
    return area


@lru_cache(maxsize=2)
def _annotations(source: Source) -> dict[str, Annotation]:
    """Each image's annotation. A source lists its files once, so these are read once, too."""
    images = set(filter(is_image, source.stamps))
    return pair(read_annotations(source, source.stamps.keys() - images).found, sorted(images), images).annotations
