"""Which of a source's files are the images, with the classes that their folders give."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from fsl_core.base.errors import listing
from fsl_core.base.notices import Notice, Remedy, info, warning
from fsl_core.data.cells import clean
from fsl_core.data.pixels.images import is_image
from fsl_core.data.sources.source import Source
from fsl_core.data.split_names import Folders, without_splits
from fsl_core.specs.data import Labels

CLASS_FOLDERS, FLAT_FOLDER = "class folders", "a flat folder"
FOLDER_NAMES = "folder names"
"""The origin of the labellings that folders give."""
_FOR_IMAGES = {"images", "imgs", "img", "jpegimages"}
_CONTAINERS = {*_FOR_IMAGES, "image", "media", "photos", "pictures", "data", "files", "dcim", "jpg", "jpeg", "png"}
"""Names that may be classes beside others, and say nothing alone."""
_CAMERA_FOLDER = re.compile(r"\d{3}\w{5}")  # such as 100CANON


@dataclass(frozen=True)
class Layout:
    """Which files of a source are the images, with their classes. The fields are as in Dataset."""

    name: str
    source: Source
    ids: list[str]
    labels: Labels
    notices: tuple[Notice, ...] = ()
    masks: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def with_notices(self, *notices: Notice) -> "Layout":
        """A copy with these notices after its others."""
        return replace(self, notices=(*self.notices, *notices))


def images_in(source: Source, prefix: str = "") -> list[str]:
    """The ids of the images that begin with `prefix`, in order."""
    unnamed = source.unnamed_images
    return sorted(id_ for id_ in source.stamps if id_.startswith(prefix) and (is_image(id_) or id_ in unnamed))


def class_folders(source: Source, ids: list[str], no_guess: Collection[str] = (), beside_masks: bool = False) -> Layout:
    """`label` is an image's own folder, with the folders above it where two of them share a name.

    Splits and structural folders are no part of it. With `beside_masks`, neither is a last folder that all share.
    """
    members = defaultdict(list)
    for id_ in ids:
        members[id_.rpartition("/")[0]].append(id_)
    whole = {folder: tuple(map(clean, folder.split("/"))) for folder in members if folder}
    plain = whole if "folders" in no_guess else _without_structure(whole, source.name)
    structural = {name for folder, path in whole.items() for name in path if name not in plain[folder]}
    paths, divided = _class_paths(plain, no_guess, beside_masks)
    classes: dict[str, dict[str, str]] = defaultdict(dict)  # labelling -> folder -> class
    notices = []
    if divided:
        classes["split"] = {folder: divided[path][0] for folder, path in plain.items() if path}
        text = f"Folders taken for splits, not classes: {listing(sorted(split_folders(divided)))}."
        notices.append(info("split-folders", text, Remedy("Take them for classes", {"no_guess": "splits"})))
    if structural:
        text = f"Folders that only hold the files, and are no classes: {listing(sorted(structural))}."
        notices.append(info("structural-folders", text, Remedy("Take them for classes", {"no_guess": "folders"})))
    folders = set(paths.values())
    doubtful = min((path[-1] for path in folders if path[-1].lower() in _FOR_IMAGES), default="")
    if doubtful and "folders" not in no_guess:
        text = f"The folder {doubtful} lies among the class folders, and is read as a class too."
        notices.append(warning("images-as-class", text, Remedy("If it is none, leave it out", {"exclude": doubtful})))
    unique = len({path[-1] for path in folders}) == len(folders)
    shared = shared_depth(folders)
    for folder, path in paths.items():
        classes["label"][folder] = path[-1] if unique else "/".join(path[shared:])
    # A structural folder counts as a level, which it leaves blank.
    for level, names in _levels(paths if plain == whole else _class_paths(whole, no_guess, beside_masks)[0]).items():
        if kept := {folder: name for folder, name in names.items() if name in plain[folder]}:
            classes[level] = kept
    labels: Labels = {
        column: {id_: name for folder, name in classes[column].items() for id_ in members[folder]}
        for column in sorted(classes)
    }
    return Layout(CLASS_FOLDERS if folders else FLAT_FOLDER, source, ids, labels, tuple(notices))


def _without_structure(paths: dict[str, Folders], top: str) -> dict[str, Folders]:
    """The paths without the folders that tell no images apart: `images` with no class beside it, or a doubled one."""
    children = defaultdict(set)
    for path in paths.values():
        for depth, name in enumerate(path):
            children[path[:depth]].add(name.lower())

    # A class in train/ is one in test/ too, even if it lies there alone.
    classes = {
        (len(parent), name)
        for parent, names in children.items()
        if len(names) > 1 and not names <= _FOR_IMAGES
        for name in names
    }

    def is_structural(path: Folders, depth: int) -> bool:
        siblings, above = children[path[:depth]], path[depth - 1] if depth else top
        if path[depth] == above and siblings & children[path[: depth + 1]]:
            return True
        if above == "DCIM" and all(map(_CAMERA_FOLDER.fullmatch, siblings)):
            return True
        holds_files = siblings <= _FOR_IMAGES or (len(siblings) == 1 and siblings <= _CONTAINERS)
        return holds_files and (depth, path[depth].lower()) not in classes

    return {
        folder: tuple(name for depth, name in enumerate(path) if not is_structural(path, depth))
        for folder, path in paths.items()
    }


def _class_paths(
    paths: dict[str, Folders], no_guess: Collection[str], beside_masks: bool
) -> tuple[dict[str, Folders], dict[Folders, tuple[str, Folders]]]:
    """Each folder's path without its split, where anything is left; and what `without_splits` found."""
    paths = {folder: path for folder, path in paths.items() if path}
    if divided := {} if "splits" in no_guess else without_splits(set(paths.values())):
        paths = {folder: divided[path][1] for folder, path in paths.items() if divided[path][1]}
    if beside_masks and len({path[-1] for path in paths.values()}) == 1 and min(map(len, paths.values())) > 1:
        paths = {folder: path[:-1] for folder, path in paths.items()}
    return paths, divided


def shared_depth(folders: set[Folders]) -> int:
    """How many folders lie above all others, and so tell none apart."""
    shared = 0
    while all(len(path) > shared + 1 for path in folders) and len({path[shared] for path in folders}) == 1:
        shared += 1
    return shared


def _levels(paths: dict[str, Folders]) -> dict[str, dict[str, str]]:
    """For nested folders, a labelling for each depth: labelling -> folder -> class."""
    shared = shared_depth(set(paths.values()))
    levels = defaultdict[str, dict[str, str]](dict)
    if any(len(path) > shared + 1 for path in paths.values()):
        for folder, path in paths.items():
            for depth, name in enumerate(path[shared:], 1):
                levels[f"level{depth}"][folder] = name
    return levels


def split_folders(divided: dict[Folders, tuple[str, Folders]]) -> set[str]:
    """The names of the folders that `without_splits` took for splits: in each path, the first that it lost."""
    return {
        next((name for depth, name in enumerate(path) if rest[depth : depth + 1] != (name,)), path[-1])
        for path, (_, rest) in divided.items()
    }
