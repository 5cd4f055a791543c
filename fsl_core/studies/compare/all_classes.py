"""The episodes that hold all of the data's classes, for a comparison whose own hold fewer."""

from dataclasses import dataclass

import numpy as np

from fsl_core.base.errors import UserError, counted, listing
from fsl_core.data.dataset import Dataset
from fsl_core.specs.episode import check_size
from fsl_core.validation.episodes.sampling import sample_episodes
from fsl_core.validation.sample import rows_by_class

# Groups that divide within so few tries, so many times over, will divide in every episode of a real run.
_TRIAL_EPISODES, _TRIAL_TRIES = 10, 10


def fewer_classes(ways: int, classes: int) -> str:
    """The caveat that goes with every figure from such episodes."""
    return f"An episode has only {ways:,} of the {classes:,} classes, which is easier than telling them all apart."


@dataclass(frozen=True)
class AllClasses:
    """The settings that put as many classes as possible into every episode."""

    ways: int
    shots: tuple[int, ...]
    queries: int
    resample: str | None
    """Another unit for the data interval, where classes were resampled and no class is left to vary."""
    left_out: tuple[str, ...]
    """The classes that cannot take part even so."""

    @property
    def flags(self) -> str:
        """For the command line."""
        shape = f"--ways {self.ways} --shots {','.join(map(str, self.shots))} --queries {self.queries}"
        return f"{shape} --resample {self.resample}" if self.resample else shape


@dataclass(frozen=True, eq=False)
class Widening:
    """Finds AllClasses for a comparison's data, shots and groups [image]."""

    dataset: Dataset
    label: str
    shots: tuple[int, ...]
    groups: np.ndarray | None

    def most_queries(self) -> dict[str, int]:
        """How many queries each class can give beside its largest support; 0 if it cannot take part."""
        names, codes = self.dataset.codes(self.label)
        members = rows_by_class(codes, len(names))
        return {name: self._beside_support(rows) for name, rows in zip(names, members, strict=True)}

    def settings(self, queries: int, episodes: int, resample: str | None) -> AllClasses:
        """With up to `queries` for each class. Raises UserError if there can be no such episodes."""
        room = self.most_queries()
        able = [count for count in room.values() if count]
        queries = min(queries, *able)
        check_size(len(able) * max(self.shots), len(able) * queries, episodes)
        while not self._divides(len(able), queries):
            if queries == 1:
                raise UserError("The groups seldom divide so that every class is on both sides. Use --leave-one-out.")
            queries //= 2
        left_out = tuple(name for name, count in room.items() if not count)
        return AllClasses(len(able), self.shots, queries, resample, left_out)

    def cannot_take_part(self) -> str:
        """A sentence on the classes that no number of queries lets in, or nothing."""
        counts = self.dataset.counts(self.label)
        unable = [f"{name} ({counts[name]})" for name, count in self.most_queries().items() if not count]
        apart = "" if self.groups is None else " from another group"
        return (
            f"Too few images for {counted(max(self.shots), 'shot')} and a query{apart}: {listing(unable)}."
            if unable
            else ""
        )

    def _beside_support(self, rows: np.ndarray) -> int:
        shots = max(self.shots)
        if self.groups is None:
            return max(len(rows) - shots, 0)
        # The support takes whole groups: the smallest few that are enough together, or the smallest that is alone.
        sizes = np.sort(np.unique(self.groups[rows], return_counts=True)[1])
        supports = np.concatenate([sizes.cumsum(), sizes])
        return len(rows) - int(supports[supports >= shots].min(initial=len(rows)))

    def _divides(self, ways: int, queries: int) -> bool:
        if self.groups is None:
            return True
        shape = {"ways": ways, "shots": max(self.shots), "queries": queries, "episodes": _TRIAL_EPISODES}
        try:
            sample_episodes(self.dataset, self.label, **shape, seed=0, groups=self.groups, tries=_TRIAL_TRIES)
        except UserError:
            return False
        return True
