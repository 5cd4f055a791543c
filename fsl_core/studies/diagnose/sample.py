"""The images that the diagnostics look at, divided by a second labelling or by clusters that stand in for it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from torch import Tensor

from fsl_core.base.errors import listing
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.geometry.clusters import k_means
from fsl_core.geometry.duplicates import RANK
from fsl_core.geometry.neighbours import neighbours
from fsl_core.validation.plan import TrialPlan
from fsl_core.validation.sample import capped_rows, rows_by_class

MOST_IMAGES = 6000  # their table of inner products takes 290 MB in float64
MOST_SEARCHED = 50_000  # the search for exact neighbours takes time in proportion to the square of this
LEAST_IMAGES = 6  # in a class: three shots and three queries
FEWEST_IMAGES = 3  # in a class, where no two classes have `LEAST_IMAGES`: a shot and two queries
_CLUSTER_COUNTS = (2, 6, 12, 24)  # a verdict can turn on the number of clusters, so coarse and fine ones are tried
_SHOWN_CLUSTERS = 12  # where only one number is shown: about as many colours as can be told apart


class Sample:
    """At most `MOST_IMAGES` of some labelled embeddings, with their part of the `plan` for the task `label`.

    Copies are sought in `searched`, a larger sample that contains this one. Without a plan, there are no groups.
    """

    def __init__(self, embeddings: Embeddings, label: str, seed: int, plan: TrialPlan | None = None) -> None:
        self.seed = seed
        self.whole = plan or TrialPlan.of_labels(embeddings.dataset, label)
        self.searched, self.searched_plan = _at_most(MOST_SEARCHED, embeddings, self.whole, seed)
        self.embeddings, self.plan = _at_most(MOST_IMAGES, self.searched, self.searched_plan, seed)
        self.vectors = self.embeddings.vectors

    @property
    def is_small(self) -> bool:
        """Whether there are so few images that classes of `FEWEST_IMAGES` have to do."""
        return bool((self.plan.sizes >= LEAST_IMAGES).sum() < 2)

    @property
    def least_images(self) -> int:
        """The size from which a class is in the episodes."""
        return FEWEST_IMAGES if self.is_small else LEAST_IMAGES

    @property
    def large_classes(self) -> np.ndarray:
        """The codes of the classes that can fill an episode."""
        return np.flatnonzero(self.plan.sizes >= self.least_images)

    @property
    def enough(self) -> bool:
        """Whether two classes can fill an episode."""
        return len(self.large_classes) >= 2

    @property
    def is_partial(self) -> bool:
        """Whether some images were left out."""
        return len(self.plan) < len(self.whole)

    @cached_property
    def neighbours(self) -> tuple[Tensor, Tensor]:
        """Distances and rows [searched image, neighbour], nearest first."""
        return neighbours(self.searched.tensor(), RANK)

    def left_out(self) -> list[str]:
        """Sentences on what the sample lacks, for a chart's note."""
        sentences = []
        if self.is_partial:
            sentences.append(f"Sizes are those in a sample of {len(self.plan):,} of {len(self.whole):,} images.")
        if absent := sorted(set(self.whole.classes) - set(self.plan.classes)):
            sentences.append(f"Left out, as not in the sample: {listing(absent)}.")
        return sentences


def _at_most(most: int, embeddings: Embeddings, plan: TrialPlan, seed: int) -> tuple[Embeddings, TrialPlan]:
    if len(plan) <= most:
        return embeddings, plan
    rows = capped_rows(plan.members, most, np.random.default_rng(seed))
    return embeddings.take(rows), plan.take(rows)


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
        return groupings_of(sample, against)[0]
    return _clusters(sample, min(max(_cluster_counts(sample)), _SHOWN_CLUSTERS))


def _cluster_counts(sample: Sample) -> list[int]:
    """The counts at which an average cluster could hold two classes of enough images; at least the smallest."""
    most = max(len(sample.plan) // (2 * LEAST_IMAGES), min(_CLUSTER_COUNTS))
    return [count for count in _CLUSTER_COUNTS if count <= most]


def _clusters(sample: Sample, count: int) -> Grouping:
    names = tuple(f"cluster {number + 1}" for number in range(count))
    clusters, _ = k_means(sample.vectors, count, sample.seed)
    return Grouping(f"{count} clusters", names, clusters)
