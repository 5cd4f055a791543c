"""Accuracy on episodes: drawn from the whole sample, or from inside each group."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from fsl_core.base.errors import UserError
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.methods.episodes import Pool
from fsl_core.methods.registry import parse_method
from fsl_core.specs.episode import Episodes
from fsl_core.studies.compare.running import run_method
from fsl_core.studies.diagnose.finding import Estimate
from fsl_core.studies.diagnose.groupings import Grouping
from fsl_core.studies.diagnose.sample import LEAST_IMAGES, Sample
from fsl_core.studies.diagnose.score import AccuracyScore
from fsl_core.validation.episodes.sampling import fitting_shape, sample_episodes
from fsl_core.validation.intervals import Spread, mean_interval
from fsl_core.validation.jackknife import Jackknife
from fsl_core.validation.plan import TrialPlan

_EPISODES = 2000  # enough that the choice of episodes moves an accuracy by well under a point
_EPISODES_IN_GROUP = 300  # fewer, since the groups are averaged
_MOST_GROUPS = 50  # bounds the time; the mean of so many is steady
_LEAST_GROUPS_FOR_SPREAD = 4  # with fewer, Student's interval between groups is too wide to say anything
_MANY_PRODUCTS = 10**9  # thousands of episodes share the images, so a table of their inner products always pays


class EpisodeAccuracy:
    """One set of episodes from the whole sample, drawn by `plan`, on which each method runs once."""

    def __init__(self, sample: Sample, plan: TrialPlan) -> None:
        self.episodes = _draw(plan, _EPISODES, sample.seed, sample.least_images)
        self.ways = self.episodes.support.shape[1]
        self.pool = pool_of(sample.embeddings)
        self._jackknife = Jackknife.over_objects(self.episodes, plan)
        self._correct: dict[str, np.ndarray] = {}

    def correct(self, method: str) -> np.ndarray:
        """Whether the method gets each query right, [episode, query]."""
        if method not in self._correct:
            self._correct[method] = right_answers(method, self.pool, self.episodes)
        return self._correct[method]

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
        raise UserError(f"An episode needs two classes of {least} images, each of several objects.")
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
    """The groups' mean, with the wider of two intervals: their own combined, and the one between groups."""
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
