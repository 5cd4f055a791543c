"""Recognise published data sets by their files. Each reader gives its data set's layout, or None for other files."""

import io
import pickle
import re
from collections import defaultdict
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

import numpy as np
from PIL import Image

from fsl_core.base.errors import UserError
from fsl_core.base.notices import Notice, Remedy
from fsl_core.data.cells import class_name
from fsl_core.data.inference.layout import Layout, class_folders, images_in
from fsl_core.data.pixels.images import is_image
from fsl_core.data.sources.source import Source
from fsl_core.data.tables.joining import join
from fsl_core.data.tables.label_file import LabelFile, Matcher
from fsl_core.data.text import DAMAGE, damage_in, decode_text
from fsl_core.specs.data import Labels

AS_PLAIN_FOLDERS = Remedy("Read it as plain folders", {"no_guess": "benchmarks"})

_CIFAR_HELD_OUT = {
    "val": "beaver beetle butterfly camel cattle crab crocodile flatfish lamp maple_tree motorcycle otter sea shark "
    "television tractor",
    "test": "baby bed bicycle chimpanzee fox leopard man pickup_truck plain poppy rocket rose snail sweet_pepper "
    "table telephone wardrobe whale woman worm",
}
_CIFAR_SPLIT = {name: split for split, names in _CIFAR_HELD_OUT.items() for name in names.split()}

# fruit -> frames in its sideways clip, the frame that faces the stem, the frame that faces the blossom
CLIPS = {
    "Apple Red 2": (328, 262, 104),
    "Apple Braeburn 1": (328, 145, 305),
    "Apple Golden 2": (328, 115, 278),
    "Apple Granny Smith 1": (328, 50, 208),
    "Apple Red Delicious 1": (328, 88, 240),
    "Pepper Green 1": (296, 128, 278),
    "Pepper Red 1": (296, 98, 248),
    "Pepper Yellow 1": (296, 224, 80),
    "Tomato 3": (328, 122, 285),
    "Pomegranate 1": (328, 210, 62),
    "Kaki 1": (328, 280, 119),
    "Nectarine 1": (328, 240, 88),
}
_FRUIT_FRAME = re.compile(r"(?:^|/)(?:Training|Test)/([^/]+)/(r_|)(\d+)_100\.jpg$")


def published(source: Source) -> Layout | None:
    """The layout of a published data set, if the files are one."""
    for reader in _READERS:
        try:
            if layout := reader(source):
                return layout
        except UserError:
            raise
        except DAMAGE as error:
            raise UserError(
                f"{source.place.name} is laid out like {reader.__name__}, but an annotation file is missing or "
                f"damaged ({error!r}). Download it again.",
                AS_PLAIN_FOLDERS,
            ) from error
    return None


def _text_of(source: Source, id_: str, notices: list[Notice] | None = None) -> str:
    """The text of a published data set's annotation file."""
    return decode_text(id_, source.read(id_), notices)


def _folder_with(source: Source, *names: str) -> str | None:
    """The id prefix of a folder that holds all these files."""
    prefixes = (id_.removesuffix(names[0]) for id_ in source.stamps if id_.endswith(names[0]))
    prefixes = (prefix for prefix in prefixes if prefix[-1:] in ("", "/"))
    return next((prefix for prefix in prefixes if all(prefix + name in source.stamps for name in names)), None)


def _pairs(source: Source, id_: str, notices: list[Notice] | None = None) -> list[list[str]]:
    return [line.strip().split(maxsplit=1) for line in _text_of(source, id_, notices).splitlines() if line.strip()]


def cub(source: Source) -> Layout | None:
    """CUB-200-2011, with the few-shot split of Chen et al. (2019) and whether part 1, the back, is visible."""
    root = _folder_with(source, "image_class_labels.txt", "images.txt", "classes.txt")
    if root is None:
        return None
    files = {number: f"{root}images/{name}" for number, name in _pairs(source, root + "images.txt")}
    notices: list[Notice] = []
    names = dict(_pairs(source, root + "classes.txt", notices))
    classes = {files[image]: number for image, number in _pairs(source, root + "image_class_labels.txt")}
    labels = {
        "label": {id_: names[number] for id_, number in classes.items()},
        "split": {id_: ("test", "train", "val", "train")[int(number) % 4] for id_, number in classes.items()},
    }
    if (parts := root + "parts/part_locs.txt") in source.stamps:
        backs = [(image, rest) for image, rest in _pairs(source, parts) if rest.split()[0] == "1"]
        labels["back"] = {files[image]: "back" if rest.split()[-1] == "1" else "no-back" for image, rest in backs}
    return Layout("CUB-200-2011", source, images_in(source, root + "images/"), labels, tuple(notices))


def dogs(source: Source) -> Layout | None:
    """Stanford Dogs, with whether one dog or many are annotated."""
    notes = {
        id_: re.sub(r"(^|/)Images/", r"\1Annotation/", id_).rpartition(".")[0]
        for id_ in sorted(id_ for id_ in source.stamps if "Images/n" in id_ and is_image(id_))
        if re.search(r"(^|/)Images/n\d{8}-", id_)
    }
    if not any(note in source.stamps for note in notes.values()):
        return None
    labels: Labels = {"label": {id_: id_.split("/")[-2].partition("-")[2] for id_ in notes}, "dogs": {}}
    skipped = list(source.skipped)
    for id_, note in notes.items():
        try:
            if note in source.stamps:
                objects = ElementTree.fromstring(_text_of(source, note)).findall("object")
                labels["dogs"][id_] = "many" if len(objects) > 1 else "one"
        except DAMAGE as error:
            skipped.append((note, damage_in(error)))
    return Layout("Stanford Dogs", replace(source, skipped=skipped), list(notes), labels)


def mini_imagenet(source: Source) -> Layout | None:
    """miniImageNet in the three tables of Ravi and Larochelle (2017)."""
    root = _folder_with(source, "train.csv", "val.csv", "test.csv")
    if root is None or not _text_of(source, root + "train.csv").startswith("filename,label"):
        return None
    if not (ids := images_in(source)):
        return None
    matcher = Matcher(ids)
    labels: Labels = {"label": {}, "split": {}}
    notices: list[Notice] = []
    for split in ("train", "val", "test"):
        joined = join(LabelFile(f"{split}.csv", source.read(f"{root}{split}.csv"), matcher))
        labels["label"] |= joined.labels()["label"]
        labels["split"] |= dict.fromkeys(joined.keys, split)
        notices += joined.notices
    return Layout("miniImageNet", source, ids, labels, tuple(notices))


def aircraft(source: Source) -> Layout | None:
    """FGVC-Aircraft. Its `split` divides images, not classes."""
    root = _folder_with(source, "images_variant_train.txt")
    if root is None:
        return None
    labels: Labels = {}
    notices: list[Notice] = []
    for column, level in (("label", "variant"), ("family", "family"), ("manufacturer", "manufacturer")):
        for split in ("train", "val", "test"):
            if (table := f"{root}images_{level}_{split}.txt") in source.stamps:
                for image, name in _pairs(source, table, notices):
                    labels.setdefault(column, {})[f"{root}images/{image}.jpg"] = name
                    labels.setdefault("split", {})[f"{root}images/{image}.jpg"] = split
    return Layout("FGVC-Aircraft", source, images_in(source, root + "images/"), labels, tuple(notices))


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


def _as_file(row: np.ndarray) -> bytes:
    """An image file, from 3 × 32 × 32 bytes."""
    file = io.BytesIO()
    Image.fromarray(row.reshape(3, 32, 32).transpose(1, 2, 0)).save(file, "BMP")
    return file.getvalue()


class _Inert:
    """Stands in for the NumPy objects that CIFAR's pickles name, and keeps their state as plain data."""

    def __init__(self, *_: object) -> None:
        self.state: Any = None

    def __setstate__(self, state: object) -> None:
        self.state = state


class _DataOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        if module.partition(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "dtype"):
            return _Inert
        raise UserError(f"A CIFAR-100 file asks to run {module}.{name}, and pickled code is never loaded.")


def _unpickle(source: Source, id_: str) -> Any:
    try:
        return _DataOnly(io.BytesIO(source.read(id_)), encoding="bytes").load()
    except (pickle.UnpicklingError, EOFError) as error:
        raise ValueError(f"{id_}: {error}") from error


def cifar100(source: Source) -> Layout | None:
    """CIFAR-100 in its Python or binary form, with the CIFAR-FS class split of Bertinetto et al. (2019)."""
    parts = {}
    if (root := _folder_with(source, "meta", "train", "test")) is not None:
        meta = _unpickle(source, root + "meta")
        fine, coarse = (list(map(class_name, meta[key])) for key in (b"fine_label_names", b"coarse_label_names"))
        for part in ("train", "test"):
            batch = _unpickle(source, root + part)
            pixels = np.frombuffer(batch[b"data"].state[-1], np.uint8).reshape(-1, 3072)
            parts[part] = batch[b"coarse_labels"], batch[b"fine_labels"], pixels, source.stamps[root + part]
    elif (root := _folder_with(source, "fine_label_names.txt", "train.bin", "test.bin")) is not None:
        fine, coarse = (_text_of(source, f"{root}{level}_label_names.txt").split() for level in ("fine", "coarse"))
        for part in ("train", "test"):
            records = np.frombuffer(source.read(f"{root}{part}.bin"), np.uint8).reshape(-1, 3074)
            parts[part] = records[:, 0], records[:, 1], records[:, 2:], source.stamps[f"{root}{part}.bin"]
    else:
        return None
    rows, stamps = {}, {}
    labels: Labels = {"label": {}, "superclass": {}, "split": {}}
    for part, (superclasses, classes, pixels, stamp) in parts.items():
        for number, row in enumerate(pixels):
            id_, name = f"{part}/{number:05d}", fine[classes[number]]
            rows[id_], stamps[id_] = row, stamp
            labels["label"][id_] = name
            labels["superclass"][id_] = coarse[superclasses[number]]
            labels["split"][id_] = _CIFAR_SPLIT.get(name, "train")
    images = replace(source, stamps=stamps, read=lambda id_: _as_file(rows[id_]))
    return Layout("CIFAR-100", images, list(rows), labels)


def fruits360(source: Source) -> Layout | None:
    """Fruits-360, with a model-labelled reconstruction of the Stem/No-stem task. docs/data.md gives the rule."""
    frames: dict[tuple[str, str], dict[int, str]] = defaultdict(dict)
    for id_ in source.stamps:
        if id_.endswith("_100.jpg") and (match := _FRUIT_FRAME.search(id_)):
            fruit = match[1] if match[1] in CLIPS else f"{match[1]} 1"  # older releases leave out the 1
            frames[fruit, match[2]][int(match[3])] = id_
    labels: Labels = {"fruit": {}, "stem": {}, "clip": {}}
    for fruit in CLIPS:
        for clip, ids in _clips(fruit, frames[fruit, "r_"], frames[fruit, ""]).items():
            for id_ in ids:
                labels["fruit"][id_] = fruit
                labels["stem"][id_] = "stem" if clip.endswith("end") else "no-stem"
                labels["clip"][id_] = f"{fruit} / {clip}"
    if not labels["stem"]:
        return None
    folders = class_folders(source, images_in(source))
    return replace(folders, name="Fruits-360 (stem and clip are model-labelled)", labels=folders.labels | labels)


def _clips(fruit: str, sideways: dict[int, str], upright: dict[int, str]) -> dict[str, list[str]]:
    length, stem, blossom = CLIPS[fruit]

    def around(centre: int, reach: int) -> list[str]:
        numbers = ((centre + step) % length for step in range(-reach, reach + 1, 2))
        return [sideways[number] for number in numbers if number in sideways]

    clear = [id_ for n, id_ in sorted(upright.items()) if not (fruit == "Pepper Yellow 1" and 115 <= n <= 215)]
    return {
        "stem end": around(stem, 26),
        "blossom end": around(blossom, 26),
        "side 1": around(stem + (blossom - stem) % length // 2, 10),
        "side 2": around(blossom + (stem - blossom) % length // 2, 10),
        "upright": [clear[i * len(clear) // 32] for i in range(32)] if clear else [],
    }


_READERS = (
    cub,
    dogs,
    mini_imagenet,
    aircraft,
    omniglot,
    cifar100,
    fruits360,
)
