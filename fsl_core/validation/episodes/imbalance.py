"""Queries in Dirichlet proportions, as in Veilleux et al. (2021), https://arxiv.org/abs/2204.11181."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fsl_core.specs.episode import Episodes
from fsl_core.validation.plan import TrialPlan


class Imbalanced(NamedTuple):
    """Episodes whose classes may have unequal numbers of queries."""

    episodes: Episodes
    capped: int
    """In how many of them a class had too few images for its share."""


def with_dirichlet_queries(episodes: Episodes, plan: TrialPlan, concentration: float, seed: int) -> Imbalanced:
    """The same classes and supports, and as many queries in all, of which each class has a random share.

    No query is in a group of the support. A class that runs out of images gives what it has, and the others make up
    the rest in proportion.
    """
    generator = np.random.default_rng([seed, 1])  # apart from the stream that drew the episodes
    members, groups = plan.members, plan.groups
    ways, total = episodes.classes.shape[1], episodes.queries.shape[1]
    queries, truth, capped = [], [], 0
    for classes, support in zip(episodes.classes, episodes.support, strict=True):
        taken = np.zeros(groups.max() + 1, dtype=bool)
        taken[groups[support]] = True
        free = [members[code][~taken[groups[members[code]]]] for code in classes]
        room = np.array([len(rows) for rows in free])
        shares = generator.dirichlet(np.full(ways, concentration))
        counts = apportioned(shares, total, room)
        capped += bool((np.round(shares * total) > room).any())
        chosen = [generator.choice(rows, count, replace=False) for rows, count in zip(free, counts, strict=True)]
        queries.append(np.concatenate(chosen))
        truth.append(np.arange(ways).repeat(counts))
    return Imbalanced(replace(episodes, queries=np.stack(queries), truth=np.stack(truth)), capped)


def apportioned(shares: np.ndarray, total: int, room: np.ndarray) -> np.ndarray:
    """Whole counts [way] that sum to `total`, within `room` [way], and near `shares` [way]: Sainte-Laguë's rule."""
    room = np.minimum(room, total)
    claimants = np.arange(len(shares)).repeat(room)
    held_before = np.concatenate([np.arange(count) for count in room])
    strongest = np.argsort(-shares[claimants] / (held_before + 0.5), kind="stable")[:total]
    return np.bincount(claimants[strongest], minlength=len(shares))
