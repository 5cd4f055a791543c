"""Decide which column of a table names the images."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from fsl_core.base.errors import UserError, listing
from fsl_core.base.notices import Remedy
from fsl_core.data.headings import counts_rows, names_files
from fsl_core.data.tables.label_file import LabelFile
from fsl_core.data.tables.matching import Matcher, looks_like_file
from fsl_core.data.tables.table import UnrelatedTable, no_such_column

NUMBER = re.compile(r"\d+(\.0)?")
_MOST_GRADES = 20


class Column(NamedTuple):
    """A column of a sheet, below its header."""

    number: int
    heading: str
    cells: list[str]

    @property
    def title(self) -> str:
        """What messages and the user call it."""
        return self.heading or f"column {self.number}"


class Matches(NamedTuple):
    """How many different cells of a column name an image: by its name, or by a bare number, which may be chance."""

    names: int
    numbers: int

    @classmethod
    def among(cls, cells: list[str], matcher: Matcher) -> "Matches":
        """Count the matches in a column."""
        known = list(filter(matcher.knows_name, set(cells)))
        numbers = sum(1 for cell in known if NUMBER.fullmatch(cell))
        return cls(len(known) - numbers, numbers)

    @property
    def weight(self) -> float:
        """The number of matches, in which a bare number counts half."""
        return self.names + self.numbers / 2


def file_column(file: LabelFile, columns: Sequence[Column], matches: Mapping[int, Matches]) -> Column:
    """The column that the user named, or else the one that clearly names the images."""
    if file.file_column is not None:
        for column in columns:
            if column.title.casefold() == file.file_column.casefold():
                return column
        raise no_such_column(file.name, file.file_column, [column.heading for column in columns if column.heading])

    numeric = [column for column in columns if matches[column.number].numbers > matches[column.number].names]
    has_paths = bool(numeric) and any(_is_mostly_files(column) for column in columns)
    row_numbers = [column for column in numeric if _is_row_number(column, has_paths)]
    by_chance = row_numbers + [column for column in numeric if _is_grade(column)]
    possible = [column for column in columns if any(matches[column.number]) and column not in by_chance]
    if not possible and (has_paths or not row_numbers):
        raise unrelated(file)
    if not possible:
        doubt = f"only '{row_numbers[0].title}' fits the images' names, and it looks like a row number"
        raise _unclear(f"In {file.name}, {doubt}. If it is one, add a column of file names.", row_numbers)

    most = max(sum(matches[column.number]) for column in possible)
    likely = [column for column in possible if 2 * sum(matches[column.number]) > most]
    preferences = (
        [column for column in likely if re.fullmatch(r"file[ _]?name", column.heading, re.IGNORECASE)],
        [column for column in likely if column.heading and column not in numeric],
        [column for column in likely if names_files(column.heading)],
        [column for column in likely if column.heading],
        likely,
    )
    preferred = next(filter(None, preferences))
    if len(preferred) > 1:
        titles = listing(column.title for column in likely)
        raise _unclear(f"In {file.name}, the columns {titles} all name images. Say which a row describes.", likely)
    return preferred[0]


def unrelated(file: LabelFile, first_cell: str = "") -> UnrelatedTable:
    """The error for a file of which no row names an image."""
    theirs = f" (such as {file.matcher.example})" if file.matcher.example else ""
    its = f": it has {first_cell}" if first_cell else ""
    return UnrelatedTable(
        f"No row of {file.name} names one of the images{theirs}{its}. It needs a column of their file names.",
        Remedy("If its images lie elsewhere, open their folder, and name it as the label file", {"table": None}),
    )


def _unclear(text: str, columns: Sequence[Column]) -> UserError:
    remedies = (Remedy(f"Use the column '{column.title}'", {"file_column": column.title}) for column in columns)
    return UserError(text, *remedies, code="unclear-file-column")


def _is_mostly_files(column: Column) -> bool:
    return 2 * sum(map(looks_like_file, column.cells)) > len(column.cells)


def _is_grade(column: Column) -> bool:
    """Whether a column of numbers has a few values that repeat, as grades do and the numbers of images do not."""
    values = len(set(column.cells))
    return not names_files(column.heading) and 2 * values <= len(column.cells) and values < _MOST_GRADES


def _is_row_number(column: Column, has_paths: bool) -> bool:
    """Whether a column of numbers only counts the rows. `has_paths` is whether another column holds file names."""
    heading = column.heading
    if names_files(heading) and heading.lower() != "id":
        return False
    if heading and counts_rows(heading):
        return True
    numbers = [int(float(cell)) for cell in column.cells if NUMBER.fullmatch(cell)]
    rises = bool(numbers) and all(after > before for before, after in pairwise(numbers))
    counts_up = rises and numbers[-1] - numbers[0] < 2 * len(numbers)  # some rows may have been deleted
    return (counts_up and has_paths) if heading else (counts_up or has_paths)
