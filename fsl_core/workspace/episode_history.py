"""Undo and redo for a hand-built episode. A step holds only the images that differ, so a session stays small."""

from dataclasses import dataclass, field
from typing import NamedTuple

from fsl_core.specs.episode import Episode
from fsl_core.validation.episodes.built import BuiltEpisode

MOST_STEPS = 100
MOST_IMAGES = 20_000  # in all steps but the latest, as the session is written after every click


class Member(NamedTuple):
    """An image of an episode, with its class and the labelling that the class follows."""

    id: str
    is_support: bool
    name: str
    follows: str | None


@dataclass(frozen=True)
class Step:
    """The difference between two episodes."""

    classes: tuple[str, ...]
    removed: list[str]
    inserted: list[tuple[int, Member]]
    """Each with its position in the result."""

    @classmethod
    def between(cls, start: BuiltEpisode, end: BuiltEpisode) -> "Step":
        """The step that leads from `start` to `end`."""
        had, wanted = _members(start), _members(end)
        common = set(had) & set(wanted)
        removed = [member.id for member in had if member not in common]
        inserted = [(place, member) for place, member in enumerate(wanted) if member not in common]
        return cls(end.episode.classes, removed, inserted)

    def applied_to(self, start: BuiltEpisode) -> BuiltEpisode:
        """The episode that the step leads to."""
        removed = set(self.removed)
        members = [member for member in _members(start) if member.id not in removed]
        for place, member in self.inserted:
            members.insert(place, member)
        support = {member.id: member.name for member in members if member.is_support}
        queries = {member.id: member.name for member in members if not member.is_support}
        follows = {member.id: member.follows for member in members if member.follows}
        return BuiltEpisode(Episode(self.classes, support, queries), follows)


@dataclass
class EpisodeHistory:
    """The steps that lead back from the present episode, and those that lead forward again. The next is last."""

    past: list[Step] = field(default_factory=list)
    undone: list[Step] = field(default_factory=list)

    def record(self, before: BuiltEpisode, after: BuiltEpisode) -> None:
        """Remember a change, and forget the oldest ones beyond the limits."""
        earlier = self.past[1 - MOST_STEPS :]
        while sum(len(step.removed) + len(step.inserted) for step in earlier) > MOST_IMAGES:
            del earlier[0]
        self.past, self.undone = [*earlier, Step.between(after, before)], []

    def undo(self, present: BuiltEpisode) -> BuiltEpisode:
        """The episode before the last change, if there was one."""
        return _take_step(present, self.past, self.undone)

    def redo(self, present: BuiltEpisode) -> BuiltEpisode:
        """The episode after the last change that was undone, if there was one."""
        return _take_step(present, self.undone, self.past)


def _take_step(present: BuiltEpisode, source: list[Step], target: list[Step]) -> BuiltEpisode:
    if not source:
        return present
    reached = source.pop().applied_to(present)
    target.append(Step.between(reached, present))
    return reached


def _members(built: BuiltEpisode) -> list[Member]:
    episode, follows = built.episode, built.follows or {}
    return [Member(id_, id_ in episode.support, name, follows.get(id_)) for id_, name in episode.classes_by_id.items()]
