"""One episode under several methods, and how good its support is."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fsl_core.base.errors import Unavailable, listing
from fsl_core.base.notices import Notice, warning
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.methods.batching import ask, fit
from fsl_core.methods.binding import bind
from fsl_core.methods.episodes import Pool
from fsl_core.methods.method import Fitted, Method, Needs
from fsl_core.methods.protonet import ProtoNet
from fsl_core.methods.registry import parse_method
from fsl_core.specs.episode import Episode, Episodes, padded
from fsl_core.studies.compare.results import Marked
from fsl_core.studies.compare.running import notices_on, pool_for, prepare, run_method
from fsl_core.validation.episodes.building import as_batch, contradicted
from fsl_core.validation.episodes.fair_queries import objects_of, with_fair_queries
from fsl_core.validation.intervals import Interval, wilson
from fsl_core.validation.plan import TrialPlan
from fsl_core.validation.unseen import checkpoints_of

_RANDOM_SUPPORTS = 200  # ranks a support to half a percent
_RANDOM_SUPPORTS_OF_PATCHES = 20  # each looks at every query again
_MOST_QUERIES = 1000  # with the limits above and below, this keeps the answer within seconds
_MOST_LEFT_OUT = 200
_CANDIDATES = 200  # of a class: enough to represent it, and a bound on the feature maps that TFH has to encode


@dataclass(frozen=True, eq=False)
class MethodRun(Marked):
    """One method's fit on the episode, and its distances for the queries."""

    method: Method
    fitted: Fitted
    distances: np.ndarray  # [query, way]
    truth: np.ndarray  # [query], -1 where unknown
    objects: int
    """How many objects the scored queries show."""
    notices: tuple[Notice, ...]
    transductive: bool
    same_as: str | None
    uses_names: bool

    @property
    def predictions(self) -> np.ndarray:
        """The nearest way [query]."""
        return self.distances.argmin(1)

    @property
    def scored(self) -> int:
        """How many queries have a known class."""
        return int((self.truth >= 0).sum())

    @property
    def accuracy(self) -> float:
        """The share of the scored queries that were answered rightly."""
        return float((self.predictions == self.truth).sum() / max(self.scored, 1))

    @property
    def interval(self) -> Interval:
        """Wilson's 95% interval for the accuracy, with each object as one trial."""
        return wilson(self.accuracy, max(self.objects, 1))

    def confusion(self) -> np.ndarray:
        """Counts [true way, predicted way]."""
        ways, known = self.distances.shape[1], self.truth >= 0
        return np.bincount(self.truth[known] * ways + self.predictions[known], minlength=ways**2).reshape(ways, ways)


@dataclass(frozen=True, eq=False)
class EpisodeRun:
    """One episode under several methods. `answers` and `skipped` are by the method's text."""

    embeddings: Embeddings
    episode: Episode
    batch: Episodes
    answers: dict[str, MethodRun]
    skipped: dict[str, Unavailable]
    notices: tuple[Notice, ...] = ()
    """About the episode itself."""

    def queries(self, only: str = "all") -> list[int]:
        """Positions of all queries, of the `mistakes` of any method, or of the methods' `disagreements`."""
        predictions, truth = np.array([answer.predictions for answer in self.answers.values()]), self.batch.truth[0]
        if only == "mistakes":
            return np.flatnonzero((predictions != truth).any(0) & (truth >= 0)).tolist()
        return np.flatnonzero((predictions != predictions[0]).any(0) | (only == "all")).tolist()


def run_episode(
    embeddings: Embeddings,
    episode: Episode,
    methods: Sequence[str],
    notices: Sequence[Notice] = (),
    plans: Sequence[TrialPlan] = (),
) -> EpisodeRun:
    """Run each method on the episode. One that cannot run on these embeddings is skipped, with the reason.

    `plans` are the `covering_plans`, which say what an object is.
    """
    bound, skipped = {}, {}
    for text in methods:
        try:
            bound[text] = bind(parse_method(text), embeddings)
        except Unavailable as reason:
            skipped[text] = reason
    networks = [*checkpoints_of([embeddings.encoder]), *filter(None, (method.loaded for method in bound.values()))]
    episode, unscored = with_fair_queries(episode, embeddings.dataset, networks, plans)
    batch, pool = as_batch(episode, embeddings.dataset), Pool.of(embeddings)
    objects = len(np.unique(objects_of(batch.ids[batch.queries[batch.truth >= 0]], plans)))
    answers = {}
    for text, method in bound.items():
        support, queries = prepare(method, pool, batch)
        fitted = fit(method, support)
        distances = ask(method, fitted, queries)[0].cpu().numpy()
        is_protonet = method.reduces_to_protonet(support)
        notes = notices_on(method, fitted.notes, pool, batch, is_protonet)
        same_as = ProtoNet.name if is_protonet else None
        marks = method.transductive, same_as, Needs.NAMES in method.needs
        answers[text] = MethodRun(method, fitted, distances, batch.truth[0], objects, notes, *marks)
    return EpisodeRun(embeddings, episode, batch, answers, skipped, (*notices, *unscored))


def episode_notices(embeddings: Embeddings, episode: Episode, built: Episode, label: str | None) -> list[Notice]:
    """What limits an episode's accuracy. `episode` is the part of `built` that the data can give."""
    notices = []
    if absent := [id_ for id_ in built.classes_by_id if id_ not in episode.support and id_ not in episode.queries]:
        text = (
            "These images of the episode are left out, because they are not in the open data or are now labelled as "
            f"none of its classes: {listing(absent, 3)}."
        )
        notices.append(warning("episode-images-missing", text))
    if label and (wrong := contradicted(episode, embeddings.dataset, label)):
        text = f"The episode gives these images another class than their label: {listing(wrong, 3)}."
        notices.append(warning("episode-contradicts-labels", text))
    return notices


def _accuracies(run: EpisodeRun, text: str, supports: np.ndarray, groups: np.ndarray | None = None) -> np.ndarray:
    """The accuracy of each support [support, way, shot] on the episode's scored queries that are not in it.

    With `groups` [image], no query counts whose group is in it.
    """
    groups = np.arange(len(run.batch.ids)) if groups is None else groups
    scored = np.flatnonzero(run.batch.truth[0] >= 0)
    scored = np.sort(np.random.default_rng(0).permutation(scored)[:_MOST_QUERIES])
    queries = run.batch.queries[0, scored]
    in_support = [np.isin(groups[queries], groups[support[support >= 0]]) for support in supports]
    truth = np.array([np.where(barred, -1, run.batch.truth[0, scored]) for barred in in_support])
    classes = run.batch.classes.repeat(len(supports), 0)
    asked = np.where(truth >= 0, queries, -1)  # a transductive method must not meet its support among the queries
    episodes = replace(run.batch, classes=classes, support=supports, queries=asked, truth=truth)
    predictions = run_method(run.answers[text].method, pool_for(run.embeddings, episodes), episodes).predictions
    return (predictions == truth).sum(1) / np.maximum((truth >= 0).sum(1), 1)


def rank_support(
    run: EpisodeRun, text: str, label: str | None, groups: np.ndarray | None = None
) -> tuple[float, np.ndarray]:
    """This support's accuracy, and those of random supports with the same shots.

    They are drawn from each class's images in the episode, and from those that `label` puts in that class.
    """
    dataset, episode, generator = run.embeddings.dataset, run.episode, np.random.default_rng(0)
    free = ~np.isin(np.arange(len(dataset)), dataset.rows([*episode.support, *episode.queries]))
    free &= ~dataset.guessed(label)
    candidates = []
    for name in episode.classes:
        in_episode = dataset.rows(episode.members("support", name) + episode.members("query", name))
        labelled = np.flatnonzero((dataset.labels[label] == name) & free) if label else in_episode[:0]
        shuffled = generator.permutation(np.concatenate([in_episode, labelled]))
        candidates.append(shuffled[: max(len(in_episode), _CANDIDATES)])
    shots = (run.batch.support[0] >= 0).sum(1)
    slow = Needs.PATCHES in run.answers[text].method.needs
    drawn = [
        padded([generator.choice(rows, k, replace=False) for rows, k in zip(candidates, shots, strict=True)])
        for _ in range(_RANDOM_SUPPORTS_OF_PATCHES if slow else _RANDOM_SUPPORTS)
    ]
    accuracies = _accuracies(run, text, np.stack([run.batch.support[0], *drawn]), groups)
    return float(accuracies[0]), accuracies[1:]


def support_influence(run: EpisodeRun, text: str) -> dict[str, float]:
    """The accuracy that each support image adds, most helpful first. A class's only image cannot be left out."""
    support = run.batch.support[0]
    places = np.argwhere((support >= 0) & ((support >= 0).sum(1, keepdims=True) > 1))[:_MOST_LEFT_OUT]
    variants = np.repeat(support[None], len(places) + 1, 0)
    variants[np.arange(1, len(variants)), places[:, 0], places[:, 1]] = -1
    whole, *without = _accuracies(run, text, variants).tolist()
    gains = {run.batch.ids[support[way, shot]]: whole - left for (way, shot), left in zip(places, without, strict=True)}
    return dict(sorted(gains.items(), key=lambda item: -item[1]))
