"""A table file as sheets of text cells, with nothing interpreted."""

import csv
import datetime
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

import chardet

from fsl_core.base.errors import UserError
from fsl_core.data import limits
from fsl_core.data.cells import clean

if TYPE_CHECKING:
    import pandas as pd

SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", ".ndjson", ".parquet")
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1251", "cp1252", "cp932", "cp949", "gb18030"]
_EXPORT_GUARD = re.compile(r"^'(?='*[=+\-@])")  # the mark that keeps a spreadsheet from running an exported cell
_MOST_PADDING = 20_000_000  # empty cells that a few stray ones may bring in: about a second's work


@dataclass(frozen=True)
class Sheet:
    """A rectangle of text. Its rows and columns are numbered from 1, as in the file, and empty ones may be missing."""

    rows: Sequence[int]
    columns: Mapping[int, list[str]]
    title: str | None = None
    """Its name in a workbook."""
    warnings: tuple[str, ...] = ()


def read_table_file(path: Path) -> bytes:
    """The bytes of a label file that is within the size limit."""
    if not path.is_file():
        raise UserError(f"There is no table at {path}. Check the path.")
    check_size(path.name, path.stat().st_size, limits.TABLE_BYTES, "bytes")
    return path.read_bytes()


def read_sheets(name: str, content: bytes) -> list[Sheet]:
    """The file's sheets: one, unless it is a workbook. Any suffix but those of SUFFIXES is read as CSV."""
    from fsl_core.data.tables.workbooks import read_workbook

    suffix = PurePath(name).suffix.lower()
    if not content.strip():
        raise UserError(f"{name} is empty. Export the table again.")
    check_size(name, len(content), limits.TABLE_BYTES, "bytes")
    try:
        if suffix == ".xlsx":
            return read_workbook(name, content)
        if suffix == ".parquet":
            return [_parquet(name, content)]
        text, warnings = decoded(name, content)
        check_size(name, text.count("\n"), limits.TABLE_ROWS, "rows")
        if suffix in (".jsonl", ".ndjson"):
            return [sheet_of_records(_json_lines(name, text), warnings)]
        return [sheet_of(_delimited(name, text), warnings=warnings)]
    except UserError:
        raise
    except Exception as error:  # four parsers, each with exception types of its own
        raise UserError(f"{name} cannot be read as a {suffix} table ({error}). Export it again.") from error


def decoded(name: str, content: bytes) -> tuple[str, tuple[str, ...]]:
    """The file's text with plain line ends, and a warning if its encoding is a guess."""
    encoding = chardet.detect(content, include_encodings=_ENCODINGS, max_bytes=len(content))["encoding"] or "utf-8"
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding).read().replace("\0", "")
    except UnicodeError as error:
        raise UserError(f"{name} cannot be read as text ({error}). Save it as UTF-8.") from error
    if content.isascii() or encoding.lower().startswith("utf"):
        return text, ()
    return text, (f"{name} is not UTF-8 and was read as {encoding}. If accents look wrong, save it as UTF-8.",)


def check_size(name: str, size: int, most: int, unit: str) -> None:
    """Refuse a table that is past a limit."""
    if size > most:
        raise UserError(f"{name} has more than the limit of {most:,} {unit} for a table. Split it.")


def check_padding(name: str, empty_cells: int) -> None:
    """Refuse a table that stray cells would blow up."""
    if empty_cells > _MOST_PADDING:
        raise UserError(f"{name} has cells far away from its table. Delete them, or copy the table to a new file.")


def as_text(value: object) -> str:
    """A cell of any type, as the class or the name that it stands for."""
    if isinstance(value, float):
        return "" if value != value else f"{value:.0f}" if value.is_integer() else repr(value)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    text = "" if value is None else clean(value)
    return _EXPORT_GUARD.sub("", text) if text.startswith("'") else text


def sheet_of(frame: "pd.DataFrame", title: str | None = None, warnings: tuple[str, ...] = ()) -> Sheet:
    """The frame's index and columns count from 0, and its first row is the file's."""
    columns = {number + 1: list(map(as_text, frame[number].tolist())) for number in frame.columns}
    return Sheet([number + 1 for number in frame.index.tolist()], columns, title, warnings)


def sheet_of_records(records: Sequence[Mapping[str, object]], warnings: tuple[str, ...] = ()) -> Sheet:
    """A header of all the keys, and a row for each record."""
    keys = dict.fromkeys(key for record in records for key in record)
    check_padding("This JSON file", len(keys) * len(records) - sum(map(len, records)))
    return _sheet_of_columns({key: [record.get(key) for record in records] for key in keys}, len(records), warnings)


def _sheet_of_columns(columns: Mapping[str, Iterable[object]], rows: int, warnings: tuple[str, ...] = ()) -> Sheet:
    texts = [list(map(as_text, [heading, *values])) for heading, values in columns.items()]
    return Sheet(range(1, rows + 2), dict(enumerate(texts, 1)), warnings=warnings)


def separator_of(text: str) -> str:
    """The one that splits the most lines into equally many cells. Sniffers are misled by a title above the header."""

    def agreement(separator: str) -> tuple[int, bool]:
        rows = csv.reader(io.StringIO(text[:100_000]), delimiter=separator, skipinitialspace=True)
        widths = [len(row) for row in rows if len(row) > 1]
        return max(map(widths.count, set(widths)), default=0), separator != ","

    return max(",;\t|", key=agreement)


def _delimited(name: str, text: str) -> "pd.DataFrame":
    import pandas as pd

    separator = separator_of(text)
    widths = [line.count(separator) + 1 for line in text.split("\n")]
    width = max(widths)
    if width * len(widths) - sum(widths) > _MOST_PADDING:  # the separators may lie inside one long, quoted cell
        csv.field_size_limit(limits.TABLE_BYTES)
        width = max(map(len, csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)))
        check_padding(name, width * len(widths) - sum(widths))
    try:
        return pd.read_csv(
            io.StringIO(separator * (width - 1) + "\n" + text),  # a first line as wide as any, which ragged rows need
            sep=separator,
            header=0,
            names=range(width),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        if row := re.search(r"inside string starting at row (\d+)", str(error)):
            message = f"Row {row[1]} of {name} opens a quotation mark that never closes. Close or remove it."
            raise UserError(message) from error
        raise


def _json_lines(name: str, text: str) -> list[dict[str, object]]:
    records = []
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            try:
                records.append(dict(json.loads(line, parse_int=str).items()))
            except (ValueError, AttributeError) as error:
                raise UserError(f"Line {number} of {name} is not one JSON object. Mend or remove it.") from error
    return records


def _parquet(name: str, content: bytes) -> Sheet:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(io.BytesIO(content))
    check_size(name, file.metadata.num_rows, limits.TABLE_ROWS, "rows")
    size = sum(file.metadata.row_group(group).total_byte_size for group in range(file.num_row_groups))
    check_size(name, size, limits.TABLE_BYTES, "bytes")
    columns = {key: values for key, values in file.read().to_pydict().items() if not key.startswith("__index_level")}
    return _sheet_of_columns(columns, file.metadata.num_rows)
