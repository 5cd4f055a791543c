"""Check, draw and fill an episode that a user builds by hand."""

from collections.abc import Collection, Iterable
from contextlib import suppress

import numpy as np

from fsl_core.base.errors import UserError, listing
from fsl_core.base.notices import Notice, warning
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.encoders.embeddings.features import Features
from fsl_core.encoders.names import encoder_file
from fsl_core.specs.episode import Episode, Episodes, check_size, padded
from fsl_core.validation.episodes.built import class_in, missing_ids
from fsl_core.validation.episodes.fair_queries import other_shots
from fsl_core.validation.episodes.sampling import sample_episodes, with_dividing_queries
from fsl_core.validation.plan import TrialPlan, plan_trial
from fsl_core.validation.split import training_part
from fsl_core.validation.unseen import checkpoints_of, without_seen


def as_batch(episode: Episode, dataset: Dataset) -> Episodes:
    """The episode as a batch of one, on the dataset's rows."""
    if needs := episode.missing():
        raise UserError(f"The episode still needs {listing(needs)}.")
    check_size(len(episode.support), len(episode.queries))
    support = padded([dataset.rows(episode.members("support", name)) for name in episode.classes])
    queries = dataset.rows(episode.queries)
    way = {name: way for way, name in enumerate(episode.classes)}
    truth = np.array([[way.get(name, -1) for name in episode.queries.values()]])
    return Episodes(dataset.ids, episode.classes, np.arange(len(way))[None], support[None], queries[None], truth)


def present_part(episode: Episode, dataset: Dataset) -> tuple[Episode, tuple[Notice, ...]]:
    """The episode without the images that the data lacks, and notes on those and on classes that contradict labels."""
    missing = missing_ids(episode, dataset)
    if 2 * len(missing) > len(episode.classes_by_id):
        dataset.rows(missing)  # it belongs to other data: this raises the error that says so
    episode, notes = episode.without(missing), []
    if missing:
        text = f"These images of the episode are not in the data, and are left out: {listing(missing)}."
        notes.append(warning("episode-images-missing", text))
    for label in dataset.labels:
        if wrong := contradicted(episode, dataset, label):
            text = f"The episode gives these images another class than '{label}' does: {listing(wrong)}."
            notes.append(warning("episode-contradicts-labels", text))
    return episode, tuple(notes)


def contradicted(episode: Episode, dataset: Dataset, label: str) -> dict[str, str]:
    """Id -> label, where the episode mostly uses this labelling's classes and gives the image another."""
    classes = {id_: name for id_, name in episode.classes_by_id.items() if name}
    labels = dict(zip(classes, dataset.labels[label][dataset.rows(classes)], strict=True))
    wrong = {id_: name for id_, name in labels.items() if name and name != classes[id_]}
    agreeing = sum(name == classes[id_] for id_, name in labels.items())
    return wrong if agreeing > len(wrong) else {}


def episode_counts(embeddings: Embeddings, label: str, encoders: Collection[str] = ()) -> dict[str, int]:
    """Each class's size among the images that episodes are drawn from, to fit their shape to. It raises no error.

    `encoders` are the names of those that stand in for the embeddings' own.
    """
    dataset = embeddings.dataset
    with suppress(UserError):
        dataset = training_part(dataset, label)[0]
        loaded = [Features.of(dataset, name, embeddings.settings).encoder for name in filter(encoder_file, encoders)]
        dataset = without_seen(dataset, label, checkpoints_of(loaded if encoders else [embeddings.encoder]))
    return dataset.counts(label)


def episode_plan(
    embeddings: Embeddings, label: str, group: str | None, ignore: Collection[str], seed: int
) -> TrialPlan:
    """The plan for the task, from whose `tested_part` a comparison of these embeddings would draw its episodes."""
    training = training_part(embeddings.dataset, label)[0].labelled(label)
    embeddings = embeddings.take(embeddings.dataset.rows(training.ids))
    return plan_trial(embeddings, label, group=group, ignore=ignore, seed=seed)


def random_episode(plan: TrialPlan, ways: int, shots: int, queries: int, seed: int) -> Episode:
    """One episode, drawn as a comparison draws them."""

    def draw(count: int) -> Episode:
        return sample_episodes(plan, ways=ways, shots=shots, queries=count, episodes=1, seed=seed)[0]

    return with_dividing_queries(draw, queries)[0]


def unfit_queries(dataset: Dataset, plan: TrialPlan, episode: Episode) -> set[str]:
    """The labelled images that may not test this support: other shots of its objects, and those that the plan lacks."""
    fit = set(plan.ids) - other_shots(plan, episode.support)
    return dataset.classes_of(plan.label).keys() - fit


def fill_queries(
    dataset: Dataset, label: str | None, episode: Episode, each: int | None, seed: int, seen: Iterable[str] = ()
) -> Episode:
    """New queries from outside the support and `seen`: `each` for every class, or all. The present ones come last.

    For made-up classes, which `label` does not have, the queries keep their classes and unscored ones are added.
    """
    barred = {*episode.support, *seen}
    order = dataset.ids[np.random.default_rng(seed).permutation(len(dataset))].tolist()
    free = sorted((id_ for id_ in order if id_ not in barred), key=episode.queries.__contains__)
    truth = {id_: class_in(episode, dataset, label, id_) for id_ in free}
    queries = {id_: name for id_, name in episode.queries.items() if name and truth.get(id_, name) != name}
    for name in episode.classes:
        queries |= dict.fromkeys([id_ for id_ in free if truth[id_] == name and id_ not in queries][:each], name)
    if not any(truth.values()):
        unscored = [id_ for id_ in free if id_ not in queries]
        queries |= dict.fromkeys(unscored[: each and each * len(episode.classes)], "")
    return Episode(episode.classes, episode.support, queries)


def fresh_queries(dataset: Dataset, label: str | None, episode: Episode, seed: int, seen: Iterable[str]) -> Episode:
    """About as many queries as now, none of which is in the episode or in `seen`."""
    barred = {*seen, *episode.queries}
    each = max(len(episode.queries) // len(episode.classes), 1)
    fresh = fill_queries(dataset, label, episode, each, seed, barred)
    labelled = set(dataset.codes(label)[0]) if label else set()
    spent = [name for name in episode.classes if name in labelled and not fresh.members("query", name)]
    if spent or not fresh.queries:
        raise UserError(
            f"Every image of {listing(spent) or 'the data'} has been support or a query already, or may not test this "
            "support, so there are no fresh queries. Label more images, or clear the episode to start again."
        )
    return fresh
