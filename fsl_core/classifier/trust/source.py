"""Whether a batch as a whole is like the training images, and which of its unlike images belong together."""

from collections.abc import Sequence
from dataclasses import dataclass, field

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
from fsl_core.encoders.embeddings.embed import Embeddings, Part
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


@dataclass(eq=False)
class Batch:
    """What the check needs of a batch that passes by in chunks: an even sample of it, and its most unlike images."""

    size: int
    ids: list[str] = field(default_factory=list)
    unlikeness: np.ndarray = field(default_factory=lambda: np.empty(0))  # [image]
    vectors: dict[int, np.ndarray] = field(default_factory=dict)
    """By row, for the `sample` and the `strangers`."""
    parts: Sequence[Part] = ()

    def add(self, embeddings: Embeddings, unlikeness: np.ndarray) -> None:
        """Take in the next chunk, with its `unlikeness` [image]."""
        known = self.vectors | dict(enumerate(embeddings.vectors, len(self.ids)))
        self.ids += embeddings.dataset.ids.tolist()
        self.unlikeness = np.concatenate([self.unlikeness, unlikeness])
        self.vectors = {row: known[row].copy() for row in np.union1d(self.sample, self.strangers).tolist()}
        self.parts = embeddings.parts

    @property
    def sample(self) -> np.ndarray:
        """Rows from all over the batch."""
        drawn = np.random.default_rng(0).choice(self.size, min(self.size, MOST_JUDGED), replace=False)
        return np.sort(drawn[drawn < len(self.ids)])

    @property
    def strangers(self) -> np.ndarray:
        """The rows of the unlike images, the most unlike first."""
        rows = np.flatnonzero(self.unlikeness > 1)
        return rows[np.argsort(-self.unlikeness[rows], kind="stable")[:_MOST_STRANGERS]]

    def of(self, rows: np.ndarray) -> Tensor:
        """The vectors [row, dim]."""
        return torch.from_numpy(np.stack([self.vectors[row] for row in rows.tolist()])).float()

    def named(self, rows: Sequence[int] | np.ndarray) -> tuple[str, ...]:
        """The rows' ids."""
        return tuple(self.ids[row] for row in rows)


def check_source(
    batch: Batch, support: Tensor, likeness: Likeness | None, finds_defects: bool
) -> tuple[Source, list[tuple[str, ...]]]:
    """Compare a batch with the `support` [image, dim]. Also gives its groups of strangers, the largest first."""
    if likeness is None or not batch.ids:
        return Source(), []
    check, rows = _Check(batch, support.float(), likeness), batch.sample
    is_judged = len(rows) >= LEAST_JUDGED
    is_new, groups = is_judged and check.is_new(rows, finds_defects), check.stranger_groups()

    if is_new:
        to_label = check.spread(rows, min(_LABELS_OF_CLASS * max(len(likeness.limits), 2), len(rows) // 2))
    else:
        to_label = [row for group in groups[:_MOST_SHOWN] for row in check.spread(group, _LABELS_OF_CLASS)]
    share, shown = float((batch.unlikeness > 1).mean()), batch.named(batch.strangers[:_MOST_SHOWN])
    return Source(is_new, share, is_judged, shown, batch.named(to_label)), list(map(batch.named, groups))


@dataclass(frozen=True, eq=False)
class _Check:
    """The comparison of one batch with a model's training images."""

    batch: Batch
    support: Tensor  # [image, dim]
    likeness: Likeness

    def is_new(self, rows: np.ndarray, finds_defects: bool) -> bool:
        """Whether these rows, which are enough to judge by, are from a new source."""
        vectors, unlikeness = self.batch.of(rows), torch.from_numpy(self.batch.unlikeness[rows]).float()
        judged = judged_images(unlikeness, torch.ones(len(rows), dtype=torch.bool), finds_defects, self.likeness.shift)
        return bool(is_new_source(vectors, unlikeness, judged, self._residuals(vectors[judged]), self.likeness))

    def _residuals(self, vectors: Tensor) -> Residuals:
        """The regression on the training images, or on as many as are quick of those nearest to `vectors`."""
        support, objects = self.support, torch.tensor(self.likeness.objects)
        if len(support) > _MOST_SUPPORT:
            rows = nearest(support, vectors, 1)[0][:, 0].argsort()[:_MOST_SUPPORT]
            support, objects = support[rows], objects[rows]
        return Residuals.fit(support, objects, self.batch.parts, self.likeness.shift)

    def stranger_groups(self) -> list[np.ndarray]:
        """The rows of each group of unlike images whose residuals agree, the largest first."""
        rows = self.batch.strangers
        if len(rows) < _LEAST_GROUP:
            return []
        vectors = self.batch.of(rows)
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
        return (rows if len(rows) <= count else rows[representatives(self.batch.of(rows).numpy(), count, 0)]).tolist()
