"""Draw a plan's episodes: at random, with balanced or Dirichlet queries, or as leave-one-out folds."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from fsl_core.base.errors import TooLittleData, UserError, counted, listing
from fsl_core.base.notices import Remedy
from fsl_core.specs.episode import Episodes, check_size, padded
from fsl_core.specs.request import NO_GROUP
from fsl_core.validation.plan import TrialPlan

T = TypeVar("T")
LEAVE_ONE_OUT = Remedy("Ask about every image once", {"leave_one_out": True})
UNGROUPED = Remedy("If they are different objects, keep nothing together", {"group": NO_GROUP})
_UNDIVIDED = "groups-do-not-divide"
_MOST_FOLDS = 50  # each fold is a fit on nearly all the images
_TRIES = 200  # to divide the groups for one episode: a division that is rarer than this is no fair sample


def distinct(sizes: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
    """For each size, `count` different numbers below it in random order (Floyd's algorithm, on all at once)."""
    drawn = np.empty((count, sizes.size), dtype=np.int32)
    for step in range(count):
        top = sizes.ravel() - count + step
        pick = (generator.random(sizes.size) * (top + 1)).astype(np.int32)
        drawn[step] = np.where((drawn[:step] == pick).any(0), top, pick)
    return generator.permuted(drawn.T, axis=1).reshape(*sizes.shape, count)


def eligible_classes(counts: dict[str, int], label: str, ways: int, shots: int, queries: int) -> np.ndarray:
    """The positions of the classes that are large enough, or an error with the settings that would work."""
    if ways < 2 or shots < 1 or queries < 1:
        raise UserError("An episode needs at least 2 ways, 1 shot and 1 query. Raise the setting that is lower.")
    sizes = np.array(list(counts.values()))
    eligible = np.flatnonzero(sizes >= shots + queries)
    if len(eligible) >= ways:
        return eligible
    if len(sizes) < 2:
        raise TooLittleData(
            f"'{label}' has fewer than two classes ({listing(counts) or 'none'}). Label images of another class, or "
            "choose another labelling."
        )
    fewer = min(ways, int((sizes >= 2).sum()))
    remedies = [Remedy(f"Use {len(eligible)} classes", {"ways": len(eligible)})] if len(eligible) >= 2 else []
    if fewer >= 2 and (size := int(np.sort(sizes)[-fewer])) < shots + queries:
        some = min(shots, size - 1)
        smaller = Remedy("Use smaller episodes", {"ways": fewer, "shots": some, "queries": size - some})
        remedies += [smaller, LEAVE_ONE_OUT]
    short = [f"{name} ({count})" for name, count in counts.items() if count < shots + queries]
    raise TooLittleData(
        f"A {ways}-way episode with {counted(shots, 'shot')} and {counted(queries, 'query', 'queries')} needs {ways} "
        f"classes of {shots + queries} images, and '{label}' has {len(eligible)}."
        + (f" Too short: {listing(short, 12)}." if short else "")
        + ("" if remedies else " Label a second image in two classes."),
        *remedies,
    )


def check_shape(counts: dict[str, int], label: str, ways: int, shots: int, queries: int, episodes: int) -> np.ndarray:
    """The eligible classes, once the request is known to be possible and within the limits."""
    if episodes < 1:
        raise UserError(f"{episodes} episodes cannot be drawn. Ask for at least 1.")
    eligible = eligible_classes(counts, label, ways, shots, queries)
    check_size(ways * shots, ways * queries, episodes)
    return eligible


def sample_episodes(
    plan: TrialPlan,
    *,
    ways: int,
    shots: int,
    queries: int,
    episodes: int,
    seed: int | list[int],
    tries: int = _TRIES,
) -> Episodes:
    """Random episodes on the plan's items. No group is on both sides of one."""
    names, members = plan.classes, plan.members
    eligible = check_shape(plan.counts, plan.label, ways, shots, queries, episodes)
    generator = np.random.default_rng(seed)
    divisible = eligible[plan.objects[eligible] > 1]
    if len(divisible) < ways:
        fewer = [Remedy(f"Use {len(divisible)} classes", {"ways": len(divisible)})] if len(divisible) > 1 else []
        raise TooLittleData(
            f"These classes lie within one group each, which cannot be both support and query: "
            f"{listing(names[code] for code in np.setdiff1d(eligible, divisible))}. Add other objects, or group by "
            "something finer.",
            *fewer,
            UNGROUPED,
        )
    if plan.grouped:
        drawn = [_grouped(plan, divisible, ways, shots, queries, generator, tries) for _ in range(episodes)]
        classes, rows = (np.stack(part) for part in zip(*drawn, strict=True))
    else:
        classes = eligible[distinct(np.full(episodes, len(eligible)), ways, generator)]
        starts = np.cumsum(plan.sizes) - plan.sizes
        places = starts[classes][..., None] + distinct(plan.sizes[classes], shots + queries, generator)
        rows = np.concatenate(members)[places]
        for episode in range(episodes) if plan.has_repeats else ():
            groups = plan.groups[rows[episode]]
            if not set(groups[:, :shots].flat).isdisjoint(groups[:, shots:].flat):
                classes[episode], rows[episode] = _grouped(plan, divisible, ways, shots, queries, generator, tries)
    truth = np.broadcast_to(np.arange(ways).repeat(queries), (episodes, ways * queries))
    return Episodes(plan.ids, names, classes, rows[..., :shots], rows[..., shots:].reshape(episodes, -1), truth)


def _grouped(
    plan: TrialPlan,
    eligible: np.ndarray,
    ways: int,
    shots: int,
    queries: int,
    generator: np.random.Generator,
    tries: int,
) -> tuple[np.ndarray, np.ndarray]:
    """One episode: a random half of the groups gives the support, mended where that leaves a class short."""
    for _ in range(tries):
        classes = generator.choice(eligible, ways, replace=False)
        pools = [plan.members[code] for code in classes]
        present, local = np.unique(plan.groups[np.concatenate(pools)], return_inverse=True)
        local_groups = np.split(local, np.cumsum([len(pool) for pool in pools[:-1]]))
        supports = generator.permutation(len(present)) < (len(present) + generator.integers(2)) // 2
        for groups in local_groups:
            for side, need in ((True, shots), (False, queries)):
                while (supports[groups] == side).sum() < need:
                    supports[generator.choice(groups[supports[groups] != side])] = side
        sides = [
            (pool[supports[groups]], pool[~supports[groups]]) for pool, groups in zip(pools, local_groups, strict=True)
        ]
        if all(len(first) >= shots and len(second) >= queries for first, second in sides):
            rows = [
                [*generator.choice(a, shots, replace=False), *generator.choice(b, queries, replace=False)]
                for a, b in sides
            ]
            return classes, np.array(rows)
    raise TooLittleData(
        f"The groups cannot be divided so that each of {ways} classes has {shots} support and {queries} query images. "
        "Use fewer shots or queries, or a finer grouping.",
        *([Remedy("Use fewer shots", {"shots": shots // 2})] if shots > 1 else []),
        LEAVE_ONE_OUT,
        UNGROUPED,
        code=_UNDIVIDED,
    )


def with_dividing_queries(draw: Callable[[int], T], queries: int) -> tuple[T, int]:
    """What `draw` gives for so many `queries`, halved until whole groups can supply them, and that number.

    The number of queries does not change what an accuracy means, as the ways and shots do.
    """
    while True:
        try:
            return draw(queries), queries
        except UserError as error:
            if error.notice.code != _UNDIVIDED or queries == 1:
                raise
            queries //= 2


def leave_one_out(plan: TrialPlan, seed: int) -> Episodes:
    """Every image is a query once. A fold holds out one image of each class, or one group; at most 50 folds."""
    names, codes, members = plan.classes, plan.codes, plan.members
    eligible_classes(plan.counts, plan.label, 2, 1, 1)
    check_size(len(plan))
    generator = np.random.default_rng(seed)
    by_group = plan.grouped or plan.has_repeats
    if by_group:
        fold_of = generator.permutation(plan.groups.max() + 1)[plan.groups] % _MOST_FOLDS
    else:
        fold_of = np.empty(len(plan), dtype=np.int64)
        for rows in members:
            fold_of[generator.permutation(rows)] = np.arange(len(rows)) % _MOST_FOLDS
    support, queries = [], []
    for fold in np.unique(fold_of):
        out = [fold_of[rows] == fold for rows in members]
        if not by_group:
            out = [held & ~held.all() for held in out]  # a class of one image stays in the support
        if not any(held.all() for held in out):
            support.append(padded([rows[~held] for rows, held in zip(members, out, strict=True)], plan.sizes.max()))
            queries.append(np.concatenate([rows[held] for rows, held in zip(members, out, strict=True)]))
    if not support:
        raise TooLittleData("Leaving out any group leaves a class without images. Group by something finer.", UNGROUPED)
    asked = padded(queries)
    classes = np.tile(np.arange(len(names)), (len(support), 1))
    return Episodes(plan.ids, names, classes, np.stack(support), asked, np.where(asked >= 0, codes[asked], -1))


def fitting_shape(
    counts: dict[str, int], ways: int | None, shots: int | None, queries: int | None
) -> tuple[int, int, int]:
    """Fill in the settings that were left out: 5-way 5-shot 15-query (10 shots at 2 ways), or what the data allows."""
    sizes = sorted((count for count in counts.values() if count > 1), reverse=True) or [2]
    ways = max(min(5, len(sizes)), 2) if ways is None else ways
    size = sizes[min(max(ways, 1), len(sizes)) - 1]
    if shots is None:
        shots = 10 if ways == 2 and size >= 25 else max(min(5, size - queries if queries else size // 2), 1)
    return ways, shots, max(min(15, size - shots), 1) if queries is None else queries


def with_dirichlet_queries(
    episodes: Episodes, plan: TrialPlan, concentration: float, seed: int
) -> tuple[Episodes, int]:
    """The same classes and supports, and as many queries in all, of which each class has a random share.

    No query is in a group of the support. A class that runs out of images gives what it has, and the others make up
    the rest in proportion; the number of such episodes is returned too. After Veilleux et al. (2021),
    https://arxiv.org/abs/2204.11181.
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
    return replace(episodes, queries=np.stack(queries), truth=np.stack(truth)), capped


def apportioned(shares: np.ndarray, total: int, room: np.ndarray) -> np.ndarray:
    """Whole counts [way] that sum to `total`, within `room` [way], and near `shares` [way]: Sainte-Laguë's rule."""
    room = np.minimum(room, total)
    claimants = np.arange(len(shares)).repeat(room)
    held_before = np.concatenate([np.arange(count) for count in room])
    strongest = np.argsort(-shares[claimants] / (held_before + 0.5), kind="stable")[:total]
    return np.bincount(claimants[strongest], minlength=len(shares))
