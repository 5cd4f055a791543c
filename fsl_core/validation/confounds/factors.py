"""What is known of an image besides its content: its other columns, its folders and its file's header."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fsl_core.base.progress import Progress, silent
from fsl_core.base.settings import Settings
from fsl_core.data.dataset import Dataset
from fsl_core.data.headings import names_classes, words
from fsl_core.data.split_names import SPLITS
from fsl_core.validation.confounds.confound import Kind
from fsl_core.validation.confounds.headers import headers_of

# Headings, and folders' names, that say where, when, how or by whom an image was made.
_SOURCE = re.compile(
    r"(style|domain|source|origin|dataset|collection|archive|site|location|place|station|deployment|region|country|city"
    r"|hospital|clinic|cent(er|re)|institution|lab|laboratory|farm|factory|line|machine|supplier|vendor|manufacturer"
    r"|camera|cam|device|phone|scanner|microscope|instrument|sensor|modality|protocol|stain|magnification|resolution"
    r"|batch|lot|run|plate|session|shift|date|day|night|month|year|season|weather|light|lighting|background|view"
    r"|operator|photographer|photo|sketch|cartoon|painting|drawing|synthetic|indoor|outdoor)s?"
)
# Headings that name the class again, or a kind above or below it.
_KIND = re.compile(
    r"(super|sub)?(class|category|label|type|family|genus|order|group)|kingdom|phylum|taxon|variety|kind|name|code"
    r"|synset|wnid|diagnosis|grade|severity|description|caption|prediction|predicted|truth|verdict"
)
_SIZE_GAP = 1.25  # between neighbouring sizes. Crops of larger and smaller objects leave no such gap, and sources do
_MOST_LEVELS = 4  # of folders


@dataclass(frozen=True, eq=False)
class Factor:
    """A value [item] for each item, or "" where none is known."""

    name: str
    kind: Kind
    values: np.ndarray
    is_source: bool = True
    """Whether it is known to say where an image came from. If not, it may describe the class."""


def factors_of(dataset: Dataset, label: str, settings: Settings, progress: Progress = silent) -> Iterator[Factor]:
    """The factors of labelled items, without those that are named as classes or splits. Tables' columns come first."""
    classes = dataset.labels[label]
    folders = _folders(dataset)
    for column, values in dataset.labels.items():
        repeats_folder = any(np.array_equal(values, level) for level in folders)
        is_folder = repeats_folder and re.fullmatch(r"label|folder|level\d+", column)
        heading = words(column)
        if column == label or dataset.is_label_source(column) or is_folder:
            continue
        if names_classes(column) or _repeats_labels(values, classes):
            continue
        if any(map(_SOURCE.fullmatch, heading)) or _name_sources(values):
            yield Factor(column, "column", np.where(values == "", "not given", values))
        elif not any(map(_KIND.fullmatch, heading)):
            yield Factor(column, "column", values, is_source=False)
    for depth, values in enumerate(folders, 1):
        if not _repeats_labels(values, classes):
            yield Factor(f"folder {depth}", "folder", values, _name_sources(values))
    if dataset.has_images:
        yield from _file_factors(headers_of(dataset.images, settings, progress))


def _folders(dataset: Dataset) -> list[np.ndarray]:
    """The name [item] of each item's folder at each level, from the top."""
    paths = [id_.split("/")[:-1] for id_ in dataset.ids]
    levels = range(min(max(map(len, paths)), _MOST_LEVELS))
    return [np.array([path[level] if level < len(path) else "" for path in paths], dtype=object) for level in levels]


def _name_sources(values: np.ndarray) -> bool:
    """Whether most values are such as site_2, camA or sketch."""
    names = set(values) - {""}
    return 2 * sum(any(map(_SOURCE.fullmatch, words(name)[:1])) for name in names) > len(names)


def _repeats_labels(values: np.ndarray, classes: np.ndarray) -> bool:
    """Whether most values [item] are splits, or spell the item's class as n0123-Maltese_dog spells 'maltese dog'."""
    pairs = set(zip(values, classes, strict=True))
    agreeing = {(value, name) for value, name in pairs if value.casefold() in SPLITS or _spell_alike(value, name)}
    known = [pair in agreeing for pair in zip(values, classes, strict=True) if pair[0]]
    return 2 * sum(known) >= len(known)


def _spell_alike(value: str, name: str) -> bool:
    """One's words are among the other's. Bare numbers and letters must be equal, since site_1 need not be class 1."""
    shorter, longer = sorted([set(words(value)), set(words(name))], key=len)
    return shorter == longer or (shorter <= longer and any(len(word) > 1 and word.isalpha() for word in shorter))


def _file_factors(headers: np.ndarray) -> Iterator[Factor]:
    """Sizes and aspect ratios are the same for a photo on its side, as tall subjects are often shot so."""
    known = headers["width"] > 0
    longer = np.maximum(headers["width"], headers["height"]).clip(1)
    shorter = np.minimum(headers["width"], headers["height"]).clip(1)

    def factor(name: str, kind: Kind, texts: list[str]) -> Factor:
        return Factor(name, kind, np.where(known, np.array(texts, dtype=object), ""))

    yield factor("camera", "camera", [name or "from no named camera" for name in headers["camera"].tolist()])
    yield factor("size", "size", [f"{long} × {short} pixels" for long, short in zip(longer, shorter, strict=True)])
    yield factor("size range", "size", _ranges(longer))
    yield factor("aspect ratio", "aspect", [f"{ratio:.2f} to 1" for ratio in longer / shorter])
    yield factor("format", "format", headers["format"].tolist())


def _ranges(lengths: np.ndarray) -> list[str]:
    """For each length [item], the range of lengths that it lies in. A range ends at a gap."""
    distinct = np.unique(lengths)
    texts: dict[int, str] = {}
    for run in np.split(distinct, 1 + np.flatnonzero(distinct[1:] > _SIZE_GAP * distinct[:-1])):
        text = f"{run[0]} to {run[-1]} pixels long" if len(run) > 1 else f"{run[0]} pixels long"
        texts |= dict.fromkeys(run.tolist(), text)
    return [texts[length] for length in lengths.tolist()]
