"""Identical files, the augmented copies of an export, and vectors that all but coincide."""

import re

import numpy as np
import pandas as pd

from fsl_core.data.items import Vectors
from fsl_core.geometry.duplicates import RANK, near_copies
from fsl_core.validation.leaks.bursts import burst_codes
from fsl_core.validation.leaks.search import Links, Search, links_within

_EXPORTED = re.compile(r"([^/]+?)\.rf\.[0-9A-Za-z]+")  # as Roboflow names each version of a photo


def find(search: Search) -> Links:
    """Link identical items and versions of one photo in the whole dataset, and near copies in the sample."""
    known = np.concatenate([_identical(search), _versions(search)])
    bursts = search.rows[links_within(burst_codes(search))]
    near = search.rows[near_copies(search.vectors, search.classes, search.neighbours(RANK))]
    pairs = np.concatenate([known, bursts, near])
    place = np.arange(len(pairs))
    return Links(pairs, "are copies or near copies", place < len(known) + len(bursts), place < len(known))


def _identical(search: Search) -> np.ndarray:
    whole = search.whole
    pairs = links_within(np.unique(whole.items.digests.astype(str), return_inverse=True)[1])
    if isinstance(whole.items, Vectors):  # whose digests are short checksums, and may agree by chance
        pairs = pairs[(whole.items.vectors[pairs[:, 0]] == whole.items.vectors[pairs[:, 1]]).all(1)]
    return pairs


def _versions(search: Search) -> np.ndarray:
    """Pairs with the same name before `.rf.`. Each class may have had its own `1.jpg`, so rivals are not paired."""
    photos = pd.Series([found[1] if (found := _EXPORTED.search(id_)) else None for id_ in search.whole.ids])
    classes = pd.Series(search.whole.codes(search.label)[1])
    classes = classes.where(classes >= 0, classes.groupby(photos).transform("max"))  # an unlabelled version joins one
    return links_within(classes.groupby([photos, classes]).ngroup().fillna(-1).to_numpy(np.int64))
