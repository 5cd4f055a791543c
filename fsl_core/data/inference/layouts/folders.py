"""Labels that come from folder names alone."""

from collections import defaultdict

from fsl_core.base.errors import listing
from fsl_core.data.cells import clean
from fsl_core.data.inference.layouts.layout import Layout
from fsl_core.data.pixels.images import is_image
from fsl_core.data.sources.source import Source
from fsl_core.data.split_names import SPLITS, Folders, without_splits
from fsl_core.specs.data import Labels

__all__ = ["SPLITS", "class_folders", "omniglot"]


def class_folders(source: Source, ids: list[str], splits: bool = True, beside_masks: bool = False) -> Layout:
    """`label` is an image's own folder, with the folders above it where two of them share a name.

    With `beside_masks`, a last folder that all images share, as in `crack/images`, is no part of the class.
    """
    members = defaultdict(list)
    for id_ in ids:
        members[id_.rpartition("/")[0]].append(id_)
    paths = {folder: tuple(map(clean, folder.split("/"))) for folder in members if folder}
    classes: dict[str, dict[str, str]] = defaultdict(dict)  # labelling -> folder -> class
    account: tuple[str, ...] = ()
    undivided = None
    if splits and (divided := without_splits(set(paths.values()))):
        classes["split"] = {folder: divided[path][0] for folder, path in paths.items()}
        names = listing(sorted({_first_lost(path, divided[path][1]) for path in paths.values()}))
        account = (f"Folders taken for splits, not classes: {names}. To undo this, pass --no-guess splits.",)
        # Stored filters and scripts may name the levels of folders that version 1 did not take for splits.
        if not all(_first_lost(path, divided[path][1]).lower() in SPLITS for path in paths.values()):
            undivided = paths
        paths = {folder: divided[path][1] for folder, path in paths.items() if divided[path][1]}
    if beside_masks and len({path[-1] for path in paths.values()}) == 1 and min(map(len, paths.values())) > 1:
        paths = {folder: path[:-1] for folder, path in paths.items()}
    folders = set(paths.values())
    unique, shared = len({path[-1] for path in folders}) == len(folders), _shared_depth(folders)
    for folder, path in paths.items():
        classes["label"][folder] = path[-1] if unique else "/".join(path[shared:])
    classes |= _levels(undivided or paths)
    labels: Labels = {
        column: {id_: name for folder, name in classes[column].items() for id_ in members[folder]}
        for column in sorted(classes)
    }
    return Layout("class folders" if folders else "a flat folder", source, ids, labels, account=account)


def _shared_depth(folders: set[Folders]) -> int:
    """How many folders lie above all others, and so tell none apart."""
    shared = 0
    while all(len(path) > shared + 1 for path in folders) and len({path[shared] for path in folders}) == 1:
        shared += 1
    return shared


def _levels(paths: dict[str, Folders]) -> dict[str, dict[str, str]]:
    """For nested folders, a labelling for each depth: labelling -> folder -> class."""
    shared, levels = _shared_depth(set(paths.values())), defaultdict[str, dict[str, str]](dict)
    if any(len(path) > shared + 1 for path in paths.values()):
        for folder, path in paths.items():
            for depth, name in enumerate(path[shared:], 1):
                levels[f"level{depth}"][folder] = name
    return levels


def _first_lost(path: Folders, rest: Folders) -> str:
    """The first folder of `path` that is not in its place in `rest`."""
    return next((name for depth, name in enumerate(path) if rest[depth : depth + 1] != (name,)), path[-1])


def omniglot(source: Source) -> Layout | None:
    """Characters within alphabets, if the source is Omniglot."""
    sides = {"images_background": "train", "images_evaluation": "test"}
    labels: Labels = {"label": {}, "alphabet": {}, "split": {}}
    for id_ in sorted(id_ for id_ in source.stamps if "images_" in id_ and is_image(id_)):
        parts = id_.split("/")
        if len(parts) >= 4 and parts[-4] in sides:
            labels["label"][id_] = f"{parts[-3]}/{parts[-2]}"
            labels["alphabet"][id_] = parts[-3]
            labels["split"][id_] = sides[parts[-4]]
    return Layout("Omniglot", source, list(labels["label"]), labels) if labels["label"] else None
