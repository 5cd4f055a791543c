"""The measurements that several diagnostics share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from fsl_core.base.errors import TooLittleData, UserError
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.methods.episodes import Pool
from fsl_core.methods.registry import parse_method
from fsl_core.specs.episode import Episodes
from fsl_core.studies.compare.running import run_method
from fsl_core.studies.diagnose.finding import INCONCLUSIVE, Estimate, Finding
from fsl_core.studies.diagnose.sample import LEAST_IMAGES, Grouping, Sample, groupings_of
from fsl_core.validation.balancing import scored_across
from fsl_core.validation.episodes.sampling import fitting_shape, sample_episodes
from fsl_core.validation.folds import group_folds
from fsl_core.validation.intervals import Jackknife, Spread, balanced_accuracy, episode_means, mean_interval
from fsl_core.validation.mistakes import Mistakes
from fsl_core.validation.plan import TrialPlan
from fsl_core.validation.probe import Probe

GOOD_SKILL = 0.6  # 80% at two ways: features that reach it plainly hold the task
_EPISODES = 2000  # enough that the choice of episodes moves an accuracy by well under a point
_EPISODES_IN_GROUP = 300  # fewer, since the groups are averaged
_MOST_GROUPS = 50  # bounds the time; the mean of so many is steady
_LEAST_GROUPS_FOR_SPREAD = 4  # with fewer, Student's interval between groups is too wide to say anything
_MANY_PRODUCTS = 10**9  # thousands of episodes share the images, so a table of their inner products always pays
_PROBE_FOLDS = LEAST_IMAGES  # so that every class that can fill an episode is in every fold


@dataclass(frozen=True)
class AccuracyScore:
    """An accuracy beside chance. Its skill runs from 0 at chance to 1 at no mistakes, so that any ways compare."""

    estimate: Estimate
    chance: float

    @property
    def skill(self) -> float:
        """The skill at the estimate."""
        return self._skill_at(self.estimate.value)

    @property
    def skill_low(self) -> float:
        """The skill at the interval's lower end."""
        return self._skill_at(self.estimate.low)

    @property
    def skill_high(self) -> float:
        """The skill at the interval's upper end."""
        return self._skill_at(self.estimate.high)

    @property
    def clearly_good(self) -> bool:
        """Whether the whole interval reaches `GOOD_SKILL`."""
        return self.skill_low >= GOOD_SKILL

    @property
    def clearly_poor(self) -> bool:
        """Whether the whole interval falls short of `GOOD_SKILL`."""
        return self.skill_high < GOOD_SKILL

    def _skill_at(self, accuracy: float) -> float:
        return (accuracy - self.chance) / (1 - self.chance)


class EpisodeAccuracy:
    """One set of episodes from the whole sample, drawn by `plan`, on which each method runs once."""

    def __init__(self, sample: Sample, plan: TrialPlan, like: Episodes | None = None) -> None:
        """With `like`, the episodes have the shape of those."""
        if like is None:
            episodes = _draw(plan, _EPISODES, sample.seed, sample.least_images)
        else:
            count, ways, shots = like.support.shape
            shape = {"ways": ways, "shots": shots, "queries": like.queries.shape[1] // ways, "episodes": count}
            episodes = sample_episodes(plan, **shape, seed=sample.seed)
        self.episodes, self.notices = scored_across(episodes, plan)
        self.ways = self.episodes.support.shape[1]
        self.pool = pool_of(sample.embeddings)
        self._jackknife = Jackknife.over_objects(self.episodes, plan)
        self._predictions: dict[str, np.ndarray] = {}

    def predictions(self, method: str) -> np.ndarray:
        """The way that the method gives each query, [episode, query]."""
        if method not in self._predictions:
            self._predictions[method] = run_method(parse_method(method), self.pool, self.episodes).predictions
        return self._predictions[method]

    def correct(self, method: str) -> np.ndarray:
        """Whether the method gets each query right, [episode, query]."""
        return self.predictions(method) == self.episodes.truth

    def by_episode(self, method: str) -> np.ndarray:
        """The method's accuracy [episode]."""
        return episode_means(self.correct(method), self.episodes.truth >= 0)

    def score(self, name: str, method: str) -> AccuracyScore:
        """The method's accuracy, with its interval over fresh images."""
        return self.score_of(name, self.correct(method))

    def score_of(self, name: str, correct: np.ndarray) -> AccuracyScore:
        """The accuracy of `correct` [episode, query], with its interval over fresh images."""
        return _score(name, self._jackknife.spread(correct), self.ways)

    def gain(self, correct: np.ndarray) -> Spread:
        """How far `correct` [episode, query] is ahead of ProtoNet, query by query."""
        return self._jackknife.spread(correct.astype(np.int8) - self.correct("protonet"))


@dataclass(frozen=True)
class InsideGroups:
    """ProtoNet on episodes that stay inside one group: in each group, and their mean if there are any."""

    each: list[AccuracyScore]
    mean: AccuracyScore | None


def pool_of(embeddings: Embeddings) -> Pool:
    """The pool that suits the diagnostics' thousands of episodes."""
    return Pool.of(embeddings, _MANY_PRODUCTS)


def right_answers(method: str, pool: Pool, episodes: Episodes) -> np.ndarray:
    """Whether the method gets each query right, [episode, query]."""
    return run_method(parse_method(method), pool, episodes).predictions == episodes.truth


def accuracy_inside_groups(sample: Sample, grouping: Grouping, pool: Pool) -> InsideGroups:
    """ProtoNet's accuracy in each of the first 50 groups that can fill an episode."""
    scores = []
    for name, rows in zip(grouping.names, grouping.members, strict=True):
        inside = sample.plan.take(rows)
        try:
            episodes = _draw(inside, _EPISODES_IN_GROUP, sample.seed, LEAST_IMAGES)
        except UserError:
            continue
        in_sample = replace(episodes, support=rows[episodes.support], queries=rows[episodes.queries])
        spread = Jackknife.over_objects(episodes, inside).spread(right_answers("protonet", pool, in_sample))
        scores.append(_score(name, spread, ways=episodes.support.shape[1]))
        if len(scores) == _MOST_GROUPS:
            break
    return InsideGroups(scores, _mean_score(scores) if scores else None)


def _draw(plan: TrialPlan, count: int, seed: int, least: int) -> Episodes:
    """Episodes of the default shape, or as near as the classes of `least` images and the plan's groups allow."""
    usable = (plan.sizes >= least) & (plan.objects > 1)
    if usable.sum() < 2:
        raise TooLittleData(f"An episode needs two classes of {least} images, each of several objects.")
    ways, shots, queries = fitting_shape(dict(compress(plan.counts.items(), usable)), None, None, None)
    while True:
        try:
            return sample_episodes(plan, ways=ways, shots=shots, queries=queries, episodes=count, seed=seed)
        except UserError:  # whole groups do not divide into so many shots and queries
            if shots == queries == 1:
                raise
            shots, queries = (shots, queries // 2) if queries >= shots else (shots // 2, queries)


def _score(name: str, spread: Spread, ways: int) -> AccuracyScore:
    return AccuracyScore(Estimate(name, spread.mean, *spread.share_interval()), chance=1 / ways)


def _mean_score(scores: list[AccuracyScore]) -> AccuracyScore:
    """The groups' mean, with the wider of two intervals: the groups' intervals combined, and that between groups."""
    values = np.array([score.estimate.value for score in scores])
    lows = np.array([score.estimate.low for score in scores])
    highs = np.array([score.estimate.high for score in scores])
    mean = float(values.mean())
    low = mean - float(np.linalg.norm(values - lows)) / len(scores)
    high = mean + float(np.linalg.norm(highs - values)) / len(scores)
    if len(scores) >= _LEAST_GROUPS_FOR_SPREAD:
        between_low, between_high = mean_interval(values)
        low, high = min(low, between_low), max(high, between_high)
    estimate = Estimate("ProtoNet inside a group", mean, max(low, 0.0), min(high, 1.0))
    return AccuracyScore(estimate, chance=float(np.mean([score.chance for score in scores])))


@dataclass(frozen=True, eq=False)
class Measurements:
    """The shared measurements, each made when it is first asked for. They need `enough` images."""

    sample: Sample
    against: str | None
    mistakes: Mistakes

    @cached_property
    def enough(self) -> bool:
        """Whether episodes can be drawn and the probe tested, with the plan's groups kept apart."""
        try:
            return bool(self.accuracy and self.probe)
        except UserError:
            return False

    @cached_property
    def ungrouped(self) -> EpisodeAccuracy:
        """Episodes of the same shape, with an object's shots on both sides."""
        return EpisodeAccuracy(
            self.sample, replace(self.sample.plan.regrouped(None), tested_across=()), like=self.accuracy.episodes
        )

    @cached_property
    def groupings(self) -> list[Grouping]:
        """The other labelling, or else clusters."""
        return groupings_of(self.sample, self.against)

    @cached_property
    def accuracy(self) -> EpisodeAccuracy:
        """Episodes on all of the sample."""
        return EpisodeAccuracy(self.sample, self.sample.plan)

    @cached_property
    def protonet(self) -> AccuracyScore:
        """ProtoNet's accuracy, which the hypotheses set out to explain."""
        return self.accuracy.score("ProtoNet on all images", "protonet")

    @cached_property
    def inside(self) -> dict[Grouping, InsideGroups]:
        """Episodes that stay inside one group."""
        pool = self.accuracy.pool
        return {grouping: accuracy_inside_groups(self.sample, grouping, pool) for grouping in self.groupings}

    @cached_property
    def probe(self) -> AccuracyScore:
        """A linear classifier with many labels, on objects that it has not seen."""
        folds = group_folds(self.sample.plan, _PROBE_FOLDS, np.random.default_rng(self.sample.seed))
        if score := self.probe_score("A linear probe", folds):
            return score
        raise TooLittleData(
            "A diagnosis needs two classes that each occur in several groups. Group by something finer."
        )

    def probe_score(self, name: str, folds: list[np.ndarray]) -> AccuracyScore | None:
        """The probe's balanced accuracy on the `folds`, each a mask [image]. None if under two classes are tested."""
        plan = self.sample.plan
        predictions = self._probe.predictions(folds, plan.groups)
        tested = np.flatnonzero(predictions >= 0)
        if (classes := len(np.unique(plan.codes[tested]))) < 2:
            return None
        accuracy, ci95 = balanced_accuracy(plan, tested, predictions[tested] == plan.codes[tested])
        return AccuracyScore(Estimate(name, accuracy, *ci95), chance=1 / classes)

    @cached_property
    def _probe(self) -> Probe:
        return Probe(self.sample.embeddings.tensor(), self.sample.plan.codes)


def over_groupings(examine: Callable[[Measurements, Grouping], Finding], measured: Measurements) -> Finding:
    """One finding from several numbers of clusters: inconclusive where they conflict, or under half of them decide."""
    findings = {grouping.name: examine(measured, grouping) for grouping in measured.groupings}
    if with_data := {name: finding for name, finding in findings.items() if finding.figure}:
        findings = with_data
    decided = [finding for finding in findings.values() if finding.verdict != INCONCLUSIVE]
    candidates = decided or list(findings.values())
    middle = candidates[len(candidates) // 2]
    unanimous = all(finding.verdict == middle.verdict for finding in candidates)
    if unanimous and 2 * len(candidates) >= len(findings):
        return middle
    verdicts = ", ".join(f"{finding.verdict} with {name}" for name, finding in findings.items())
    return replace(middle, verdict=INCONCLUSIVE, reason=f"It depends on the clustering: {verdicts}. {middle.reason}")
