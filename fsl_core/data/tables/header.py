"""Find the table in a sheet: its header, its column of file names, and its labellings without the notes beside them."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from fsl_core.base.errors import UserError, listing
from fsl_core.base.notices import Remedy, info, warning
from fsl_core.data.headings import counts_rows, file_likeness, lacks_first_heading, names_classes, names_files
from fsl_core.data.tables.label_file import LabelFile, Matcher, looks_like_file
from fsl_core.data.tables.sheets import Sheet
from fsl_core.data.tables.table import Table, UnrelatedTable, no_such_column

_NUMBER = re.compile(r"\d+(\.0)?")
_MOST_GRADES = 20

_RESERVED = ("label", "split")  # headings that mean the same in any letter case


class _Column(NamedTuple):
    """A column of a sheet, below its header."""

    number: int
    heading: str
    cells: list[str]

    @property
    def title(self) -> str:
        """What messages and the user call it."""
        return self.heading or f"column {self.number}"


class _Matches(NamedTuple):
    """How many different cells of a column name an image: by its name, or by a bare number, which may be chance."""

    names: int
    numbers: int

    @classmethod
    def among(cls, cells: list[str], matcher: Matcher) -> "_Matches":
        """Count the matches in a column."""
        known = list(filter(matcher.knows_name, set(cells)))
        numbers = sum(1 for cell in known if _NUMBER.fullmatch(cell))
        return cls(len(known) - numbers, numbers)

    @property
    def weight(self) -> float:
        """The number of matches, in which a bare number counts half."""
        return self.names + self.numbers / 2


def table_in(file: LabelFile, sheets: Sequence[Sheet]) -> Table:
    """The table of the sheet that names the most images, with the file names as its keys."""
    sheet, matches = _best_sheet(file, sheets)
    anchor = max(matches, key=lambda number: matches[number].weight)
    top = _header_position(sheet, anchor, file.matcher)
    rows, columns = _below(sheet, top)
    columns = _with_invented_headings(columns, anchor) if top is None else _with_row_names(file, sheet, columns, anchor)
    key = _file_column(file, columns, matches)
    labellings = _labellings(file, sheet, rows, columns, key)
    return Table(
        file.name,
        {column.heading: column.cells for column in labellings if column.number != key.number},
        key.cells,
        rows,
        notices=(*sheet.notices, *file.notices),
        kind="list without a header" if top is None else "table",
        key_column=None if top is None else key.heading,
        sheet=sheet.title if len(sheets) > 1 or file.sheet else None,
    )


def table_in_order(file: LabelFile, sheets: Sequence[Sheet], count: int | None) -> Table:
    """The table of the longest sheet, for a file whose rows go by position. With `count` rows it may lack a header."""
    sheet = max(sheets, key=lambda sheet: len(sheet.rows))
    widths = [sum(map(bool, row)) for row in zip(*sheet.columns.values(), strict=True)]
    if not any(widths):
        return Table(file.name)
    needed = min(max(widths), 2)  # a title has one cell
    top = next(position for position, width in enumerate(widths) if width >= needed)
    if top == 1 and widths[0] and next(iter(sheet.columns.values()))[1:3] == ["1", "2"]:
        top = 0  # R's header for a single column
    rows, columns = _below(sheet, top, keep_repeats=True)
    anchor = next((column.number for column in columns if _is_mostly_files(column)), 0)
    if len(rows) + 1 == count and _is_first_row(file, columns):
        rows, columns = _below(Sheet(sheet.rows[top:], {n: cells[top:] for n, cells in sheet.columns.items()}), None)
        columns = _with_invented_headings(columns, anchor)
    else:
        columns = _with_row_names(file, sheet, columns, anchor or 1)
        columns = [column._replace(heading="file") if column[:2] == (anchor, "") else column for column in columns]
    fullest = max(columns, key=lambda column: sum(map(bool, column.cells)))
    labellings = {column.heading: column.cells for column in _labellings(file, sheet, rows, columns, fullest)}
    return Table(file.name, labellings, rows=rows, notices=(*sheet.notices, *file.notices))


def _is_first_row(file: LabelFile, columns: Sequence[_Column]) -> bool:
    """Whether what stands above the columns is a row like the others, and not the header of a table one row short."""
    if any(column.heading in column.cells or looks_like_file(column.heading) for column in columns):
        return True
    if any(names_classes(column.heading) or file_likeness(column.heading) for column in columns):
        return False
    first = listing(f"'{column.heading}'" for column in columns)
    text = f"{file.name} has one line for each vector, so {first} is a label. If it is a header, a row is missing."
    file.notices.append(warning("perhaps-header", text))
    return True


def _with_row_names(file: LabelFile, sheet: Sheet, columns: list[_Column], anchor: int) -> list[_Column]:
    """Move the headings one to the right if the first column has none, as R's write.table leaves its row names."""
    used = [column for column in columns if column.heading or any(column.cells)]
    header = [column.heading for column in used[:-1]]
    if sheet.title or len(used) < 2 or used[-1].heading or not all(header) or used[0].number != 1:
        return columns
    names, last = used[0].cells, used[-1].cells
    is_quoted = file.text.startswith('"')
    is_numbering = all(map(str.isdigit, names)) and (anchor > 1 or is_quoted or not file.matcher.example)
    if len(set(names)) < len(names) or not (is_numbering or is_quoted or all(last)):
        return columns
    if not (is_numbering or lacks_first_heading(header, anchor - 1)):
        return columns
    moved = [column._replace(heading=heading) for column, heading in zip(used, ["", *header], strict=True)]
    if '"' not in file.text and any("NA" in column.cells for column in moved):
        moved = [column._replace(cells=[cell if cell != "NA" else "" for cell in column.cells]) for column in moved]
        file.notices.append(info("r-missing", f"{file.name} is laid out as R writes a table, so NA is unlabelled."))
    may_name_files = anchor == 1 and file.matcher.example and not any(map(file_likeness, header))
    return moved[1:] if is_numbering and not may_name_files else moved


def _best_sheet(file: LabelFile, sheets: Sequence[Sheet]) -> tuple[Sheet, dict[int, _Matches]]:
    """The sheet with the column that names the most images, and the matches in each of its columns."""
    related = []
    for sheet in sheets:
        matches = {number: _Matches.among(cells, file.matcher) for number, cells in sheet.columns.items()}
        if weight := max((found.weight for found in matches.values()), default=0):
            related.append((weight, sheet, matches))
    if not related:
        raise unrelated(file)
    _, best, matches = max(related, key=lambda entry: entry[0])
    if len(related) > 1:
        text = f"Several sheets of {file.name} name images. Only '{best.title}', which names the most, was read."
        file.notices.append(warning("several-sheets", text, Remedy("Choose another", {"sheet": None})))
    return best, matches


def _header_position(sheet: Sheet, anchor: int, matcher: Matcher) -> int | None:
    """The position of the last row above the file names in column `anchor`, or None if no row is above them."""
    cells = sheet.columns[anchor]
    above = range(first_file(cells, matcher))
    headed_as_files = [position for position in above if names_files(cells[position])]
    headed = [position for position in above if cells[position]]
    # pandas gives its index no heading.
    headed_elsewhere = [position for position in above if any(other[position] for other in sheet.columns.values())]
    return max(headed_as_files or headed or headed_elsewhere, default=None)


def first_file(cells: list[str], matcher: Matcher) -> int:
    """The position of the first cell that names a file, whether or not that file is among the images."""
    known = (position for position, cell in enumerate(cells) if matcher.knows_name(cell) and not names_files(cell))
    first_known = next(known, len(cells))
    numbered = first_known < len(cells) and _NUMBER.fullmatch(cells[first_known])
    pattern = _pattern(cells[first_known]) if first_known < len(cells) else None
    for position, cell in enumerate(cells[:first_known]):
        if looks_like_file(cell) or (numbered and _NUMBER.fullmatch(cell)) or (pattern and _pattern(cell) == pattern):
            return position
    return first_known


def _pattern(cell: str) -> str | None:
    """What names such as pug_7 and great_dane_12 share, and a heading such as V1 does not."""
    found = re.fullmatch(r"(?!col|var|field)[^\W\d][\w-]*?([_-])\d+", cell, re.IGNORECASE)
    return found[1] if found else None


def _below(sheet: Sheet, top: int | None, keep_repeats: bool = False) -> tuple[list[int], list[_Column]]:
    """The row numbers and the columns below the header at position `top`, without blank rows and its repeats."""
    rows = list(zip(*sheet.columns.values(), strict=True))
    header, start = (("",) * len(sheet.columns), 0) if top is None else (rows[top], top + 1)
    kept = [n for n in range(start, len(rows)) if any(rows[n]) and (keep_repeats or rows[n] != header)]
    columns = [
        _Column(number, heading, [cells[n] for n in kept])
        for heading, (number, cells) in zip(header, sheet.columns.items(), strict=True)
    ]
    return [sheet.rows[n] for n in kept], columns


def _with_invented_headings(columns: list[_Column], anchor: int) -> list[_Column]:
    """Column `anchor` becomes `file`. A single other one becomes `label`, and several are called by their numbers."""
    others = [column for column in columns if column.number != anchor and any(column.cells)]
    headings = {anchor: "file"} | {column.number: "label" if len(others) == 1 else column.title for column in others}
    return [column._replace(heading=headings.get(column.number, "")) for column in columns]


def _labellings(file: LabelFile, sheet: Sheet, rows: list[int], columns: list[_Column], key: _Column) -> list[_Column]:
    """The columns that belong to the table around `key`. Others get a warning, and a broken table an error."""
    used = {column.number: column for column in columns if column.heading or any(column.cells)}
    last_headed = max((column.number for column in columns if column.heading), default=0)
    kept: dict[str, _Column] = {}  # by the heading, without letter case
    for number, column in used.items():
        heading = column.heading.casefold()
        filled = [row for row, cell in zip(rows, column.cells, strict=True) if cell]
        beyond_a_gap = any(other not in used for other in range(min(number, key.number), max(number, key.number)))
        is_note = 2 * len(filled) < len(rows) and heading not in _RESERVED  # a remark or a legend is short
        if beyond_a_gap and (not heading or heading in kept or is_note):
            text = f"Column {number} of {file.name} lies apart from the table and was not read."
            file.notices.append(warning("unread-column", text))
        elif heading in kept:
            raise UserError(f"{file.name} has two columns called '{column.heading}'. Rename one.")
        elif heading:
            kept[heading] = column._replace(heading=heading) if heading in _RESERVED else column
        elif number != key.number:
            if sheet.title is None and number > max(last_headed, 1):  # in a workbook, no separator can stray
                raise UserError(
                    f"Row {filled[0]} of {file.name} has more cells than the header. Name that column, or put a class "
                    "that holds the separator in quotation marks."
                )
            text = f"Column {number} of {file.name} has no name and was not read."
            file.notices.append(warning("unread-column", text))
    return list(kept.values())


def _file_column(file: LabelFile, columns: Sequence[_Column], matches: Mapping[int, _Matches]) -> _Column:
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
    # With a column for each channel's file, all name the same image in every row.
    if any(_images_of(column, file) != _images_of(preferred[0], file) for column in preferred[1:]):
        titles = listing(column.title for column in likely)
        raise _unclear(f"In {file.name}, the columns {titles} all name images. Say which a row describes.", likely)
    return preferred[0]


def _images_of(column: _Column, file: LabelFile) -> list[list[str]]:
    return [file.matcher.find(cell) for cell in column.cells]


def unrelated(file: LabelFile, first_cell: str = "") -> UnrelatedTable:
    """The error for a file of which no row names an image."""
    theirs = f" (such as {file.matcher.example})" if file.matcher.example else ""
    its = f": it has {first_cell}" if first_cell else ""
    return UnrelatedTable(
        f"No row of {file.name} names one of the images{theirs}{its}. It needs a column of their file names.",
        Remedy("If its images lie elsewhere, open their folder, and name it as the label file", {"table": None}),
    )


def _unclear(text: str, columns: Sequence[_Column]) -> UserError:
    remedies = (Remedy(f"Use the column '{column.title}'", {"file_column": column.title}) for column in columns)
    return UserError(text, *remedies, code="unclear-file-column")


def _is_mostly_files(column: _Column) -> bool:
    return 2 * sum(map(looks_like_file, column.cells)) > len(column.cells)


def _is_grade(column: _Column) -> bool:
    """Whether a column of numbers has a few values that repeat, as grades do and the numbers of images do not."""
    values = len(set(column.cells))
    return not names_files(column.heading) and 2 * values <= len(column.cells) and values < _MOST_GRADES


def _is_row_number(column: _Column, has_paths: bool) -> bool:
    """Whether a column of numbers only counts the rows. `has_paths` is whether another column holds file names."""
    heading = column.heading
    if names_files(heading) and heading.lower() != "id":
        return False
    if heading and counts_rows(heading):
        return True
    numbers = [int(float(cell)) for cell in column.cells if _NUMBER.fullmatch(cell)]
    rises = bool(numbers) and all(after > before for before, after in pairwise(numbers))
    counts_up = rises and numbers[-1] - numbers[0] < 2 * len(numbers)  # some rows may have been deleted
    return (counts_up and has_paths) if heading else (counts_up or has_paths)
