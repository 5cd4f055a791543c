"""Benchmarks whose labels are in annotation files beside the images."""

import re
from xml.etree import ElementTree

from fsl_core.base.notices import Notice
from fsl_core.data.inference.layouts.layout import Layout, folder_with, images_in, text_of
from fsl_core.data.pixels.images import is_image
from fsl_core.data.sources.source import Source
from fsl_core.data.tables.joining import join
from fsl_core.data.tables.label_file import LabelFile
from fsl_core.data.tables.matching import Matcher
from fsl_core.specs.data import Labels


def _pairs(source: Source, id_: str) -> list[list[str]]:
    return [line.strip().split(maxsplit=1) for line in text_of(source, id_).splitlines() if line.strip()]


def cub(source: Source) -> Layout | None:
    """CUB-200-2011, with the few-shot split of Chen et al. (2019) and whether part 1, the back, is visible."""
    root = folder_with(source, "image_class_labels.txt", "images.txt", "classes.txt")
    if root is None:
        return None
    files = {number: f"{root}images/{name}" for number, name in _pairs(source, root + "images.txt")}
    names = dict(_pairs(source, root + "classes.txt"))
    classes = {files[image]: number for image, number in _pairs(source, root + "image_class_labels.txt")}
    labels = {
        "label": {id_: names[number] for id_, number in classes.items()},
        "split": {id_: ("test", "train", "val", "train")[int(number) % 4] for id_, number in classes.items()},
    }
    if (parts := root + "parts/part_locs.txt") in source.stamps:
        backs = [(image, rest) for image, rest in _pairs(source, parts) if rest.split()[0] == "1"]
        labels["back"] = {files[image]: "back" if rest.split()[-1] == "1" else "no-back" for image, rest in backs}
    return Layout("CUB-200-2011", source, images_in(source, root + "images/"), labels)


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
    for id_, note in notes.items():
        if note in source.stamps:
            objects = ElementTree.fromstring(text_of(source, note)).findall("object")
            labels["dogs"][id_] = "many" if len(objects) > 1 else "one"
    return Layout("Stanford Dogs", source, list(notes), labels)


def mini_imagenet(source: Source) -> Layout | None:
    """miniImageNet in the three tables of Ravi and Larochelle (2017)."""
    root = folder_with(source, "train.csv", "val.csv", "test.csv")
    if root is None or not text_of(source, root + "train.csv").startswith("filename,label"):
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
    root = folder_with(source, "images_variant_train.txt")
    if root is None:
        return None
    labels: Labels = {}
    for column, level in (("label", "variant"), ("family", "family"), ("manufacturer", "manufacturer")):
        for split in ("train", "val", "test"):
            if (table := f"{root}images_{level}_{split}.txt") in source.stamps:
                for image, name in _pairs(source, table):
                    labels.setdefault(column, {})[f"{root}images/{image}.jpg"] = name
                    labels.setdefault("split", {})[f"{root}images/{image}.jpg"] = split
    return Layout("FGVC-Aircraft", source, images_in(source, root + "images/"), labels)
