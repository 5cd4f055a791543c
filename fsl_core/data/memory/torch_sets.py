"""A torch data set, such as one of torchvision's, without the transform that was meant for another network."""

import copy
from collections.abc import Iterator, Mapping, Sequence, Sized
from dataclasses import replace
from typing import Any

import torch.utils.data

from fsl_core.base.errors import UserError
from fsl_core.base.notices import info
from fsl_core.data.headings import likeliest_images, names_classes
from fsl_core.data.memory.held import Held, class_text
from fsl_core.data.tables.table import Table

_PLAIN_LOADERS = ("default_loader", "pil_loader", "decode_image", "read_image")


def held_torch_set(data: torch.utils.data.Dataset) -> Held:
    """The items of a data set that gives pairs of an item and its class, dictionaries of those, or items alone."""
    if not isinstance(data, Sized) or isinstance(data, torch.utils.data.IterableDataset):
        raise UserError("A streamed data set has no rows to count. Give a list of its images, and labels=.")
    labels: list[str] = []
    parts = list(_parts(data, range(len(data))))
    items = (item for part, rows in parts for item in _items(part, rows, labels))
    table = Table(type(parts[0][0]).__name__ if parts else "the data set", {"label": labels})
    if any(getattr(part, "transform", None) and _is_torchvisions(part) for part, _ in parts):
        notice = info("no-transform", "The data set's transform is not applied: each encoder has its own.")
        table = replace(table, notices=(notice,))
    return Held(items, table)


def _parts(data: Any, rows: Sequence[int]) -> Iterator[tuple[Any, Sequence[int]]]:
    """The data sets behind any subsets and concatenations, each with its rows, in the order of `rows`."""
    if isinstance(data, torch.utils.data.Subset):
        yield from _parts(data.dataset, [int(data.indices[row]) for row in rows])
    elif isinstance(data, torch.utils.data.ConcatDataset):
        parts: list[Any] = data.datasets
        places = [(part, row) for part in parts for row in range(len(part))]
        for part, row in (places[row] for row in rows):
            yield from _parts(part, [row])
    else:
        yield data, rows


def _is_torchvisions(data: object) -> bool:
    return any(kind.__module__.startswith("torchvision.") for kind in type(data).__mro__)


def _items(data: Any, rows: Sequence[int], labels: list[str]) -> Iterator[object]:
    """Yield the items, and add their classes to `labels`. A `target_transform` is kept: it says what the task is."""
    relabel = getattr(data, "target_transform", None)
    names = None if relabel else _class_names(data)
    if _is_torchvisions(data):
        data = copy.copy(data)
        data.transform = lambda image: image
        if getattr(data, "transforms", None):  # some data sets call only this, on an image and its target
            data.transforms = lambda image, target: (image, relabel(target) if relabel else target)
    reads_files = type(data).__getitem__.__qualname__ == "DatasetFolder.__getitem__"
    by_path = reads_files and getattr(data.loader, "__name__", "") in _PLAIN_LOADERS
    for row in rows:
        if by_path:
            item, target = data.samples[row]
            target = relabel(target) if relabel else target
        else:
            item, target = _pair(data[row])
        labels.append(class_text(target, names))
        yield item


def _class_names(data: object) -> list[str] | None:
    """The names of the data set's classes. Where a class has several, the first is the usual one."""
    binary = getattr(data, "_target_types", None) == ["binary-category"]  # the cats and dogs of OxfordIIITPet
    names = getattr(data, "bin_classes" if binary else "classes", None)
    if not isinstance(names, Sequence):
        return None
    return [str(name[0] if isinstance(name, tuple) else name) for name in names]


def _pair(example: object) -> tuple[object, object]:
    if isinstance(example, Mapping):
        label = next((key for key in example if names_classes(key)), None)
        return example[likeliest_images([key for key in example if key != label])], example.get(label)
    if isinstance(example, tuple | list):
        return example[0], example[1] if len(example) > 1 else None
    return example, None
