"""Accuracy on episodes: drawn from the whole sample, or from inside each group."""

from dataclasses import dataclass, replace

import numpy as np

from fsl_core.base.errors import UserError
from fsl_core.data.dataset import Dataset
from fsl_core.specs.episode import Episodes
from fsl_core.studies.diagnose.algorithms import EpisodeRunner
from fsl_core.studies.diagnose.finding import Estimate
from fsl_core.studies.diagnose.groupings import Grouping
from fsl_core.studies.diagnose.sample import LEAST_IMAGES, Sample
from fsl_core.studies.diagnose.score import Score
from fsl_core.validation.episodes.sampling import fitting_shape, sample_episodes
from fsl_core.validation.intervals import Spread, mean_interval
from fsl_core.validation.jackknife import Jackknife

_EPISODES = 2000  # enough that the choice of episodes moves an accuracy by well under a point
_EPISODES_IN_GROUP = 300  # fewer, since the groups are averaged
_MOST_GROUPS = 50  # bounds the time; the mean of so many is steady
_LEAST_GROUPS_FOR_SPREAD = 4  # with fewer, Student's interval between groups is too wide to say anything


class EpisodeAccuracy:
    """One set of episodes from the whole sample, on which each method runs once."""

    def __init__(self, sample: Sample) -> None:
        episodes = _draw(sample.dataset, sample.label, _EPISODES, sample.seed, sample.groups, sample.least_images)
        self.episodes = episodes
        self.ways = episodes.support.shape[1]
        self.runner = EpisodeRunner(sample.embeddings)
        self._jackknife = _jackknife(episodes, sample.dataset, sample.label, sample.groups)
        self._correct: dict[str, np.ndarray] = {}

    def correct(self, method: str) -> np.ndarray:
        """Whether the method gets each query right, [episode, query]."""
        if method not in self._correct:
            self._correct[method] = self.runner.correct(method, self.episodes)
        return self._correct[method]

    def score(self, name: str, correct: np.ndarray) -> Score:
        """The accuracy of `correct` [episode, query], with its interval over fresh images."""
        return _score(name, self._jackknife.spread(correct), self.ways)

    def gain(self, correct: np.ndarray) -> Spread:
        """How far `correct` [episode, query] is ahead of ProtoNet, query by query."""
        return self._jackknife.spread(correct.astype(np.int8) - self.correct("protonet"))


@dataclass(frozen=True)
class InsideGroups:
    """ProtoNet on episodes that stay inside one group: in each group, and their mean if there are any."""

    each: list[Score]
    mean: Score | None


def accuracy_inside_groups(sample: Sample, grouping: Grouping, runner: EpisodeRunner) -> InsideGroups:
    """For the first 50 groups that can fill an episode."""
    scores = []
    for name, rows in zip(grouping.names, grouping.members, strict=True):
        inside = sample.dataset.take(rows)
        groups = None if sample.groups is None else sample.groups[rows]
        try:
            episodes = _draw(inside, sample.label, _EPISODES_IN_GROUP, sample.seed, groups, LEAST_IMAGES)
        except UserError:
            continue
        in_sample = replace(episodes, support=rows[episodes.support], queries=rows[episodes.queries])
        correct = runner.correct("protonet", in_sample)
        spread = _jackknife(episodes, inside, sample.label, groups).spread(correct)
        scores.append(_score(name, spread, ways=episodes.support.shape[1]))
        if len(scores) == _MOST_GROUPS:
            break
    return InsideGroups(scores, _mean_score(scores) if scores else None)


def _draw(dataset: Dataset, label: str, count: int, seed: int, groups: np.ndarray | None, least: int) -> Episodes:
    """Episodes of the default shape, or as near as the classes of `least` images and the `groups` [image] allow."""
    sizes = {name: size for name, size in dataset.counts(label).items() if size >= least}
    if groups is not None:
        sizes = {name: size for name, size in sizes.items() if np.ptp(groups[dataset.labels[label] == name])}
    if len(sizes) < 2:
        spread = "" if groups is None else ", each in several groups"
        raise UserError(f"An episode needs two classes of {least} images{spread}.")
    ways, shots, queries = fitting_shape(sizes, None, None, None)
    while True:
        try:
            shape = {"ways": ways, "shots": shots, "queries": queries}
            return sample_episodes(dataset, label, **shape, episodes=count, seed=seed, groups=groups)
        except UserError:  # whole groups do not divide into so many shots and queries
            if shots == queries == 1:
                raise
            shots, queries = (shots, queries // 2) if queries >= shots else (shots // 2, queries)


def _jackknife(episodes: Episodes, dataset: Dataset, label: str, groups: np.ndarray | None) -> Jackknife:
    if groups is not None:
        return Jackknife(episodes, units=groups)
    return Jackknife(episodes, units=np.arange(len(dataset)), strata=dataset.codes(label)[1])


def _score(name: str, spread: Spread, ways: int) -> Score:
    return Score(Estimate(name, spread.mean, *spread.share_interval()), chance=1 / ways)


def _mean_score(scores: list[Score]) -> Score:
    """Its interval is the wider of the groups' own, combined, and the one between groups."""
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
    return Score(estimate, chance=float(np.mean([score.chance for score in scores])))
