"""Whether a batch as a whole is like the training images, and which of its unlike images belong together.

Each image is rebuilt from the training images by ridge regression, and what is left over is its residual. Residuals
of different objects from the training images' own source point in unrelated directions, whatever their classes are.
A new camera, lab or style adds the same thing to every image, so that the residuals agree. Their mean cosine is the
batch's *shift*.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec
import numpy as np
import pandas as pd
import torch
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from torch import Tensor
from torch.nn import functional

from fsl_core.base.schema import typed
from fsl_core.classifier.trust.likeness import Likeness
from fsl_core.encoders.embeddings.embed import Embeddings, Part
from fsl_core.geometry.clusters import representatives
from fsl_core.geometry.neighbours import nearest
from fsl_core.geometry.ridge import FREE_INTERCEPT, solve_ridge

SOURCE = "source"
"""The key of a `Source`, as a dictionary, in the `attrs` of a table of predictions."""
LEAST_JUDGED = 5
"""Fewer images than this are judged one by one only."""
_MOST_SAMPLED, _MOST_STRANGERS, _MOST_SUPPORT = 400, 1000, 600
_PENALTY = 0.3  # of the support's variance
_SAME_OBJECT = 0.7  # of the typical distance between objects: images that are nearer count as shots of one
_GOOD_SHARE, _LEAST_GOOD = 0.25, 10  # for pass or fail, only the most alike are judged: the rest may be defects
# By how far a batch's objects lie, where 0 is as far as a typical held-out object and 1 is the limit:
_NEEDED_SHIFT = (0.0, 0.5), (0.12, 0.05)  # the least shift of a new source,
_CHANCE_OF_BATCH = (0.0, 1.0), (2.0, 0.8)  # and what it needs more, divided by the number of objects
_CHANCE_OF_SUPPORT = 0.25  # of the expected agreement, which is itself uncertain
_MOSTLY, _CHANCE_OF_SHARE = 0.5, 0.45  # the share of unlike objects in a new source, and what a single one adds to it
_GROUP_AGREEMENT, _LEAST_GROUP = 0.15, 3
_MOST_SHOWN, _LABELS_OF_CLASS, _MOST_TO_LABEL = 12, 10, 100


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
        drawn = np.random.default_rng(0).choice(self.size, min(self.size, _MOST_SAMPLED), replace=False)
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
    if finds_defects:
        rows = rows[np.argsort(batch.unlikeness[rows])[: max(math.ceil(_GOOD_SHARE * len(rows)), _LEAST_GOOD)]]
    is_new, groups = is_judged and check.is_new(rows), check.stranger_groups()

    if is_new:
        to_label = check.spread(batch.sample, _LABELS_OF_CLASS * len(likeness.limits))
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

    def is_new(self, rows: np.ndarray) -> bool:
        """Whether most objects are unlike, or the shift is more than so few objects would show by chance."""
        vectors, unlikeness = self.batch.of(rows), self.batch.unlikeness[rows]
        is_same = self._same_objects(vectors)
        weights = 1 / is_same.sum(1)
        objects = weights.sum()
        if np.average(unlikeness > 1, weights=weights) > _MOSTLY + _CHANCE_OF_SHARE / objects:
            return True
        if is_same.all():
            return False
        pairs = np.outer(weights, weights) * ~is_same
        shift, shared = (np.average(values, weights=pairs) for values in self._agreement(vectors))
        places = 1 - np.log(unlikeness.clip(1e-9)) / np.log(self.likeness.typical)
        place = np.average(places.clip(-2, 2), weights=weights)
        chance = np.interp(place, *_CHANCE_OF_BATCH) / objects + _CHANCE_OF_SUPPORT * shared
        return bool(shift > np.interp(place, *_NEEDED_SHIFT) + chance)

    def _same_objects(self, vectors: Tensor) -> np.ndarray:
        """Whether [image, image] two of the batch's `vectors` are so near that they count as one object."""
        centred = vectors - vectors.mean(0)
        radius = _SAME_OBJECT * self.likeness.typical * min(self.likeness.limits)
        return (torch.cdist(centred, centred) <= radius).numpy() | np.eye(len(vectors), dtype=bool)

    def _agreement(self, vectors: Tensor) -> tuple[np.ndarray, np.ndarray]:
        """The cosines [image, image] of the residuals beyond what is expected, and what is expected.

        Two images that are rebuilt from the same training objects both inherit those objects' peculiarities.
        """
        support, objects = self.support, torch.tensor(self.likeness.objects)
        if len(support) > _MOST_SUPPORT:
            rows = nearest(support, vectors, 1)[0][:, 0].argsort()[:_MOST_SUPPORT]
            support, objects = support[rows], objects[rows]
        centre, scale = support.mean(0), _scale(support, self.batch.parts)
        support, vectors = (support - centre) * scale, (vectors - centre) * scale

        kernel, products = ((support @ other.T).double() + FREE_INTERCEPT for other in (support, vectors))
        weights = solve_ridge(kernel[None], _PENALTY, products[None]).dual[0].T.float()  # [image, support]
        residuals = functional.normalize(vectors - weights @ support, dim=1)
        by_object = weights @ functional.one_hot(objects.unique(return_inverse=True)[1]).float()
        inherited = by_object / (1 + by_object.square().sum(1, keepdim=True)).sqrt()
        expected = inherited @ inherited.T
        return ((residuals @ residuals.T - expected) / (1 - expected).clamp_min(1e-3)).numpy(), expected.numpy()

    def stranger_groups(self) -> list[np.ndarray]:
        """The rows of each group of unlike images whose residuals agree, the largest first."""
        rows = self.batch.strangers
        if len(rows) < _LEAST_GROUP:
            return []
        vectors = self.batch.of(rows)
        distances = squareform((1 - self._agreement(vectors)[0]).clip(0), checks=False)
        clusters = fcluster(linkage(distances, "average"), 1 - _GROUP_AGREEMENT, "distance")
        objects = np.bincount(clusters, 1 / self._same_objects(vectors).sum(1))
        sizes = np.bincount(clusters)
        is_group = (sizes >= _LEAST_GROUP) & ((objects >= _LEAST_GROUP - 1) | (sizes >= LEAST_JUDGED))
        return [rows[clusters == cluster] for cluster in np.argsort(-sizes, kind="stable") if is_group[cluster]]

    def spread(self, rows: np.ndarray, count: int) -> list[int]:
        """Up to `count` of the rows, which stand for the different kinds among them."""
        count = min(count, _MOST_TO_LABEL)
        return (rows if len(rows) <= count else rows[representatives(self.batch.of(rows).numpy(), count, 0)]).tolist()


def _scale(support: Tensor, parts: Sequence[Part]) -> Tensor:
    """Factors [dim] that give the `support` [image, dim] a variance of 1, in which every part has the same share.

    Early layers vary little beside the others, and they carry most of a source's style.
    """
    variances = support.var(0)
    for part in parts:
        variances[part.columns] = variances[part.columns].sum() * len(parts)
    return variances.clamp_min(1e-12 * float(variances.max()) + 1e-30).rsqrt()
