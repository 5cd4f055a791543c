"""Read the boxes in Pascal VOC, COCO and YOLO annotation files. No image is looked at."""

import posixpath
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import islice
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree

import msgspec

from fsl_core.base.errors import UserError
from fsl_core.base.notices import Notice
from fsl_core.data.cells import class_name, clean
from fsl_core.data.pixels.images import is_image
from fsl_core.data.sources.source import Source
from fsl_core.data.tables.label_file import LabelFile
from fsl_core.data.text import DAMAGE, damage_in, decode_text

if TYPE_CHECKING:
    from globox import BoundingBox

SUFFIXES = (".xml", ".json", ".txt", ".yaml", ".yml")
_NAME_LISTS = ("classes.txt", "labels.txt", ".names", "_darknet.labels")
_YOLO_LINE = re.compile(r"\s*\d+(\.0*)?([ \t]+-?[\d.]+(e-?\d+)?){4,}\s*$", re.IGNORECASE)
_STRANGE = "a damaged annotation file (it is not written like those beside it)"
_MOST_NOTICES = 3  # of a guessed encoding, which each of thousands of files may have
_SNIFFED = 5  # files of each format are enough to say whether there are boxes

Corners = tuple[float, float, float, float]
"""Left, top, right and bottom."""


@dataclass(frozen=True)
class Box:
    """One annotated object."""

    label: str
    corners: Corners


@dataclass(frozen=True)
class Annotation:
    """What one file says about one image."""

    format: str
    file: str
    names: tuple[str, ...]
    """What the image may be called, the likeliest first: a path from the file's folder, without its extension."""
    size: tuple[float, float] | None
    """The width and height that the corners are measured in, where they are stated."""
    boxes: tuple[Box | str, ...]
    """A text says why an entry is no box."""
    relative: bool = False
    """Whether the corners are shares of the image's width and height."""


@dataclass(frozen=True)
class Annotations:
    """What some annotation files hold."""

    found: list[Annotation] = field(default_factory=list)
    damaged: list[tuple[str, str]] = field(default_factory=list)
    """Each file that cannot be read, with the reason."""
    notices: list[Notice] = field(default_factory=list)


def read_annotations(source: Source, files: Collection[str]) -> Annotations:
    """The annotations in `files`, from the formats that say the most first."""
    annotations = Annotations()
    name_lists = list(filter(_may_name_classes, source.stamps))
    name_list = cache(partial(_name_list, source, annotations))
    classes_for = cache(partial(_yolo_classes, name_list, name_lists))
    readers: tuple[Callable[[str, str], list[Annotation]], ...] = (_voc, _coco, partial(_yolo, classes_for))
    images = {posixpath.basename(stem_of(id_)) for id_ in source.stamps if is_image(id_)}
    for reader, ids in zip(readers, box_files(files), strict=True):
        annotated_folders, strange = set(), []
        for id_ in ids:
            notices: list[Notice] = []
            try:
                content = source.read(id_)
                if found := reader(id_, decode_text(id_, content, notices)):
                    annotated_folders.add(posixpath.dirname(id_))
                    annotations.found.extend(found)
                    annotations.notices.extend(notices)
                elif _image_name(id_) in images and (content.strip() or reader is _voc):  # YOLO's may be empty
                    strange.append(id_)
            except DAMAGE as error:
                annotations.damaged.append((id_, damage_in(error)))
        annotations.damaged.extend((id_, _STRANGE) for id_ in strange if posixpath.dirname(id_) in annotated_folders)
    return replace(annotations, notices=list(dict.fromkeys(annotations.notices))[:_MOST_NOTICES])


def read_coco_file(file: LabelFile) -> Annotations | None:
    """The annotations in a file that the user named, if it is COCO's."""
    try:
        found = _coco(file.name, file.text) if file.suffix == ".json" else []
    except DAMAGE as error:
        raise UserError(f"{file.name} cannot be read as a COCO file ({error}). Export it again.") from error
    return Annotations(found, notices=file.notices) if found else None


def box_format(source: Source, files: Collection[str]) -> str | None:
    """The format of the boxes that `files` seem to hold, from a glance at a few."""
    signs = {"Pascal VOC": lambda text: "<bndbox" in text, "COCO": _is_coco, "YOLO": _is_yolo}
    for (name, shows), ids in zip(signs.items(), box_files(files), strict=True):
        for id_ in islice(ids, 0, None, len(ids) // _SNIFFED + 1):
            with suppress(OSError, UserError):
                if shows(decode_text(id_, source.read(id_))):
                    return name
    return None


def stem_of(path: str) -> str:
    """The path without an image's extension."""
    return path.rpartition(".")[0] if is_image(path) else path


def box_files(files: Collection[str]) -> tuple[list[str], list[str], list[str]]:
    """The files that may be VOC's (Stanford Dogs gives them no extension), COCO's and YOLO's."""
    suffixes = {id_: posixpath.splitext(id_)[1].lower() for id_ in sorted(files)}
    return (
        [id_ for id_, suffix in suffixes.items() if suffix == ".xml" or (not suffix and "nnotation" in id_)],
        [id_ for id_, suffix in suffixes.items() if suffix == ".json"],
        [id_ for id_, suffix in suffixes.items() if suffix == ".txt" and not _may_name_classes(id_)],
    )


def _image_name(id_: str) -> str:
    """The image that an annotation file is called after: `a`, for `a.xml` or `a.jpg.xml`."""
    return stem_of(posixpath.splitext(posixpath.basename(id_))[0])


def _box(parse: Callable[[], "BoundingBox"], classes: dict[str, str] | None = None) -> Box | str:
    from globox import ParsingError

    try:
        box = parse()
    except AssertionError:  # how globox refuses corners in the wrong order
        return "the box has no area"
    except (ParsingError, ValueError):
        return "the box's class or corners cannot be read"
    return Box(class_name((classes or {}).get(box.label, box.label)), box.ltrb)


def _voc(id_: str, text: str) -> list[Annotation]:
    from globox import BoundingBox

    if "<annotation>" not in text and "<annotation " not in text:
        return []
    root, size = ElementTree.fromstring(text), None
    with suppress(ValueError):
        size = float(root.findtext("size/width", "")), float(root.findtext("size/height", ""))
    # Renaming a pair of files leaves the old name inside, so that one comes second.
    names = (_image_name(id_), stem_of(clean(root.findtext("filename", "")).replace("\\", "/")))
    boxes = tuple(_box(partial(BoundingBox.from_xml, node)) for node in root.findall("object"))
    return [Annotation("Pascal VOC", id_, names, size, boxes)]


class _CocoImage(msgspec.Struct):
    id: int | str
    file_name: str
    width: float | None = None
    height: float | None = None


class _CocoObject(msgspec.Struct):
    image_id: int | str
    category_id: int | str | None = None
    bbox: Any = None  # one bad box does not cost the others
    iscrowd: int | bool | None = None


class _CocoCategory(msgspec.Struct):
    id: int | str
    name: str | int


class _Coco(msgspec.Struct):
    images: list[_CocoImage]
    annotations: list[_CocoObject]
    categories: list[_CocoCategory] = []


def _is_coco(text: str) -> bool:
    return '"images"' in text and '"annotations"' in text and bool(re.search(r'"bbox"\s*:\s*\[\s*[^\s\]]', text))


def _coco(id_: str, text: str) -> list[Annotation]:
    """An annotation for each image. globox reads COCO only from a path, and this file may lie in an archive."""
    if not _is_coco(text):
        if '"images"' in text or '"annotations"' in text:
            msgspec.json.decode(text, type=msgspec.Raw)  # raises for a COCO file that was cut short
        return []
    coco = msgspec.json.decode(text, type=_Coco, strict=False)
    classes = {str(category.id): class_name(category.name) for category in coco.categories}
    boxes: dict[str, list[Box | str]] = {}
    for entry in coco.annotations:
        boxes.setdefault(str(entry.image_id), []).append(_coco_box(entry, classes))
    annotations = []
    for image in coco.images:
        name = stem_of(clean(image.file_name).replace("\\", "/"))
        size = (image.width, image.height) if image.width and image.height else None
        annotations.append(Annotation("COCO", id_, (name,), size, tuple(boxes.pop(str(image.id), ()))))
    unlisted = [Annotation("COCO", id_, (f"image {key}",), None, tuple(found)) for key, found in boxes.items()]
    return annotations + unlisted


def _coco_box(entry: _CocoObject, classes: dict[str, str]) -> Box | str:
    if entry.iscrowd:
        return "a crowd, and not one object"
    try:
        left, top, width, height = msgspec.convert(entry.bbox, Corners, strict=False)
    except msgspec.ValidationError:
        return "the box's class or corners cannot be read"
    category = "" if entry.category_id is None else str(entry.category_id)
    return Box(classes.get(category, category), (left, top, left + width, top + height))


@dataclass(frozen=True)
class _YoloClasses:
    names: dict[str, str]
    keypoints: bool = False


def _is_yolo(text: str) -> bool:
    return bool(_YOLO_LINE.match(text.lstrip().partition("\n")[0]))


def _yolo(classes_for: Callable[[str], _YoloClasses], id_: str, text: str) -> list[Annotation]:
    """A line holds a box, perhaps with a confidence or key points, or an outline."""
    from globox import BoundingBox

    if not any(map(_YOLO_LINE.match, text.splitlines())):
        return []
    classes, boxes = classes_for(posixpath.dirname(id_)), []
    for number, *values in filter(None, map(str.split, text.splitlines())):
        outline = len(values) > 5 and not classes.keypoints
        parse = BoundingBox.from_yolo_seg if outline else BoundingBox.from_yolo_darknet
        line = " ".join([number.partition(".")[0], *(values if outline else values[:4])])
        boxes.append(_box(partial(parse, line, image_size=(1, 1)), classes.names))
    return [Annotation("YOLO", id_, (_image_name(id_),), None, tuple(boxes), relative=True)]


def _may_name_classes(id_: str) -> bool:
    return id_.lower().endswith((".yaml", ".yml", *_NAME_LISTS))


def _yolo_classes(read: Callable[[str], _YoloClasses | None], lists: Sequence[str], folder: str) -> _YoloClasses:
    """The classes of the annotations in `folder`, from the nearest of the `lists` that names any.

    Where that is damaged they keep their numbers, since a list in another folder may be of other classes.
    """

    def distance(id_: str) -> tuple[int, int]:
        return -len(posixpath.commonpath([posixpath.dirname(id_), folder])), id_.count("/")

    damaged = None
    for id_ in sorted(lists, key=distance):
        if damaged and posixpath.dirname(id_) != posixpath.dirname(damaged):
            continue
        if (classes := read(id_)) is None:
            damaged = id_
        elif classes.names:
            return classes
    return _YoloClasses({})


def _name_list(source: Source, annotations: Annotations, id_: str) -> _YoloClasses | None:
    """The classes that a list or a YAML file names. A damaged one gives None, and is added to `annotations`."""
    import yaml

    try:
        text = decode_text(id_, source.read(id_), annotations.notices)
        if id_.lower().endswith(_NAME_LISTS):
            return _YoloClasses({str(number): name for number, name in enumerate(text.strip().splitlines())})
        # BaseLoader builds only text, so a class called `no` stays one. YAML forbids the tabs that editors indent with.
        documents = list(yaml.load_all(text.expandtabs(), yaml.BaseLoader))
    except (*DAMAGE, yaml.YAMLError) as error:
        annotations.damaged.append((id_, damage_in(error)))
        return None
    for settings in documents:
        if isinstance(settings, dict) and isinstance(names := settings.get("names"), list | dict):
            pairs = names.items() if isinstance(names, dict) else enumerate(names)
            return _YoloClasses({str(n): name for n, name in pairs if isinstance(name, str)}, "kpt_shape" in settings)
    return _YoloClasses({})
