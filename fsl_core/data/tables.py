"""Join a label table to the images: find its header and file column, and report what does not fit."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from fsl_core.data.cells import Rows, read_sheets
from fsl_core.data.images import is_image
from fsl_core.data.matching import Matcher
from fsl_core.data.spec import Labels
from fsl_core.errors import UserError, listing

_FILE_HEADER = re.compile(r"(file|image|img|photo)?[ _-]?(name|path|file|id)?", re.IGNORECASE)
_EXPORT_GUARD = re.compile(r"^'(?='*[=+\-@])")  # the mark that keeps a spreadsheet from running an exported cell


class UnclearFileColumn(UserError):
    def __init__(self, table: str, columns: Sequence[str]) -> None:
        super().__init__(
            f"In {table}, the columns {listing(columns)} all name images. Say which is the image that a row "
            "describes, with --file-column."
        )
        self.columns = tuple(columns)


@dataclass(frozen=True)
class Joined:
    labels: Labels
    warnings: list[str]


def join_table(name: str, content: bytes, ids: Sequence[str], file_column: str | None = None) -> Joined:
    """Label the images `ids` from a table that names them."""
    sheets, warnings = _sheets(name, content)
    matcher = Matcher(ids)
    scored = [(_hits(sheet, matcher), sheet) for sheet in sheets]
    hits, rows = max(scored, key=lambda pair: max(pair[0], default=0))
    if not any(hits):
        raise UserError(
            f"No row of {name} names one of the images (such as {ids[0]}). Give it a column of file names, or open "
            "the folder that holds its images and pass the table with --table."
        )
    if sum(any(counts) for counts, _ in scored) > 1:
        warnings.append(f"Several sheets of {name} name images. Only the one that names the most was read.")
    top = _header_row(name, rows, hits.index(max(hits)), matcher)
    key = _file_column(name, rows[top], hits, file_column)
    rows_of = defaultdict(list)
    unmatched: list[str] = []
    ambiguous: list[str] = []
    for number, row in enumerate(rows[top + 1 :], top + 2):
        if any(row) and row != rows[top]:
            found = matcher.find(row[key])
            if len(found) == 1:
                rows_of[found[0]].append(row)
            else:
                (ambiguous if found else unmatched).append(f"{row[key] or 'a blank'} (row {number})")
    if ambiguous and not rows_of:
        raise UserError(f"Each file name in {name} fits several images: {listing(ambiguous)}. Add their folders.")
    labels: Labels = {}
    conflicts = []
    for column, heading in _columns(name, rows, top, warnings).items():
        if column != key:
            values = {id_: {row[column] for row in its_rows} - {""} for id_, its_rows in rows_of.items()}
            conflicts += [f"{id_} ({heading}: {' or '.join(sorted(v))})" for id_, v in values.items() if len(v) > 1]
            labels[heading] = {id_: v.pop() if len(v) == 1 else "" for id_, v in values.items()}
    for problem, items in {
        "Rows without a file": unmatched,
        "Rows whose file name fits several images, not used": ambiguous,
        "Files without a row": [id_ for id_ in ids if id_ not in rows_of],
        "Conflicting rows, left unlabelled": conflicts,
    }.items():
        if items:
            warnings.append(f"{name}: {problem} ({len(items):,}): {listing(items)}.")
    return Joined(labels, warnings)


def read_in_order(name: str, content: bytes, count: int) -> tuple[dict[str, list[str]], list[str]]:
    """The columns of a table whose rows stand for `count` vectors in order, and warnings."""
    sheets, warnings = _sheets(name, content)
    rows = [row for row in max(sheets, key=len) if any(row)]
    width = max((sum(map(bool, row)) for row in rows), default=0)
    top = next((n for n, row in enumerate(rows) if sum(map(bool, row)) >= min(width, 2)), 0)
    if len(rows) - top - 1 != count:
        raise UserError(
            f"{name} has {max(len(rows) - top - 1, 0):,} rows below its header for {count:,} vectors. It needs a "
            "header, then one row for each vector, in the same order."
        )
    columns = _columns(name, rows, top, warnings)
    return {heading: [row[column] for row in rows[top + 1 :]] for column, heading in columns.items()}, warnings


def names_files(heading: str) -> bool:
    return bool(heading and _FILE_HEADER.fullmatch(heading))


def _sheets(name: str, content: bytes) -> tuple[list[Rows], list[str]]:
    sheets, warnings = read_sheets(name, content)
    for rows in sheets:
        width = max(map(len, rows), default=0)
        for row in rows:
            row[:] = [_EXPORT_GUARD.sub("", cell) if cell[:1] == "'" else cell for cell in row]
            row += [""] * (width - len(row))
    return sheets, warnings


def _hits(rows: Rows, matcher: Matcher) -> list[int]:
    """For each column, how many different cells name an image."""
    return [sum(map(matcher.knows_name, set(cells))) for cells in zip(*rows, strict=True)]


def _header_row(name: str, rows: Rows, key: int, matcher: Matcher) -> int:
    first = next(n for n, row in enumerate(rows) if is_image(row[key]) or matcher.knows_name(row[key]))
    above = [n for n in range(first) if rows[n][key]]
    if not above:
        raise UserError(f"{name} has no header. Add a first row that names the columns, such as file_name,label.")
    return ([n for n in above if names_files(rows[n][key])] or above)[-1]


def _file_column(name: str, header: list[str], hits: list[int], asked: str | None) -> int:
    if asked is not None:
        for column, heading in enumerate(header):
            if heading.casefold() == asked.casefold():
                return column
        raise UserError(f"{name} has no column '{asked}'. Its columns are: {listing(filter(None, header), 20)}.")
    likely = [column for column, count in enumerate(hits) if 2 * count > max(hits)]
    standard = [column for column in likely if re.fullmatch(r"file[ _]?name", header[column], re.IGNORECASE)]
    named = [column for column in likely if header[column]]
    for choice in (standard, named, likely):
        if len(choice) == 1:
            return choice[0]
    raise UnclearFileColumn(name, [header[column] for column in likely])


def _columns(name: str, rows: Rows, top: int, warnings: list[str]) -> dict[int, str]:
    columns: dict[int, str] = {}
    for column, heading in enumerate(rows[top]):
        if heading.casefold() in map(str.casefold, columns.values()):
            raise UserError(f"{name} has two columns called '{heading}'. Rename one.")
        if heading:
            columns[column] = heading.lower() if heading.lower() in ("label", "split") else heading
        elif filled := [number for number, row in enumerate(rows[top:], top + 1) if row[column]]:
            if column > 0 and not any(rows[top][column:]):
                raise UserError(
                    f"Row {filled[0]} of {name} has more cells than the header. Name that column, or put a class "
                    "that holds the separator in quotation marks."
                )
            warnings.append(f"Column {column + 1} of {name} has no name and was not read.")
    return columns
