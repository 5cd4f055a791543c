"""Read a table whose cells are separated by spaces, which a path or a class may hold too."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from fsl_core.base.errors import UserError
from fsl_core.base.notices import warning
from fsl_core.data import limits
from fsl_core.data.headings import file_likeness, lacks_first_heading
from fsl_core.data.pixels.images import is_image
from fsl_core.data.split_names import SPLITS
from fsl_core.data.tables.header import first_file
from fsl_core.data.tables.label_file import LabelFile, Matcher
from fsl_core.data.tables.sheets import Sheet, separator_of, without_r_missing

_CELL = re.compile(r""""((?:\\"|""|[^"])*)"(?!\S)|'([^']*)'(?!\S)|(\S+)""")
_NUMBER = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?", re.IGNORECASE)
_NUMBERED = re.compile(r"grade|stage|type|class|level|phase|group|category|score|day|week|zone", re.IGNORECASE)
_GLANCE = 100_000  # characters

Rows = dict[int, list[str]]
"""Line number -> cells."""


class _Quoted(str):
    """A cell that stood in quotation marks, and so is whole."""


def is_spaced(text: str) -> bool:
    """Whether spaces, and no other separator, divide most lines."""
    separator = separator_of(text)
    lines = [line for line in text[:_GLANCE].split("\n") if line.strip() and not line.startswith("#")]
    spaced = delimited = 0
    for line in lines:
        first, found, _ = line.partition(separator)
        cells = _cells(first)
        runs_on = any(map(is_image, cells[:-1])) and not is_image(cells[-1])  # as in `a.jpg red, ripe`
        is_quoted = len(cells) > 1 and isinstance(cells[0], _Quoted)
        spaced += len(cells) > 1 and (not found or runs_on or is_quoted)
        delimited += bool(found) and not (runs_on or is_quoted)
    return spaced > delimited


def spaced_sheet(file: LabelFile) -> Sheet:
    """The header, if there is one, and the rows. Titles and comments are passed over."""
    limits.check(file.name, file.text.count("\n"), limits.TABLE_ROWS, "rows")
    lines = dict(enumerate(without_r_missing(file, " ").split("\n"), 1))
    comments = {number: line for number, line in lines.items() if line.startswith("#") and not _is_row(line)}
    rows = {number: cells for number, line in lines.items() if number not in comments and (cells := _cells(line))}
    rows = _aligned(rows, lines, file.matcher) or _with_blanks(rows, lines)
    top = list(rows)[:2]
    if len(top) == 2 and "".join(rows[top[0]]).isdigit() and len(rows[top[0]]) == 1 < len(rows[top[1]]):
        del rows[top[0]]  # the number of rows, with which CelebA's lists begin
    _join_paths(rows, file.matcher)
    anchor = _anchor(rows, file.matcher)
    start = first_file([cells[anchor] if anchor < len(cells) else "" for cells in rows.values()], file.matcher)
    numbered = list(rows.items())
    start = start if start < len(rows) else 1  # rows that name no file come below a header
    body = dict(numbered[start:])
    commented = [(number, cells) for number, line in comments.items() if (cells := _cells(line.lstrip("#")))]
    headers = numbered[:start][-1:] or [row for row in commented if file_likeness(row[1][0]) == 2][:1]
    if headers and body and (header := _fitted(headers[0][1], body, file)):
        rows = {headers[0][0]: header} | {
            number: _below(header, anchor, cells, f"Row {number} of {file.name}") for number, cells in body.items()
        }
    elif body:
        rows = _without_header(body, file)
    return replace(Sheet.of(file.name, list(rows.values())), rows=list(rows))


def _cells(line: str) -> list[str]:
    if '"' not in line and "'" not in line:
        return line.split()
    return [bare or _Quoted(single or re.sub(r'["\\]"', '"', double)) for double, single, bare in _CELL.findall(line)]


def _aligned(rows: Rows, lines: dict[int, str], matcher: Matcher) -> Rows | None:
    """The rows of a table whose columns are padded to a fixed width, if its cells hold single spaces."""
    if any('"' in lines[number] for number in rows):
        return None
    padded: Rows = {number: list(map(_Quoted, re.split(r" {2,}", lines[number].strip()))) for number in rows}
    widths = set(map(len, padded.values()))
    if padded == rows or len(widths) > 1 or min(widths) < 3:
        return None
    return padded if any(map(matcher.knows_name, padded[max(padded)])) else None


def _with_blanks(rows: Rows, lines: dict[int, str]) -> Rows:
    """The rows with a blank between any two spaces, as pandas writes one, if that makes all as long as the first."""
    width = len(next(iter(rows.values()), ()))
    short = {
        number: next(csv.reader([lines[number]], delimiter=" ")) for number, cells in rows.items() if len(cells) < width
    }
    return rows | short if all(len(cells) == width for cells in short.values()) else rows


def _is_row(comment: str) -> bool:
    """Whether the line begins with the name of an image, such as #4.png."""
    return is_image(comment.split()[0])


def _image_position(cells: Sequence[str]) -> int | None:
    return next((position for position, cell in enumerate(cells) if is_image(cell)), None)


def _join_paths(rows: Rows, matcher: Matcher) -> None:
    """Make one cell of each path that holds spaces. The path of a missing file begins where most others do."""
    ends = {number: end for number, cells in rows.items() if (end := _image_position(cells)) is not None}
    starts = {number: _path_start(rows[number][: end + 1], matcher) if end else 0 for number, end in ends.items()}
    known = Counter(start for start in starts.values() if start is not None)
    usual = max(known, key=known.__getitem__, default=None)
    for number, end in ends.items():
        start = usual if starts[number] is None else starts[number]
        if start is not None and start < end and not isinstance(rows[number][end], _Quoted):
            rows[number][start : end + 1] = [" ".join(rows[number][start : end + 1])]


def _path_start(cells: list[str], matcher: Matcher) -> int | None:
    """The position of the first cell of the longest path of an image that these cells end in."""
    for start, cell in enumerate(cells):
        found = matcher.find(" ".join(cells[start:]))
        is_path = start == len(cells) - 1 or "/" in cell or "\\" in cell
        begins = f"/{' '.join(cells[start : start + 2])}".replace("\\", "/").casefold()
        if found and (is_path or begins in f"/{found[0]}".casefold()):
            return start
    return None


def _anchor(rows: Rows, matcher: Matcher) -> int:
    """The position of the file names in a row."""
    for cells in rows.values():
        for position, cell in enumerate(cells):
            if is_image(cell) or (not cell.isdigit() and matcher.knows_name(cell)):
                return position
    return 0


def _fitted(header: list[str], body: Rows, file: LabelFile) -> list[str] | None:
    """The header with no more cells than the rows have, or None if it is a title."""
    width = max(map(len, body.values()))
    if len(header) <= width or width == 1:
        return header if len(header) > 1 or width == 1 or not file.matcher.example else None
    joined = _cells(re.sub(r"(\w+) (id|name|path)\b", r'"\1 \2"', " ".join(header), flags=re.IGNORECASE))
    if len(joined) == width:
        return joined
    if width == 2:
        return [header[0], " ".join(header[1:])]
    text = (
        f"The header of {file.name} has {len(header)} words for {width} columns, so the columns go by their numbers. "
        "Put a heading that holds spaces in quotation marks."
    )
    file.notices.append(warning("unclear-header", text))
    return None


def _below(header: list[str], anchor: int, cells: list[str], where: str) -> list[str]:
    """A row under a header. Words are one class where only one column follows the file's."""
    has_row_name = isinstance(cells[0], _Quoted) and cells[0].isdigit()
    width = len(header) + (len(cells) > len(header) and (has_row_name or lacks_first_heading(header, anchor)))
    if len(cells) > width == anchor + 2:
        return [*cells[: anchor + 1], " ".join(cells[anchor + 1 :])]
    if anchor + 1 < len(cells) < width:
        raise UserError(f'{where} has fewer cells than the header. Write "" for a cell that is blank.')
    return cells


def _without_header(body: Rows, file: LabelFile) -> Rows:
    """Rows in which the words before the file, and those after it, are each either one class or several columns."""
    anchor = _anchor(body, file.matcher)
    places = [(_image_position(cells) or 0) if anchor else 0 for cells in body.values()]
    if anchor and not any(places):  # the names have no extension
        places = [min(anchor, len(cells) - 1) for cells in body.values()]
    rows = list(zip(body.values(), places, strict=True))
    before = _as_columns([cells[:place] for cells, place in rows], file)
    after = _as_columns([cells[place + 1 :] for cells, place in rows], file)
    sides = zip(body, before, rows, after, strict=True)
    return {number: [*left, cells[place], *right] for number, left, (cells, place), right in sides}


def _as_columns(words: list[list[str]], file: LabelFile) -> list[list[str]]:
    """Equally many cells for each row: its words, or one class made of them all."""
    filled = list(filter(None, words))
    width = max(map(len, filled), default=0)
    is_even = all(len(row) == width for row in filled)
    is_quoted = any(isinstance(cell, _Quoted) for row in filled for cell in row)
    if width < 2 or is_quoted or (is_even and _are_columns(filled, file)):
        return [row + [""] * (width - len(row)) for row in words]
    return [[" ".join(row)] for row in words]


def _are_columns(rows: list[list[str]], file: LabelFile) -> bool:
    """Whether words vary apart from each other, unlike those of `Canis lupus` and `Vulpes vulpes`, or `grade 1`."""
    columns = [set(column) for column in zip(*rows, strict=True)]
    texts = [values for values in columns if not (values <= SPLITS.keys() or all(map(_NUMBER.fullmatch, values)))]
    classes, sizes = len(set(map(tuple, rows))), sorted(map(len, columns))
    if not texts:
        return True
    if len(texts) < len(columns):
        is_one_word = columns[0] in texts and all(len(values) == 1 for values in texts)
        if is_one_word or (len(columns) == 2 and all(map(_NUMBERED.fullmatch, columns[0]))):
            return False
        numbers = [values for values in columns if values not in texts and not values <= SPLITS.keys()]
        if classes == max(map(len, texts)) or all(len(values) == len(rows) for values in numbers):
            return True  # the numbers stand for the words, or count the rows
    elif classes == sizes[-1] and not sizes[-1] == len(rows) >= 3 * sizes[0] > 3:  # unless one column is of ids
        return False
    text = (
        f"{file.name} has no header, and '{' '.join(rows[0])}' is read as {len(columns)} columns. If it is one class, "
        "put each class in quotation marks."
    )
    file.notices.append(warning("words-as-columns", text))
    return True
