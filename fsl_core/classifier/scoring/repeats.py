"""Find the copies and the repeat shots of a classifier's support in other data, with the trial plan's detectors."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from fsl_core.base.progress import Progress, silent
from fsl_core.base.settings import Settings
from fsl_core.base.storage import content_digest
from fsl_core.classifier.inputs import read_as_fitted
from fsl_core.classifier.model import Model
from fsl_core.classifier.scoring.memory import object_values, restored_traces
from fsl_core.data.dataset import Dataset
from fsl_core.data.inference.patients import pseudonyms
from fsl_core.data.items import Vectors
from fsl_core.data.split_names import split_in
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.geometry.duplicates import components
from fsl_core.validation.leaks.check import linked_groups
from fsl_core.validation.leaks.given import given_groups
from fsl_core.validation.leaks.search import MOST_SEARCHED, Search
from fsl_core.validation.leaks.traces import blank_traces, traces_of
from fsl_core.validation.sample import rows_by_class


def item_keys(dataset: Dataset) -> list[str]:
    """What tells each item's content from another's."""
    items = dataset.items
    return _vector_keys(items.vectors) if isinstance(items, Vectors) else items.contents.tolist()


def support_keys(model: Model, dataset: Dataset) -> list[str]:
    """The `item_keys` that the model's support would have in this data. A stand-in has none, as it was not learned."""
    if model.info.by_names:
        return [""] * len(model.info.support)
    digests = model.info.digests if dataset.has_images else None
    return list(digests or _vector_keys(model.tensors["support"].numpy()))


def _vector_keys(vectors: np.ndarray) -> list[str]:
    return [content_digest(vector.astype(np.float32).tobytes()) for vector in vectors]


def support_rows(model: Model, dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """A row [support item] of the data with the same content, or −1; and whether [item] it is such a copy."""
    mine, theirs = support_keys(model, dataset), item_keys(dataset)
    row_of = {content: row for row, content in enumerate(theirs)}
    learned = set(mine)
    is_copy = np.array([content in learned for content in theirs], dtype=bool)
    return np.array([row_of.get(content, -1) for content in mine]), is_copy


@dataclass(frozen=True, eq=False)
class Support:
    """A classifier's support, as far as the model and the data tell it."""

    dataset: Dataset
    """Its vectors, with its classes and those of the data's labellings in which it has values."""
    traces: np.ndarray | None  # [item]

    @classmethod
    def of(
        cls,
        model: Model,
        dataset: Dataset,
        label: str,
        spellings: dict[str, str],
        columns: np.ndarray,
        settings: Settings,
    ) -> "Support":
        """`spellings` give the classes' names in the data, and `columns` are those of the vectors that are kept."""
        info, blank = model.info, np.full(len(model.info.support), "", dtype=object)
        labels = {column: np.array(values, dtype=object) for column, values in info.object_labels.items()}
        for source in (dataset, dataset.whole):  # the one has any edited labels, and the other what a filter hides
            rows = support_rows(model, source)[0]
            is_found, found = rows >= 0, source.take(rows[rows >= 0])
            for column in source.labels:
                values = labels.setdefault(column, blank.copy())
                in_data = object_values(found, column)
                values[is_found] = np.where(values[is_found] == "", in_data, values[is_found])
        labels = {column: values for column, values in labels.items() if values.any()}
        labels[label] = np.array([spellings[name] for name in model.support_classes.values()], dtype=object)

        traces = restored_traces(model.tensors) if dataset.has_images else None
        if traces is None and dataset.has_images and is_found.any():  # an earlier release's model
            traces = blank_traces(len(rows))
            traces[is_found] = traces_of(read_as_fitted(info, found).images, settings, silent)
        ids = np.array(info.support, dtype=object)
        ids[is_found] = found.ids
        vectors = model.tensors["support"].numpy()[:, columns].astype(np.float32)
        return cls(Dataset(info.data, Vectors(ids, vectors), labels), traces)


def shared_objects(support: Support, data: Embeddings, label: str, group: str | None, progress: Progress) -> np.ndarray:
    """The object [item] that each item of the support, and then of `data`, shows.

    Large sets are searched in blocks, so that every item meets every support item.
    """
    known, pairs = len(support.dataset), [np.empty((0, 2), dtype=np.int64)]
    if group is None:  # the scans of a single patient have no labelling that says so
        row_with = {value: row for values in support.dataset.labels.values() for row, value in enumerate(values)}
        for row, names in pseudonyms(data.dataset).items():
            pairs += [np.array([[row_with[name], known + row]]) for name in names if name and name in row_with]
    theirs = _blocks(support.dataset, label, MOST_SEARCHED // 2)
    blocks = list(product(theirs, _blocks(data.dataset, label, MOST_SEARCHED - max(map(len, theirs)))))
    for done, (earlier, later) in enumerate(blocks):
        progress("Looking for repeats of the training images", done, len(blocks))
        both = _joined(support.dataset.take(earlier), data.take(later), label)
        given = given_groups(both.dataset, label, group)
        codes, is_earlier = given.codes, np.arange(len(both.dataset)) < len(earlier)
        if given.search:
            search = Search(both, label, given.codes, 0, silent)
            if support.traces is not None:
                traces = traces_of(data.dataset.images.take(later), data.settings, silent)
                search.traces = np.concatenate([support.traces[earlier], traces])[search.rows]
            codes = linked_groups(search, given, (), silent, is_earlier)[0]
        rows = np.concatenate([earlier, known + later])
        _, firsts, places = np.unique(codes, return_index=True, return_inverse=True)
        pairs.append(np.column_stack([rows, rows[firsts[places]]]))
    return components(known + len(data.dataset), np.concatenate(pairs))


def _blocks(dataset: Dataset, label: str, most: int) -> list[np.ndarray]:
    """Rows in blocks of at most `most`. Each has a stretch of every class, since repeats often lie together."""
    names, codes = dataset.codes(label)
    places = np.empty(len(codes))
    for rows in rows_by_class(codes + 1, len(names) + 1):
        places[rows] = (np.arange(len(rows)) + 0.5) / max(len(rows), 1)
    order = np.argsort(places, kind="stable")
    return [np.sort(rows) for rows in np.array_split(order, math.ceil(len(codes) / most))]


def _joined(support: Dataset, data: Embeddings, label: str) -> Embeddings:
    """The support and then the data, as one set of vectors."""
    assert isinstance(support.items, Vectors)
    labels = {}
    for column in data.dataset.labels:
        earlier = support.labels.get(column, np.full(len(support), "", dtype=object))
        labels[column] = np.concatenate([earlier, object_values(data.dataset, column)])
    ids: dict[str, None] = {}
    for id_ in (*support.ids, *data.dataset.ids):
        first, _, rest = id_.partition("/")
        name = rest if rest and split_in(first) else id_  # a run of frames may go on in another split's folder
        while name in ids:
            name += "~"
        ids[name] = None
    items = Vectors(np.array(list(ids), dtype=object), np.concatenate([support.items.vectors, data.vectors]))
    return Embeddings(Dataset(data.dataset.name, items, labels, group=data.dataset.group), items.vectors, data.settings)
