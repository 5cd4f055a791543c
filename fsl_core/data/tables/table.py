"""The table that every reader gives, whether of a label file, Parquet, stored vectors or data in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from fsl_core.base.errors import UserError, listing
from fsl_core.base.notices import Notice, Remedy, warning
from fsl_core.data.cells import class_name
from fsl_core.data.headings import names_files
from fsl_core.specs.data import Labels

USE_BOXES = Remedy("Make each annotated box an item", {"regions": True})


class UnrelatedTable(UserError):
    """No row names one of the images."""


class HoldsBoxes(UserError):
    """The file annotates parts of images, and no whole ones."""


@dataclass(frozen=True)
class Table:
    """Columns of classes, with a key for each row."""

    name: str
    columns: Mapping[str, list[str]] = field(default_factory=dict)
    """Heading -> a class for each row."""
    keys: list[str] = field(default_factory=list)
    """What each row calls its item: a file's name, or once it is joined, an id. Without keys, rows go by position."""
    rows: Sequence[int] = ()
    """Each row's number in the file, for messages."""
    notices: tuple[Notice, ...] = ()
    kind: str = "table"
    from_tool: bool = False
    """Whether a labelling tool wrote it, so that its classes are the task whatever the folders are called."""
    key_column: str | None = None
    """The heading that the keys had."""
    folders: list[str] | None = None
    """Each row's folder, where that has a column of its own."""
    sheet: str | None = None
    """The sheet, where the workbook has others."""
    scope: str = ""
    """Once it is joined, the folder of all the images that it could have named."""
    other_files: tuple[str, ...] = ()
    """The files that it was read from besides `name`."""

    def labels(self) -> Labels:
        """Heading -> key -> class."""
        return {heading: dict(zip(self.keys, cells, strict=True)) for heading, cells in self.columns.items()}

    def with_keys_from(self, heading: str | None = None) -> "Table":
        """Take the keys out of this column, or else out of the first that is named like ids and has no repeats."""
        if heading and heading not in self.columns:
            raise no_such_column(self.name, heading, list(self.columns))
        unique = (name for name, cells in self.columns.items() if names_files(name) and len(set(cells)) == len(cells))
        columns = dict(self.columns)
        keys = columns.pop(heading or next(unique, ""), self.keys)
        return replace(self, columns=columns, keys=keys)

    def with_tags(self, heading: str, tags: Sequence[Sequence[str]]) -> "Table":
        """Add a column from each row's tags. Several are kept as a list, which gives a labelling for each."""
        return replace(self, columns={**self.columns, heading: [class_name(sorted(set(row))) for row in tags]})


def report(code: str, name: str, problem: str, items: Sequence[str], *remedies: Remedy) -> list[Notice]:
    """A warning that lists the items of the file `name` that have a problem, if there are any."""
    return [warning(code, f"{name}: {problem} ({len(items):,}): {listing(items)}.", *remedies)] if items else []


def no_such_column(name: str, asked: str, headings: Sequence[str]) -> UserError:
    """The error for a file column that the file `name` lacks."""
    text = f"{name} has no column '{asked}'. Its columns are: {listing(headings, 20)}."
    return UserError(text, Remedy("Name one of them", {"file_column": None}))
