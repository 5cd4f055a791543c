"""The images that the diagnostics look at: all of them, or a sample of a large data set."""

from functools import cached_property

import numpy as np
from torch import Tensor

from fsl_core.base.errors import listing
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.geometry.duplicates import RANK
from fsl_core.geometry.neighbours import neighbours
from fsl_core.validation.sample import capped_rows, rows_by_class

MOST_IMAGES = 6000  # their table of inner products takes 290 MB in float64
MOST_SEARCHED = 50_000  # the search for exact neighbours takes time in proportion to the square of this
LEAST_IMAGES = 6  # in a class: three shots and three queries
FEWEST_IMAGES = 3  # in a class, where no two classes have `LEAST_IMAGES`: a shot and two queries


class Sample:
    """Labelled embeddings, at most `MOST_IMAGES` of them, with their classes in the task `label`.

    `vectors` is [image, dim]. `codes` [image] are positions in `names`, and `members` holds each class's rows.
    Copies and wrong labels are sought in `searched`, a larger sample that contains this one.
    `groups` [image] stay on one side of every test: those given for the embeddings, or else the data's default ones.
    """

    def __init__(self, embeddings: Embeddings, label: str, seed: int, groups: np.ndarray | None = None) -> None:
        self.label = label
        self.seed = seed
        self.whole = embeddings.dataset
        self.searched = _at_most(MOST_SEARCHED, embeddings, label, seed)
        self.embeddings = _at_most(MOST_IMAGES, self.searched, label, seed)
        self.dataset = self.embeddings.dataset
        self.vectors = self.embeddings.vectors
        self.names, self.codes = self.dataset.codes(label)
        self.members = rows_by_class(self.codes, len(self.names))
        self.groups = self.dataset.groups(label) if groups is None else groups[self.whole.rows(self.dataset.ids)]

    @property
    def is_small(self) -> bool:
        """Whether there are so few images that classes of `FEWEST_IMAGES` have to do."""
        return sum(len(rows) >= LEAST_IMAGES for rows in self.members) < 2

    @property
    def large_classes(self) -> list[int]:
        """The codes of the classes that can fill an episode."""
        return [code for code, rows in enumerate(self.members) if len(rows) >= self.least_images]

    @property
    def least_images(self) -> int:
        """The size from which a class is in the episodes."""
        return FEWEST_IMAGES if self.is_small else LEAST_IMAGES

    @property
    def enough(self) -> bool:
        """Whether any episode can be drawn."""
        return len(self.large_classes) >= 2

    @property
    def is_partial(self) -> bool:
        """Whether some images were left out."""
        return len(self.dataset) < len(self.whole)

    @cached_property
    def neighbours(self) -> tuple[Tensor, Tensor]:
        """Distances and rows [searched image, neighbour], nearest first."""
        return neighbours(self.searched.tensor(), RANK)

    def left_out(self) -> list[str]:
        """Sentences on what the sample lacks, for a chart's note."""
        sentences = []
        if self.is_partial:
            sentences.append(f"Sizes are those in a sample of {len(self.dataset):,} of {len(self.whole):,} images.")
        if absent := sorted(self.whole.counts(self.label).keys() - set(self.names)):
            sentences.append(f"Left out, as not in the sample: {listing(absent)}.")
        return sentences


def _at_most(most: int, embeddings: Embeddings, label: str, seed: int) -> Embeddings:
    """At most so many images, with small classes kept whole; with very many classes, some of them."""
    if len(embeddings.vectors) <= most:
        return embeddings
    names, codes = embeddings.dataset.codes(label)
    return embeddings.take(capped_rows(rows_by_class(codes, len(names)), most, np.random.default_rng(seed)))
