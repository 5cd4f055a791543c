"""Tell masks from photos. Names propose candidates, each is paired with its photo, and the pixels of a few decide."""

import random
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from PIL import Image

from fsl_core.data.headings import words
from fsl_core.data.items import BadImage
from fsl_core.data.pixels.images import decode, raster_of
from fsl_core.data.reading import AS_STORED, PixelReading
from fsl_core.data.sources.source import Source
from fsl_core.data.split_names import split_in

_WORD = "mask|gt|groundtruth|ground_truth|seg|segmentation|label|labelids|annotation|anno|trimap|matte"
_AFFIX = re.compile(rf"[ _.-](?:pixels[_-])?(?:{_WORD})s?(?:[ _-]?\d{{1,2}})?$|masks?$|^(?:{_WORD})s?[ _.-]")
_FOLDER = re.compile(rf"\b({_WORD}|ground truth|manual|ann)s?\b")
_ONLY_MASKS = re.compile(r"ground ?truths?|masks|annotations|segmentations?|trimaps")  # no class is called so
# A name without any of these fits none of the patterns.
_HINTS = ("mask", "gt", "truth", "seg", "label", "anno", "trimap", "matte", "manual", "ann/")
_LOSSY = ("jpg", "jpeg", "jfif", "heic", "heif")
_SAMPLE = 12  # of each kind of candidate: enough to notice a mixture, and decoded in a moment

Pairs = dict[str, str | None]
"""A mask's id -> its photo's, where that was found."""

_SIDE = 128  # pixels that are compared
_FLAT = 0.9  # of a mask's pixels lie inside its areas; a photo's noise leaves far fewer alike


@dataclass(frozen=True)
class Masks:
    """The files that are masks."""

    photo_of: Pairs = field(default_factory=dict)
    descriptions: list[str] = field(default_factory=list)
    """Of each kind, such as "the images in 'masks'"."""
    doubtful: list[str] = field(default_factory=list)
    """The descriptions that could as well be of a class."""


class _Kind(NamedTuple):
    """What some candidates' names have in common."""

    description: str
    is_clear: bool
    """Whether nothing but masks would be named so."""


def find_masks(source: Source, ids: Sequence[str]) -> Masks:
    """The masks among the images `ids`: in their own folder, with a suffix, or a photo's twin in another format."""
    masks = Masks()
    candidates = _named_like_masks(ids)
    proposed = {id_ for group in candidates.values() for id_ in group}
    if candidates and (photos := [id_ for id_ in ids if id_ not in proposed]):
        index = _PhotoIndex(photos)
        for kind, group in candidates.items():
            pairs = {id_: index.photo_of(id_) for id_ in group}
            paired = sum(1 for photo in pairs.values() if photo)
            # Among drawings, a folder called `masks` that pairs with nothing is a class.
            mostly_paired = 2 * paired >= len(pairs)
            is_plausible = mostly_paired or (kind.is_clear and (paired or not _is_drawing(source, photos[0])))
            if is_plausible and (found := _confirmed(source, pairs, kind.is_clear)):
                masks.photo_of.update(found)
                masks.descriptions.append(kind.description)
                if _may_name_a_class(group[0]):
                    masks.doubtful.append(kind.description)
    for suffix, twins in _twins(ids).items():
        pairs = {id_: twin for id_, twin in twins.items() if id_ not in masks.photo_of and twin not in masks.photo_of}
        if found := _confirmed(source, pairs, clearly_named=False):
            masks.photo_of.update(found)
            masks.descriptions.append(f"the .{suffix} files that share a photo's name")
    return masks


def given_masks(masks: Sequence[str], ids: Sequence[str]) -> Masks:
    """The masks that the user named, each with its photo among the other `ids`."""
    chosen = set(masks)
    index = _PhotoIndex([id_ for id_ in ids if id_ not in chosen])
    return Masks({id_: index.photo_of(id_, any_suffix=True) for id_ in masks}, ["the files that you named"])


def _folder_and_stem(id_: str) -> tuple[str, str]:
    """The folder, and the name in lower case and without its extension."""
    folder, _, name = id_.rpartition("/")
    return folder, name.rpartition(".")[0].lower()


@cache
def _mask_folder(path: str) -> str | None:
    """The last folder in the path that is named like one of masks."""
    return next((name for name in reversed(path.split("/")) if _FOLDER.search(" ".join(words(name)))), None)


def _may_name_a_class(id_: str) -> bool:
    """Whether the file's folder is named for a kind of label, as shipping_label is."""
    parts = words(_mask_folder(_folder_and_stem(id_)[0]) or "")
    return len(parts) > 1 and parts[-1] in ("label", "labels") and not split_in(" ".join(parts))


def _named_like_masks(ids: Sequence[str]) -> dict[_Kind, list[str]]:
    """The files whose name or folder suggests a mask."""
    everything = "\n".join(ids).lower()
    if not any(hint in everything for hint in _HINTS):
        return {}
    paths = {id_: _folder_and_stem(id_) for id_ in ids}
    existing = set(paths.values())
    # A word that stands above every image, as in face-masks/, tells none of them apart.
    tops = {folder.partition("/")[0] for folder, _ in existing}
    start = len(tops.pop()) + 1 if len(tops) == 1 else 0
    candidates = defaultdict(list)
    for id_, (folder, stem) in paths.items():
        match = _AFFIX.search(stem)
        affix = match[0].strip("0123456789 _.-") if match else ""
        if affix and (folder, _AFFIX.sub("", stem)) in existing:
            kind = _Kind(f"the files with '{affix}' added to a photo's name", is_clear=True)
        elif name := _mask_folder(folder[start:]):
            kind = _Kind(f"the images in '{name}'", is_clear=bool(_ONLY_MASKS.fullmatch(" ".join(words(name)))))
        elif affix:
            kind = _Kind(f"the files with '{affix}' in their name", is_clear=False)
        else:
            continue
        candidates[kind].append(id_)
    return candidates


def _twins(ids: Sequence[str]) -> dict[str, Pairs]:
    """For each lossless format, its files that have a twin of the same name in another format."""
    by_stem = defaultdict(list)
    for id_ in ids:
        by_stem[id_.rpartition(".")[0]].append(id_)
    twins: dict[str, Pairs] = defaultdict(dict)
    for group in by_stem.values():
        for id_ in group:
            if len(group) > 1 and (suffix := id_.rpartition(".")[2].lower()) not in _LOSSY:
                twins[suffix][id_] = next(other for other in group if other != id_)
    return twins


class _PhotoIndex:
    """Finds the photo that a mask belongs to."""

    def __init__(self, photos: Sequence[str]) -> None:
        self._by_stem: dict[str, dict[str, str | None]] = defaultdict(dict)  # stem -> folder -> id
        self._by_number: dict[str, dict[str, str | None]] = defaultdict(dict)  # None where several share a number
        self._by_parent: dict[str, list[str]] = defaultdict(list)  # the folder above a photo's own -> ids
        for id_ in photos:
            folder, stem = _folder_and_stem(id_)
            self._by_parent[folder.rpartition("/")[0]].append(id_)
            self._by_stem[stem][folder] = id_
            if number := _numbers_in(stem):
                self._by_number[number][folder] = None if folder in self._by_number[number] else id_

    def photo_of(self, mask: str, any_suffix: bool = False) -> str | None:
        """The photo of the mask's name, or else of its number, in the folder that is most like the mask's."""
        folder, stem = _folder_and_stem(mask)
        parent = folder.rpartition("/")[0]
        if parent and len(self._by_parent.get(parent, ())) == 1:  # a folder for each photo, with all its masks
            return self._by_parent[parent][0]
        stems = [stem, _AFFIX.sub("", stem)]
        if any_suffix:
            stems += reversed([stem[: cut.start()] for cut in re.finditer(r"[ _.-]", stem)])
        named = next(filter(None, map(self._by_stem.get, stems)), None)
        by_folder = named or self._by_number.get(_numbers_in(stem), {})
        if folder in by_folder:
            return by_folder[folder]
        best = max((_likeness(folder, other) for other in by_folder), default=None)
        closest = [photo for other, photo in by_folder.items() if _likeness(folder, other) == best]
        return closest[0] if len(closest) == 1 else None


@lru_cache(2**16)
def _likeness(path: str, other: str) -> tuple[int, int]:
    """How many folders two paths share, and how many words."""
    return len(set(path.split("/")) & set(other.split("/"))), len(set(words(path)) & set(words(other)))


def _numbers_in(stem: str) -> str:
    """The numbers in a name, apart from single digits within a word, as in leftImg8bit."""
    return " ".join(re.findall(r"\b\d+|(?<=[^\d])\d{2,}|(?<=_)\d", stem))


def _confirmed(source: Source, pairs: Pairs, clearly_named: bool) -> Pairs:
    """The pairs whose first is a mask. All are decoded only if a sample holds both masks and photos."""

    @cache
    def is_mask(id_: str) -> bool | None:
        try:
            return _is_mask_of(source, id_, pairs[id_], clearly_named)
        except (BadImage, OSError):
            return None

    paired = [id_ for id_, photo in pairs.items() if photo] or list(pairs)
    sample = random.Random(0).sample(paired, min(_SAMPLE, len(paired)))  # even steps could meet only one of three kinds
    votes = [vote for vote in map(is_mask, sample) if vote is not None]
    if not any(votes):
        return {}
    if all(votes) or (clearly_named and 2 * sum(votes) > len(votes)):
        return {id_: photo for id_, photo in pairs.items() if photo or clearly_named or is_mask(id_)}
    return {id_: photo for id_, photo in pairs.items() if photo and is_mask(id_)}


def read_mask(source: Source, id_: str) -> Image.Image:
    """A mask, or a file that may be one, in RGB. Raises BadImage or OSError."""
    content, reading = source.read(id_), AS_STORED
    # In its type's range, a photo of 12 bits would be all but black, and so flat.
    if (raster := raster_of(content)) and np.isfinite(values := raster.measurements(None)).any():
        finite = values[np.isfinite(values)]
        reading = PixelReading(intensity=(float(finite.min()), float(finite.max())))
    return decode(content, reading=reading)


def _is_drawing(source: Source, id_: str) -> bool:
    """Whether an image is flat areas, as a mask is and a photo is not."""
    with suppress(BadImage, OSError):
        return _is_flat(_pixels(source, id_)[0])
    return False


def _is_mask_of(source: Source, id_: str, photo_id: str | None, clearly_named: bool) -> bool:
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
