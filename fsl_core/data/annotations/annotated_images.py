"""Find the image that each annotation file means."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from fsl_core.data.annotations.boxes import Annotation, stem_of

# Folders that say what kind of file they hold, and not which image it belongs to.
_ROLES = {"images", "image", "imgs", "img", "jpegimages", "labels", "label", "annotations", "annotation", "xml", "xmls"}


@dataclass
class Pairing:
    """Annotations with their images, and those that are left over."""

    annotations: dict[str, Annotation] = field(default_factory=dict)
    """The id of an image -> its annotation."""
    repeats: list[str] = field(default_factory=list)
    """The files that annotate an image again, and were passed over."""
    skipped: list[tuple[str, str]] = field(default_factory=list)


def pair(annotations: Iterable[Annotation], images: Iterable[str], photos: Collection[str]) -> Pairing:
    """Give each annotation to one of `images`. Only `photos` keep theirs: the others are masks, or are excluded."""
    by_path, by_name = defaultdict(list), defaultdict(list)
    for id_ in images:
        by_path[_parts(stem_of(id_))].append(id_)
        by_name[posixpath.basename(stem_of(id_)).casefold()].append(id_)
    pairing, placed, elsewhere = Pairing(), set(), []

    def assign(annotation: Annotation, ids: Sequence[str]) -> None:
        kept = [id_ for id_ in ids if id_ in photos]
        if len(kept) > 1:
            pairing.skipped.append((annotation.file, f"its image could be {kept[0]} or {kept[1]}"))
        elif not ids and annotation.boxes:
            pairing.skipped.append((annotation.file, f"there is no image called {annotation.names[0]}"))
        elif kept and annotation.boxes and pairing.annotations.setdefault(kept[0], annotation) is not annotation:
            pairing.repeats.append(annotation.file)

    for annotation in annotations:
        path = posixpath.normpath(posixpath.join(posixpath.dirname(annotation.file), annotation.names[0]))
        if ids := by_path.get(_parts(path)):
            assign(annotation, ids)
            placed |= {(annotation.format, id_) for id_ in ids}
        else:
            elsewhere.append(annotation)
    for annotation in elsewhere:
        named = (by_name.get(posixpath.basename(name).casefold()) for name in annotation.names)
        candidates = next(filter(None, named), [])
        # An image that has a file of its own is not the one whose namesake is missing.
        free = [id_ for id_ in candidates if annotation.format == "COCO" or (annotation.format, id_) not in placed]
        assign(annotation, _closest(annotation, free))
    return pairing


def _parts(path: str) -> tuple[str, ...]:
    *folders, name = path.casefold().split("/")
    return *(folder for folder in folders if folder not in _ROLES), name


def _closest(annotation: Annotation, ids: Sequence[str]) -> list[str]:
    """The ids whose folders share the most words with the annotation's paths, as in train/ and instances_train."""
    words = _words(" ".join([annotation.file, *annotation.names]))
    shared = {id_: len(words & _words(posixpath.dirname(id_))) for id_ in ids}
    most = max(shared.values(), default=0)
    return [id_ for id_ in ids if shared[id_] == most]


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text.casefold())) - _ROLES
