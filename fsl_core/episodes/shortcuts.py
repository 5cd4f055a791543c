"""Quick ways to fill an episode that is being built."""

import numpy as np

from fsl_core.data.dataset import Dataset
from fsl_core.episodes.episode import Episode
from fsl_core.episodes.sampling import sample_episodes


def true_classes(dataset: Dataset, label: str | None, episode: Episode, ids: list[str]) -> dict[str, str]:
    """Each image's class under `label`, or the empty text where that is none of the episode's classes."""
    names = dataset.labels[label][dataset.rows(ids)] if label else [""] * len(ids)
    return {id_: name if name in episode.classes else "" for id_, name in zip(ids, names, strict=True)}


def random_episode(dataset: Dataset, label: str, ways: int, shots: int, queries: int, seed: int) -> Episode:
    return sample_episodes(dataset, label, ways=ways, shots=shots, queries=queries, episodes=1, seed=seed)[0]


def fill_queries(dataset: Dataset, label: str | None, episode: Episode, each: int | None, seed: int) -> Episode:
    """New queries from outside the support: `each` for every class, or all. Images that were queries come last.

    For made-up classes, which `label` does not have, the queries keep their classes and unscored ones are added.
    """
    order = dataset.ids[np.random.default_rng(seed).permutation(len(dataset))].tolist()
    free = sorted((id_ for id_ in order if id_ not in episode.support), key=episode.queries.__contains__)
    truth = true_classes(dataset, label, episode, free)
    queries = {id_: name for id_, name in episode.queries.items() if name and truth[id_] != name}
    for name in episode.classes:
        queries |= dict.fromkeys([id_ for id_ in free if truth[id_] == name and id_ not in queries][:each], name)
    if not any(truth.values()):
        queries |= dict.fromkeys(
            [id_ for id_ in free if id_ not in queries][: each and each * len(episode.classes)], ""
        )
    return Episode(episode.classes, episode.support, queries)
