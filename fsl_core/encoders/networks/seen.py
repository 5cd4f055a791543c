"""The items that a network was trained or validated on, which a checkpoint records by their content."""

import base64
import hashlib
from collections.abc import Iterable

import numpy as np

from fsl_core.data.dataset import Dataset
from fsl_core.data.items import Vectors
from fsl_core.encoders.networks.checkpoint import Checkpoint

_BYTES = 6  # of a digest: with a million items on each side, one is mistaken for another in 1 of 280 data sets


def record_of(whole: Dataset, parts: Iterable[Dataset], earlier: Iterable[Checkpoint]) -> str:
    """Short digests, in Base64, of the items in these `parts` of the data, and of what `earlier` networks saw."""
    digests = {digest for part in parts for digest in _digests(part)}
    for checkpoint in earlier:
        digests |= _unpacked(checkpoint.info.seen)
        digests |= set(_digests(whole.take(np.flatnonzero(seen_by(checkpoint, whole)))))
    return base64.b64encode(b"".join(sorted(digests))).decode()


def seen_by(checkpoint: Checkpoint, dataset: Dataset) -> np.ndarray:
    """Whether [item] the network saw it.

    A checkpoint before version 3 names only its data and classes, and is taken to have seen every item of them there.
    """
    info = checkpoint.info
    if info.seen or not (info.classes and info.label and dataset.name == info.data and info.label in dataset.labels):
        return in_record(info.seen, dataset)
    return np.isin(dataset.labels[info.label], [*info.classes.train, *info.classes.val])


def in_record(record: str, dataset: Dataset) -> np.ndarray:
    """Whether [item] it is in what `record_of` gave."""
    if not (recorded := _unpacked(record)):
        return np.zeros(len(dataset), dtype=bool)
    return np.array([digest in recorded for digest in _digests(dataset)], dtype=bool)


def _unpacked(record: str) -> set[bytes]:
    packed = base64.b64decode(record)
    return {packed[start : start + _BYTES] for start in range(0, len(packed), _BYTES)}


def _digests(dataset: Dataset) -> list[bytes]:
    items = dataset.items
    contents = map(np.ndarray.tobytes, items.vectors) if isinstance(items, Vectors) else map(str.encode, items.contents)
    return [hashlib.sha256(content).digest()[:_BYTES] for content in contents]
