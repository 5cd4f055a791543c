"""Quick ways to fill an episode that is being built."""

from collections.abc import Iterable

import numpy as np

from fsl_core.base.errors import UserError, listing
from fsl_core.data.dataset import Dataset
from fsl_core.specs.episode import Episode
from fsl_core.validation.episodes.sampling import sample_episodes
from fsl_core.validation.plan import TrialPlan


def true_classes(dataset: Dataset, label: str | None, episode: Episode, ids: list[str]) -> dict[str, str]:
    """Each image's class under `label`, or the empty text where that is none of the episode's classes."""
    names = dataset.labels[label][dataset.rows(ids)] if label else [""] * len(ids)
    return {id_: name if name in episode.classes else "" for id_, name in zip(ids, names, strict=True)}


def random_episode(dataset: Dataset, label: str, ways: int, shots: int, queries: int, seed: int) -> Episode:
    """One episode, drawn as a comparison draws them."""
    plan = TrialPlan.of_labels(dataset, label)
    return sample_episodes(plan, ways=ways, shots=shots, queries=queries, episodes=1, seed=seed)[0]


def fill_queries(
    dataset: Dataset, label: str | None, episode: Episode, each: int | None, seed: int, seen: Iterable[str] = ()
) -> Episode:
    """New queries from outside the support and `seen`: `each` for every class, or all. The present ones come last.

    For made-up classes, which `label` does not have, the queries keep their classes and unscored ones are added.
    """
    barred = {*episode.support, *seen}
    order = dataset.ids[np.random.default_rng(seed).permutation(len(dataset))].tolist()
    free = sorted((id_ for id_ in order if id_ not in barred), key=episode.queries.__contains__)
    truth = true_classes(dataset, label, episode, free)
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
            f"Every image of {listing(spent) or 'the data'} has been support or a query already, so there are no fresh "
            "queries. Label more images, or clear the episode to start again."
        )
    return fresh
