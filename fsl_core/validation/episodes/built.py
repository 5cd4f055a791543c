"""An episode that a user has built by hand, kept true to the data: its images follow their labels."""

from dataclasses import dataclass, field

from fsl_core.data.dataset import Dataset
from fsl_core.specs.episode import Episode


@dataclass(frozen=True)
class BuiltEpisode:
    """An episode as it was clicked together."""

    episode: Episode = field(default_factory=Episode)
    follows: dict[str, str] | None = None
    """Id -> labelling, for each image that joined under its own label. A version 1 session does not say."""

    def edited(self, episode: Episode, dataset: Dataset, label: str | None) -> "BuiltEpisode":
        """The state after a change to `episode`. An image whose class was set to its label in `label` follows that."""
        before, shown = self.episode.classes_by_id, self.now(dataset).classes_by_id
        follows = {}
        for id_, name in episode.classes_by_id.items():
            if id_ in (self.follows or {}) and name in (before.get(id_), shown.get(id_)):
                follows[id_] = (self.follows or {})[id_]
            elif label and id_ in dataset.row_of and name == class_in(episode, dataset, label, id_):
                follows[id_] = label
        return BuiltEpisode(episode, follows)

    def now(self, dataset: Dataset) -> Episode:
        """The episode under today's labels. An image relabelled to none of its classes is no support, nor scored."""
        episode = self.episode.without(missing_ids(self.episode, dataset))
        classes = episode.classes_by_id
        for id_, label in (self.follows or {}).items():
            if id_ in classes and label in dataset.labels:
                classes[id_] = class_in(episode, dataset, label, id_)
        support = {id_: classes[id_] for id_ in episode.support if classes[id_]}
        return Episode(episode.classes, support, {id_: classes[id_] for id_ in episode.queries})


def missing_ids(episode: Episode, dataset: Dataset) -> list[str]:
    """The episode's images that the data lacks."""
    return [id_ for id_ in episode.classes_by_id if id_ not in dataset.row_of]


def class_in(episode: Episode, dataset: Dataset, label: str | None, id_: str) -> str:
    """The image's class under `label`, or the empty text where that is none of the episode's classes."""
    name = dataset.labels[label][dataset.row_of[id_]] if label else ""
    return name if name in episode.classes else ""
