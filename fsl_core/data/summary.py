"""An account of what was read from the data, and what was not."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from fsl_core.base.errors import counted, listing
from fsl_core.base.notices import Notice, Remedy, as_texts, info, warning
from fsl_core.base.schema import Json, as_json
from fsl_core.data.dataset import Dataset

_MOST_COUNTED = 200  # past this, a labelling is a list of ids or groups rather than a task
_FIRST_FEW = 4  # stand for such a list


@dataclass(frozen=True)
class SkippedFile:
    id: str
    reason: str


@dataclass(frozen=True)
class DataSummary:
    images: int
    layout: str
    labels: dict[str, dict[str, int]]
    """Labelling -> class -> images."""
    unlabelled: dict[str, int]
    skipped: tuple[SkippedFile, ...]
    warnings: tuple[Notice, ...]
    account: tuple[Notice, ...]
    """How the data was understood, in plain sentences."""
    task: str | None
    """The labelling that is the task unless another is named."""
    masks: int
    """Those of the images that are here."""

    def as_json(self) -> Json:
        """The JSON of `fewshot inspect`, in which a notice is a sentence."""
        return as_json(self) | {"warnings": as_texts(self.warnings), "account": as_texts(self.account)}


def class_counts(dataset: Dataset, column: str) -> str:
    """Each class with its size. A labelling of very many gives its first ones, and the range of all sizes."""
    counts = dataset.counts(column)
    most = _MOST_COUNTED if len(counts) <= _MOST_COUNTED or column == dataset.column(None) else _FIRST_FEW
    text = listing((f"{name} ({count:,})" for name, count in counts.items()), most)
    if len(counts) > most:
        text += f"; from {min(counts.values()):,} to {max(counts.values()):,} images in a class"
    return text


def summarise(dataset: Dataset) -> DataSummary:
    """Count the classes, and add a warning for those that are probably one."""
    counts = {column: dataset.counts(column) for column in dataset.labels}
    warnings = list(dataset.warnings)
    for column, classes in counts.items():
        spellings = Counter(name.casefold() for name in classes)
        if twins := [name for name in classes if spellings[name.casefold()] > 1]:
            warnings.append(f"Classes of '{column}' differ only in letter case and are kept apart: {listing(twins)}.")
    task = dataset.column(None) if dataset.labels else None
    if task and dataset.has_images:
        warnings += _copies_in_other_classes(dataset, task)
    masks = sum(len(own) for id_, own in dataset.masks.items() if id_ in dataset.row_of)
    return DataSummary(
        images=len(dataset),
        layout=dataset.layout,
        labels=counts,
        unlabelled={column: len(dataset) - sum(classes.values()) for column, classes in counts.items()},
        skipped=tuple(SkippedFile(*file) for file in dataset.skipped),
        warnings=tuple(warning("data", text) for text in warnings),
        account=tuple(map(_notice, (_headline(dataset, task, masks), *_origins(dataset, task), *dataset.account))),
        task=task,
        masks=masks,
    )


def _notice(text: str) -> Notice:
    if text.endswith(" boxes, too."):
        return info("has-boxes", text, Remedy("Make each box an item", {"regions": True}))
    return info("data", text)


def _copies_in_other_classes(dataset: Dataset, task: str) -> list[str]:
    """An archive that was unpacked twice leaves these, and so does a photo that was filed twice."""
    first: dict[str, tuple[str, str]] = {}
    copies = []
    for id_, content, name in zip(dataset.ids, dataset.items.contents, dataset.labels[task], strict=True):
        if name and first.setdefault(content, (id_, name))[1] != name:
            copies.append(f"{id_} is {first[content][0]}")
    remedy = "Leave the copies out with --exclude, or mend their class."
    return (
        [f"Identical images lie in different classes ({len(copies):,}): {listing(copies, 2)}. {remedy}"]
        if copies
        else []
    )


def _headline(dataset: Dataset, task: str | None, masks: int) -> str:
    """Counted on the items that are here, so that it stays true when some are skipped or filtered out."""
    noun = "region" if dataset.spec.regions else "image" if dataset.has_images else "vector"
    counts = dataset.counts(task) if task and not (task == "split" or task == dataset.group) else {}
    labelled = sum(counts.values())
    if labelled:
        origin = f" from {dataset.origins[task].text}" if task and task in dataset.origins else ""
        parts = [f"{counted(labelled, noun)} in {counted(len(counts), 'class', 'classes')}{origin}"]
        if labelled < len(dataset):
            parts.append(f"{len(dataset) - labelled:,} more without a class")
    else:
        parts = [f"{counted(len(dataset), noun)} without classes"]
    if masks:
        parts.append(f"{counted(masks, 'mask')} set aside")
    if dataset.skipped:
        parts.append(f"{len(dataset.skipped):,} skipped")
    return "; ".join(parts) + "."


def _origins(dataset: Dataset, task: str | None) -> list[str]:
    """Where there is a choice: which labelling is the task, and where the others came from."""
    if len(dataset.labels) < 2:
        return []
    others = defaultdict(list)
    for column in dataset.labels:
        if column != task and column in dataset.origins:
            others[dataset.origins[column].text].append(column)
    also = "".join(f" From {origin}: {listing(columns)}." for origin, columns in others.items())
    return [f"The task is '{task}', unless you choose another labelling (--label).{also}"]
