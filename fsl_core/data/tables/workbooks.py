"""An Excel workbook's cells as its sheets show them. Only the rows and columns that hold something are kept."""

import io
import re
import zipfile
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from fsl_core.base.errors import listing
from fsl_core.base.notices import warning
from fsl_core.data import limits
from fsl_core.data.sources.archives import check_expansion
from fsl_core.data.tables.label_file import Sheet, cell_text

_MERGED = re.compile(rb"<(?:\w+:)?mergeCell\s+ref=\"([A-Z]+\d+:[A-Z]+\d+)\"")
_FORMULA = re.compile(rb"<(?:\w+:)?f[\s>]")

Columns = dict[int, dict[int, str]]
"""Column -> row -> text."""


def read_workbook(name: str, content: bytes) -> list[Sheet]:
    """The cells of every worksheet."""
    import openpyxl

    archive = zipfile.ZipFile(io.BytesIO(content))
    check_expansion(archive, name, limits.TABLE_BYTES)
    sheets = []
    for sheet in openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets:
        xml = archive.read(sheet._worksheet_path)  # openpyxl's streaming reader does not pass on the merged ranges
        formulas = {}
        if _FORMULA.search(xml):
            typed = openpyxl.load_workbook(io.BytesIO(content), read_only=True)[sheet.title]
            formulas = {cell.coordinate: cell.value for cell in _cells(name, typed) if cell.data_type == "f"}
        sheets.append(_sheet(name, sheet, formulas, _MERGED.findall(xml)))
    return sheets


def _cells(name: str, sheet: Any) -> Iterator[Any]:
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


def _sheet(name: str, sheet: Any, formulas: dict[str, Any], merged: list[bytes]) -> Sheet:
    columns: Columns = defaultdict(dict)
    top, uncomputed = None, []
    for cell in _cells(name, sheet):
        top = top or cell.row
        text = _shown(cell.value, cell.number_format or "")
        if formulas and isinstance(formula := formulas.get(cell.coordinate), str) and _has_no_result(cell, top):
            text = cell_text(formula)
            if cell.row > top:
                uncomputed.append(cell.coordinate)
        if text:
            columns[cell.column][cell.row] = text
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
        exact, rounded = f"{100 * value:.12g}", f"{100 * value:.{len(percent[1] or '')}f}"
        return f"{rounded if float(rounded) == float(exact) else exact}%"
    return cell_text(value)
