"""What the detectors look at: a sample of the items, with their distances, fine detail and times of capture."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from fsl_core.base.progress import Progress
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.geometry.products import large_gram
from fsl_core.validation.leaks.traces import traces_of
from fsl_core.validation.sample import capped_rows, rows_by_class

MOST_SEARCHED = 4000  # labelled items: each table of their pairs takes 64 MB
_WITH_UNLABELLED = 600  # items in all. Unlabelled frames join the labelled ones of a clip, but are not worth a wait
_ROUNDING = 1e-6  # of a vector's length: a distance that comes from inner products cannot be told from 0 below it
_TYPICALLY = 0.3  # mean remoteness. Runs of two shots give about 0.25; photos of one source or sub-kind, over 0.4
_STANDARD_ERRORS = 3.5  # since a dozen orders and divisions are tried
_CONFIRMED = 0.15  # of some pairs. Clips, bursts and relit tiles give 0.2 to 0.9, and images of one source under 0.03
_OF_RIVAL = 0.8  # of the distance to the nearest item of another class. Repeats give 0.4 to 0.7, and one source 1
_OF_CLASSMATE = 0.7  # of the median distance to a classmate. Repeats give 0.25 to 0.6


@dataclass(frozen=True, eq=False)
class Links:
    """Pairs of items that a detector takes for one object, the surest first."""

    pairs: np.ndarray  # [link, 2], rows of the whole dataset
    reason: str
    """It completes "120 images in 20 sets ..."."""
    sure: np.ndarray | bool = False  # [link]
    """Whether a link may put most of a class into one group."""
    across: np.ndarray | bool = False  # [link]
    """Whether a link may join groups that have no class in common."""
    column: str | None = None


class Search:
    """A sample of the dataset `whole`, in the order of its names. `rows` [item] are the sample's places in it."""

    def __init__(self, embeddings: Embeddings, label: str, given: np.ndarray, seed: int, progress: Progress) -> None:
        self.whole = embeddings.dataset
        self.label = label
        self.rows = _sample(self.whole, label, np.random.default_rng(seed))
        self.embeddings = embeddings.take(self.rows)
        self.dataset = self.embeddings.dataset
        self.classes = self.whole.codes(label)[1][self.rows]  # [item], -1 where unlabelled
        self.given = given[self.rows]  # [item]: the groups that are known without a search
        self.repeats = given
        """The set [item of the whole] that pictures and runs have put each item in. The caller keeps it up to date."""
        self._progress = progress

    @cached_property
    def traces(self) -> np.ndarray | None:
        """The sample's traces [item], or None for stored vectors."""
        if not self.dataset.has_images:
            return None
        return traces_of(self.dataset.images, self.embeddings.settings, self._progress)

    @cached_property
    def vectors(self) -> Tensor:
        """The vectors [item, dim] in float64, centred on their median so that a wild one moves no other."""
        vectors = torch.from_numpy(self.embeddings.vectors)
        return vectors.double() - vectors.T.contiguous().median(1).values

    @cached_property
    def distances(self) -> Tensor:
        """The distances [item, item] between the vectors, infinite on the diagonal."""
        gram = large_gram(self.vectors)
        norms = gram.diagonal().clone()
        squared = gram.mul_(-2).add_(norms).add_(norms[:, None])
        return squared.clamp_min_(0).sqrt_().float().fill_diagonal_(torch.inf)

    def neighbours(self, count: int) -> tuple[Tensor, Tensor]:
        """The distances and rows [item, count] of each item's nearest others. Equal vectors are at exactly 0."""
        distances, rows = self.distances.topk(min(count, len(self.rows) - 1), largest=False)
        return distances.masked_fill(distances < _ROUNDING * self.vectors.norm(dim=1, keepdim=True), 0), rows

    @cached_property
    def rivals(self) -> Tensor:
        """[item, item]: whether both are labelled, and differently."""
        classes = torch.from_numpy(self.classes)
        return (classes[:, None] != classes) & (classes[:, None] >= 0) & (classes >= 0)

    @cached_property
    def to_rival(self) -> np.ndarray:
        """The distance [item] to the nearest item of another class: the median if unlabelled, infinite if none."""
        nearest = self.distances.masked_fill(~self.rivals, torch.inf).amin(1).numpy()
        return np.where(self.classes >= 0, nearest, np.median(nearest[self.classes >= 0]))

    def are_repeats(self, pairs: np.ndarray) -> bool:
        """Whether these alike pairs [pair, 2] of classmates show one object each, and not just one source or style.

        Either other evidence has joined many of them, or they are far nearer than classmates and rivals are.
        """
        pairs = pairs[self.given[pairs[:, 0]] != self.given[pairs[:, 1]]]
        if not len(pairs):
            return False
        sets = self.repeats[self.rows][pairs]
        if (sets[:, 0] == sets[:, 1]).sum() >= max(_CONFIRMED * len(pairs), 2):
            return True
        limits = np.minimum(_OF_RIVAL * self.to_rival, _OF_CLASSMATE * self._to_classmate)
        apart = self.distances.numpy()[pairs[:, 0], pairs[:, 1]]
        return bool((apart <= limits[pairs].mean(1)).mean() >= 0.5)

    @cached_property
    def _to_classmate(self) -> np.ndarray:
        """The median distance [item] to a classmate."""
        medians = np.full(len(self.rows), np.inf)
        for rows in rows_by_class(self.classes, self.classes.max() + 1):
            medians[rows] = np.median(self.distances[rows][:, rows].numpy(), 1)
        return medians

    @cached_property
    def remoteness(self) -> np.ndarray:
        """[item, item]: the share of an item's classmates that are nearer than the other, averaged both ways.

        It is 0.5 on average for two classmates taken at random, and NaN for any other pair.
        """
        shares = np.full((len(self.rows),) * 2, np.nan, dtype=np.float32)
        for rows in rows_by_class(self.classes, self.classes.max() + 1):
            if len(rows) > 1:
                apart = self.distances[rows][:, rows]
                ordered = apart.sort().values
                # Equal distances share a rank, or identical vectors would bear out any order.
                ranks = torch.searchsorted(ordered, apart) + torch.searchsorted(ordered, apart, right=True)
                shares[np.ix_(rows, rows)] = (ranks + ranks.T) / (4 * (len(rows) - 1))
        np.fill_diagonal(shares, np.nan)
        return shares


def links_within(codes: np.ndarray) -> np.ndarray:
    """Pairs [link, 2] from the first item of each of the groups `codes` [item] to its others. -1 is no group."""
    _, firsts, groups = np.unique(codes, return_index=True, return_inverse=True)
    pairs = np.column_stack([firsts[groups], np.arange(len(codes))])
    return pairs[(pairs[:, 0] != pairs[:, 1]) & (codes >= 0)]


def are_alike(remoteness: np.ndarray, typically: float = _TYPICALLY) -> bool:
    """Whether these pairs [pair] of classmates are more alike than chance allows, and by enough to be repeats."""
    if not len(remoteness):
        return False
    standard_error = (12 * len(remoteness)) ** -0.5  # of the mean of uniform shares
    return bool(remoteness.mean() <= min(typically, 0.5 - _STANDARD_ERRORS * standard_error))


def _sample(dataset: Dataset, label: str, generator: np.random.Generator) -> np.ndarray:
    """Rows in the order of their names. A class that must be cut keeps one stretch, as repeats often lie together."""
    names, codes = dataset.codes(label)
    padded = [re.sub(r"\d+", lambda number: number[0].zfill(20), id_) for id_ in dataset.ids]
    order = np.array(sorted(range(len(padded)), key=padded.__getitem__), dtype=np.int64)
    unlabelled, *members = rows_by_class(codes[order] + 1, len(names) + 1)
    labelled = capped_rows(members, MOST_SEARCHED, generator, consecutive=True)
    room = max(_WITH_UNLABELLED - len(labelled), 0)
    return order[np.union1d(labelled, capped_rows([unlabelled], room, generator, consecutive=True))]
