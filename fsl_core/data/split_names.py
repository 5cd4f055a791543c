"""Tell folders that divide the images into train, val and test from folders that are classes."""

from collections import defaultdict
from collections.abc import Collection
from functools import lru_cache

from fsl_core.data.headings import words

Folders = tuple[str, ...]
"""A path, as its folders' names."""

SPLITS = {
    "train": "train", "training": "train",
    "val": "val", "valid": "val", "validation": "val",
    "test": "test", "testing": "test",
}  # fmt: skip
_FILLERS = (
    "set",
    "sets",
    "data",
    "dataset",
    "image",
    "images",
    "img",
    "imgs",
    "photos",
    "split",
    "files",
    "dir",
    "v",
    "public",
    "private",
)
_ALSO = {
    "dev": "val", "eval": "val", "evaluation": "val", "validate": "val", "holdout": "test", "heldout": "test",
    "trainval": "train", "pred": "unlabelled", "predict": "unlabelled", "prediction": "unlabelled",
    "inference": "unlabelled", "unlabeled": "unlabelled", "unlabelled": "unlabelled",
}  # fmt: skip
_WORDS = {word + filler: split for word, split in (SPLITS | _ALSO).items() for filler in ("", *_FILLERS)}


@lru_cache(4096)
def _parsed(name: str) -> tuple[str | None, str]:
    """The split that a name mentions, and what else it says: seg_train is (train, seg), and test1 is (test, '')."""
    parts = words(name)
    splits = {_WORDS[part] for part in parts if part in _WORDS}
    rest = [part for part in parts if part not in _WORDS and part not in _FILLERS and not part.isdigit()]
    return splits.pop() if len(splits) == 1 else None, "_".join(rest)


def split_in(name: str) -> str | None:
    """The split that the name of a file or a folder mentions."""
    return _parsed(name)[0]


def without_splits(paths: Collection[Folders]) -> dict[Folders, tuple[str, Folders]]:
    """Each path's split, and the folders that are left to give its class. Empty if no level divides the images."""
    for level in range(min(map(len, paths), default=0)):
        below = defaultdict(set)
        for path in paths:
            below[path[level]].add(path[level + 1 : level + 2])
        if named := _splits_among(below):
            divided = {}
            for path in paths:
                split, kind = named[path[level]]
                doubled = below[path[level]] == {(path[level],)}  # train/train, as an unpacked zip leaves it
                divided[path] = split, path[:level] + kind + path[level + 1 + doubled :]
            return divided
    return {}


def _splits_among(below: dict[str, set[Folders]]) -> dict[str, tuple[str, Folders]]:
    """For sibling folders and their children: each one's split, and its class if its name holds that too."""
    if all(name.lower() in SPLITS for name in below):
        return {name: (SPLITS[name.lower()], ()) for name in below}
    splits = {name: split for name in below if (split := split_in(name))}
    splits_of = defaultdict(set)
    for name, split in splits.items():
        splits_of[_parsed(name)[1]].add(split)
    kinds = set(splits.values())
    if len(below) == 1:
        return {name: (split, ()) for name, split in splits.items() if "" in splits_of and split != "unlabelled"}
    if len(kinds) < 2 or not kinds & {"train", "test"}:  # freight_train beside bullet_train, or test1 beside test2
        return {}
    if len(splits) == len(below):
        if len(splits_of) == 1:
            return {name: (split, ()) for name, split in splits.items()}
        # The names may hold the classes too: cats_train, cats_test, dogs_train.
        if all(len(sides) > 1 for sides in splits_of.values()) and "" not in splits_of:
            return {name: (split, (_parsed(name)[1],)) for name, split in splits.items()}
    # Whatever else they are called, folders that hold the same classes are splits, and so are their siblings.
    classes = [below[name] - {()} for name, split in splits.items() if split != "unlabelled" and below[name] - {()}]
    if len(classes) > 1 and len(set.intersection(*classes)) > 1 and 2 * len(splits) > len(below):
        return {name: (splits.get(name, name), ()) for name in below}
    return {}
