"""A table file as rows of text cells, with nothing interpreted."""

import csv
import datetime
import io
import json
import zipfile
from collections.abc import Iterable
from pathlib import Path, PurePath

import chardet

from fsl_core.data import limits
from fsl_core.data.dataset import clean
from fsl_core.data.sources import check_expansion
from fsl_core.errors import UserError

SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", ".ndjson", ".parquet")
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1251", "cp1252", "cp932", "cp949", "gb18030"]

Rows = list[list[str]]


def read_table_file(path: Path) -> bytes:
    if not path.is_file():
        raise UserError(f"There is no table at {path}. Check the path.")
    _check_size(path.name, path.stat().st_size, limits.TABLE_BYTES, "bytes")
    return path.read_bytes()


def read_sheets(name: str, content: bytes) -> tuple[list[Rows], list[str]]:
    """The file's sheets (one, unless it is a workbook), and warnings."""
    suffix = PurePath(name).suffix.lower()
    if suffix not in SUFFIXES:
        raise UserError(f"{name} is not a table that can be read. Save it as one of: {', '.join(SUFFIXES)}.")
    if not content.strip():
        raise UserError(f"{name} is empty. Export the table again.")
    _check_size(name, len(content), limits.TABLE_BYTES, "bytes")
    try:
        if suffix == ".xlsx":
            return _workbook(name, content), []
        if suffix == ".parquet":
            return [_parquet(name, content)], []
        _check_size(name, content.count(b"\n"), limits.TABLE_ROWS, "rows")
        encoding = chardet.detect(content, include_encodings=_ENCODINGS, max_bytes=len(content))["encoding"] or "utf-8"
        text = content.decode(encoding)
        rows = _delimited(name, text) if suffix in (".csv", ".tsv") else _json_lines(name, text)
    except UserError:
        raise
    except Exception as error:  # four parsers, each with exception types of its own
        raise UserError(f"{name} cannot be read as a {suffix} table ({error}). Export it again.") from error
    guessed = f"{name} is not UTF-8 and was read as {encoding}. If accents look wrong, save it as UTF-8."
    return [rows], [] if content.isascii() or encoding.lower().startswith("utf") else [guessed]


def _check_size(name: str, size: int, most: int, unit: str) -> None:
    if size > most:
        raise UserError(f"{name} has more than the limit of {most:,} {unit} for a table. Split it.")


def _text(value: object) -> str:
    if isinstance(value, float):
        return "" if value != value else f"{value:.0f}" if value.is_integer() else repr(value)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return "" if value is None else clean(value)


def _rows(name: str, rows: Iterable[Iterable[object]]) -> Rows:
    table = []
    for row in rows:
        table.append([_text(value) for value in row])
        _check_size(name, len(table) - 1, limits.TABLE_ROWS, "rows")
    return table


def _delimited(name: str, text: str) -> Rows:
    def reader(part: str, separator: str) -> Iterable[list[str]]:
        return csv.reader(io.StringIO(part, newline=""), delimiter=separator, skipinitialspace=True)

    def score(separator: str) -> tuple[int, bool]:
        """The separator is the one that splits the most lines, the header among them, into equally many cells."""
        widths = [len(row) for row in reader(text[:100_000], separator) if len(row) > 1]
        return max(map(widths.count, set(widths)), default=0), separator != ","

    separator = max(",;\t|", key=score)
    rows = list(reader(text + "\n\n", separator))
    if rows[-1]:  # the blank line that was added has been swallowed by a cell
        raise UserError(f"Row {len(rows)} of {name} opens a quotation mark that never closes. Close or remove it.")
    return _rows(name, rows)


def _json_lines(name: str, text: str) -> Rows:
    records = []
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            try:
                records.append(dict(json.loads(line, parse_int=str).items()))
            except (ValueError, AttributeError) as error:
                raise UserError(f"Line {number} of {name} is not one JSON object. Mend or remove it.") from error
    header = list(dict.fromkeys(key for record in records for key in record))
    return _rows(name, [header, *([record.get(key) for key in header] for record in records)])


def _workbook(name: str, content: bytes) -> list[Rows]:
    import openpyxl

    check_expansion(zipfile.ZipFile(io.BytesIO(content)), name, limits.TABLE_BYTES)
    sheets = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets
    for sheet in sheets:
        sheet.reset_dimensions()  # some exporters state a wrong size, which would cut the table short
    return [_rows(name, (map(_shown, row) for row in sheet.iter_rows())) for sheet in sheets]


def _shown(cell: object) -> object:
    """A number that the sheet pads with zeros, such as 007, keeps them."""
    value, pattern = getattr(cell, "value", None), getattr(cell, "number_format", None) or ""
    return f"{value:0{len(pattern)}d}" if isinstance(value, int) and set(pattern) == {"0"} else value


def _parquet(name: str, content: bytes) -> Rows:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(io.BytesIO(content))
    _check_size(name, file.metadata.num_rows, limits.TABLE_ROWS, "rows")
    size = sum(file.metadata.row_group(group).total_byte_size for group in range(file.num_row_groups))
    _check_size(name, size, limits.TABLE_BYTES, "bytes")
    columns = {key: values for key, values in file.read().to_pydict().items() if not key.startswith("__index_level")}
    return _rows(name, [columns, *zip(*columns.values(), strict=True)])
