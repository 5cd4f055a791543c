"""Which episodes a comparison runs, and what its data interval resamples."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fsl_core.data.dataset import Dataset
from fsl_core.embeddings.embed import Embeddings
from fsl_core.episodes.episode import Episodes
from fsl_core.episodes.sampling import check_shape, fitting_shape, group_codes, leave_one_out, sample_episodes
from fsl_core.errors import UserError, listing
from fsl_core.evaluation.intervals import Folds, Interval, Jackknife, mean_interval, wilson
from fsl_core.geometry.duplicates import duplicate_groups

DUPLICATES = "duplicates"
UNITS = ("images", "groups", "classes")


def parse_shots(texts: Sequence[str] | None) -> list[int]:
    try:
        return [int(text) for text in texts or ()]
    except ValueError as error:
        raise UserError(f"The shots are {listing(texts or ())}. Give whole numbers, such as 1,5,10.") from error


def few_images(counts: dict[str, int]) -> bool:
    """Whether leave-one-out is the default: no class has more than ten images."""
    return max(counts.values(), default=0) <= 10 and len(counts) <= 100


@dataclass(frozen=True, eq=False)
class Trial:
    """One set of episodes, with the same set drawn without regard to groups where there are some."""

    episodes: Episodes
    units: np.ndarray
    strata: np.ndarray | None = None
    repeats_images: bool = True
    ungrouped: Episodes | None = None

    @cached_property
    def resampler(self) -> Jackknife | Folds:
        return (
            Jackknife(self.episodes, self.units, self.strata)
            if self.repeats_images
            else Folds(self.episodes, self.units)
        )

    def over_episodes(self, values: np.ndarray, level: float = 0.95) -> Interval:
        """The interval of a mean of values [episode, query] that lie within ±1."""
        asked = self.episodes.truth >= 0
        if not self.repeats_images:
            share = float(values[asked].mean())
            if values.dtype == bool:
                return wilson(share, int(asked.sum()))
            low, high = mean_interval(values[asked], level)
        else:
            low, high = mean_interval(values.mean(1), level)
        return max(low, 0.0 if values.dtype == bool else -1.0), min(high, 1.0)


@dataclass(frozen=True)
class Protocol:
    label: str
    ways: int
    shots: tuple[int, ...]
    queries: int
    episodes: int
    seed: int
    group: str | None
    leave_one_out: bool
    resample: str

    @classmethod
    def fitted(
        cls,
        dataset: Dataset,
        label: str,
        *,
        ways: int | None,
        shots: Sequence[int],
        queries: int | None,
        episodes: int,
        seed: int,
        group: str | None,
        leave_one_out: bool | None,
        resample: str | None,
    ) -> "Protocol":
        """Fill in what was left out, and refuse an impossible request before anything is encoded."""
        counts = dataset.counts(label)
        unset = ways is None and not shots and queries is None
        ways, most, queries = fitting_shape(counts, ways, max(shots, default=None), queries)
        if leave_one_out is None:
            leave_one_out = unset and few_images(counts)
        elif leave_one_out and not unset:
            raise UserError("Leave-one-out uses every image, so it takes no --ways, --shots or --queries. Drop them.")
        for count in () if leave_one_out else shots or [most]:
            check_shape(counts, label, ways, count, queries, episodes)
        if seed < 0:
            raise UserError(f"The seed is {seed}. Give a whole number from 0 up.")
        if group is not None and group != DUPLICATES:
            group = dataset.column(group)
        resample = resample or ("groups" if group else "images")
        if resample not in UNITS or (resample == "groups" and not group):
            raise UserError(
                f"The data interval cannot resample '{resample}'. Use images, classes, or groups with --group."
            )
        if resample == "classes" and not leave_one_out and sum(n >= most + queries for n in counts.values()) <= ways:
            raise UserError(f"Resampling classes needs more than the {ways} of an episode. Resample images instead.")
        return cls(
            label, ways, tuple(dict.fromkeys(shots or [most])), queries, episodes, seed, group, leave_one_out, resample
        )

    def notes(self, dataset: Dataset) -> list[str]:
        need = max(self.shots) + self.queries
        short = [f"{name} ({count})" for name, count in dataset.counts(self.label).items() if count < need]
        return (
            [f"Left out, with fewer than {need} images: {listing(short)}."] if short and not self.leave_one_out else []
        )

    def trials(self, embeddings: Embeddings) -> list[Trial]:
        dataset, groups = embeddings.dataset, None
        if self.group:
            groups = (
                group_codes(dataset, self.group)
                if self.group in dataset.labels
                else duplicate_groups(embeddings.tensor())
            )
        codes = dataset.codes(self.label)[1]
        units = {"images": np.arange(len(dataset)), "groups": groups, "classes": codes}[self.resample]
        assert units is not None

        def draw(shots: int, apart: np.ndarray | None) -> Episodes:
            if self.leave_one_out:
                return leave_one_out(dataset, self.label, self.seed, apart)
            shape = {"ways": self.ways, "shots": shots, "queries": self.queries, "episodes": self.episodes}
            return sample_episodes(dataset, self.label, **shape, seed=self.seed, groups=apart)

        strata = codes if self.resample == "images" else None
        return [
            Trial(
                draw(shots, groups),
                units,
                strata,
                not self.leave_one_out,
                None if groups is None else draw(shots, None),
            )
            for shots in self.shots
        ]
