"""An account of what was read from the data, and what was not."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, fields

from fsl_core.base.errors import UserError, counted, listing
from fsl_core.base.notices import Notice, Remedy, as_texts, info, warning
from fsl_core.base.schema import Json, as_json
from fsl_core.data.cells import plain_spelling
from fsl_core.data.dataset import Dataset
from fsl_core.data.headings import names_classes
from fsl_core.data.label_sources import guess_notices
from fsl_core.specs.data import DEMO

_MOST_COUNTED = 200  # past this, a labelling is a list of ids or groups rather than a task
_FIRST_FEW = 4  # stand for such a list


@dataclass(frozen=True)
class SkippedFile:
    """A file that could not be used, and why."""

    id: str
    reason: str


@dataclass(frozen=True)
class DataSummary:
    """What `fewshot inspect` and the Data page show."""

    images: int
    layout: str
    labels: dict[str, dict[str, int]]
    """Labelling -> class -> images."""
    unlabelled: dict[str, int]
    skipped: tuple[SkippedFile, ...]
    warnings: tuple[Notice, ...]
    account: tuple[Notice, ...]
    """How the data was understood. The first notice is the headline."""
    task: str | None
    """The labelling that is the task unless another is named."""
    masks: int
    """How many masks the images have."""

    def as_json(self) -> Json:
        """The JSON of `fewshot inspect`, in which a notice is a sentence."""
        return as_json(self) | {"warnings": as_texts(self.warnings), "account": as_texts(self.account)}


class OpenedDataset(Dataset):
    """A Dataset as it is handed to a user's program, which may ask for its summary."""

    @classmethod
    def of(cls, dataset: Dataset) -> "OpenedDataset":
        """A copy of the dataset that has this class's methods."""
        return cls(**{field.name: getattr(dataset, field.name) for field in fields(dataset) if field.init})

    def summary(self) -> Json:
        """What was read, and what was not: the JSON of `fewshot inspect`."""
        return summarise(self).as_json()


def class_counts(dataset: Dataset, column: str) -> str:
    """Each class with its size. A labelling of very many gives its first ones, and the range of all sizes."""
    counts = dataset.counts(column)
    most = _MOST_COUNTED if len(counts) <= _MOST_COUNTED or column == dataset.column(None) else _FIRST_FEW
    guessed = Counter(dataset.labels[column][dataset.guessed(column)])
    marks = {name: f", {count:,} guessed" for name, count in guessed.items()}
    text = listing((f"{name} ({count:,}{marks.get(name, '')})" for name, count in counts.items()), most)
    if len(counts) > most:
        text += f"; from {min(counts.values()):,} to {max(counts.values()):,} images in a class"
    return text


def summarise(dataset: Dataset, chosen: str | None = None) -> DataSummary:
    """Count the classes, and add warnings of classes and images that are probably the same.

    `chosen` is the labelling that the user has named as the task. If the data lacks it, the likeliest stands in.
    """
    counts = {column: dataset.counts(column) for column in dataset.labels}
    task = dataset.column(None) if dataset.labels else None
    try:
        task = dataset.column(chosen)
    except UserError:
        chosen = None
    masks = sum(len(files) for id_, files in dataset.masks.items() if id_ in dataset.row_of)
    account = [notice for notice in dataset.notices if notice.severity == "info"]
    return DataSummary(
        images=len(dataset),
        layout=dataset.layout,
        labels=counts,
        unlabelled={column: len(dataset) - sum(classes.values()) for column, classes in counts.items()},
        skipped=tuple(SkippedFile(*file) for file in dataset.skipped),
        warnings=(
            *dataset.warnings,
            *guess_notices(dataset, task),
            *_twins(counts),
            *_copies(dataset, task),
            *(() if chosen else _unclear_task(dataset, task, counts)),
        ),
        account=(info("headline", "; ".join(amounts(dataset, task, masks)) + "."), *_origins(dataset, task), *account),
        task=task,
        masks=masks,
    )


def _unclear_task(dataset: Dataset, task: str | None, counts: dict[str, dict[str, int]]) -> Iterator[Notice]:
    """Warn where only its place among a table's columns makes one the task."""
    origin = dataset.origins.get(task or "")
    if not (task and origin) or origin.from_tool or names_classes(task) or dataset.spec.data == DEMO:
        return
    rivals = [
        column
        for column, classes in counts.items()
        if dataset.origins.get(column) == origin and column != task and column not in counts[task]  # or it is a tag
        if 1 < len(classes) < len(dataset) and not dataset.is_bookkeeping(column)
    ]
    if len(rivals) > 1 or any(map(names_classes, rivals)):
        text = f"Unless you choose one, the task is '{task}', which is a guess. Others are {listing(rivals)}."
        yield warning("unclear-task", text, Remedy("Choose the labelling", {"label": None}))


def _twins(counts: dict[str, dict[str, int]]) -> Iterator[Notice]:
    """Warn of classes that are probably one class, typed in two ways."""
    for column, classes in counts.items():
        spellings = defaultdict(list)
        for name in classes:
            spellings[plain_spelling(name)].append(name)
        if twins := [name for names in spellings.values() if len(names) > 1 for name in names]:
            in_case = len({name.casefold() for name in twins}) == len(set(map(plain_spelling, twins)))
            how = "letter case" if in_case else "punctuation, spacing, letter case or the width of characters"
            text = f"Classes of '{column}' differ only in {how} and are kept apart: {listing(twins)}."
            yield warning("case-twins", text)


def _copies(dataset: Dataset, task: str | None) -> Iterator[Notice]:
    """Warn of identical images in two classes, as a photo that was filed twice leaves, and on two sides of a split."""
    if not (task and dataset.has_images) or len(set(dataset.items.contents)) == len(dataset):
        return
    split = next((column for column in dataset.labels if column.casefold() == "split"), None)
    misfiled = _identical_across(dataset, task) if task != split else []
    if misfiled:
        text = f"Identical images lie in different classes ({len(misfiled):,}): {listing(misfiled, 2)}."
        yield warning("copies-across-classes", text, Remedy("Mend their class, or leave them out", {"exclude": None}))
    if split and (copies := sorted(set(_identical_across(dataset, split)).difference(misfiled))):
        text = f"The split has a leak: identical images lie on both sides ({len(copies):,}): {listing(copies, 2)}."
        yield warning("copies-across-splits", text, Remedy("Leave out those of one side", {"exclude": None}))


def _identical_across(dataset: Dataset, column: str) -> list[str]:
    first: dict[str, tuple[str, str]] = {}
    return [
        f"{id_} is {first[content][0]}"
        for id_, content, name in zip(dataset.ids, dataset.items.contents, dataset.labels[column], strict=True)
        if name and first.setdefault(content, (id_, name))[1] != name
    ]


def amounts(dataset: Dataset, task: str | None, masks: int) -> list[str]:
    """The parts of the data's headline, the main one first. They count what is left after skipping and filtering."""
    noun = "region" if dataset.spec.regions else "image" if dataset.has_images else "vector"
    counts = dataset.counts(task) if task and not (task == "split" or task == dataset.group) else {}
    labelled = sum(counts.values())
    if labelled:
        origin = f" from {dataset.origins[task].text}" if task and task in dataset.origins else ""
        parts = [f"{counted(labelled, noun)} in {counted(len(counts), 'class', 'classes')}{origin}"]
        if guessed := int(dataset.guessed(task).sum()):
            parts.append(f"{guessed:,} of them model-labelled")
        if labelled < len(dataset):
            parts.append(f"{len(dataset) - labelled:,} more without a class")
    else:
        parts = [f"{counted(len(dataset), noun)} without classes"]
    if masks:
        parts.append(f"{counted(masks, 'mask')} set aside")
    if dataset.skipped:
        parts.append(f"{len(dataset.skipped):,} skipped")
    return parts


def _origins(dataset: Dataset, task: str | None) -> list[Notice]:
    """Where there is a choice: which labelling is the task, and where the others came from."""
    if len(dataset.labels) < 2:
        return []
    others = defaultdict(list)
    for column in dataset.labels:
        if column != task and column in dataset.origins:
            others[dataset.origins[column].text].append(column)
    also = "".join(f" From {origin}: {listing(columns)}." for origin, columns in others.items())
    return [info("task", f"The task is '{task}'.{also}", Remedy("Choose another labelling", {"label": None}))]
