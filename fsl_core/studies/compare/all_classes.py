"""The episodes that hold all of the data's classes, for a comparison whose own hold fewer."""

from dataclasses import dataclass

import numpy as np

from fsl_core.base.errors import UserError, counted, listing
from fsl_core.base.notices import Notice, OptionValue, Remedy, info
from fsl_core.specs.episode import check_size
from fsl_core.specs.request import ComparisonSpec
from fsl_core.validation.episodes.sampling import LEAVE_ONE_OUT, sample_episodes
from fsl_core.validation.plan import TrialPlan

FEWER_CLASSES = "fewer-classes"
"""The code of the notice that an episode has only some of the classes."""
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
    def remedy(self) -> Remedy:
        """The options that ask for these episodes."""
        shots = ",".join(map(str, self.shots))
        options: dict[str, OptionValue] = {"ways": self.ways, "shots": shots, "queries": self.queries}
        if self.resample:
            options["resample"] = self.resample
        return Remedy(f"Use {self.ways:,} classes" if self.left_out else f"Use all {self.ways:,} classes", options)


def offer_all_classes(plan: TrialPlan, spec: ComparisonSpec) -> tuple[AllClasses | None, Notice]:
    """The settings for more classes than the filled `spec` has, if there are any, and the notice that offers them."""
    assert spec.ways and spec.shots and spec.queries
    shots = max(spec.shots)
    room = np.array([_most_queries(plan.groups[rows], shots) for rows in plan.members])  # [class]
    unable = tuple(plan.classes[code] for code in np.flatnonzero(room == 0))
    sentences, offer = [fewer_classes(spec.ways, len(room))], None
    remedies: tuple[Remedy, ...] = ()
    if (ways := len(room) - len(unable)) > spec.ways:
        resample = ("groups" if spec.group else "images") if spec.resample == "classes" else None
        queries = min(spec.queries, int(room[room > 0].min()))
        try:
            check_size(ways * shots, ways * queries, spec.episodes)
            offer = AllClasses(ways, spec.shots, _dividing_queries(plan, ways, shots, queries), resample, unable)
            remedies = (offer.remedy,)
        except UserError as error:
            sentences.append(f"All of them do not fit. {error.notice.text}")
            remedies = error.notice.remedies
    if unable:
        apart = " from another group" if plan.grouped else ""
        names = listing(f"{name} ({size})" for name, size in plan.counts.items() if name in unable)
        sentences.append(f"Too few images for {counted(shots, 'shot')} and a query{apart}: {names}.")
    return offer, info(FEWER_CLASSES, " ".join(sentences), *remedies)


def _most_queries(groups: np.ndarray, shots: int) -> int:
    """How many queries a class with these `groups` [image] can give beside its support; 0 if it cannot take part."""
    # The support takes whole groups: the smallest few that are enough together, or the smallest that is alone.
    sizes = np.sort(np.unique(groups, return_counts=True)[1])
    supports = np.concatenate([sizes.cumsum(), sizes])
    return len(groups) - int(supports[supports >= shots].min(initial=len(groups)))


def _dividing_queries(plan: TrialPlan, ways: int, shots: int, queries: int) -> int:
    """`queries`, halved until the plan's groups readily divide into such episodes."""
    shape = {"ways": ways, "shots": shots, "episodes": _TRIAL_EPISODES}
    while queries:
        try:
            sample_episodes(plan, **shape, queries=queries, seed=0, tries=_TRIAL_TRIES)
            return queries
        except UserError:
            queries //= 2
    raise UserError("The groups seldom divide so that every class is on both sides.", LEAVE_ONE_OUT)
