"""Keep a session's choices on the same classes when those are renamed or merged, and when that is undone."""

from collections.abc import Sequence
from dataclasses import fields, replace

from msgspec.structs import astuple

from fsl_core.data.cells import clean
from fsl_core.specs.data import Rename
from fsl_core.specs.episode import Episode
from fsl_core.validation.episodes.built import BuiltEpisode
from fsl_core.workspace.episode_history import EpisodeHistory, Step
from fsl_core.workspace.session_state import ClassChoices, FollowedRename, Work


def follow_renames(work: Work, renames: Sequence[Rename], task: str | None) -> None:
    """Bring the choices up to the `renames` that are in force, whichever tab made or undid them."""
    while [followed.rename for followed in work.renames] != list(renames[: len(work.renames)]):
        undone = work.renames.pop()
        column, old, new, merges = astuple(undone.rename)
        _store(work, column, task, _restored(_choices(work, column, task), undone))
        if _has_episode(work, column, task):
            # After a merge, the steps no longer say which of the two classes an image had.
            work.episode.history = EpisodeHistory() if merges else _renamed_history(work.episode.history, new, old)
    for rename in renames[len(work.renames) :]:
        before = _choices(work, rename.column, task)
        work.renames.append(FollowedRename(rename, before))
        _store(work, rename.column, task, _renamed(before, rename.old, rename.new, rename.merges))
        if _has_episode(work, rename.column, task):
            work.episode.history = _renamed_history(work.episode.history, rename.old, rename.new)


def _has_episode(work: Work, column: str, task: str | None) -> bool:
    """Whether the episode's classes are those of this labelling."""
    follows = work.episode.built.follows
    return column in follows.values() if follows else column == task


def _renamed_history(history: EpisodeHistory, old: str, new: str) -> EpisodeHistory:
    def renamed(step: Step) -> Step:
        classes = tuple(dict.fromkeys(new if name == old else name for name in step.classes))
        inserted = [(place, one._replace(name=new) if one.name == old else one) for place, one in step.inserted]
        return Step(classes, step.removed, inserted)

    return EpisodeHistory(list(map(renamed, history.past)), list(map(renamed, history.undone)))


def _renamed(choices: ClassChoices, old: str, new: str, merges: bool = False) -> ClassChoices:
    """The choices under the new name. In a merge, the class that stays keeps its key, description and verdict."""

    def one(name: str) -> str:
        return new if name == old else name

    def each(names: Sequence[str]) -> list[str]:
        return list(dict.fromkeys(map(one, names)))

    episode, typed = choices.episode.episode, [clean(name) for name in choices.typed.split(",")]
    support, queries = ({id_: one(name) for id_, name in role.items()} for role in (episode.support, episode.queries))
    described = choices.descriptions
    return ClassChoices(
        episode=replace(choices.episode, episode=Episode(tuple(each(episode.classes)), support, queries)),
        episode_class=one(choices.episode_class),
        label_class=one(choices.label_class),
        goods=[name for name in choices.goods if name != old] if merges else each(choices.goods),
        descriptions={one(name): described.get(one(name), words) for name, words in described.items()},
        keys=choices.keys if new in choices.keys else each(choices.keys),
        on_map=each(choices.on_map),
        typed=", ".join(each(typed)) if old in typed else choices.typed,
    )


def _restored(now: ClassChoices, undone: FollowedRename) -> ClassChoices:
    """Each choice as it was before. One that has been changed since is kept, under the old name if that can be told."""
    rename, before = undone.rename, undone.before
    after = _renamed(before, rename.old, rename.new, rename.merges)
    untouched = [field.name for field in fields(now) if getattr(now, field.name) == getattr(after, field.name)]
    kept = now if rename.merges else _renamed(now, rename.new, rename.old)
    return replace(kept, **{name: getattr(before, name) for name in untouched})


def _choices(work: Work, column: str, task: str | None) -> ClassChoices:
    overview = work.overview
    goods = [overview.good, *(overview.also_good or ())] if overview.good and column == task else []
    return ClassChoices(
        episode=work.episode.built if _has_episode(work, column, task) else BuiltEpisode(),
        episode_class=work.episode.active.get(column, ""),
        label_class=work.label.active.get(column, ""),
        goods=goods,
        descriptions=dict(overview.descriptions.get(column, {})),
        keys=list(work.label.keys.get(column, ())),
        on_map=list(work.map.only.get(column, ())),
        typed=work.label.names.get(column, ""),
    )


def _store(work: Work, column: str, task: str | None, choices: ClassChoices) -> None:
    now = _choices(work, column, task)
    if choices.episode != now.episode:
        work.episode.built = choices.episode
    if choices.goods != now.goods:
        work.overview.good, work.overview.also_good = next(iter(choices.goods), None), choices.goods[1:]
    by_labelling: list[tuple[dict, object]] = [
        (work.episode.active, choices.episode_class),
        (work.label.active, choices.label_class),
        (work.overview.descriptions, choices.descriptions),
        (work.label.keys, choices.keys),
        (work.map.only, choices.on_map),
        (work.label.names, choices.typed),
    ]
    for stored, value in by_labelling:
        if value:
            stored[column] = value
