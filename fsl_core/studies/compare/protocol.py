"""Which episodes a comparison runs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from fsl_core.base.errors import TooLittleData, UserError, counted, listing
from fsl_core.base.notices import Notice, OptionValue, Remedy, info, warning
from fsl_core.data.dataset import Dataset
from fsl_core.specs.episode import Episodes, check_size
from fsl_core.specs.request import LEAST_CONCENTRATION, MOST_CONCENTRATION, NO_GROUP, REPEATS, UNITS, ComparisonSpec
from fsl_core.validation.balancing import scored_across
from fsl_core.validation.confounds.confound import notices_of
from fsl_core.validation.episodes.sampling import (
    LEAVE_ONE_OUT,
    check_shape,
    fitting_shape,
    leave_one_out,
    sample_episodes,
    with_dirichlet_queries,
    with_dividing_queries,
)
from fsl_core.validation.intervals import ClusteredTrials, Interval, Jackknife, episode_means, mean_interval, wilson
from fsl_core.validation.leaks.given import given_groups
from fsl_core.validation.leaks.leak import cautions
from fsl_core.validation.plan import TrialPlan

_MOST_OVER_ALL_SHOTS = 500_000_000  # images in episodes, whose rows alone are 4 GB
_FEW_IMAGES = 10  # a class this small leaves too few queries beside a support
_MOST_LEFT_OUT_CLASSES = 100  # leave-one-out puts every class into one episode
FEWER_CLASSES = "fewer-classes"
"""The code of the notice that an episode has only some of the classes."""
# Groups that divide within so few tries, so many times over, will divide in every episode of a real run.
_TRIAL_EPISODES, _TRIAL_TRIES = 10, 10


def few_images(counts: dict[str, int]) -> bool:
    """Whether leave-one-out is the default, given each class's size."""
    return max(counts.values(), default=0) <= _FEW_IMAGES and len(counts) <= _MOST_LEFT_OUT_CLASSES


@dataclass(frozen=True, eq=False)
class EpisodeSet:
    """The episodes at one number of shots, with the `resampler` that gives their data interval."""

    episodes: Episodes
    resampler: Jackknife | ClusteredTrials
    ungrouped: Episodes | None = None
    """As many episodes, drawn without regard to groups, where there are some."""
    capped: int = 0
    """In how many episodes a class had too few images for its Dirichlet share of the queries."""
    notices: tuple[Notice, ...] = ()

    def over_episodes(self, values: np.ndarray, level: float = 0.95) -> Interval:
        """The interval of a mean of values [episode, query]: right answers as booleans, or differences within ±1."""
        asked, accuracy = self.episodes.truth >= 0, values.dtype == bool
        asks_once = isinstance(self.resampler, ClusteredTrials)
        if accuracy and asks_once:
            return wilson(float(values[asked].mean()), int(asked.sum()))
        low, high = mean_interval(values[asked] if asks_once else episode_means(values, asked), level)
        return max(low, 0.0 if accuracy else -1.0), min(high, 1.0)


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


@dataclass(frozen=True, eq=False)
class Drawn:
    """A comparison's episodes, and what its reader should know of them."""

    spec: ComparisonSpec
    """The request that draws them again."""
    sets: Sequence[EpisodeSet]
    """One for each number of shots."""
    notices: tuple[Notice, ...] = ()
    all_classes: AllClasses | None = None


def filled_episodes(spec: ComparisonSpec, dataset: Dataset) -> ComparisonSpec:
    """The spec with the episodes' settings filled in. An impossible request is refused before anything is encoded."""
    label = dataset.column(spec.label)
    counts = dataset.counts(label)
    shaped = spec.ways is not None or bool(spec.shots) or spec.queries is not None
    if spec.leave_one_out and shaped:
        drop = Remedy("Drop them", {"ways": False, "shots": False, "queries": False})
        raise UserError("Leave-one-out uses every image, so it takes no ways, shots or queries.", drop)
    if spec.dirichlet is not None:
        _check_dirichlet(spec.dirichlet, spec.leave_one_out)
        shaped = True

    group = _group(spec.group, dataset, label)
    resample = spec.resample or (None if group is None else "groups" if group else "images")
    if resample not in (*UNITS, None) or (resample == "groups" and group == ""):
        raise UserError(
            f"The data interval cannot resample '{resample}'. Use images, classes, or the groups of a labelling.",
            Remedy("Resample images", {"resample": "images"}),
        )
    folds = (not shaped and few_images(counts)) if spec.leave_one_out is None else spec.leave_one_out
    spec = replace(spec, label=label, group=group, resample=resample, leave_one_out=folds)
    return replace(spec, shots=None) if folds else _with_shape(spec, label, counts)


def draw(spec: ComparisonSpec, plan: TrialPlan) -> Drawn:
    """The episodes of a filled spec, with what the plan has settled: the groups, and the queries that they allow."""
    group = REPEATS if spec.group is None and plan.grouped else spec.group
    spec = replace(spec, group=group, resample=spec.resample or ("groups" if group else "images"))
    notices = [*notices_of(plan.confounds), *_repeat_notices(plan)]
    if spec.leave_one_out:
        folds = _folds(spec, plan)
        return Drawn(spec, [folds], (*notices, *folds.notices))
    assert spec.shots and spec.queries
    all_shots = spec.shots

    def with_queries(count: int) -> list[EpisodeSet]:
        return [_random_episodes(replace(spec, queries=count), plan, shots) for shots in all_shots]

    sets, queries = with_dividing_queries(with_queries, spec.queries)
    notices += sets[-1].notices
    if queries < spec.queries:
        text = f"The groups do not divide into {spec.queries} queries a class, so there are {queries}."
        notices.append(info("fewer-queries", text))
    spec = replace(spec, queries=queries)
    offer, need = None, max(all_shots) + queries
    if short := [f"{name} ({count})" for name, count in plan.counts.items() if count < need]:
        notices.append(warning("classes-too-small", f"Left out, with fewer than {need} images: {listing(short)}."))
    if spec.ways != len(plan.classes):
        offer, notice = _offer_all_classes(plan, spec)
        notices.append(notice)
    if capped := sum(drawn.capped for drawn in sets):
        text = (
            f"In {capped:,} of {spec.episodes * len(sets):,} episodes a class had too few images for its Dirichlet "
            "share, so the queries are more even than was asked. Fewer queries leave more room."
        )
        notices.append(info("dirichlet-capped", text))
    return Drawn(spec, sets, tuple(notices), offer)


def _repeat_notices(plan: TrialPlan) -> list[Notice]:
    """What the search has added to the groups that were named, if that shows in the figures."""
    if not (plan.grouped and plan.leak.evidence):
        return []
    text = (
        f"The {len(plan):,} images hold repeat shots, and seem to show {plan.groups.max() + 1:,} objects. None is both "
        "support and query, except in the ungrouped accuracy."
    )
    papers = Remedy("Draw the episodes as papers do", {"group": NO_GROUP})
    return [info("repeat-shots", " ".join([text, *cautions(plan.leak, len(plan))]), papers)]


def _check_dirichlet(concentration: float, leave_one_out: bool | None) -> None:
    if leave_one_out:
        raise UserError("Leave-one-out asks every image once, so its queries take no Dirichlet shares. Drop one.")
    if not LEAST_CONCENTRATION <= concentration <= MOST_CONCENTRATION:
        raise UserError(
            f"The Dirichlet concentration is {concentration:g}. Give a number from {LEAST_CONCENTRATION:g} to "
            f"{MOST_CONCENTRATION:g}; papers use 2."
        )


def _group(asked: str | None, dataset: Dataset, label: str) -> str | None:
    """The labelling to keep together. The empty text declines all groups, and None leaves them to the search."""
    given = given_groups(dataset, label, asked)
    return "" if given.word == NO_GROUP else given.name


def _with_shape(spec: ComparisonSpec, label: str, counts: dict[str, int]) -> ComparisonSpec:
    """The spec with ways, shots and queries that the classes' `counts` allow."""
    ways, most, queries = fitting_shape(counts, spec.ways, max(spec.shots or (), default=None), spec.queries)
    shots = tuple(dict.fromkeys(spec.shots or [most]))
    for count in shots:
        check_shape(counts, label, ways, count, queries, spec.episodes)
    if spec.episodes * ways * sum(count + queries for count in shots) > _MOST_OVER_ALL_SHOTS:
        raise UserError(
            f"With all these shots, the episodes are past the limit of {_MOST_OVER_ALL_SHOTS:,} images. Use fewer of "
            "either."
        )
    if spec.resample == "classes" and sum(size >= most + queries for size in counts.values()) <= ways:
        raise UserError(f"Resampling classes needs more than the {ways} of an episode. Resample images instead.")
    return replace(spec, ways=ways, shots=shots, queries=queries)


def _units(spec: ComparisonSpec, plan: TrialPlan) -> np.ndarray:
    """The image, group or class [image] that the data interval resamples."""
    return {"images": np.arange(len(plan)), "groups": plan.groups, "classes": plan.codes}[spec.resample or "images"]


def _folds(spec: ComparisonSpec, plan: TrialPlan) -> EpisodeSet:
    episodes, notices = scored_across(leave_one_out(plan, spec.seed), plan)
    ungrouped = leave_one_out(plan.regrouped(None), spec.seed) if plan.grouped else None
    return EpisodeSet(episodes, ClusteredTrials(episodes, _units(spec, plan)), ungrouped, notices=notices)


def _random_episodes(spec: ComparisonSpec, plan: TrialPlan, shots: int) -> EpisodeSet:
    def drawn_by(plan: TrialPlan) -> tuple[Episodes, int]:
        assert spec.ways and spec.queries
        shape = {"ways": spec.ways, "shots": shots, "queries": spec.queries, "episodes": spec.episodes}
        episodes = sample_episodes(plan, **shape, seed=spec.seed)
        if spec.dirichlet is None:
            return episodes, 0
        return with_dirichlet_queries(episodes, plan, spec.dirichlet, spec.seed)

    episodes, capped = drawn_by(plan)
    episodes, notices = scored_across(episodes, plan)
    strata = plan.codes if spec.resample == "images" else None
    ungrouped = drawn_by(plan.regrouped(None))[0] if plan.grouped else None
    return EpisodeSet(episodes, Jackknife(episodes, _units(spec, plan), strata), ungrouped, capped, notices)


def fewer_classes(ways: int, classes: int) -> str:
    """The caveat on every figure from episodes that hold only some of the classes."""
    return f"An episode has only {ways:,} of the {classes:,} classes, which is easier than telling them all apart."


def _offer_all_classes(plan: TrialPlan, spec: ComparisonSpec) -> tuple[AllClasses | None, Notice]:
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
    raise TooLittleData("The groups seldom divide so that every class is on both sides.", LEAVE_ONE_OUT)
