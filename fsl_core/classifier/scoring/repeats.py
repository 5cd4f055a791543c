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
from fsl_core.data.items import Vectors
from fsl_core.data.pixels.patients import pseudonyms
from fsl_core.data.split_names import split_in
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.validation.leaks.check import linked_groups
from fsl_core.validation.leaks.given import given_groups
from fsl_core.validation.leaks.search import MOST_SEARCHED, Search
from fsl_core.validation.leaks.traces import blank_traces, traces_of
from fsl_core.validation.sample import rows_by_class


def support_rows(model: Model, dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """A row [support item] of the data with the same content, or −1; and whether [item] it is such a copy."""
    if isinstance(dataset.items, Vectors):
        vectors = model.tensors["support"].numpy(), dataset.items.vectors
        mine, theirs = ([content_digest(row.astype(np.float32).tobytes()) for row in each] for each in vectors)
    else:
        mine, theirs = list(model.info.digests or [""] * len(model.info.support)), dataset.items.contents.tolist()
    row_of = {content: row for row, content in enumerate(theirs)}
    return np.array([row_of.get(content, -1) for content in mine]), np.isin(theirs, mine)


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
                in_data = object_values(found, column, settings)
                values[is_found] = np.where(values[is_found] == "", in_data, values[is_found])
        labels = {column: values for column, values in labels.items() if values.any()}
        labels[label] = np.empty(len(rows), dtype=object)
        for name, members in zip(info.classes, model.tensors["rows"].numpy(), strict=True):
            labels[label][members[members >= 0]] = spellings[name]

        traces = restored_traces(model.tensors) if dataset.has_images else None
        if traces is None and dataset.has_images and is_found.any():  # an earlier release's model
            traces = blank_traces(len(rows))
            traces[is_found] = traces_of(read_as_fitted(info, found).images, settings, silent)
        ids = np.array(info.support, dtype=object)
        ids[is_found] = found.ids
        vectors = model.tensors["support"].numpy()[:, columns].astype(np.float32)
        return cls(Dataset(info.data, Vectors(ids, vectors), labels), traces)


def repeat_shots(
    support: Support, data: Embeddings, label: str, group: str | None, is_learned: np.ndarray, progress: Progress
) -> np.ndarray:
    """Whether [item of `data`] it shows an object of the support, or of the items that `is_learned` [item] marks.

    Large sets are searched in blocks, so that every item meets every support item.
    """
    is_repeat = np.zeros(len(data.dataset), dtype=bool)
    if group is None:  # the scans of a single patient have no labelling that says so
        known = {value for values in support.dataset.labels.values() for value in values} - {""}
        for row, names in pseudonyms(data.dataset, data.settings.work_dir).items():
            is_repeat[row] = not known.isdisjoint(names)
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
        learned = np.concatenate([codes[is_earlier], codes[~is_earlier][is_learned[later]]])
        is_repeat[later] |= np.isin(codes[~is_earlier], learned)
    return is_repeat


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
        labels[column] = np.concatenate([earlier, object_values(data.dataset, column, data.settings)])
    ids: dict[str, None] = {}
    for id_ in (*support.ids, *data.dataset.ids):
        first, _, rest = id_.partition("/")
        name = rest if rest and split_in(first) else id_  # a run of frames may go on in another split's folder
        while name in ids:
            name += "~"
        ids[name] = None
    items = Vectors(np.array(list(ids), dtype=object), np.concatenate([support.items.vectors, data.vectors]))
    return Embeddings(Dataset(data.dataset.name, items, labels, group=data.dataset.group), items.vectors, data.settings)
