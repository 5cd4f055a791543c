"""Identical files, and vectors that all but coincide."""

import numpy as np

from fsl_core.data.items import Vectors
from fsl_core.geometry.duplicates import near_copies
from fsl_core.validation.leaks.search import Links, Search, links_within


def find(search: Search) -> Links:
    """Link identical items in the whole dataset, and near copies in the sample."""
    identical = _identical(search)
    near = search.rows[near_copies(search.vectors, search.classes)]
    sure = np.arange(len(identical) + len(near)) < len(identical)
    return Links(np.concatenate([identical, near]), "are copies or near copies", sure)


def _identical(search: Search) -> np.ndarray:
    whole = search.whole
    pairs = links_within(np.unique(whole.items.digests.astype(str), return_inverse=True)[1])
    if isinstance(whole.items, Vectors):  # whose digests are short checksums, and may agree by chance
        pairs = pairs[(whole.items.vectors[pairs[:, 0]] == whole.items.vectors[pairs[:, 1]]).all(1)]
    return pairs
