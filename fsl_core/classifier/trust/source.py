"""Whether a batch as a whole is like the training images, and which of its unlike images belong together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
import pandas as pd
import torch
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from torch import Tensor

from fsl_core.base.schema import typed
from fsl_core.classifier.trust.likeness import Likeness
from fsl_core.classifier.trust.shift import (
    LEAST_JUDGED,
    MOST_JUDGED,
    Residuals,
    is_new_source,
    judged_images,
    same_objects,
)
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.geometry.clusters import representatives
from fsl_core.geometry.neighbours import nearest

SOURCE = "source"
"""The key of a `Source`, as a dictionary, in the `attrs` of a table of predictions."""
_MOST_STRANGERS, _MOST_SUPPORT = 1000, 600
_GROUP_AGREEMENT, _LEAST_GROUP = 0.2, 3
_MOST_SHOWN, _LABELS_OF_CLASS, _MOST_TO_LABEL = 12, 5, 100


class Source(msgspec.Struct, frozen=True):
    """How a batch compares with the training images."""

    new: bool = False
    """Whether it is unlike them as a whole. No figure of the model applies to it then."""
    unlike: float = 0.0
    """The share of its images that are unlike them."""
    judged: bool = False
    """False if the batch, or the model, has too little to tell by."""
    most_unlike: tuple[str, ...] = ()
    to_label: tuple[str, ...] = ()
    """Images that stand for the different kinds in a new source, or else for each group of strangers."""


def source_of(predictions: pd.DataFrame) -> Source | None:
    """The check of the batch that a table of predictions is about. None if it was stored without one."""
    return typed(Source, predictions.attrs[SOURCE]) if predictions.attrs.get(SOURCE) else None


def sample_rows(size: int) -> np.ndarray:
    """Rows from all over a batch of this size, by which it is judged."""
    return np.sort(np.random.default_rng(0).choice(size, min(size, MOST_JUDGED), replace=False))


def stranger_rows(unlikeness: np.ndarray) -> np.ndarray:
    """The rows of the unlike images that are searched for groups, the most unlike first."""
    rows = np.flatnonzero(unlikeness > 1)
    return rows[np.argsort(-unlikeness[rows], kind="stable")[:_MOST_STRANGERS]]


@dataclass(frozen=True, eq=False)
class Batch:
    """What the check needs of a batch of any size: an even sample of it, and its most unlike images."""

    embeddings: Embeddings
    unlikeness: np.ndarray  # [image]
    sample: np.ndarray
    """The rows of the even sample."""
    unlike: float
    """The share of the whole batch that is unlike the training images."""

    @classmethod
    def of(cls, ids: np.ndarray, unlikeness: np.ndarray, embed: Callable[[np.ndarray], Embeddings]) -> "Batch | None":
        """From the `unlikeness` [item] of a whole batch, whose rows `embed` takes. None if it is all NaN."""
        is_known = ~np.isnan(unlikeness)
        if not is_known.any():
            return None
        sample = sample_rows(len(ids))
        sample = sample[is_known[sample]] if is_known[sample].any() else np.flatnonzero(is_known)[:MOST_JUDGED]
        rows = np.union1d(sample, stranger_rows(unlikeness))
        embeddings = embed(rows)
        rows = rows[[id_ in embeddings.dataset.row_of for id_ in ids[rows]]]
        share = float((unlikeness[is_known] > 1).mean())
        return cls(embeddings, unlikeness[rows], np.flatnonzero(np.isin(rows, sample)), share)

    @property
    def strangers(self) -> np.ndarray:
        """The rows of the unlike images, the most unlike first."""
        return stranger_rows(self.unlikeness)

    def vectors(self, rows: np.ndarray) -> Tensor:
        """The vectors [row, dim]."""
        return torch.from_numpy(self.embeddings.vectors[rows]).float()

    def named(self, rows: Sequence[int] | np.ndarray) -> tuple[str, ...]:
        """The rows' ids."""
        return tuple(self.embeddings.dataset.ids[row] for row in rows)


def check_source(
    batch: Batch | None, support: Tensor, likeness: Likeness | None, finds_defects: bool
) -> tuple[Source, list[tuple[str, ...]]]:
    """Compare a batch with the `support` [image, dim]. Also gives its groups of strangers, the largest first."""
    if likeness is None or batch is None:
        return Source(), []
    check, rows = _Check(batch, support.float(), likeness), batch.sample
    is_judged = len(rows) >= LEAST_JUDGED
    is_new, groups = is_judged and check.is_new(rows, finds_defects), check.stranger_groups()

    if is_new:
        to_label = check.spread(rows, min(_LABELS_OF_CLASS * max(len(likeness.limits), 2), len(rows) // 2))
    else:
        to_label = [row for group in groups[:_MOST_SHOWN] for row in check.spread(group, _LABELS_OF_CLASS)]
    shown = batch.named(batch.strangers[:_MOST_SHOWN])
    return Source(is_new, batch.unlike, is_judged, shown, batch.named(to_label)), list(map(batch.named, groups))


@dataclass(frozen=True, eq=False)
class _Check:
    """The comparison of one batch with a model's training images."""

    batch: Batch
    support: Tensor  # [image, dim]
    likeness: Likeness

    def is_new(self, rows: np.ndarray, finds_defects: bool) -> bool:
        """Whether these rows, which are enough to judge by, are from a new source."""
        vectors, unlikeness = self.batch.vectors(rows), torch.from_numpy(self.batch.unlikeness[rows]).float()
        judged = judged_images(unlikeness, torch.ones(len(rows), dtype=torch.bool), finds_defects, self.likeness.shift)
        return bool(is_new_source(vectors, unlikeness, judged, self._residuals(vectors[judged]), self.likeness))

    def _residuals(self, vectors: Tensor) -> Residuals:
        """The regression on the training images, or on as many as are quick of those nearest to `vectors`."""
        support, objects = self.support, torch.tensor(self.likeness.objects)
        if len(support) > _MOST_SUPPORT:
            rows = nearest(support, vectors, 1)[0][:, 0].argsort()[:_MOST_SUPPORT]
            support, objects = support[rows], objects[rows]
        return Residuals.fit(support, objects, self.batch.embeddings.parts, self.likeness.shift)

    def stranger_groups(self) -> list[np.ndarray]:
        """The rows of each group of unlike images whose residuals agree, the largest first."""
        rows = self.batch.strangers
        if len(rows) < _LEAST_GROUP:
            return []
        vectors = self.batch.vectors(rows)
        agreement = self._residuals(vectors).agreement(vectors)[0].double().numpy()
        distances = squareform(np.nan_to_num(1 - agreement, nan=1.0).clip(0, 2), checks=False)
        clusters = fcluster(linkage(distances, "average"), 1 - _GROUP_AGREEMENT, "distance")
        objects = np.bincount(clusters, 1 / same_objects(vectors - vectors.mean(0), self.likeness).sum(1).numpy())
        sizes = np.bincount(clusters)
        is_group = (sizes >= _LEAST_GROUP) & ((objects >= _LEAST_GROUP - 1) | (sizes >= LEAST_JUDGED))
        return [rows[clusters == cluster] for cluster in np.argsort(-sizes, kind="stable") if is_group[cluster]]

    def spread(self, rows: np.ndarray, count: int) -> list[int]:
        """Up to `count` of the rows, which stand for the different kinds among them."""
        count = min(count, _MOST_TO_LABEL)
        return (
            rows if len(rows) <= count else rows[representatives(self.batch.vectors(rows).numpy(), count, 0)]
        ).tolist()
