"""Identical files, and vectors that all but coincide."""

import numpy as np
import torch

from fsl_core.data.items import Vectors
from fsl_core.geometry.duplicates import RANK, duplicate_radius, typical_distance
from fsl_core.validation.leaks.search import Links, Search

_OF_CLASS = 0.4  # of the distance to the far classmates: a small, tight class is not a set of copies


def find(search: Search) -> Links:
    """Identical items are sought in the whole dataset, and near copies in the sample."""
    identical = _identical(search)
    near = search.rows[_near(search)]
    sure = np.arange(len(identical) + len(near)) < len(identical)
    return Links(np.concatenate([identical, near]), "are copies or near copies", sure)


def _identical(search: Search) -> np.ndarray:
    whole = search.whole
    _, firsts, codes = np.unique(whole.items.digests.astype(str), return_index=True, return_inverse=True)
    pairs = np.column_stack([firsts[codes], np.arange(len(whole))])
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    if isinstance(whole.items, Vectors):  # whose digests are short checksums, and may agree by chance
        pairs = pairs[(whole.items.vectors[pairs[:, 0]] == whole.items.vectors[pairs[:, 1]]).all(1)]
    return pairs


def _near(search: Search) -> np.ndarray:
    distances, nearest = search.distances.topk(min(RANK, len(search.rows) - 1), largest=False)  # [item, rank]
    radius = duplicate_radius(distances, typical_distance(search.vectors))
    for code in np.unique(search.classes[search.classes >= 0]):
        rows = np.flatnonzero(search.classes == code)
        if len(rows) > 1:
            far = search.distances[rows][:, rows].kthvalue(max(3 * len(rows) // 4, 1)).values
            radius[rows] = torch.minimum(radius[rows], _OF_CLASS * far)
    if len(known := np.flatnonzero(search.classes >= 0)):
        unknown = np.flatnonzero(search.classes < 0)  # each is likeliest to be of its nearest labelled item's class
        radius[unknown] = torch.minimum(radius[unknown], radius[known][search.distances[unknown][:, known].argmin(1)])
    is_near = distances <= torch.minimum(radius[:, None], radius[nearest])
    items, ranks = (is_near & ~search.rivals.gather(1, nearest)).nonzero(as_tuple=True)
    pairs = torch.stack([items, nearest[items, ranks]], 1)
    return pairs[distances[items, ranks].argsort(stable=True)].numpy()
