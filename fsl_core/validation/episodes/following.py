"""Keep an episode true to the data: its images follow their labels, and missing ones are left out."""

from dataclasses import dataclass, field

from fsl_core.base.errors import listing
from fsl_core.data.dataset import Dataset
from fsl_core.specs.episode import Episode


@dataclass(frozen=True)
class BuiltEpisode:
    """An episode as it was clicked together."""

    episode: Episode = field(default_factory=Episode)
    follows: dict[str, str] | None = None
    """Id -> labelling, for each image that joined under its own label. A version 1 session does not say."""

    def edited(self, episode: Episode, dataset: Dataset, label: str | None) -> "BuiltEpisode":
        """After a change to `episode`. An image whose class was set to its label under `label` follows that."""
        before, shown = self.episode.classes_by_id, self.now(dataset).classes_by_id
        follows = {}
        for id_, name in episode.classes_by_id.items():
            if id_ in (self.follows or {}) and name in (before.get(id_), shown.get(id_)):
                follows[id_] = (self.follows or {})[id_]
            elif label and id_ in dataset.row_of and name == _class_in(episode, dataset, label, id_):
                follows[id_] = label
        return BuiltEpisode(episode, follows)

    def now(self, dataset: Dataset) -> Episode:
        """On the data as it is. An image relabelled to no class of the episode is no support, and an unscored query."""
        episode = self.episode.without(missing_ids(self.episode, dataset))
        classes = episode.classes_by_id
        for id_, label in (self.follows or {}).items():
            if id_ in classes and label in dataset.labels:
                classes[id_] = _class_in(episode, dataset, label, id_)
        support = {id_: classes[id_] for id_ in episode.support if classes[id_]}
        return Episode(episode.classes, support, {id_: classes[id_] for id_ in episode.queries})


def missing_ids(episode: Episode, dataset: Dataset) -> list[str]:
    """The episode's images that the data lacks."""
    return [id_ for id_ in episode.classes_by_id if id_ not in dataset.row_of]


def present_part(episode: Episode, dataset: Dataset) -> tuple[Episode, tuple[str, ...]]:
    """The episode without the images that the data lacks, and notes on those and on classes that contradict labels."""
    missing = missing_ids(episode, dataset)
    if 2 * len(missing) > len(episode.classes_by_id):
        dataset.rows(missing)  # it belongs to other data: this raises the error that says so
    episode, notes = episode.without(missing), []
    if missing:
        notes.append(f"Warning: these images of the episode are not in the data, and are left out: {listing(missing)}.")
    for label in dataset.labels:
        if wrong := contradicted(episode, dataset, label):
            notes.append(
                f"Warning: the episode gives these images another class than '{label}' does: {listing(wrong)}."
            )
    return episode, tuple(notes)


def contradicted(episode: Episode, dataset: Dataset, label: str) -> dict[str, str]:
    """Id -> label, where the episode mostly uses this labelling's classes and gives the image another."""
    classes = {id_: name for id_, name in episode.classes_by_id.items() if name}
    labels = dict(zip(classes, dataset.labels[label][dataset.rows(classes)], strict=True))
    wrong = {id_: own for id_, own in labels.items() if own and own != classes[id_]}
    agreeing = sum(own == classes[id_] for id_, own in labels.items())
    return wrong if agreeing > len(wrong) else {}


def _class_in(episode: Episode, dataset: Dataset, label: str, id_: str) -> str:
    name = dataset.labels[label][dataset.row_of[id_]]
    return name if name in episode.classes else ""
