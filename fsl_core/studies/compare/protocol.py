"""Which episodes a comparison runs, and what its data interval resamples."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np

from fsl_core.base.errors import UserError, listing
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.geometry.duplicates import duplicate_groups
from fsl_core.specs.compare import (
    DUPLICATES,
    LEAST_CONCENTRATION,
    MOST_CONCENTRATION,
    NO_GROUP,
    UNITS,
    ComparisonSpec,
)
from fsl_core.specs.episode import Episodes
from fsl_core.studies.compare.all_classes import AllClasses, Widening, fewer_classes
from fsl_core.validation.episodes.imbalance import Imbalanced, with_dirichlet_queries
from fsl_core.validation.episodes.sampling import check_shape, fitting_shape, leave_one_out, sample_episodes
from fsl_core.validation.intervals import Folds, Interval, mean_interval, wilson
from fsl_core.validation.jackknife import Jackknife
from fsl_core.validation.leaks.given import group_codes

_MOST_OVER_ALL_SHOTS = 500_000_000  # images in episodes, whose rows alone are 4 GB
_FEW_IMAGES = 10  # a class this small leaves too few queries beside a support
_MOST_LEFT_OUT_CLASSES = 100  # leave-one-out puts every class into one episode


def few_images(counts: dict[str, int]) -> bool:
    """Whether leave-one-out is the default, given each class's size."""
    return max(counts.values(), default=0) <= _FEW_IMAGES and len(counts) <= _MOST_LEFT_OUT_CLASSES


def _check_dirichlet(concentration: float, leave_one_out: bool | None) -> None:
    if leave_one_out:
        raise UserError("Leave-one-out asks every image once, so its queries take no Dirichlet shares. Drop one.")
    if not LEAST_CONCENTRATION <= concentration <= MOST_CONCENTRATION:
        raise UserError(
            f"The Dirichlet concentration is {concentration:g}. Give a number from {LEAST_CONCENTRATION:g} to "
            f"{MOST_CONCENTRATION:g}; papers use 2."
        )


def _group(asked: str | None, dataset: Dataset, label: str) -> str | None:
    """The labelling to keep together. The empty text declines the default one, so that a replay declines it too."""
    default = dataset.default_group(label)
    if asked is None:
        return default
    if asked.casefold() in {"", NO_GROUP} - {column.casefold() for column in dataset.labels}:
        return "" if default else None
    return asked if asked == DUPLICATES else dataset.column(asked)


@dataclass(frozen=True, eq=False)
class EpisodeSet:
    """The episodes at one number of shots, with what their intervals need."""

    episodes: Episodes
    units: np.ndarray  # [image]: the image, group or class that the data interval resamples
    strata: np.ndarray | None = None  # [unit]: its class, where class sizes count as fixed
    repeats_images: bool = True
    ungrouped: Episodes | None = None
    """The same, drawn without regard to groups, where there are some."""
    capped: int = 0
    """In how many episodes a class had too few images for its Dirichlet share of the queries."""

    @cached_property
    def resampler(self) -> Jackknife | Folds:
        """What gives the data interval."""
        if self.repeats_images:
            return Jackknife(self.episodes, self.units, self.strata)
        return Folds(self.episodes, self.units)

    def over_episodes(self, values: np.ndarray, level: float = 0.95) -> Interval:
        """The interval of a mean of values [episode, query]: right answers as booleans, or differences within ±1."""
        asked, accuracy = self.episodes.truth >= 0, values.dtype == bool
        if accuracy and not self.repeats_images:
            return wilson(float(values[asked].mean()), int(asked.sum()))
        low, high = mean_interval(values.mean(1) if self.repeats_images else values[asked], level)
        return max(low, 0.0 if accuracy else -1.0), min(high, 1.0)


@dataclass(frozen=True, eq=False)
class Drawn:
    """A comparison's episodes, and what its reader should know of them."""

    sets: Sequence[EpisodeSet]
    """One for each number of shots."""
    notes: tuple[str, ...]
    all_classes: AllClasses | None = None


@dataclass(frozen=True)
class Protocol:
    """A ComparisonSpec's episodes, with nothing left out."""

    label: str
    ways: int
    shots: tuple[int, ...]
    queries: int
    episodes: int
    seed: int
    group: str | None
    leave_one_out: bool
    resample: str
    dirichlet: float | None

    @classmethod
    def of(cls, spec: ComparisonSpec, dataset: Dataset) -> "Protocol":
        """Fill in what was left out, and refuse an impossible request before anything is encoded."""
        label = dataset.column(spec.label)
        counts = dataset.counts(label)
        ways, most, queries = fitting_shape(counts, spec.ways, max(spec.shots or (), default=None), spec.queries)
        shots = tuple(dict.fromkeys(spec.shots or [most]))

        shaped = spec.ways is not None or bool(spec.shots) or spec.queries is not None
        if spec.leave_one_out and shaped:
            raise UserError("Leave-one-out uses every image, so it takes no --ways, --shots or --queries. Drop them.")
        if spec.dirichlet is not None:
            _check_dirichlet(spec.dirichlet, spec.leave_one_out)
            shaped = True
        folds = (not shaped and few_images(counts)) if spec.leave_one_out is None else spec.leave_one_out
        if not folds:
            for count in shots:
                check_shape(counts, label, ways, count, queries, spec.episodes)
            if spec.episodes * ways * sum(count + queries for count in shots) > _MOST_OVER_ALL_SHOTS:
                raise UserError(
                    f"With all these shots, the episodes are past the limit of {_MOST_OVER_ALL_SHOTS:,} images. Use "
                    "fewer of either."
                )

        group = _group(spec.group, dataset, label)
        resample = spec.resample or ("groups" if group else "images")
        if resample not in UNITS or (resample == "groups" and not group):
            raise UserError(
                f"The data interval cannot resample '{resample}'. Use images, classes, or groups with --group."
            )
        if resample == "classes" and not folds and sum(n >= most + queries for n in counts.values()) <= ways:
            raise UserError(f"Resampling classes needs more than the {ways} of an episode. Resample images instead.")
        return cls(label, ways, shots, queries, spec.episodes, spec.seed, group, folds, resample, spec.dirichlet)

    def fill(self, spec: ComparisonSpec) -> ComparisonSpec:
        """The spec that asks for this protocol on any data."""
        filled = msgspec.structs.replace(spec, **vars(self))
        return msgspec.structs.replace(filled, ways=None, shots=None, queries=None) if self.leave_one_out else filled

    def draws_most_of(self, dataset: Dataset) -> bool:
        """Whether most images will be support in some episode."""
        return self.leave_one_out or self.episodes * self.ways * sum(self.shots) > len(dataset)

    def draw(self, embeddings: Embeddings) -> Drawn:
        """The episodes, on the images that have a class."""
        dataset, groups = embeddings.dataset, self._groups(embeddings)
        sets = [self._set(dataset, shots, groups) for shots in self.shots]
        if self.leave_one_out:
            return Drawn(sets, ())
        all_classes, offered = self._all_classes(dataset, groups)
        notes = (self._too_small(dataset), offered, self._capped(sets))
        return Drawn(sets, tuple(filter(None, notes)), all_classes)

    def _set(self, dataset: Dataset, shots: int, groups: np.ndarray | None) -> EpisodeSet:
        codes = dataset.codes(self.label)[1]
        units = {"images": np.arange(len(dataset)), "groups": groups, "classes": codes}[self.resample]
        assert units is not None
        episodes, capped = self._episodes(dataset, shots, groups)
        return EpisodeSet(
            episodes,
            units,
            strata=codes if self.resample == "images" else None,
            repeats_images=not self.leave_one_out,
            ungrouped=None if groups is None else self._episodes(dataset, shots, None).episodes,
            capped=capped,
        )

    def _too_small(self, dataset: Dataset) -> str:
        need = max(self.shots) + self.queries
        short = [f"{name} ({count})" for name, count in dataset.counts(self.label).items() if count < need]
        return f"Left out, with fewer than {need} images: {listing(short)}." if short else ""

    def _capped(self, sets: Sequence[EpisodeSet]) -> str:
        capped = sum(own.capped for own in sets)
        if not capped:
            return ""
        return (
            f"In {capped:,} of {self.episodes * len(sets):,} episodes a class had too few images for its Dirichlet "
            "share, so the queries are more even than was asked. Fewer queries leave more room."
        )

    def _all_classes(self, dataset: Dataset, groups: np.ndarray | None) -> tuple[AllClasses | None, str]:
        """The settings for more classes than these episodes have, if there are any, and a note that offers them."""
        classes = len(dataset.counts(self.label))
        if self.ways == classes:
            return None, ""
        widening = Widening(dataset, self.label, self.shots, groups)
        able = sum(count > 0 for count in widening.most_queries().values())
        offer, sentences = None, [fewer_classes(self.ways, classes)]
        if able > self.ways:
            resample = ("groups" if self.group else "images") if self.resample == "classes" else None
            try:
                offer = widening.settings(self.queries, self.episodes, resample)
                sentences.append(f"For {'all' if able == classes else able} of them, use {offer.flags}.")
            except UserError as reason:
                sentences.append(f"All of them do not fit. {reason}")
        return offer, " ".join([*sentences, widening.cannot_take_part()]).strip()

    def _groups(self, embeddings: Embeddings) -> np.ndarray | None:
        if not self.group:
            return None
        if self.group in embeddings.dataset.labels:
            return group_codes(embeddings.dataset, self.group)
        return duplicate_groups(embeddings.tensor())

    def _episodes(self, dataset: Dataset, shots: int, groups: np.ndarray | None) -> Imbalanced:
        if self.leave_one_out:
            return Imbalanced(leave_one_out(dataset, self.label, self.seed, groups), capped=0)
        shape = {"ways": self.ways, "shots": shots, "queries": self.queries, "episodes": self.episodes}
        episodes = sample_episodes(dataset, self.label, **shape, seed=self.seed, groups=groups)
        if self.dirichlet is None:
            return Imbalanced(episodes, capped=0)
        return with_dirichlet_queries(episodes, dataset.codes(self.label)[1], groups, self.dirichlet, self.seed)
