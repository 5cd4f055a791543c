"""Labels that the user assigned or mended, kept apart from their own files."""

import json
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import jiter
import msgspec
import pandas as pd
from filelock import FileLock

from fsl_core.base.errors import LaterVersion, UserError
from fsl_core.base.formats import Format
from fsl_core.base.schema import Json
from fsl_core.base.settings import Settings
from fsl_core.base.storage import write_bytes
from fsl_core.classifier.suggest import Guess
from fsl_core.data.cells import clean
from fsl_core.data.dataset import MODEL, PERSON, Dataset, source_column
from fsl_core.data.label_sources import sources_of
from fsl_core.specs.data import Labels, Rename
from fsl_core.workspace.identities import labels_path


@dataclass
class Change:
    """One step of Undo: classes given to some images in one labelling, or a new name for a class."""

    column: str
    classes: dict[str, str]
    """Id -> class. The empty class takes a label away."""
    digests: dict[str, str] = field(default_factory=dict)
    """Id -> the image's content then, by which it is found if it is renamed."""
    twins: list[str] = field(default_factory=list)
    """The ids that had one of those contents already, and so are no new name of an image."""
    author: str = ""
    """The tab that made it. Version 1 names none, and any tab may undo its changes."""
    predicted: bool = False
    """Whether these are a model's guesses that were accepted."""
    undone: bool = False
    rename: Rename | None = None
    """It holds for whichever images have the class at this point, so also for files that are added to its folder."""


@dataclass
class LabelHistory:
    data: str = ""
    notice: str = ""
    """A message about damage to the file, until the user dismisses it."""
    changes: list[Change] = field(default_factory=list)


def _from_version_1(body: Json) -> Json:
    """Version 1 counts how many of the last changes are undone, and today each change says so itself."""
    in_force = len(body["changes"]) - body.get("undone", 0)
    return body | {"changes": [change | {"undone": n >= in_force} for n, change in enumerate(body["changes"])]}


LABELS = Format("labels", LabelHistory, {1: _from_version_1})


def read_labels(path: Path) -> LabelHistory:
    """Load the file. A damaged one is kept aside, and replaced by what can be read. The caller holds its lock."""
    if not path.exists():
        return LabelHistory()
    content = path.read_bytes()
    try:
        return LABELS.loads(content, path)
    except LaterVersion:
        raise
    except UserError:
        aside = path.with_suffix(f".damaged-{time.time_ns()}")
        write_bytes(aside, content)
    changes = _readable_changes(content)
    count = len({(change.column, id_) for change in changes for id_ in change.classes})
    notice = (
        f"The file of your labels was damaged. Labels recovered from it: {count:,}. The latest ones may be missing, "
        f"so check them. The damaged file is kept at {aside}."
    )
    LABELS.save(path, recovered := LabelHistory(notice=notice, changes=changes))
    return recovered


def _readable_changes(content: bytes) -> list[Change]:
    """The changes that come before the damage. The files are ASCII, so a character is a byte."""
    text = content.decode("ascii", errors="replace")
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        text = text[: error.pos]
    changes = []
    with suppress(ValueError, TypeError, AttributeError):
        for change in jiter.from_json(text.encode(), partial_mode=True).get("changes", ()):
            with suppress(msgspec.ValidationError):
                changes.append(msgspec.convert(change, Change))
    return changes


@dataclass(frozen=True)
class EditsNow:
    """The changes in force, on the data as it is now."""

    labels: Labels
    """With the sources of each labelling that has had guesses."""
    on_changed_images: tuple[str, ...]
    """Ids whose file has other content than when it was labelled."""
    can_undo: bool
    can_redo: bool
    notice: str
    renames: tuple[Rename, ...]


class LabelEdits:
    """One tab's access to a data set's label changes. All tabs share them, and each undoes only its own."""

    def __init__(self, dataset: Dataset, key: str, author: str, settings: Settings, column: str | None = None) -> None:
        """`key` is that of the data's DatasetIdentity. With `column`, Undo keeps to that labelling."""
        self._whole, self._author, self._settings, self._column = dataset.whole, author, settings, column
        self._path = labels_path(key, settings)

    def now(self) -> EditsNow:
        """Apply the changes in order. A person's label replaces any other, and a guess only another guess."""
        with self._locked():
            file = read_labels(self._path)
        labels: Labels = {}
        changed: dict[tuple[str, str], bool] = {}
        sources: Labels = defaultdict(dict)
        with_guesses = {column for column in self._whole.labels if source_column(column) in self._whole.labels}
        in_force = [change for change in file.changes if not change.undone]
        for change in in_force:
            classes = labels.setdefault(change.column, {})
            if change.rename:
                renamed = self._renamed(classes, change.rename)
                for id_ in renamed.keys() - classes.keys():
                    if self._source_as_read(change.column, id_) == MODEL:
                        sources[change.column][id_] = MODEL
                classes |= renamed
            for id_, name, same_image in self._on_present_items(change):
                source = sources[change.column].get(id_, self._source_as_read(change.column, id_))
                if not change.predicted or source in ("", MODEL):
                    classes[id_] = name
                    changed[change.column, id_] = not same_image
                    sources[change.column][id_] = (MODEL if change.predicted else PERSON) if name else ""
                    if change.predicted:
                        with_guesses.add(change.column)
        labels = {column: _by_first_use(classes, column, in_force) for column, classes in labels.items()}
        for column in sorted(filter(sources.get, with_guesses)):
            labels[source_column(column)] = sources[column]
        on_changed = tuple(dict.fromkeys(id_ for (_, id_), differs in changed.items() if differs))
        renames = tuple(change.rename for change in in_force if change.rename)
        return EditsNow(labels, on_changed, bool(self._to_undo(file)), bool(self._to_redo(file)), file.notice, renames)

    def labelled_data(self) -> Dataset:
        """All of the data, with the changes that are in force."""
        return self._whole.relabel(self.now().labels)

    def assign(self, column: str, classes: Mapping[str, str]) -> None:
        """Record a person's labels, by id. The empty class takes an image's label away."""
        self._add(Change(column, dict(classes)))

    def accept(self, column: str, classes: Mapping[str, str]) -> None:
        """Record a model's guesses, for those of the images that have no label, or another guess."""
        if news := revisions(self.labelled_data(), column, classes):
            self._add(Change(column, news, predicted=True))

    def confirm(self, column: str, classes: Mapping[str, str]) -> None:
        """Make these guesses a person's labels, unless they have been changed since they were shown."""
        dataset = self.labelled_data()
        guessed = dataset.guessed(column)
        guesses = zip(dataset.ids[guessed], dataset.labels[column][guessed], strict=True) if guessed.any() else ()
        if confirmed := {id_: name for id_, name in guesses if classes.get(id_) == name}:
            self.assign(column, confirmed)

    def rename(self, column: str, old: str, new: str) -> None:
        """Give a class another name, or merge it into the class that has this name. Each label keeps its source."""
        if not (new := clean(new)):
            raise UserError("A class needs a name. Type one.")
        dataset = self._whole.edited(self.now().labels)
        classes = dataset.counts(column) if column in dataset.labels else {}
        if old in classes and (new := dataset.spelt(column, new)) != old:
            self._add(Change(column, {}, rename=Rename(column, old, new, merges=new in classes)))

    def undo(self) -> None:
        """Take back this tab's last change."""
        with self._editing() as file:
            if change := self._to_undo(file):
                change.undone, change.author = True, self._author

    def redo(self) -> None:
        """Restore this tab's last undone change."""
        with self._editing() as file:
            if change := self._to_redo(file):
                change.undone = False

    def adoptable(self, key: str) -> Labels:
        """Another data set's labels, for the file names that it shares with this one."""
        labels = LabelEdits(self._whole, key, self._author, self._settings).now().labels
        return {column: classes for column, classes in labels.items() if classes}

    def adopt(self, key: str) -> None:
        """Take over, by their file names, the labels of other images that were at this path."""
        labels = self.adoptable(key)
        for column in (column for column in labels if column not in map(source_column, labels)):
            sources = labels.get(source_column(column), {})
            if by_people := {id_: name for id_, name in labels[column].items() if sources.get(id_) != MODEL}:
                self.assign(column, by_people)
            self.accept(column, {id_: name for id_, name in labels[column].items() if id_ not in by_people})

    def dismiss_notice(self) -> None:
        """Clear the message about damage to the file."""
        with self._editing() as file:
            file.notice = ""

    def confirm_changed_images(self) -> None:
        """Record that the labels of the images that have changed still hold."""
        with self._editing() as file:
            for change in file.changes:
                stale = [id_ for id_, _, same_image in self._on_present_items(change) if not same_image]
                change.digests |= self._digests(stale)

    def _add(self, change: Change) -> None:
        digests = self._digests(change.classes)
        alike = (self._ids_by_digest.get(digest, ()) for digest in digests.values())
        twins = sorted({id_ for ids in alike if len(ids) > 1 for id_ in ids})
        change = replace(change, digests=digests, twins=twins, author=self._author)
        with self._editing() as file:
            kept = [old for old in file.changes if not (old.undone and old.author == self._author)]
            # A double click is one change, which one Undo takes back.
            file.changes = kept if kept and kept[-1] == change else [*kept, change]

    def _renamed(self, classes: dict[str, str], rename: Rename) -> dict[str, str]:
        """The labels that a rename changes, after the edits `classes`."""
        column = rename.column
        before = self._whole.edited({column: classes}).classes_of(column)
        # Edits in two new names set a labelling from file names aside, which would take its other classes along.
        restates_all = column in self._whole.origins and self._whole.origins[column].guessed
        return (before if restates_all else {}) | {id_: rename.new for id_ in before if before[id_] == rename.old}

    def _to_undo(self, file: LabelHistory) -> Change | None:
        changes = (change for change in reversed(file.changes) if self._column in (None, change.column))
        return next((c for c in changes if not c.undone and c.author in (self._author, "")), None)

    def _to_redo(self, file: LabelHistory) -> Change | None:
        return next((c for c in file.changes if c.undone and c.author in (self._author, "")), None)

    def _digests(self, ids: Iterable[str]) -> dict[str, str]:
        whole = self._whole
        return {id_: whole.items.contents[whole.row_of[id_]] for id_ in ids if id_ in whole.row_of}

    def _as_read(self, column: str, id_: str) -> str:
        known = column in self._whole.labels and id_ in self._whole.row_of
        return self._whole.labels[column][self._whole.row_of[id_]] if known else ""

    def _source_as_read(self, column: str, id_: str) -> str:
        if not self._as_read(column, id_):
            return ""
        return MODEL if self._as_read(source_column(column), id_) == MODEL else PERSON

    def _on_present_items(self, change: Change) -> Iterator[tuple[str, str, bool]]:
        """Id, class, and whether it is the image that was labelled. A label follows its image to another name."""
        present, twins = self._digests(change.classes), set(change.twins)
        for id_, name in change.classes.items():
            then = change.digests.get(id_)
            elsewhere = self._ids_by_digest.get(then, ()) if then and then != present.get(id_) else ()
            if new_names := [other for other in elsewhere if other not in twins]:
                yield from ((other, name, True) for other in new_names)
            elif id_ in self._whole.row_of:
                yield id_, name, then in (None, present.get(id_))

    @cached_property
    def _ids_by_digest(self) -> dict[str, list[str]]:
        """The ids that have each content. Empty for stored vectors, whose checksums are too short to be unique."""
        if not self._whole.has_images:
            return {}
        ids = defaultdict(list)
        for id_, digest in zip(self._whole.ids, self._whole.items.contents, strict=True):
            ids[digest].append(id_)
        return dict(ids)

    def _locked(self) -> FileLock:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(f"{self._path}.lock")

    @contextmanager
    def _editing(self) -> Iterator[LabelHistory]:
        with self._locked():
            file = read_labels(self._path)
            yield file
            LABELS.save(self._path, replace(file, data=self._whole.spec.data))


def _by_first_use(classes: dict[str, str], column: str, changes: Iterable[Change]) -> dict[str, str]:
    """The labels, sorted by when their class was first given. That sets its colour, so no correction may change it."""
    places: dict[str, int] = {}
    for change in (change for change in changes if change.column == column):
        for name in dict.fromkeys(change.classes.values()):
            places.setdefault(name, len(places))
        if change.rename:
            places.setdefault(change.rename.new, places.get(change.rename.old, len(places)))
    return dict(sorted(classes.items(), key=lambda label: places.get(label[1], -1)))


def revisions(dataset: Dataset, column: str, guesses: Mapping[str, str]) -> dict[str, str]:
    """Those of the new guesses, by id, that fill a gap or differ from an earlier guess."""
    labelled = dataset.classes_of(column) if column in dataset.labels else {}
    guessed = set(dataset.ids[dataset.guessed(column)])
    return {
        id_: name for id_, name in guesses.items() if id_ not in labelled or (id_ in guessed and labelled[id_] != name)
    }


def label_table(dataset: Dataset, guesses: Mapping[str, Guess] | None = None) -> pd.DataFrame:
    """A table that opens again as a label file, with its sources. `guesses` that are not accepted get other columns."""
    taken = {column.casefold() for column in dataset.labels}

    def unused(*names: str) -> str:
        candidates = (f"{name}{'_' * count}" for count in range(len(taken) + 1) for name in names)
        return next(name for name in candidates if name not in taken)

    table = pd.DataFrame({unused("file_name", "image_path"): dataset.ids, **dataset.labels})
    for column in dataset.labels:
        if source_column(column) in dataset.labels:
            table[source_column(column)] = sources_of(dataset, column)
    if guesses:
        rows = [guesses.get(id_, ("", "")) for id_ in dataset.ids]
        table[unused("model_prediction")], table[unused("model_confidence")] = zip(*rows, strict=True)
    return table
