"""The second labelling that may dominate the embedding, or clusters that stand in for it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fsl_core.classifier.suggest import k_means
from fsl_core.studies.diagnose.sample import LEAST_IMAGES, Sample
from fsl_core.validation.sample import rows_by_class

_CLUSTER_COUNTS = (2, 6, 12, 24)  # a verdict can turn on the number of clusters, so coarse and fine ones are tried
_SHOWN_CLUSTERS = 12  # where only one number is shown: about as many colours as can be told apart


@dataclass(frozen=True, eq=False)
class Grouping:
    """A division of the sample into groups. `codes` [image] are positions in `names`, or -1 for no group."""

    name: str
    names: tuple[str, ...]
    codes: np.ndarray

    @cached_property
    def members(self) -> list[np.ndarray]:
        """Each group's rows."""
        return rows_by_class(self.codes, len(self.names))


def groupings_of(sample: Sample, against: str | None) -> list[Grouping]:
    """The labelling `against` or, without one, k-means clusters at several k."""
    if against:
        return [Grouping(against, *sample.embeddings.dataset.codes(against))]
    return [_clusters(sample, count) for count in _cluster_counts(sample)]


def grouping_to_show(sample: Sample, against: str | None) -> Grouping:
    """The one of `groupings_of` that suits a single chart."""
    if against:
        return Grouping(against, *sample.embeddings.dataset.codes(against))
    return _clusters(sample, min(max(_cluster_counts(sample)), _SHOWN_CLUSTERS))


def _cluster_counts(sample: Sample) -> list[int]:
    """The counts at which an average cluster could hold two classes of enough images; at least the smallest."""
    most = max(len(sample.plan) // (2 * LEAST_IMAGES), min(_CLUSTER_COUNTS))
    return [count for count in _CLUSTER_COUNTS if count <= most]


def _clusters(sample: Sample, count: int) -> Grouping:
    names = tuple(f"cluster {number + 1}" for number in range(count))
    clusters, _ = k_means(sample.vectors, count, sample.seed)
    return Grouping(f"{count} clusters", names, clusters)
