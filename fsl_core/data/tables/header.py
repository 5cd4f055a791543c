"""Find the table in a sheet: its header, the column that names the images, and the notes that lie beside it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from fsl_core.base.errors import UserError, listing
from fsl_core.data.headings import counts_rows, names_files
from fsl_core.data.tables.matching import Matcher, looks_like_file
from fsl_core.data.tables.sheets import Sheet
from fsl_core.data.tables.table import LabelFile, Table, UnclearFileColumn, UnrelatedTable

_NUMBER = re.compile(r"\d+(\.0)?")


@dataclass(frozen=True)
class _Hits:
    """How many different cells of a column name an image. A bare number may do so by chance."""

    names: int
    numbers: int

    @property
    def total(self) -> int:
        return self.names + self.numbers

    @property
    def weight(self) -> float:
        """A name counts for more than a number."""
        return self.names + self.numbers / 2


def table_in(file: LabelFile, sheets: Sequence[Sheet]) -> Table:
    """The table of the sheet that names the most images."""
    scored = [(_hits(sheet, file.matcher), sheet) for sheet in chosen_sheets(file.name, file.sheet, sheets)]
    hits, sheet = max(scored, key=lambda pair: max((own.weight for own in pair[0].values()), default=0))
    if not any(own.total for own in hits.values()):
        raise _unrelated(file)
    warnings = list(sheet.warnings)
    if sum(any(own.total for own in counts.values()) for counts, _ in scored) > 1:
        warnings.append(
            f"Several sheets of {file.name} name images. Only '{sheet.title}', which names the most, was read; "
            "choose another with --sheet."
        )
    anchor = max(hits, key=lambda column: hits[column].weight)
    top = _header_row(sheet, anchor, file.matcher)
    header, body = _divided(sheet, top) if top is not None else (_invented_header(sheet, anchor), _divided(sheet)[1])
    key = _file_column(file, header, body, hits)
    columns = labellings(file.name, header, body, key, warnings)
    return Table(
        body.columns[key],
        {heading: body.columns[column] for column, heading in columns.items() if column != key},
        body.rows,
        kind="table" if top is not None else "list without a header",
        file_column=header[key] if top is not None else None,
        sheet=sheet.title if len(sheets) > 1 else None,
        warnings=tuple(warnings),
    )


def columns_in_order(name: str, sheet: Sheet) -> tuple[dict[str, list[str]], int, list[str]]:
    """The columns of a table that names no images, its number of rows, and warnings."""
    widths = [sum(map(bool, row)) for row in zip(*sheet.columns.values(), strict=True)]
    if not any(widths):
        return {}, 0, []
    needed = min(max(widths), 2)  # a title has one cell
    header, body = _divided(sheet, next(n for n, width in enumerate(widths) if width >= needed), repeats=True)
    warnings = list(sheet.warnings)
    fullest = max(body.columns, key=lambda column: sum(map(bool, body.columns[column])))
    columns = labellings(name, header, body, fullest, warnings)
    return {heading: body.columns[column] for column, heading in columns.items()}, len(body.rows), warnings


def chosen_sheets(name: str, title: str | None, sheets: Sequence[Sheet]) -> Sequence[Sheet]:
    """The sheet of this title in the file `name`; without a title, all."""
    if title is None or sheets[0].title is None:
        return sheets
    if named := [sheet for sheet in sheets if str(sheet.title).casefold() == title.casefold()]:
        return named
    raise UserError(f"{name} has no sheet '{title}'. Its sheets are: {listing(s.title for s in sheets)}.")


def _unrelated(file: LabelFile) -> UnrelatedTable:
    example = f" (such as {file.matcher.example})" if file.matcher.example else ""
    return UnrelatedTable(
        f"No row of {file.name} names one of the images{example}. Give it a column of file "
        "names, or open the folder that holds its images and pass the table with --table."
    )


def _hits(sheet: Sheet, matcher: Matcher) -> dict[int, _Hits]:
    hits = {}
    for column, cells in sheet.columns.items():
        known = list(filter(matcher.knows_name, set(cells)))
        numbers = sum(1 for cell in known if _NUMBER.fullmatch(cell))
        hits[column] = _Hits(len(known) - numbers, numbers)
    return hits


def _header_row(sheet: Sheet, anchor: int, matcher: Matcher) -> int | None:
    """The position of the last row above the first file name, or None if the table begins with a file name."""
    cells = sheet.columns[anchor]
    known = (n for n, cell in enumerate(cells) if matcher.knows_name(cell) and not names_files(cell))
    first = next(known, len(cells))
    numbered = first < len(cells) and _NUMBER.fullmatch(cells[first])
    for n, cell in enumerate(cells[:first]):  # the first rows may name files that are missing
        if looks_like_file(cell) or (numbered and _NUMBER.fullmatch(cell)):
            first = n
            break
    above = [n for n in range(first) if cells[n]]
    if named := [n for n in above if names_files(cells[n])]:
        return named[-1]
    filled = [n for n in range(first) if any(other[n] for other in sheet.columns.values())]
    return max(above or filled, default=None)  # pandas gives its index no heading


def _invented_header(sheet: Sheet, anchor: int) -> dict[int, str]:
    used = [column for column, cells in sheet.columns.items() if any(cells)]
    others = [column for column in used if column != anchor]
    header = dict.fromkeys(sheet.columns, "") | {column: f"column {column}" for column in used}
    return header | {anchor: "file"} | ({others[0]: "label"} if len(others) == 1 else {})


def _divided(sheet: Sheet, top: int = -1, repeats: bool = False) -> tuple[dict[int, str], Sheet]:
    """The row at position `top`, and the rows below it that are neither blank nor, unless `repeats`, the same again."""
    rows = list(zip(*sheet.columns.values(), strict=True))
    header = rows[top] if top >= 0 else ("",) * len(sheet.columns)
    kept = [n for n in range(top + 1, len(rows)) if any(rows[n]) and (repeats or rows[n] != header)]
    columns = {column: [cells[n] for n in kept] for column, cells in sheet.columns.items()}
    body = replace(sheet, rows=[sheet.rows[n] for n in kept], columns=columns)
    return dict(zip(sheet.columns, header, strict=True)), body


def _file_column(file: LabelFile, header: dict[int, str], body: Sheet, hits: dict[int, _Hits]) -> int:
    shown = {column: heading or f"column {column}" for column, heading in header.items()}
    if file.file_column is not None:
        for column, heading in shown.items():
            if heading.casefold() == file.file_column.casefold():
                return column
        headings = listing(filter(None, header.values()), 20)
        raise UserError(f"{file.name} has no column '{file.file_column}'. Its columns are: {headings}.")
    numeric = [column for column, own in hits.items() if own.numbers > own.names]
    has_paths = bool(numeric) and any(_mostly_files(cells) for cells in body.columns.values())
    counters = [column for column in numeric if _is_row_number(header[column], body.columns[column], has_paths)]
    chance = [column for column in numeric if not names_files(header[column]) and _repeats(body.columns[column])]
    possible = {column: own.total for column, own in hits.items() if own.total and column not in counters + chance}
    if not possible and (has_paths or not counters):
        raise _unrelated(file)
    if not possible:
        raise UnclearFileColumn(
            f"In {file.name}, only '{shown[counters[0]]}' fits the images' names, and it looks like a row number. Add "
            f"a column of file names or, if these are the images' numbers, pass --file-column '{shown[counters[0]]}'.",
            [shown[column] for column in counters],
        )
    likely = [column for column, count in possible.items() if 2 * count > max(possible.values())]
    for choice in (
        [column for column in likely if re.fullmatch(r"file[ _]?name", header[column], re.IGNORECASE)],
        [column for column in likely if header[column] and column not in numeric],
        [column for column in likely if column in numeric and names_files(header[column])],
        [column for column in likely if header[column]],
        likely,
    ):
        if len(choice) == 1:
            return choice[0]
        if choice:
            break
    columns = [shown[column] for column in likely]
    raise UnclearFileColumn(
        f"In {file.name}, the columns {listing(columns)} all name images. Say which is the image that a row "
        "describes, with --file-column.",
        columns,
    )


def _mostly_files(cells: list[str]) -> bool:
    return 2 * sum(map(looks_like_file, cells)) > len(cells)


def _repeats(cells: list[str]) -> bool:
    """Grades and counts do, and the numbers of images do not."""
    return 2 * len(set(cells)) <= len(cells) and len(set(cells)) < 20


def _is_row_number(heading: str, cells: list[str], has_paths: bool) -> bool:
    """A column called `id` that counts up names the images only if no other column holds file names."""
    if names_files(heading) and heading.lower() != "id":
        return False
    if heading and counts_rows(heading):
        return True
    numbers = [int(float(cell)) for cell in cells if _NUMBER.fullmatch(cell)]
    counts_up = all(after > before for before, after in pairwise(numbers)) and len(numbers) > 0
    dense = counts_up and numbers[-1] - numbers[0] < 2 * len(numbers)  # some rows may have been deleted
    return (dense or has_paths) if not heading else (dense and has_paths)


def labellings(name: str, header: dict[int, str], body: Sheet, key: int, warnings: list[str]) -> dict[int, str]:
    """The heading of each column that belongs to the table around column `key`."""
    used = {column for column, heading in header.items() if heading or any(body.columns[column])}
    columns: dict[int, str] = {}
    for column in sorted(used):
        heading = header[column]
        filled = [row for row, cell in zip(body.rows, body.columns[column], strict=True) if cell]
        apart = not used.issuperset(range(min(column, key), max(column, key)))
        twin = heading.casefold() in map(str.casefold, columns.values())
        if apart and (not heading or twin or _is_note(heading, len(filled), len(body.rows))):
            warnings.append(f"Column {column} of {name} lies apart from the table and was not read.")
        elif twin:
            raise UserError(f"{name} has two columns called '{heading}'. Rename one.")
        elif heading:
            columns[column] = heading.lower() if heading.lower() in ("label", "split") else heading
        elif column != key:
            if body.title is None and column > 1 and not any(header[later] for later in used if later > column):
                raise UserError(
                    f"Row {filled[0]} of {name} has more cells than the header. Name that column, or put a class "
                    "that holds the separator in quotation marks."
                )
            warnings.append(f"Column {column} of {name} has no name and was not read.")
    return columns


def _is_note(heading: str, filled: int, rows: int) -> bool:
    """A remark or a legend is much shorter than the table."""
    return 2 * filled < rows and heading.lower() not in ("label", "split")
