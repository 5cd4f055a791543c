"""Read a file of rows and columns as sheets of text, with nothing interpreted."""

import csv
import io
import json
from collections.abc import Mapping, Sequence

from fsl_core.base.errors import UserError, listing
from fsl_core.data import limits
from fsl_core.data.tables import parquet
from fsl_core.data.tables.label_file import LabelFile, Sheet
from fsl_core.data.tables.workbooks import read_workbook

SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", ".ndjson", ".parquet")


def read_sheets(file: LabelFile) -> list[Sheet]:
    """The file's one sheet, or a workbook's. Any suffix but those of SUFFIXES is read as CSV."""
    try:
        if file.suffix == ".xlsx":
            return _chosen(file, read_workbook(file.name, file.content))
        if file.suffix == parquet.SUFFIX:
            return [Sheet.of(file.name, parquet.read_rows(io.BytesIO(file.content), file.name))]
        limits.check(file.name, file.text.count("\n"), limits.TABLE_ROWS, "rows")
        if file.suffix in (".jsonl", ".ndjson"):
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


def _chosen(file: LabelFile, sheets: list[Sheet]) -> list[Sheet]:
    """The sheet that the user named, or else all."""
    named = [sheet for sheet in sheets if file.sheet is None or str(sheet.title).casefold() == file.sheet.casefold()]
    if not named:
        raise UserError(f"{file.name} has no sheet '{file.sheet}'. Its sheets are: {listing(s.title for s in sheets)}.")
    return named


def _delimited(file: LabelFile) -> list[list[str]]:
    csv.field_size_limit(limits.TABLE_BYTES)
    lines = io.StringIO(file.text + "\n\n")  # the last row is then empty, unless a quotation mark swallows it
    rows = list(csv.reader(lines, delimiter=separator_of(file.text), skipinitialspace=True))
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
