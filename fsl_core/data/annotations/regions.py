"""Annotated boxes as items."""

import math
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import msgspec
import numpy as np
from cachetools import LRUCache, cached
from PIL import Image, ImageDraw

from fsl_core.base.errors import UserError, counted, images_have, listing
from fsl_core.base.notices import Notice, Remedy, info, warning
from fsl_core.base.storage import content_digest
from fsl_core.data.annotations.annotated_images import Pairing
from fsl_core.data.annotations.boxes import Annotation, Box, Corners
from fsl_core.data.dataset import Dataset, LabelOrigin, Unreadable, with_reasons
from fsl_core.data.items import BadImage, ChangedImage, Images, Pixels
from fsl_core.data.pixels.images import Frame
from fsl_core.data.reading import PixelReading

CONTEXT = 0.1  # of a box's size on each side: annotators draw tightly, and an object's outline tells much
IMAGE = "image"
"""The labelling that names each box's image."""
WITHOUT_REGIONS = Remedy("Use the whole images", {"regions": False})
_DECODED_BYTES = 2**28  # about five photos of a phone


class NoBoxes(UserError):
    """The data has no box annotations."""


class Region(NamedTuple):
    """A box, in pixels of its upright image. `xmax` and `ymax` are just outside it."""

    image: str
    xmin: int
    ymin: int
    xmax: int
    ymax: int


@dataclass(frozen=True, eq=False)
class RegionPixels:
    """Each item is a box in a photo."""

    regions: Mapping[str, Region] = field(repr=False)
    photos: Pixels
    photo_contents: Mapping[str, str] = field(repr=False)

    def read(self, id_: str, content: str, at_least: int | None, reading: PixelReading) -> Image.Image:
        """The box with its context, as far as the photo reaches."""
        name, left, top, right, bottom = self.regions[id_]
        photo = self._photo(name, reading)
        across, down = (round((reading.context or 0) * length) for length in (right - left, bottom - top))
        left = max(left - across, 0)
        top = max(top - down, 0)
        right = min(right + across, photo.width)
        bottom = min(bottom + down, photo.height)
        return photo.crop((left, top, right, bottom))

    def outlined(self, id_: str, size: int, reading: PixelReading) -> Image.Image:
        """The whole photo, scaled to fit a square, with the box drawn on it."""
        name, *corners = self.regions[id_]
        photo = self._photo(name, reading)
        scale = size / max(photo.size)
        shown = photo.resize((max(round(photo.width * scale), 1), max(round(photo.height * scale), 1)))
        left, top, right, bottom = (corner * scale for corner in corners)
        line = max(size // 200, 1)
        for colour, width in (("black", 2 * line), ("yellow", line)):  # one of them shows on any background
            edge = (left - width, top - width, right + width, bottom + width)
            ImageDraw.Draw(shown).rectangle(edge, outline=colour, width=width)
        return shown

    def _photo(self, name: str, reading: PixelReading) -> Image.Image:
        try:
            return _decoded(self.photos, name, self.photo_contents[name], reading)
        except ChangedImage as error:  # its boxes may no longer fit it
            raise BadImage(str(error)) from error


@cached(
    LRUCache(_DECODED_BYTES, lambda image: min(4 * image.width * image.height, _DECODED_BYTES)),
    key=lambda photos, name, content, reading: (content, reading),
    condition=threading.Condition(),
)
def _decoded(photos: Pixels, name: str, content: str, reading: PixelReading) -> Image.Image:
    """A photo, decoded once for all its boxes, however many threads ask."""
    return photos.read(name, content, None, reading)


def regions_of(dataset: Dataset) -> RegionPixels | None:
    """The boxes and their photos, or None if the items are not boxes."""
    pixels = dataset.images.pixels if dataset.has_images else None
    return pixels if isinstance(pixels, RegionPixels) else None


def as_regions(photos: Dataset, frames: Mapping[str, Frame], pairing: Pairing) -> Dataset:
    """The boxes in the photos, in the order of their photos. Each inherits its photo's labellings."""
    regions: dict[str, Region] = {}
    classes, unusable = [], []
    annotated = {id_: pairing.annotations[id_] for id_ in photos.ids if id_ in pairing.annotations}
    for photo, annotation in annotated.items():
        for id_, label, found in _regions(photo, annotation, frames[photo]):
            if isinstance(found, Region):
                regions[id_] = found
                classes.append(label)
            else:
                row = photos.row_of[photo]
                known = _inherited(photo, {column: values[row] for column, values in photos.labels.items()})
                unusable.append(Unreadable(id_, found, len(regions), known | ({"label": label} if label else {})))
    skipped = [*photos.skipped, *pairing.skipped, *((box.id, box.reason) for box in unusable)]
    if not regions and not photos.unreadable:
        reasons = with_reasons(skipped) or "none of the annotated images is left"
        raise UserError(f"No box in {photos.name} can be used: {reasons}. Mend the annotations.", WITHOUT_REGIONS)

    rows = photos.rows(region.image for region in regions.values())
    labels = {"label": np.array(classes, dtype=object), IMAGE: photos.ids[rows]}
    formats = " and ".join(sorted({annotation.format for annotation in annotated.values()}))
    origins = {"label": LabelOrigin(f"the {formats} boxes", from_tool=True)}
    for column, values in photos.labels.items():
        if column not in labels or (len(set(values[rows])) > 1 and (values[rows] != labels[column]).any()):
            name = f"{IMAGE}_{column}" if column in labels else column
            labels[name] = values[rows]
            if column in photos.origins:
                origins[name] = photos.origins[column]
    notices = (*_notices(labels[IMAGE], len(photos), annotated, frames, pairing.repeats), *photos.notices)
    items = _items(photos.images, regions, rows)
    boxes = Dataset(photos.name, items, labels, tuple(skipped), notices, f"{formats} boxes", origins=origins)
    lost = [
        Unreadable(photo.id, photo.reason, int(rows.searchsorted(photo.row)), _inherited(photo.id, photo.classes))
        for photo in photos.unreadable
    ]
    group = photos.group if photos.group in labels and all(labels[photos.group]) else IMAGE  # a patient's images
    return replace(boxes, group=group, unreadable=(*lost, *unusable))


def _inherited(photo: str, classes: Mapping[str, str]) -> dict[str, str]:
    """The classes that a box has from its photo, which has these."""
    return {column: name for column, name in classes.items() if column != "label"} | {IMAGE: photo}


def regions_in(photo: str, annotation: Annotation, frame: Frame) -> list[Region]:
    """The boxes of one photo that can be used."""
    return [region for _, _, region in _regions(photo, annotation, frame) if isinstance(region, Region)]


def _items(photos: Images, regions: dict[str, Region], rows: np.ndarray) -> Images:
    files = photos.contents[rows].tolist()
    contents = [content_digest(f"{file} {box[1:]}".encode()) for file, box in zip(files, regions.values(), strict=True)]
    return Images(
        np.array(list(regions), dtype=object),
        np.array(contents, dtype=object),
        RegionPixels(regions, photos.pixels, dict(zip(photos.ids, photos.contents, strict=True))),
        msgspec.structs.replace(photos.reading, context=CONTEXT, banner=0),
        {box: photos.samples[file] for box, file in zip(contents, files, strict=True) if file in photos.samples},
    )


def _regions(photo: str, annotation: Annotation, frame: Frame) -> list[tuple[str, str, Region | str]]:
    """Each entry's id and class, with its region or the reason that it has none.

    The id is made of the corners, so that it outlasts any change to the other boxes.
    """
    if _sideways(annotation, frame) and frame.orientation < 5:
        why = "its annotation is for the image on its side, and the file does not say which way it was turned"
        return [(photo, "", why)]
    found: list[tuple[str, str, Region | str]] = []
    for number, box in enumerate(annotation.boxes, 1):
        if isinstance(box, Box):
            label = box.label
            region = _region(photo, box.corners, annotation, frame)
        else:
            label, region = "", box
        suffix = "_".join(map(str, region[1:])) if isinstance(region, Region) else f"box{number}"
        found.append((f"{photo}#{suffix}", label, region))
    seen: Counter[str] = Counter()
    unique = []
    for id_, label, region in sorted(found, key=lambda entry: entry[:2]):
        seen[id_] += 1
        unique.append((id_ if seen[id_] == 1 else f"{id_}#{seen[id_]}", label, region))
    return unique


def _region(photo: str, corners: Corners, annotation: Annotation, frame: Frame) -> Region | str:
    """The part of a box that lies in its photo, or the reason that there is none."""
    if not all(map(math.isfinite, corners)):
        return "the box's corners are no numbers"
    if corners[0] >= corners[2] or corners[1] >= corners[3]:
        return "the box has no area"
    left, top, right, bottom = _in_pixels(corners, annotation, frame)
    # A box of less than a pixel gets that pixel.
    xmin, ymin = max(round(left), 0), max(round(top), 0)
    xmax = min(max(round(right), xmin + 1), frame.width)
    ymax = min(max(round(bottom), ymin + 1), frame.height)
    if xmin >= xmax or ymin >= ymax or right <= 0 or bottom <= 0:
        return "the box lies outside the image"
    return Region(photo, xmin, ymin, xmax, ymax)


def _stated_size(annotation: Annotation) -> tuple[float, float] | None:
    """The image's size as the annotation gives it. Some tools write 0 for one that they do not know."""
    size = annotation.size
    return size if size and all(0 < length < math.inf for length in size) else None


def _sideways(annotation: Annotation, frame: Frame) -> bool:
    """Whether the annotation has the upright image's proportions the other way round."""
    if not (size := _stated_size(annotation)):
        return False
    stated, upright = size[0] / size[1], frame.width / frame.height
    return abs(stated * upright - 1) < min(abs(stated / upright - 1), 0.02)  # resizing rounds each side


def _in_pixels(corners: Corners, annotation: Annotation, frame: Frame) -> Corners:
    width, height = (1, 1) if annotation.relative else _stated_size(annotation) or (frame.width, frame.height)
    xs = [x / width for x in corners[::2]]
    ys = [y / height for y in corners[1::2]]
    if _sideways(annotation, frame):  # drawn by a tool that ignores EXIF
        xs, ys = ys, xs
        xs = [1 - x for x in reversed(xs)] if frame.orientation in (6, 7) else xs
        ys = [1 - y for y in reversed(ys)] if frame.orientation in (7, 8) else ys
    return xs[0] * frame.width, ys[0] * frame.height, xs[1] * frame.width, ys[1] * frame.height


def _notices(
    images: np.ndarray,
    photos: int,
    annotated: Mapping[str, Annotation],
    frames: Mapping[str, Frame],
    repeats: list[str],
) -> Iterator[Notice]:
    """How the boxes were cut out, and what is in doubt. `images` [box] names each one's photo."""
    used = len(set(images))
    yield info(
        "boxes",
        f"The boxes lie in {counted(used, 'image')}, and each is cut out with a margin of {CONTEXT:.0%} on every "
        "side. A comparison keeps the boxes of one image on one side.",
    )
    if photos > used:
        yield info("no-box", f"Left out, with no box: {counted(photos - used, 'image')}.")
    turned = [id_ for id_ in annotated if frames[id_].orientation > 1]
    if stored := {id_ for id_ in turned if frames[id_].orientation >= 5 and _sideways(annotated[id_], frames[id_])}:
        text = (
            f"The boxes of {counted(len(stored), 'image')} were drawn before their EXIF rotation, and turn with them."
        )
        yield info("boxes-turned", text)
    if upright := [id_ for id_ in turned if id_ not in stored]:
        yield info(
            "boxes-upright",
            f"{images_have(len(upright))} an EXIF rotation, and their boxes are taken to be drawn on the upright "
            f"image: {listing(upright, 3)}. Check one of them.",
        )
    resized = [
        id_
        for id_, annotation in annotated.items()
        if (size := _stated_size(annotation)) and sorted(size) != sorted((frames[id_].width, frames[id_].height))
    ]
    if resized:
        yield warning(
            "boxes-scaled",
            f"{images_have(len(resized))} another size than the annotations state, so the boxes were scaled to "
            f"fit: {listing(resized, 3)}. If they were cropped, and not resized, annotate them again.",
        )
    if repeats:
        files = listing(dict.fromkeys(repeats), 3)
        text = f"Some images are annotated twice, and these files were passed over for them: {files}."
        yield warning("annotated-twice", text, Remedy("To use those, leave out the others", {"exclude": None}))
