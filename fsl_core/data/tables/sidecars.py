"""Read labels that lie in a small file beside each image (a sidecar), as LabelMe and WebDataset keep them."""

import posixpath
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from fsl_core.base.errors import UserError
from fsl_core.base.notices import Notice, warning
from fsl_core.data.cells import class_in_json, class_name, clean
from fsl_core.data.headings import is_bookkeeping, names_classes
from fsl_core.data.tables.label_file import LabelFile, Matcher
from fsl_core.data.tables.table import Table, report

_TEXTS = (".cls", ".class", ".label", ".lbl", ".txt")
_UNREAD = (".yaml", ".yml", ".xmp", ".xml", ".mat", ".csv")
_SUFFIXES = (*_TEXTS, ".json", *_UNREAD)
LABEL_FOLDER = re.compile(r"(?<![^/])(labels?|annotations?|ann|jsons?)/", re.IGNORECASE)
_BOX = re.compile(r"\s*\S+([ \t,]+-?[\d.]+(e-?\d+)?){4,}\s*", re.IGNORECASE)
_TARGETS = ("target", "output", "label", "gt")  # as in WebDataset's a.target.cls
_SHAPES = "shapes"  # the field that marks a file of LabelMe's with outlines and no flags
_GLANCE = 50  # files, which show whether the others are worth reading
_LONGEST = 4  # words in a class; more make a caption

Record = dict[str, str]


def paired(files: Iterable[str], ids: Sequence[str]) -> dict[str, dict[str, str]]:
    """Extension -> sidecar -> its image, among the sorted `ids`: a.json or a.jpg.json, here or in labels/."""
    kinds: dict[str, dict[str, str]] = defaultdict(dict)
    for file in files:
        stem, suffix = posixpath.splitext(file)
        if suffix.lower() in _SUFFIXES:
            stems = dict.fromkeys([stem, *(LABEL_FOLDER.sub(folder, stem) for folder in ("images/", "img/", ""))])
            if image := next(filter(None, (_image_of(stem, ids) for stem in stems)), None):
                kinds[suffix.lower()][file] = image
    return {suffix: pairs for suffix, pairs in kinds.items() if len(pairs) > 1}


def _image_of(stem: str, ids: Sequence[str]) -> str | None:
    """The image a.jpg for a, a.jpg or a.jpg.supplemental-metadata; or else WebDataset's a.input.jpg, if only one."""
    for name in dict.fromkeys([stem, posixpath.splitext(stem)[0]]):
        place = bisect_left(ids, name)
        if ids[place : place + 1] == [name]:
            return name
        place = bisect_left(ids, f"{name}.", place)
        longer = [id_ for id_ in ids[place : place + 8] if id_.startswith(f"{name}.")]
        exact = [id_ for id_ in longer if id_.rpartition(".")[0] == name]
        if exact or (len(longer) == 1 and (name == stem or stem.removeprefix(f"{name}.") in _TARGETS)):
            return (exact or longer)[0]
    return None


def sidecar_table(suffix: str, pairs: dict[str, str], read: Callable[[str], bytes]) -> Table:
    """A row for each image. It has no columns if the files hold no classes, and then a notice says what they hold."""
    name, files = f"the {suffix} files beside the images", list(pairs)
    if suffix == ".xml":
        with suppress(OSError):
            if b"<annotation" in read(files[0]).replace(b"\0", b""):
                return Table(name)  # Pascal VOC's boxes
    if suffix in _UNREAD:
        return _without_classes(name, files, "are of a kind that is not read")
    records: dict[str, Record] = {}
    damaged: dict[str, str] = {}
    notices: list[Notice] = []
    matcher = Matcher(())
    for batch in (files[:: len(files) // _GLANCE + 1], files):
        for file in batch:
            try:
                records[file] = _record(LabelFile(file, read(file), matcher, notices=notices))
            except (OSError, UserError) as error:
                damaged[file] = f"{file} ({str(error).removeprefix(file).strip().partition(' (')[0]})"
        if suffix == ".txt" and any(_SHAPES in record for record in records.values()):
            return Table(name)  # YOLO's boxes
    found = {key: None for record in records.values() for key in record if key != _SHAPES}
    columns = {key: [record.get(key, "") for record in records.values()] for key in found}
    columns = {key: cells for key, cells in columns.items() if _holds_classes(key, cells, suffix)}
    columns = dict(sorted(columns.items(), key=lambda column: not names_classes(column[0])))
    faults = report("unread-table", name.capitalize(), "Files that cannot be read", list(damaged.values()))
    if all(map(is_bookkeeping, columns)):
        if any(_SHAPES in record for record in records.values()):
            return _without_classes(name, files, "hold shapes, which are read only from Pascal VOC, YOLO and COCO")
        return _without_classes(name, files, "hold no classes" if records else "cannot be read")
    keys = [pairs[file] for file in records]
    return Table(
        name,
        columns,
        keys,
        range(1, len(keys) + 1),
        (*faults, *notices[:1]),
        kind="label file for each image",
        from_tool=suffix != ".txt" and any(map(names_classes, columns)),
        other_files=tuple(records),
    )


def _without_classes(name: str, files: list[str], reason: str) -> Table:
    text = f"{name.capitalize()}, such as {files[0]}, {reason}. To label whole images, give a table of their classes."
    return Table(name, notices=(warning("unread-table", text),))


def _holds_classes(key: str, cells: list[str], suffix: str) -> bool:
    """Whether a field is named for classes, or divides the images. Captions, addresses and constants do not."""
    filled = list(filter(None, cells))
    repeats = 2 * len(set(filled)) <= len(filled)
    if suffix == ".txt":
        parts = [part for cell in filled for part in re.split(r"[,;|]", cell)]
        is_short = sum(len(part.split()) <= _LONGEST for part in parts) > 0.9 * len(parts)
        is_one_shot = len(parts) <= _GLANCE and not re.search(r"[\d ]", "".join(parts))
        return is_short and (len(set(parts)) < len(parts) or is_one_shot)
    return bool(filled) if names_classes(key) else repeats and len(set(filled)) > 1


def _record(file: LabelFile) -> Record:
    if file.suffix in _TEXTS:
        lines = list(filter(None, map(clean, file.text.split("\n"))))
        return {_SHAPES: ""} if lines and _BOX.fullmatch(lines[0]) else {"label": class_name(lines)}
    body = file.parsed
    if not isinstance(body, dict):
        return {"label": class_in_json(body)}
    if "imagePath" in body or {"flags", "shapes"} <= body.keys():  # LabelMe
        flags = body["flags"] if isinstance(body.get("flags"), dict) else {}
        if flags.get("__ignore__"):
            return {"label": ""}
        return {"label": class_in_json(flags)} | ({_SHAPES: ""} if body.get("shapes") else {})
    record = {clean(key): class_in_json(value) for key, value in body.items()}
    nested = [(key, value) for key, value in body.items() if isinstance(value, dict)]
    for outer, value in nested:  # the list grows by each deeper object
        record |= {f"{outer}.{key}": class_in_json(inner) for key, inner in value.items() if names_classes(key)}
        nested += [(f"{outer}.{key}", inner) for key, inner in value.items() if isinstance(inner, dict)]
    return record
