"""Read a file of rows and columns as sheets of text, with nothing interpreted."""

import csv
import io
import json
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from fsl_core.base.errors import UserError, listing
from fsl_core.base.notices import Notice, warning
from fsl_core.data import limits
from fsl_core.data.cells import class_name
from fsl_core.data.sources.archives import zip_within_limits
from fsl_core.data.tables import parquet
from fsl_core.data.tables.label_file import LabelFile

SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", ".ndjson", ".parquet")
_EXPORT_GUARD = re.compile(r"^'(?='*[=+\-@])")  # the mark that keeps a spreadsheet from running an exported cell

_QUOTED = re.compile(r'"[^"]*"')
_R_WORD = re.compile(r"\b(?!(NA|NaN|Inf|TRUE|FALSE)\b)[^\W\d]")
_MERGED = re.compile(rb"<(?:\w+:)?mergeCell\s+ref=\"([A-Z]+\d+:[A-Z]+\d+)\"")
_FORMULA = re.compile(rb"<(?:\w+:)?f[\s>]")

Columns = dict[int, dict[int, str]]
"""Column -> row -> text."""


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


def read_sheets(file: LabelFile) -> list[Sheet]:
    """The file's one sheet, or a workbook's. Any suffix but those of SUFFIXES is read as CSV."""
    try:
        if file.suffix == ".xlsx":
            return _chosen(file, _read_workbook(file.name, file.content))
        if file.suffix == parquet.SUFFIX:
            return [Sheet.of(file.name, parquet.read_rows(io.BytesIO(file.content), file.name))]
        limits.check(file.name, file.text.count("\n"), limits.TABLE_ROWS, "rows")
        if file.is_json_lines:
            return [sheet_of_records(file.name, _json_lines(file))]
        return [Sheet.of(file.name, _delimited(file))]
    except UserError:
        raise
    except Exception as error:  # four parsers, each with exception types of its own
        raise UserError(f"{file.name} cannot be read as a {file.suffix} table ({error}). Export it again.") from error


def sheet_of_records(name: str, records: Sequence[Mapping[str, object]]) -> Sheet:
    """A header of all the keys, and a row for each record."""
    keys = list(dict.fromkeys(key for record in records for key in record))
    limits.check_padding(name, len(keys) * len(records) - sum(map(len, records)))
    return Sheet.of(name, [keys, *([record.get(key) for key in keys] for record in records)])


def separator_of(text: str) -> str:
    """The separator that splits the most lines into equally many cells. A title would mislead csv.Sniffer."""

    def agreement(separator: str) -> tuple[int, bool]:
        rows = csv.reader(io.StringIO(text[:100_000]), delimiter=separator, skipinitialspace=True)
        widths = [len(row) for row in rows if len(row) > 1]
        return max(map(widths.count, set(widths)), default=0), separator != ","

    return max(",;\t|", key=agreement)


def without_r_missing(file: LabelFile, separator: str) -> str:
    """The text with a blank for each bare NA, if all other words are in quotation marks, as R writes them."""
    text = file.text
    if not text.startswith('"') or "NA" not in text or _R_WORD.search(_QUOTED.sub("", text)):
        return text
    edge = f"[^\n{separator}]"
    return re.sub(f"({_QUOTED.pattern})|(?<!{edge})NA(?!{edge})", lambda found: found[1] or '""', text)


def _chosen(file: LabelFile, sheets: list[Sheet]) -> list[Sheet]:
    """The sheet that the user named, or else all."""
    named = [sheet for sheet in sheets if file.sheet is None or str(sheet.title).casefold() == file.sheet.casefold()]
    if not named:
        raise UserError(f"{file.name} has no sheet '{file.sheet}'. Its sheets are: {listing(s.title for s in sheets)}.")
    return named


def _delimited(file: LabelFile) -> list[list[str]]:
    csv.field_size_limit(limits.TABLE_BYTES)
    separator = separator_of(file.text)
    # The last row is then empty, unless a quotation mark swallows it.
    text = without_r_missing(file, separator) + "\n\n"
    rows = list(csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True))
    if rows[-1]:
        raise UserError(f"Row {len(rows)} of {file.name} opens a quotation mark that never closes. Close or remove it.")
    return rows[:-1]


def _json_lines(file: LabelFile) -> list[dict[str, object]]:
    records = []
    for number, line in enumerate(file.text.split("\n"), 1):
        if line.strip():
            try:
                records.append(dict(json.loads(line, parse_int=str).items()))
            except (ValueError, AttributeError) as error:
                raise UserError(f"Line {number} of {file.name} is not one JSON object. Mend or remove it.") from error
    return records


def _read_workbook(name: str, content: bytes) -> list[Sheet]:
    """Every worksheet's cells as Excel shows them. Only the rows and columns that hold something are kept."""
    import openpyxl

    archive = zip_within_limits(io.BytesIO(content), name, limits.TABLE_BYTES)
    for part in archive.namelist():  # openpyxl takes minutes to come to a row past the limit
        limits.check(name, archive.read(part).count(b"</row>"), limits.TABLE_ROWS, "rows")
    sheets = []
    for sheet in openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets:
        xml = archive.read(sheet._worksheet_path)  # openpyxl's streaming reader does not pass on the merged ranges
        formulas = {}
        if _FORMULA.search(xml):
            typed = openpyxl.load_workbook(io.BytesIO(content), read_only=True)[sheet.title]
            formulas = {cell.coordinate: cell.value for cell in _stored_cells(name, typed) if cell.data_type == "f"}
        sheets.append(_worksheet(name, sheet, formulas, _MERGED.findall(xml)))
    return sheets


def _stored_cells(name: str, sheet: Any) -> Iterator[Any]:
    """The cells that the file stores."""
    from openpyxl.cell.read_only import EMPTY_CELL

    sheet.reset_dimensions()  # some exporters state a wrong size, which would cut the table short
    padding = 0
    for number, row in enumerate(sheet.iter_rows()):
        limits.check(name, number, limits.TABLE_ROWS, "rows")
        if row:
            stored = [cell for cell in row if cell is not EMPTY_CELL]
            padding += len(row) - len(stored)
            limits.check_padding(name, padding)
            yield from stored


def _worksheet(name: str, sheet: Any, formulas: dict[str, Any], merged: list[bytes]) -> Sheet:
    columns: Columns = defaultdict(dict)
    top, uncomputed, size = None, [], 0
    for cell in _stored_cells(name, sheet):
        top = top or cell.row
        text = _shown(cell.value, cell.number_format or "")
        if formulas and isinstance(formula := formulas.get(cell.coordinate), str) and _has_no_result(cell, top):
            text = cell_text(formula)
            if cell.row > top:
                uncomputed.append(cell.coordinate)
        if text:
            columns[cell.column][cell.row] = text
            size += len(text)  # a workbook stores a text once, however many cells show it
            limits.check(name, size, limits.TABLE_BYTES, "bytes when unpacked")
    rows = sorted(set().union(*columns.values()))
    limits.check_padding(name, len(rows) * len(columns) - sum(map(len, columns.values())))
    _fill_merged(columns, rows, merged)
    doubt = (
        f"{name} stores no result for the formulas in {listing(uncomputed)}, so they were read as text. If they are "
        "formulas, open the workbook in a spreadsheet and save it."
    )
    filled = {number: [cells.get(row, "") for row in rows] for number, cells in sorted(columns.items())}
    return Sheet(rows, filled, sheet.title, (warning("uncomputed-formulas", doubt),) if uncomputed else ())


def _has_no_result(cell: Any, top: int) -> bool:
    """Whether a formula's result is missing, an error or XlsxWriter's 0, as for mere text that begins with =."""
    missing = cell.value is None and cell.data_type == "n"
    return missing or cell.value == "#NAME?" or (cell.value == 0 and cell.row == top)


def _fill_merged(columns: Columns, rows: list[int], merged: list[bytes]) -> None:
    """A cell that is merged over several rows stands in each of them."""
    from openpyxl.utils import range_boundaries

    for reference in merged:
        column, first, _, last = range_boundaries(reference.decode())
        if text := columns.get(column, {}).get(first):
            columns[column].update(dict.fromkeys(rows[bisect_right(rows, first) : bisect_right(rows, last)], text))


def _shown(value: object, pattern: str) -> str:
    """A number keeps the zeros that pad it (007) and its percent sign. It is never rounded into another class."""
    if isinstance(value, int) and set(pattern) == {"0"}:
        return f"{value:0{len(pattern)}d}"
    if isinstance(value, int | float) and (percent := re.match(r"[#,0]*0(?:\.(0*)#*)?\s?%", pattern)):
        exact = f"{100 * value:.12g}"
        rounded = f"{100 * value:.{len(percent[1] or '')}f}"
        return f"{rounded if float(rounded) == float(exact) else exact}%"
    return cell_text(value)
