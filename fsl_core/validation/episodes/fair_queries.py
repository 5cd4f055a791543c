"""Which queries of a hand-built episode may be scored."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np

from fsl_core.base.notices import Notice, Remedy, warning
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.encoders.networks.checkpoint import Checkpoint
from fsl_core.geometry.duplicates import components
from fsl_core.specs.episode import Episode, Episodes
from fsl_core.validation.balancing import ORDINARY, scored_across
from fsl_core.validation.confounds.confound import notices_of
from fsl_core.validation.episodes.sampling import UNGROUPED
from fsl_core.validation.plan import TrialPlan, plan_trial
from fsl_core.validation.unseen import seen_items

_EPISODE_TASK = "episode class"  # the labelling that holds an episode's own classes


def covering_plans(
    embeddings: Embeddings,
    episode: Episode,
    task_plan: TrialPlan | None,
    group: str | None,
    ignore: Collection[str],
    seed: int,
) -> list[TrialPlan]:
    """The task's plan and, if that lacks some of the episode's images with a class, a plan for those alone."""
    plans = [task_plan] if task_plan else []
    classes = {id_: name for id_, name in episode.classes_by_id.items() if name}
    if not any(episode.queries.values()) or (task_plan and classes.keys() <= set(task_plan.ids)):
        return plans
    part = embeddings.take(np.sort(embeddings.dataset.rows(classes)))
    part = replace(part, dataset=part.dataset.relabel({_EPISODE_TASK: classes}))
    return [*plans, plan_trial(part, _EPISODE_TASK, group=group, ignore=ignore, seed=seed)]


def with_fair_queries(
    episode: Episode, dataset: Dataset, networks: Iterable[Checkpoint], plans: Sequence[TrialPlan]
) -> tuple[Episode, tuple[Notice, ...]]:
    """The episode without the classes of the queries that may not be tested on, and notices that say so."""
    is_guess = _are_guesses(dataset, episode.queries)
    guesses_teach = _are_guesses(dataset, episode.support).any()
    is_seen = seen_items(dataset, networks, dataset.group)[dataset.rows(episode.queries)]
    repeats = {id_ for plan in plans for id_ in other_shots(plan, episode.support)}
    is_repeat = np.array([id_ in repeats for id_ in episode.queries], dtype=bool)
    reasons: list[tuple[str, np.ndarray, tuple[Remedy, ...]]] = [
        ("their classes are a model's guesses", is_guess, ()),
        ("the support holds a model's guesses, which may have been made from them", ~is_guess & guesses_teach, ()),
        ("a network saw them in training", is_seen, ()),
        ("they are other shots of the support's objects", is_repeat, (UNGROUPED,)),
    ]
    classes, notices = np.array(list(episode.queries.values()), dtype=object), []
    for reason, is_barred, remedies in reasons:
        if count := int((is_barred & (classes != "")).sum()):
            text = f"Of the queries, {count:,} are not scored, as {reason}."
            notices.append(warning("unscored-queries", text, *remedies))
            classes[is_barred] = ""
    episode = replace(episode, queries=dict(zip(episode.queries, classes, strict=True)))
    if plan := next((plan for plan in plans if plan.confounds and _follows(episode, plan)), None):
        episode, across = _scored_across(episode, plan)
        notices += [*notices_of(plan.confounds), *across]
    return episode, tuple(notices)


def other_shots(plan: TrialPlan, ids: Collection[str]) -> set[str]:
    """The plan's items that show an object of these `ids`, with those themselves."""
    is_given = np.array([id_ in ids for id_ in plan.ids], dtype=bool)
    return set(plan.ids[np.isin(plan.groups, plan.groups[is_given])])


def objects_of(ids: np.ndarray, plans: Sequence[TrialPlan]) -> np.ndarray:
    """A number [id] for the object that each of `ids` shows, by any of the plans."""
    place, pairs = {id_: number for number, id_ in enumerate(ids)}, []
    for plan in plans:
        first_of: dict[int, int] = {}
        for id_, group in zip(plan.ids, plan.groups.tolist(), strict=True):
            if id_ in place:
                pairs.append((first_of.setdefault(group, place[id_]), place[id_]))
    return components(len(ids), np.array(pairs, dtype=np.int64).reshape(-1, 2))


def _are_guesses(dataset: Dataset, classes: dict[str, str]) -> np.ndarray:
    """Whether [image] the class that `classes` gives each id is a model's guess in some labelling."""
    rows, is_guess = dataset.rows(classes), np.zeros(len(classes), dtype=bool)
    for column, labels in dataset.labels.items():
        is_guess |= dataset.guessed(column)[rows] & (labels[rows] == list(classes.values()))
    return is_guess


def _follows(episode: Episode, plan: TrialPlan) -> bool:
    """Whether the plan has all of the episode's scored queries, in the same classes."""
    labels = dict(zip(plan.ids, np.array(plan.classes)[plan.codes], strict=True))
    return all(labels.get(id_) == name for id_, name in episode.queries.items() if name)


def _scored_across(episode: Episode, plan: TrialPlan) -> tuple[Episode, tuple[Notice, ...]]:
    rows = np.flatnonzero([bool(episode.queries.get(id_)) for id_ in plan.ids])
    ways, no_support = np.arange(len(plan.classes))[None], np.empty((1, len(plan.classes), 0), dtype=np.int64)
    batch = Episodes(plan.ids, plan.classes, ways, no_support, rows[None], plan.codes[rows][None])
    scored, notices = scored_across(batch, plan)
    unscored = dict.fromkeys(plan.ids[rows[scored.truth[0] < 0]], "")
    if plan.tested_across and len(rows) and not notices:
        text = "No query is scored, as too few of them break the pattern of that confound."
        unscored = dict.fromkeys(plan.ids[rows], "")
        notices = (warning("unscored-queries", text, Remedy("Add queries that do"), ORDINARY),)
    return replace(episode, queries=episode.queries | unscored), notices
