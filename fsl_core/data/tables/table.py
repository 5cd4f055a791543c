"""What every reader of a label file is given, and what it returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import PurePosixPath

from fsl_core.base.errors import UserError, listing
from fsl_core.data.tables.matching import Matcher

_MOST_TAGS = 100  # that each get a labelling of their own


class UnclearFileColumn(UserError):
    """The user must say which of `columns` names the images."""

    def __init__(self, message: str, columns: Sequence[str]) -> None:
        super().__init__(message)
        self.columns = tuple(columns)


class UnrelatedTable(UserError):
    """No row names one of the images."""


class HoldsBoxes(UserError):
    """The file annotates parts of images, and no whole ones."""


@dataclass(frozen=True)
class Table:
    """Rows that each name a file and give its classes. Several rows may name the same file."""

    files: list[str]
    columns: Mapping[str, list[str]]
    """Heading -> a class for each row."""
    rows: Sequence[int]
    """Each row's number, for messages."""
    kind: str = "table"
    from_tool: bool = False
    """Whether a labelling tool wrote it, so that its classes are the task whatever the folders are called."""
    file_column: str | None = None
    folders: list[str] | None = None
    """Each row's folder, where that has a column of its own."""
    sheet: str | None = None
    """The sheet, where the workbook has others."""
    warnings: tuple[str, ...] = ()

    def with_tags(self, heading: str, tags: Sequence[Sequence[str]]) -> "Table":
        """Add a column from each row's tags. An image has one class in a labelling, so several tags give none."""
        columns = {**self.columns, heading: [own[0] if len(set(own)) == 1 else "" for own in tags]}
        several = [
            f"{file} ({' and '.join(own)})" for file, own in zip(self.files, tags, strict=True) if len(set(own)) > 1
        ]
        if not several:
            return replace(self, columns=columns)
        warning = f"Images with several classes, left unlabelled in '{heading}' ({len(several):,}): {listing(several)}."
        if len(names := sorted({tag for own in tags for tag in own})) <= _MOST_TAGS:
            for name in names:
                columns.setdefault(name, [str(int(name in own)) if own else "" for own in tags])
            warning += " Each class is also a labelling of 0 and 1; choose one with --label."
        return replace(self, columns=columns, warnings=(*self.warnings, warning))


@dataclass(frozen=True)
class LabelFile:
    """A file, with the images that it may name and the user's choices."""

    name: str
    content: bytes = field(repr=False)
    matcher: Matcher
    file_column: str | None = None
    sheet: str | None = None

    @cached_property
    def suffix(self) -> str:
        """In lower case, with its dot."""
        return PurePosixPath(self.name).suffix.lower()
