"""What a reader of label files is given, and the grid of cells in which it looks for a table."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from pathlib import Path, PurePosixPath

from fsl_core.base.errors import UserError
from fsl_core.base.notices import Notice
from fsl_core.data import limits
from fsl_core.data.cells import class_name
from fsl_core.data.tables.matching import Matcher
from fsl_core.data.text import decode_text
from fsl_core.specs.data import DataSpec

_EXPORT_GUARD = re.compile(r"^'(?='*[=+\-@])")  # the mark that keeps a spreadsheet from running an exported cell


@dataclass(frozen=True)
class LabelFile:
    """A file, with the images that it may name and the user's choices."""

    name: str
    content: bytes = field(repr=False)
    matcher: Matcher
    file_column: str | None = None
    sheet: str | None = None
    notices: list[Notice] = field(default_factory=list)
    """Readers add their warnings here."""

    @classmethod
    def given(cls, spec: DataSpec, ids: Sequence[str]) -> "LabelFile":
        """The spec's table, for the items `ids`."""
        path = Path(spec.table or "")
        if not path.is_file():
            raise UserError(f"There is no table at {path}. Check the path.")
        limits.check(path.name, path.stat().st_size, limits.TABLE_BYTES, "bytes")
        return cls(path.name, path.read_bytes(), Matcher(ids), spec.file_column, spec.sheet)

    @property
    def suffix(self) -> str:
        """The extension, in lower case and with its dot."""
        return PurePosixPath(self.name).suffix.lower()

    @cached_property
    def text(self) -> str:
        """The content, for a file that is text."""
        return decode_text(self.name, self.content, self.notices)

    def check(self, suffixes: Sequence[str]) -> None:
        """Refuse a file that is of another kind, empty or too large."""
        if self.suffix not in suffixes:
            raise UserError(f"{self.name} is not a table that can be read. Save it as one of: {', '.join(suffixes)}.")
        if not self.content.strip():
            raise UserError(f"{self.name} is empty. Export the table again.")
        limits.check(self.name, len(self.content), limits.TABLE_BYTES, "bytes")


@dataclass(frozen=True)
class Sheet:
    """A grid of text whose header is not yet known. Rows and columns count from 1, and empty ones may be missing."""

    rows: Sequence[int]
    columns: Mapping[int, list[str]]
    title: str | None = None
    """Its name in a workbook."""
    notices: tuple[Notice, ...] = ()

    @classmethod
    def of(cls, name: str, rows: Sequence[Sequence[object]]) -> "Sheet":
        """The grid of the file `name`, from rows of any lengths."""
        limits.check(name, len(rows), limits.TABLE_ROWS, "rows")
        limits.check_padding(name, max(map(len, rows), default=0) * len(rows) - sum(map(len, rows)))
        columns = [list(map(cell_text, column)) for column in zip_longest(*rows)]
        return cls(range(1, len(rows) + 1), dict(enumerate(columns, 1)))


def cell_text(value: object) -> str:
    """`class_name`, without the apostrophe that an export puts before a cell that looks like a formula."""
    text = class_name(value)
    return _EXPORT_GUARD.sub("", text) if text.startswith("'") else text
