"""The images that the diagnostics look at: all of them, or a sample of a large data set."""

from functools import cached_property

import numpy as np
from torch import Tensor

from fsl_core.base.errors import listing
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.geometry.duplicates import RANK
from fsl_core.geometry.neighbours import neighbours
from fsl_core.validation.plan import TrialPlan
from fsl_core.validation.sample import capped_rows

MOST_IMAGES = 6000  # their table of inner products takes 290 MB in float64
MOST_SEARCHED = 50_000  # the search for exact neighbours takes time in proportion to the square of this
LEAST_IMAGES = 6  # in a class: three shots and three queries
FEWEST_IMAGES = 3  # in a class, where no two classes have `LEAST_IMAGES`: a shot and two queries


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
