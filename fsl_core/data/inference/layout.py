"""Which of a source's files are the images, with the classes that their folders give."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from fsl_core.base.errors import listing
from fsl_core.base.notices import Notice, Remedy, info
from fsl_core.data.cells import clean
from fsl_core.data.pixels.images import is_image
from fsl_core.data.sources.source import Source
from fsl_core.data.split_names import Folders, without_splits
from fsl_core.specs.data import Labels

CLASS_FOLDERS, FLAT_FOLDER = "class folders", "a flat folder"
FOLDER_NAMES = "folder names"
"""The origin of the labellings that folders give."""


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


def class_folders(source: Source, ids: list[str], splits: bool = True, beside_masks: bool = False) -> Layout:
    """`label` is an image's own folder, with the folders above it where two of them share a name.

    With `beside_masks`, a last folder that all images share, as in `crack/images`, is no part of the class.
    """
    members = defaultdict(list)
    for id_ in ids:
        members[id_.rpartition("/")[0]].append(id_)
    paths = {folder: tuple(map(clean, folder.split("/"))) for folder in members if folder}
    classes: dict[str, dict[str, str]] = defaultdict(dict)  # labelling -> folder -> class
    notices = []
    if splits and (divided := without_splits(set(paths.values()))):
        classes["split"] = {folder: divided[path][0] for folder, path in paths.items()}
        text = f"Folders taken for splits, not classes: {listing(sorted(split_folders(divided)))}."
        notices.append(info("split-folders", text, Remedy("Take them for classes", {"no_guess": "splits"})))
        paths = {folder: divided[path][1] for folder, path in paths.items() if divided[path][1]}
    if beside_masks and len({path[-1] for path in paths.values()}) == 1 and min(map(len, paths.values())) > 1:
        paths = {folder: path[:-1] for folder, path in paths.items()}
    folders = set(paths.values())
    unique = len({path[-1] for path in folders}) == len(folders)
    shared = shared_depth(folders)
    for folder, path in paths.items():
        classes["label"][folder] = path[-1] if unique else "/".join(path[shared:])
    classes |= _levels(paths)
    labels: Labels = {
        column: {id_: name for folder, name in classes[column].items() for id_ in members[folder]}
        for column in sorted(classes)
    }
    return Layout(CLASS_FOLDERS if folders else FLAT_FOLDER, source, ids, labels, tuple(notices))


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
