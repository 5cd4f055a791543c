"""Find the table in a sheet: its header, its rows, and its columns without the notes that lie beside them."""

from collections.abc import Sequence

from fsl_core.base.errors import UserError
from fsl_core.base.notices import Remedy, warning
from fsl_core.data.headings import names_files
from fsl_core.data.tables.file_column import NUMBER, Column, Matches, file_column, unrelated
from fsl_core.data.tables.label_file import LabelFile, Sheet
from fsl_core.data.tables.matching import Matcher, looks_like_file
from fsl_core.data.tables.table import Table

_RESERVED = ("label", "split")  # headings that mean the same in any letter case


def table_in(file: LabelFile, sheets: Sequence[Sheet]) -> Table:
    """The table of the sheet that names the most images, with the file names as its keys."""
    sheet, matches = _best_sheet(file, sheets)
    anchor = max(matches, key=lambda number: matches[number].weight)
    top = _header_position(sheet, anchor, file.matcher)
    rows, columns = _below(sheet, top)
    if top is None:
        columns = _with_invented_headings(columns, anchor)
    key = file_column(file, columns, matches)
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


def table_in_order(file: LabelFile, sheets: Sequence[Sheet]) -> Table:
    """The table of the longest sheet, for a file whose rows go by position and name no images."""
    sheet = max(sheets, key=lambda sheet: len(sheet.rows))
    widths = [sum(map(bool, row)) for row in zip(*sheet.columns.values(), strict=True)]
    if not any(widths):
        return Table(file.name)
    needed = min(max(widths), 2)  # a title has one cell
    top = next(position for position, width in enumerate(widths) if width >= needed)
    rows, columns = _below(sheet, top, keep_repeats=True)
    fullest = max(columns, key=lambda column: sum(map(bool, column.cells)))
    labellings = {column.heading: column.cells for column in _labellings(file, sheet, rows, columns, fullest)}
    return Table(file.name, labellings, rows=rows, notices=(*sheet.notices, *file.notices))


def _best_sheet(file: LabelFile, sheets: Sequence[Sheet]) -> tuple[Sheet, dict[int, Matches]]:
    """The sheet with the column that names the most images, and the matches in each of its columns."""
    related = []
    for sheet in sheets:
        matches = {number: Matches.among(cells, file.matcher) for number, cells in sheet.columns.items()}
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
    above = range(_first_file(cells, matcher))
    headed_as_files = [position for position in above if names_files(cells[position])]
    headed = [position for position in above if cells[position]]
    # pandas gives its index no heading.
    headed_elsewhere = [position for position in above if any(other[position] for other in sheet.columns.values())]
    return max(headed_as_files or headed or headed_elsewhere, default=None)


def _first_file(cells: list[str], matcher: Matcher) -> int:
    """The position of the first cell that names a file, whether or not that file is among the images."""
    known = (position for position, cell in enumerate(cells) if matcher.knows_name(cell) and not names_files(cell))
    first_known = next(known, len(cells))
    numbered = first_known < len(cells) and NUMBER.fullmatch(cells[first_known])
    for position, cell in enumerate(cells[:first_known]):
        if looks_like_file(cell) or (numbered and NUMBER.fullmatch(cell)):
            return position
    return first_known


def _below(sheet: Sheet, top: int | None, keep_repeats: bool = False) -> tuple[list[int], list[Column]]:
    """The row numbers and the columns below the header at position `top`, without blank rows and its repeats."""
    rows = list(zip(*sheet.columns.values(), strict=True))
    header, start = (("",) * len(sheet.columns), 0) if top is None else (rows[top], top + 1)
    kept = [n for n in range(start, len(rows)) if any(rows[n]) and (keep_repeats or rows[n] != header)]
    columns = [
        Column(number, heading, [cells[n] for n in kept])
        for heading, (number, cells) in zip(header, sheet.columns.items(), strict=True)
    ]
    return [sheet.rows[n] for n in kept], columns


def _with_invented_headings(columns: list[Column], anchor: int) -> list[Column]:
    """Column `anchor` becomes `file`. A single other one becomes `label`, and several are called by their numbers."""
    others = [column for column in columns if column.number != anchor and any(column.cells)]
    headings = {anchor: "file"} | {column.number: "label" if len(others) == 1 else column.title for column in others}
    return [column._replace(heading=headings.get(column.number, "")) for column in columns]


def _labellings(file: LabelFile, sheet: Sheet, rows: list[int], columns: list[Column], key: Column) -> list[Column]:
    """The columns that belong to the table around `key`. Others get a warning, and a broken table an error."""
    used = {column.number: column for column in columns if column.heading or any(column.cells)}
    last_headed = max((column.number for column in columns if column.heading), default=0)
    kept: dict[str, Column] = {}  # by the heading, without letter case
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
