"""Items with their labellings, and notices of how they were read."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import msgspec
import numpy as np

from fsl_core.base.errors import TooLittleData, UserError, listing
from fsl_core.base.notices import Notice, Remedy, warning
from fsl_core.base.storage import fingerprint
from fsl_core.data.cells import clean, without_point
from fsl_core.data.headings import are_parts, is_bookkeeping, names_circumstance, names_classes, words
from fsl_core.data.items import Images, Items, Vectors
from fsl_core.data.reading import PixelReading
from fsl_core.data.split_names import SPLITS
from fsl_core.specs.data import DataSpec, Labels, titled

SOURCES = FILE, PERSON, MODEL = "file", "person", "model"


def source_column(column: str) -> str:
    """The name of the labelling that says which of the SOURCES gave each label of `column`."""
    return f"{column}_source"


def with_reasons(skipped: Iterable[tuple[str, str]], most: int = 8) -> str:
    """Name the first few skipped files, each with its reason."""
    return listing((f"{id_} ({reason})" for id_, reason in skipped), most)


@dataclass(frozen=True)
class Unreadable:
    """An image, a box or a vector that was meant as an item, and cannot be used."""

    id: str
    reason: str
    row: int
    """How many of the whole data's items come before it."""
    classes: Mapping[str, str] = field(default_factory=dict)
    """Its class in each labelling for which that is known, with "" for none."""


class NothingReadable(UserError):
    """Not one item can be used. `dataset` has none, and says why."""

    def __init__(self, text: str, dataset: "Dataset") -> None:
        super().__init__(text)
        self.dataset = dataset


@dataclass(frozen=True)
class LabelOrigin:
    """Where a labelling came from."""

    text: str
    """It completes "classes from ..."."""
    from_tool: bool = False
    """Whether people made it in a labelling tool, which makes it a likelier task than the folders."""
    guessed: bool = False
    """Whether nothing but a likeness of the files' names says that these are classes."""


class Labelling(dict[str, str]):
    """Item id -> class, with the origin that a Dataset keeps when it is labelled with them."""

    def __init__(self, classes: Mapping[str, str], origin: LabelOrigin) -> None:
        super().__init__(classes)
        self.origin = origin


@dataclass(frozen=True, eq=False)
class Dataset:
    """Images or vectors, with labellings. Each is an array [item] of class names, and "" means unlabelled."""

    name: str
    items: Items
    labels: Mapping[str, np.ndarray] = field(default_factory=dict, repr=False)
    skipped: tuple[tuple[str, str], ...] = ()
    """Each file that could not be used, with the reason."""
    notices: tuple[Notice, ...] = ()
    """How the data was understood, and what is in doubt."""
    layout: str = "stored vectors"
    """How the files were arranged."""
    masks: Mapping[str, tuple[str, ...]] = field(default_factory=dict, repr=False)
    """An image's id -> the ids, in its source, of the files that are its masks."""
    origins: Mapping[str, LabelOrigin] = field(default_factory=dict, repr=False)
    """The origin of each labelling that was read from files."""
    group: str | None = None
    """The labelling whose groups stay on one side of an episode, unless another is asked for."""
    spec: DataSpec = field(default=DataSpec(""), repr=False)
    """The request that opens it again."""
    parent: "Dataset | None" = field(default=None, repr=False)
    unreadable: tuple[Unreadable, ...] = field(default=(), repr=False)
    """Those of `skipped` that were meant as items, and that no filter rules out. Each is owed an answer."""
    answered: Mapping[str, frozenset[str]] = field(default_factory=dict, repr=False)
    """For each labelling that began as a model's predictions, the ids that the model was asked about."""
    _coded: dict[str, tuple[tuple[str, ...], np.ndarray]] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def empty(cls, name: str = "") -> "Dataset":
        """A dataset without items, for work that reads none."""
        return cls(name, Vectors(np.empty(0, dtype=object), np.empty((0, 0))))

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        parts = [f"{len(self):,} {'images' if self.has_images else 'vectors'}"]
        if self.labels:
            parts.append(f"classes: {listing((f'{name} ({len(self.counts(name)):,})' for name in self.labels), 5)}")
        if self.skipped:
            parts.append(f"{len(self.skipped):,} skipped")
        if self.warnings:
            parts.append("with warnings in summary()")
        return f"<Data {self.title}: {'; '.join(parts)}>"

    @property
    def ids(self) -> np.ndarray:
        """Each item's id [item]."""
        return self.items.ids

    @property
    def warnings(self) -> tuple[Notice, ...]:
        """The notices that limit a result."""
        return tuple(notice for notice in self.notices if notice.severity != "info")

    @property
    def has_images(self) -> bool:
        """Whether the items have pixels, and are not vectors."""
        return isinstance(self.items, Images)

    @property
    def images(self) -> Images:
        """The items, for work that needs their pixels."""
        if not isinstance(self.items, Images):
            raise UserError(f"{self.name} holds vectors, not images. Open the images themselves.")
        return self.items

    @property
    def whole(self) -> "Dataset":
        """The dataset as it was read, before it was cut or edited."""
        return self if self.parent is None else self.parent

    @property
    def title(self) -> str:
        """The name, with whatever narrows the data."""
        return titled(self.name, self.spec.narrowing)

    @cached_property
    def row_of(self) -> dict[str, int]:
        """Each id's row."""
        return {id_: row for row, id_ in enumerate(self.ids.tolist())}

    @cached_property
    def labels_identity(self) -> str:
        """A digest that changes with any item's class in any labelling."""
        coded = {column: self.codes(column) for column in self.labels}
        return fingerprint({column: (names, codes.tobytes().hex()) for column, (names, codes) in coded.items()})

    def rows(self, ids: Iterable[str]) -> np.ndarray:
        """The rows of these ids, all of which must be here."""
        ids = list(ids)
        if missing := [id_ for id_ in ids if id_ not in self.row_of]:
            raise UserError(f"{self.name} has no image {listing(missing)}. Open the data that these ids came from.")
        return np.array([self.row_of[id_] for id_ in ids], dtype=np.int64)

    def column(self, name: str | None) -> str:
        """The labelling that `name` means, in any letter case; without a name, the likeliest task."""
        if not self.labels:
            remedy = Remedy("Put the images in class folders, or give a label file", {"table": None})
            raise TooLittleData(f"{self.name} has no labels.", remedy, code="no-labels")
        if name is None:
            return min(self.labels, key=self._unlikeliness)
        if not isinstance(name, Hashable):
            raise UserError(f"A labelling is given by its name, one of: {listing(self.labels, 20)}.")
        if name in self.labels:
            return name
        for column in self.labels:
            if column.casefold() == clean(name).casefold():
                return column
        raise UserError(f"{self.name} has no labelling '{name}'. Choose one of: {listing(self.labels, 20)}.")

    def default_group(self, task: str | None = None) -> str | None:
        """The labelling whose groups stay together unasked, if there is one and it is not the task itself."""
        return self.group if self.group != task else None

    def groups(self, task: str | None = None) -> np.ndarray | None:
        """Each item's default group [item], if there is one."""
        column = self.default_group(task)
        return self.codes(column)[1] if column else None

    def is_bookkeeping(self, column: str) -> bool:
        """Whether a labelling says who, when or where in the files, and not what an image shows."""
        classes = self.codes(column)[0]
        of_files = bool(classes) and (are_parts(classes) or all(name.lower() in SPLITS for name in classes))
        of_labels = self.is_label_source(column)
        return column == self.group or of_files or of_labels or is_bookkeeping(column, classes[0] if classes else "")

    def is_label_source(self, column: str) -> bool:
        """Whether a labelling says which of the SOURCES gave the labels of another."""
        return column in map(source_column, self.labels) and set(self.codes(column)[0]) <= set(SOURCES)

    def guessed(self, column: str | None) -> np.ndarray:
        """Whether [item] its class in this labelling is a model's guess, which is never tested on."""
        if not column or column not in self.labels or "sources" in self.spec.no_guess:
            return np.zeros(len(self), dtype=bool)
        return (self.labels.get(source_column(column), "") == MODEL) & (self.labels[column] != "")

    def _unlikeliness(self, column: str) -> tuple[bool, ...]:
        """A sort key, by which the labelling that is likeliest to be the task comes first."""
        classes = len(self.codes(column)[0])
        divides = 1 < classes < len(self)
        from_tool = column in self.origins and self.origins[column].from_tool
        bookkeeping = self.is_bookkeeping(column)
        # An id that images share, such as an animal's, may be all that there is to learn.
        is_identity = divides and words(column)[-1:] == ["id"] and not from_tool
        return (
            bookkeeping and not is_identity,
            not divides,
            bookkeeping,
            not (from_tool and classes),
            not (divides and column == "label"),
            not (from_tool and names_classes(column)),
            names_circumstance(column),
        )

    def codes(self, column: str) -> tuple[tuple[str, ...], np.ndarray]:
        """The sorted classes, and each item's position [item] among them (-1 where it is unlabelled)."""
        if column not in self._coded:
            values = self.labels[column].tolist()
            classes = tuple(sorted(set(values) - {""}))
            position = {"": -1} | {name: code for code, name in enumerate(classes)}
            self._coded[column] = classes, np.array([position[value] for value in values], dtype=np.int64)
        return self._coded[column]

    def class_order(self, column: str | None) -> tuple[str, ...]:
        """The classes in an order that no filter changes: those that were read, and then those that were assigned.

        A new class that has taken all the images of one that was read, as a renamed class does, has its place.
        """
        whole, edits = self.whole, self.spec.edits.get(column or "", {})
        read, now = (list(data.codes(column)[0]) if column and column in data.labels else [] for data in (whole, self))
        if column and read and (new := set(edits.values()) - {"", *read}):
            sizes, before = whole.counts(column), whole.labels[column]
            moves = Counter((before[whole.row_of[id_]], name) for id_, name in edits.items() if id_ in whole.row_of)
            heirs = {old: name for (old, name), count in moves.items() if name in new and count == sizes.get(old)}
            for place, old in enumerate(read):
                if heirs.get(old) in new:
                    read[place] = heirs[old]
                    new.remove(heirs[old])
        return tuple(dict.fromkeys(filter(None, [*read, *edits.values(), *now])))

    def counts(self, column: str) -> dict[str, int]:
        """The number of items in each class."""
        classes, codes = self.codes(column)
        return dict(zip(classes, np.bincount(codes[codes >= 0]).tolist(), strict=True))

    def classes_of(self, column: str) -> dict[str, str]:
        """Each labelled item's class."""
        return {id_: name for id_, name in zip(self.ids, self.labels[column], strict=True) if name}

    def take(self, rows: np.ndarray) -> "Dataset":
        """The items in these rows."""
        labels = {column: values[rows] for column, values in self.labels.items()}
        return replace(self, items=self.items.take(rows), labels=labels, parent=self.whole)

    def with_unreadable(self, reasons: Mapping[int, str]) -> "Dataset":
        """The data without the items in these rows, which are skipped for these reasons."""
        lost = [
            Unreadable(self.ids[row], why, row - before, {name: values[row] for name, values in self.labels.items()})
            for before, (row, why) in enumerate(sorted(reasons.items()))
        ]
        kept = self.take(np.delete(np.arange(len(self)), list(reasons)))
        skipped = (*self.skipped, *((item.id, item.reason) for item in lost))
        return replace(kept, skipped=skipped, unreadable=(*self.unreadable, *lost))

    def read_with(self, reading: PixelReading) -> "Dataset":
        """The same images, with their pixels read as other data's are, whose reading this is."""
        return replace(self, items=replace(self.images, reading=reading.applied_to(self.images.reading)))

    def labelled(self, column: str) -> "Dataset":
        """The items that have a class in this labelling."""
        known = self.codes(column)[1] >= 0
        return self if known.all() else self.take(np.flatnonzero(known))

    def relabel(self, labels: Mapping[str, Mapping[str, str]]) -> "Dataset":
        """A copy in which the given items have the given classes. New labellings are added."""
        merged = dict(self.labels)
        for column, classes in labels.items():
            values = merged[column].copy() if column in merged else np.full(len(self), "", dtype=object)
            for id_, name in classes.items():
                if id_ in self.row_of:
                    values[self.row_of[id_]] = name
            merged[column] = values
        origins = {column: given.origin for column, given in labels.items() if isinstance(given, Labelling)}
        return replace(self, labels=merged, origins={**self.origins, **origins})

    def with_notices(self, *notices: Notice) -> "Dataset":
        """A copy with these notices after its others."""
        return replace(self, notices=(*self.notices, *notices))

    def edited(self, edits: Labels) -> "Dataset":
        """`relabel`, with the edits as part of the spec, so that jobs and run records see the same labels."""
        if not edits:
            return self
        dataset = self
        for column, classes in edits.items():
            spellings = {name: self.spelt(column, name) for name in set(classes.values())}
            dataset = dataset._with_guess_moved(column, set(spellings.values()) - {""})
            dataset = dataset.relabel({column: {id_: spellings[name] for id_, name in classes.items()}})
        return replace(dataset, spec=msgspec.structs.replace(self.spec, edits=edits), parent=self.whole)

    def spelt(self, column: str, name: str) -> str:
        """The class that `name` means. A table's 1.0 is read as 1, so 1.0 means 1 wherever else it is written."""
        whole = without_point(name)
        classes = self.codes(column)[0] if whole != name and column in self.labels else ()
        return whole if whole in classes and name not in classes else name

    def _with_guess_moved(self, column: str, assigned: set[str]) -> "Dataset":
        """Rename a labelling that was guessed from file names, if a person has given it other classes altogether."""
        guessed = column in self.origins and self.origins[column].guessed
        if not guessed or len(assigned) < 2 or assigned & set(self.codes(column)[0]):
            return self
        aside = f"{column}_from_names"
        text = f"Your own labels are in '{column}', so the classes that the file names spell are in '{aside}'."
        labels = {aside if name == column else name: values for name, values in self.labels.items()}
        origins = {aside if name == column else name: origin for name, origin in self.origins.items()}
        return replace(self, labels=labels, origins=origins).with_notices(warning("guess-moved", text))
