"""A set of images or stored vectors, with its labellings."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image

from fsl_core.data.images import decode
from fsl_core.data.sources import Source
from fsl_core.errors import UserError, listing
from fsl_core.storage import fingerprint

Labels = dict[str, dict[str, str]]
"""Labelling -> image id -> class, as readers produce it."""


def clean(text: object) -> str:
    """The one spelling under which a class or a name is kept."""
    return unicodedata.normalize("NFC", str(text)).replace("\0", "").replace("\xa0", " ").strip()


@dataclass(frozen=True, eq=False)
class Dataset:
    """Each array has one entry for each id. A class is text, and the empty text means unlabelled."""

    name: str
    ids: np.ndarray
    labels: Mapping[str, np.ndarray]
    source: Source | None = field(default=None, repr=False)
    digests: np.ndarray | None = field(default=None, repr=False)
    vectors: np.ndarray | None = field(default=None, repr=False)
    skipped: tuple[tuple[str, str], ...] = ()
    warnings: tuple[str, ...] = ()
    layout: str = "stored vectors"
    origin: Mapping[str, Any] = field(default_factory=dict)
    """The arguments with which `open_data` opens it again."""
    whole: "Dataset | None" = field(default=None, repr=False)
    """The dataset as it was read, if this one was cut from it or edited."""

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def row_of(self) -> dict[str, int]:
        return {id_: row for row, id_ in enumerate(self.ids.tolist())}

    @cached_property
    def identity(self) -> str:
        """Changes with the ids and the content, and not with the labels or the folder's place."""
        if self.vectors is None:
            return fingerprint(self.ids.tolist(), np.asarray(self.digests).tolist())
        sums = np.einsum("nd,d->n", self.vectors, np.linspace(1, 2, self.vectors.shape[1], dtype=np.float32))
        return fingerprint(self.ids.tolist(), sums.tobytes().hex())

    def rows(self, ids: Iterable[str]) -> np.ndarray:
        ids = list(ids)
        if missing := [id_ for id_ in ids if id_ not in self.row_of]:
            raise UserError(f"{self.name} has no image {listing(missing)}. Open the data that these ids came from.")
        return np.array([self.row_of[id_] for id_ in ids], dtype=np.int64)

    def image(self, row: int, at_least: int | None = None) -> Image.Image:
        if self.source is None:
            raise UserError(f"{self.name} holds vectors, not images. Open the images themselves.")
        return decode(self.source.read(self.ids[row]), at_least)

    def thumbnail(self, row: int, size: int) -> Image.Image:
        image = self.image(row, size)
        image.thumbnail((size, size))
        return image

    def column(self, name: str | None) -> str:
        """The labelling that `name` means, in any letter case; without a name, the likeliest task."""
        if not self.labels:
            raise UserError(f"{self.name} has no labels. Put the images in class folders, or give a table (--table).")
        if name is None:
            tasks = [column for column in self.labels if column != "split" and 1 < len(self.counts(column)) < len(self)]
            return "label" if "label" in tasks else (tasks or list(self.labels))[0]
        if name in self.labels:
            return name
        for column in self.labels:
            if column.casefold() == clean(name).casefold():
                return column
        raise UserError(f"{self.name} has no labelling '{name}'. Choose one of: {listing(self.labels, 20)}.")

    @cached_property
    def _coded(self) -> dict[str, tuple[tuple[str, ...], np.ndarray]]:
        return {}

    def codes(self, column: str) -> tuple[tuple[str, ...], np.ndarray]:
        """The sorted classes, and each image's position among them (-1 where it is unlabelled)."""
        if column not in self._coded:
            values = self.labels[column].tolist()
            classes = tuple(sorted(set(values) - {""}))
            position = {"": -1} | {name: code for code, name in enumerate(classes)}
            self._coded[column] = classes, np.array([position[value] for value in values], dtype=np.int64)
        return self._coded[column]

    def counts(self, column: str) -> dict[str, int]:
        classes, codes = self.codes(column)
        return dict(zip(classes, np.bincount(codes[codes >= 0]).tolist(), strict=True))

    def crosses(self, first: str, second: str) -> bool:
        """Whether the second labelling has several classes, and some of them hold several of the first's."""
        pairs = np.unique(np.stack([self.codes(first)[1], self.codes(second)[1]]), axis=1)
        return 1 < len(self.codes(second)[0]) < (pairs >= 0).all(0).sum()

    def shuffled(self, keep: np.ndarray) -> list[str]:
        """The ids where `keep` is true, in a fixed random order, so that a first page shows the data's variety."""
        order = np.random.default_rng(0).permutation(len(self))
        return self.ids[order[keep[order]]].tolist()

    def classes_of(self, column: str) -> dict[str, str]:
        """Each labelled image's class."""
        return {id_: name for id_, name in zip(self.ids, self.labels[column], strict=True) if name}

    def take(self, rows: np.ndarray) -> "Dataset":
        return replace(
            self,
            ids=self.ids[rows],
            labels={column: values[rows] for column, values in self.labels.items()},
            digests=None if self.digests is None else self.digests[rows],
            vectors=None if self.vectors is None else self.vectors[rows],
            whole=self.whole or self,
        )

    def labelled(self, column: str) -> "Dataset":
        known = self.codes(column)[1] >= 0
        return self if known.all() else self.take(np.flatnonzero(known))

    def where(self, conditions: Sequence[str]) -> "Dataset":
        """Keep the images that meet `COLUMN=VALUE` conditions. Values for one column are alternatives."""
        wanted = defaultdict(list)
        for condition in conditions:
            name, equals, value = condition.partition("=")
            if not equals:
                raise UserError(f"The filter '{condition}' has no '='. Write it as COLUMN=VALUE, such as split=test.")
            column = self.column(name)
            if clean(value) not in self.labels[column]:
                raise UserError(f"No image has {column}={value}. Its values are: {listing(self.counts(column), 20)}.")
            wanted[column].append(clean(value))
        if not wanted:
            return self
        keep = np.all([np.isin(self.labels[column], values) for column, values in wanted.items()], axis=0)
        if not keep.any():
            raise UserError(f"No image meets all of {listing(conditions)}. Drop one of these filters.")
        return self.take(np.flatnonzero(keep))

    def relabel(self, labels: Mapping[str, Mapping[str, str]]) -> "Dataset":
        """A copy in which the given images have the given classes. New labellings are added."""
        merged = dict(self.labels)
        for column, classes in labels.items():
            values = merged[column].copy() if column in merged else np.full(len(self), "", dtype=object)
            for id_, name in classes.items():
                if id_ in self.row_of:
                    values[self.row_of[id_]] = name
            merged[column] = values
        return replace(self, labels=merged)

    def edited(self, edits: Labels) -> "Dataset":
        """`relabel`, with the edits as part of the origin, so that jobs and run records see the same labels."""
        if not edits:
            return self
        return replace(self.relabel(edits), origin={**self.origin, "edits": edits}, whole=self.whole or self)

    def summary(self) -> dict[str, Any]:
        """What was read, and what was not."""
        counts = {column: self.counts(column) for column in self.labels}
        warnings = list(self.warnings)
        for column, classes in counts.items():
            spellings = Counter(name.casefold() for name in classes)
            if twins := [name for name in classes if spellings[name.casefold()] > 1]:
                warnings.append(
                    f"Classes of '{column}' differ only in letter case and are kept apart: {listing(twins)}."
                )
        return {
            "images": len(self),
            "layout": self.layout,
            "labels": counts,
            "unlabelled": {column: len(self) - sum(classes.values()) for column, classes in counts.items()},
            "skipped": [{"id": id_, "reason": reason} for id_, reason in self.skipped],
            "warnings": warnings,
        }
