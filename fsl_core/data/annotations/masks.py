"""Tell masks from photos. Names propose them, and the pixels of a few decide."""

import random
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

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
_HINTS = ("mask", "gt", "truth", "seg", "label", "anno", "trimap", "matte")
_LOSSY = ("jpg", "jpeg", "jfif", "heic", "heif")
_SAMPLE = 12  # of each kind of candidate: enough to notice a mixture, and decoded in a moment
_SIDE = 128  # pixels that are compared
_FLAT = 0.9  # of a mask's pixels lie inside its areas; a photo's noise leaves far fewer alike


@dataclass(frozen=True)
class Masks:
    """The files that are masks."""

    image_of: dict[str, str | None]
    """A mask's id -> its image's, where that was found."""
    reasons: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()
    """The reasons that could as well describe a class."""


def find_masks(source: Source, ids: Sequence[str]) -> Masks:
    """The masks among the images `ids`: in their own folder, with a suffix, or a photo's twin in another format."""
    named = _named_like_masks(ids)
    twins = _twins(ids)
    if not named and not twins:
        return Masks({})
    proposed = {id_ for group in named.values() for id_ in group}
    photos = [id_ for id_ in ids if id_ not in proposed]
    image_for = _pairing(photos)
    image_of: dict[str, str | None] = {}
    reasons, doubts = [], []
    for (reason, plainly), group in named.items() if photos else ():
        pairs = {id_: image_for(id_) for id_ in group}
        paired = sum(map(bool, pairs.values()))
        if 2 * paired >= len(pairs) or (plainly and (paired or not _is_drawing(source, photos[0]))):
            found = _confirmed(source, pairs, plainly)
            image_of |= found
            reasons += [reason] if found else []
            if found and _may_name_a_class(group[0]):
                doubts.append(reason)
    for suffix, twin_of in twins.items():
        found = _confirmed(source, {a: b for a, b in twin_of.items() if a not in image_of and b not in image_of}, False)
        image_of |= found
        reasons += [f"the .{suffix} files that share a photo's name"] if found else []
    return Masks(image_of, tuple(dict.fromkeys(reasons)), tuple(doubts))


def given_masks(masks: Sequence[str], ids: Sequence[str]) -> Masks:
    """The masks that the user named, each with its image among the other `ids`."""
    chosen = set(masks)
    image_for = _pairing([id_ for id_ in ids if id_ not in chosen])
    return Masks({id_: image_for(id_, loosely=True) for id_ in masks}, ("the files that --masks names",))


def _parts(id_: str) -> tuple[str, str]:
    """The folder, and the name without its extension, in lower case."""
    folder, _, name = id_.rpartition("/")
    return folder, name.rpartition(".")[0].lower()


@cache
def _mask_folder(folder: str) -> str | None:
    return next((name for name in folder.split("/")[::-1] if _FOLDER.search(" ".join(words(name)))), None)


def _may_name_a_class(id_: str) -> bool:
    """Whether the file's folder is named for a kind of label, as shipping_label is."""
    parts = words(_mask_folder(_parts(id_)[0]) or "")
    return len(parts) > 1 and parts[-1] in ("label", "labels") and not split_in(" ".join(parts))


def _named_like_masks(ids: Sequence[str]) -> dict[tuple[str, bool], list[str]]:
    """The candidates, by the reason for suspecting them and whether the name leaves little doubt."""
    everything = "\n".join(ids).lower()
    if not any(hint in everything for hint in (*_HINTS, "manual", "ann/")):
        return {}
    parts = {id_: _parts(id_) for id_ in ids}
    # A word that stands above every image, as in face-masks/, tells none of them apart.
    folders = {folder for folder, _ in parts.values()}
    tops = {folder.partition("/")[0] for folder in folders}
    start = len(tops.pop()) + 1 if len(tops) == 1 else 0
    beside = set(parts.values())
    groups = defaultdict(list)
    for id_, (folder, stem) in parts.items():
        affix = _AFFIX.search(stem)
        if affix and (folder, _AFFIX.sub("", stem)) in beside:
            groups[f"the files with '{affix[0].strip('0123456789 _.-')}' added to a photo's name", True].append(id_)
        elif name := _mask_folder(folder[start:]):
            groups[f"the images in '{name}'", bool(_ONLY_MASKS.fullmatch(" ".join(words(name))))].append(id_)
        elif affix:
            groups[f"the files with '{affix[0].strip('0123456789 _.-')}' in their name", False].append(id_)
    return groups


def _twins(ids: Sequence[str]) -> dict[str, dict[str, str | None]]:
    """For each lossless format, its files that have a twin in another format, with that twin."""
    stems = [id_.rpartition(".")[0] for id_ in ids]
    if len(set(stems)) == len(stems):
        return {}
    sharing = defaultdict(list)
    for stem, id_ in zip(stems, ids, strict=True):
        sharing[stem].append(id_)
    twins: dict[str, dict[str, str | None]] = defaultdict(dict)
    for group in sharing.values():
        for id_ in group if len(group) > 1 else ():
            if (suffix := id_.rpartition(".")[2].lower()) not in _LOSSY:
                twins[suffix][id_] = next(other for other in group if other != id_)
    return twins


def _pairing(photos: Sequence[str]) -> Callable[..., str | None]:
    """A function that finds a mask's photo: one of its name or else its number, in the most similar folder."""
    named: dict[str, dict[str, str]] = defaultdict(dict)  # name -> folder -> id
    numbered: dict[str, dict[str, str]] = defaultdict(dict)
    under: dict[str, list[str]] = defaultdict(list)  # the folder above a photo's own -> ids
    for id_ in photos:
        folder, stem = _parts(id_)
        under[folder.rpartition("/")[0]].append(id_)
        named[stem][folder] = id_
        if number := _number(stem):
            numbered[number][folder] = "" if folder in numbered[number] else id_

    @cache
    def likeness(one: str, other: str) -> tuple[int, int]:
        shared_folders = set(one.split("/")) & set(other.split("/"))
        return len(shared_folders), len(set(words(one)) & set(words(other)))

    def image_for(mask: str, loosely: bool = False) -> str | None:
        folder, stem = _parts(mask)
        above = folder.rpartition("/")[0]
        if above and len(under.get(above, ())) == 1:  # a folder for each photo, with all its masks
            return under[above][0]
        stems = [stem, _AFFIX.sub("", stem)]
        if loosely:  # whatever the suffix is
            stems += [stem[: cut.start()] for cut in re.finditer(r"[ _.-]", stem)][::-1]
        options = next((named[own] for own in stems if own in named), None) or numbered.get(_number(stem), {})
        if folder in options:
            return options[folder] or None
        ranked = sorted(options, key=lambda other: likeness(folder, other), reverse=True)
        if not ranked or (len(ranked) > 1 and likeness(folder, ranked[0]) == likeness(folder, ranked[1])):
            return None
        return options[ranked[0]] or None

    return image_for


def _number(stem: str) -> str:
    return " ".join(re.findall(r"\b\d+|(?<=[^\d])\d{2,}|(?<=_)\d", stem))


def _confirmed(source: Source, pairs: dict[str, str | None], plainly: bool) -> dict[str, str | None]:
    """The pairs whose first is a mask. All are decoded only if a sample holds both masks and photos."""
    ids = list(pairs)

    @cache
    def is_mask(id_: str) -> bool | None:
        try:
            return _is_mask_of(source, id_, pairs[id_], plainly)
        except (BadImage, OSError):
            return None

    paired = [id_ for id_ in ids if pairs[id_]] or ids
    sample = random.Random(0).sample(paired, min(_SAMPLE, len(paired)))  # even steps could meet only one of three kinds
    votes = [vote for vote in map(is_mask, sample) if vote is not None]
    if not any(votes):
        return {}
    if all(votes) or (plainly and 2 * sum(votes) > len(votes)):
        return {id_: photo for id_, photo in pairs.items() if photo or plainly or is_mask(id_)}
    return {id_: photo for id_, photo in pairs.items() if photo and is_mask(id_)}


def _is_drawing(source: Source, id_: str) -> bool:
    with suppress(BadImage, OSError):
        return _is_flat(_pixels(source, id_)[0])
    return False


def _is_mask_of(source: Source, id_: str, photo_id: str | None, plainly: bool) -> bool:
    mask, shape = _pixels(source, id_)
    if not _is_flat(mask):
        return False
    if photo_id is None or (plainly and _is_sober(mask)):
        return _is_sober(mask)
    photo, photo_shape = _pixels(source, photo_id)
    same_shape = abs(shape / photo_shape - 1) < 0.05  # a mask may have been resized
    same_picture = np.abs(mask - photo).mean() <= max(mask.std() / 10, 1)  # JPEG changes a drawing by less
    both_drawings = _is_flat(photo) and (not _is_sober(mask) or (_is_sober(photo) and photo.std() > 1))
    return same_shape and not same_picture and not both_drawings


def read_mask(source: Source, id_: str) -> Image.Image:
    """A mask, or a file that may be one, in RGB. Raises BadImage or OSError."""
    content, reading = source.read(id_), AS_STORED
    # In its type's range, a photo of 12 bits would be all but black, and so flat.
    if (raster := raster_of(content)) and np.isfinite(values := raster.measurements(None)).any():
        finite = values[np.isfinite(values)]
        reading = PixelReading(intensity=(float(finite.min()), float(finite.max())))
    return decode(content, reading=reading)


def _pixels(source: Source, id_: str) -> tuple[np.ndarray, float]:
    """A sample [side, side, 3] of the image's values, and its width over its height."""
    image = read_mask(source, id_)
    return np.asarray(image.resize((_SIDE, _SIDE), Image.Resampling.NEAREST), np.int64), image.width / image.height


def _is_grey(pixels: np.ndarray) -> bool:
    return bool((pixels.max(2) - pixels.min(2) <= 2).all())


def _is_sober(pixels: np.ndarray) -> bool:
    """Whether it is grey or on black, as most masks are. One in other colours could as well be an icon."""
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
