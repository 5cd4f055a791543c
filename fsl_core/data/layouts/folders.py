"""Labels that come from folder names alone."""

from collections import defaultdict

from fsl_core.data.dataset import clean
from fsl_core.data.layouts.layout import Layout, images_in
from fsl_core.data.sources import Source
from fsl_core.data.spec import Labels

SPLITS = {
    "train": "train", "training": "train",
    "val": "val", "valid": "val", "validation": "val",
    "test": "test", "testing": "test",
}  # fmt: skip


def class_folders(source: Source) -> Layout:
    """`label` is an image's own folder, with the folders above it where two of them share a name."""
    ids = images_in(source)
    paths = {id_: tuple(map(clean, id_.split("/")[:-1])) for id_ in ids}
    labels: Labels = defaultdict(dict)
    if (level := _split_level(set(paths.values()) - {()})) is not None:
        labels["split"] = {id_: SPLITS[path[level].lower()] for id_, path in paths.items() if path}
        paths = {id_: path[:level] + path[level + 1 :] for id_, path in paths.items()}
    folders = set(paths.values()) - {()}
    shared = 0
    while all(len(path) > shared + 1 for path in folders) and len({path[shared] for path in folders}) == 1:
        shared += 1
    unique = len({path[-1] for path in folders}) == len(folders)
    nested = any(len(path) > shared + 1 for path in folders)
    for id_, path in paths.items():
        if path:
            labels["label"][id_] = path[-1] if unique else "/".join(path[shared:])
            for depth, name in enumerate(path[shared:] if nested else (), 1):
                labels[f"level{depth}"][id_] = name
    return Layout("class folders" if folders else "a flat folder", source, ids, dict(sorted(labels.items())))


def _split_level(folders: set[tuple[str, ...]]) -> int | None:
    """The depth at which every folder is named for a split. A class called `train` beside `car` is no split."""
    for level in range(min(map(len, folders), default=0)):
        if all(path[level].lower() in SPLITS for path in folders):
            return level
    return None


def omniglot(source: Source) -> Layout | None:
    sides = {"images_background": "train", "images_evaluation": "test"}
    labels: Labels = {"label": {}, "alphabet": {}, "split": {}}
    for id_ in images_in(source):
        parts = id_.split("/")
        if len(parts) >= 4 and parts[-4] in sides:
            labels["label"][id_] = f"{parts[-3]}/{parts[-2]}"
            labels["alphabet"][id_] = parts[-3]
            labels["split"][id_] = sides[parts[-4]]
    return Layout("Omniglot", source, list(labels["label"]), labels) if labels["label"] else None
