"""Read vectors that are kept as text: a row of numbers for each item, perhaps with a header, ids and labels."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from fsl_core.base.errors import UserError
from fsl_core.data import limits
from fsl_core.data.cells import without_point
from fsl_core.data.headings import file_likeness, longest_run, names_classes, names_files, names_vectors
from fsl_core.data.pixels.images import is_image
from fsl_core.data.tables.label_file import LabelFile, Matcher
from fsl_core.data.tables.parquet import FEWEST_DIMENSIONS
from fsl_core.data.tables.sheets import cell_text
from fsl_core.data.tables.table import Table

SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".dat")
_NUMBER = re.compile(r"\s*([-+]?(\d+[.,]?\d*|\.\d+)(e[-+]?\d+)?|nan|-?inf)\s*", re.IGNORECASE)
_SCORES = re.compile(r"p_|prob|score|conf|logit", re.IGNORECASE)
_GLANCE_BYTES = 2**19
_GLANCE_ROWS = 30


@dataclass(frozen=True)
class _Shape:
    """Where the vectors lie in the text."""

    separator: str
    start: int
    """The line of the first vector."""
    header: list[str]
    """A heading for each column, which is blank if the file gives none."""
    dimensions: list[int]
    """The columns of numbers, or the one column of lists."""


def holds_vectors(path: Path) -> bool:
    """Whether the file's first rows are vectors."""
    if path.suffix.lower() in SUFFIXES and path.stem.lower() != "metadata":
        with suppress(OSError, csv.Error), path.open("rb") as file:
            # Numbers are ASCII in any encoding.
            text = file.read(_GLANCE_BYTES).replace(b"\0", b"").decode("ascii", "ignore")
            if _shape(text, FEWEST_DIMENSIONS):
                return True
            # A few columns of fractions may be measurements of images, if there are any.
            return bool(_shape(text, 2)) and not any(is_image(other.name) for other in path.parent.rglob("*"))
    return False


def read_vectors(path: Path) -> tuple[np.ndarray, Table, str]:
    """The vectors [row, dim], the other columns as a table, and the vectors' columns in words."""
    limits.check(path.name, path.stat().st_size, limits.TABLE_BYTES, "bytes")
    file = LabelFile(path.name, path.read_bytes(), Matcher(()))
    start = file.text[:_GLANCE_BYTES]
    if not (shape := _shape(start, FEWEST_DIMENSIONS) or _shape(start, 2)):
        raise UserError(f"{path.name} has no run of columns that hold only numbers. Save it as UTF-8.")
    others: dict[int, list[str]] = {column: [] for column in range(len(shape.header))}
    for column in shape.dimensions:
        del others[column]
    vectors: list[np.ndarray] = []
    for line, row in _rows(file.text, shape.separator):
        if line >= shape.start and row != shape.header:
            try:
                vectors.append(_vector(row, shape, len(vectors[0]) if vectors else None))
            except ValueError as error:
                raise UserError(f"Line {line} of {path.name} is no vector ({error}). Mend or remove it.") from error
            for column, cells in others.items():
                cells.append(cell_text(row[column]))
    first, last = min(shape.dimensions), max(shape.dimensions)
    origin = f"the columns {first + 1} to {last + 1}" if last > first else f"column {first + 1}"
    return np.stack(vectors), Table(path.name, _named(others, shape.header), notices=tuple(file.notices)), origin


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold something, each with its line's number."""
    csv.field_size_limit(limits.TABLE_BYTES)
    lines = io.StringIO(text, newline=None)
    reader = csv.reader(
        map(str.strip, lines) if separator == " " else lines, delimiter=separator, skipinitialspace=True
    )
    return ((reader.line_num, row) for row in reader if "".join(row).strip())


def _shape(text: str, least: int) -> _Shape | None:
    """The shape of the first rows, if they hold vectors of `least` numbers. Commas may be decimal, so come late."""
    return next(filter(None, (_shape_with(text, separator, least) for separator in "\t;|, ")), None)


def _shape_with(text: str, separator: str, least: int) -> _Shape | None:
    rows = list(islice(_rows(text, separator), _GLANCE_ROWS))
    widths = [len(row) for _, row in rows]
    width = max(sorted(set(widths), reverse=True), key=widths.count, default=0)
    start = next((n for n, (_, row) in enumerate(rows) if len(row) == width and _is_data(row)), len(rows))
    body = [row for _, row in rows[start:] if len(row) == width and _is_data(row)]
    if len(body) < 2 or (start and len(rows[start - 1][1]) > width):
        return None
    # A row of units may lie between the header and the vectors.
    above = max((list(map(cell_text, row)) for _, row in rows[:start]), key=lambda row: len(set(row)), default=[])
    is_header = len(above) >= width - 1 and sum(map(bool, above)) >= min(width, 2)
    header = [""] * (width - len(above)) + above if is_header else [""] * width  # R gives its row names no heading
    dimensions = _dimensions(header, list(zip(*body, strict=True)), least)
    dimensions.sort(key=lambda column: int(re.sub(r"^.*\D", "", header[column]) or 0))  # f2 comes before f10
    return _Shape(separator, rows[start][0], header, dimensions) if dimensions else None


def _is_data(row: list[str]) -> bool:
    """Whether a row holds a vector, and not pandas' headings 0, 1, 2 and so on."""
    numbers = [cell.strip() for cell in row if _NUMBER.fullmatch(cell)]
    counts = any(numbers == list(map(str, range(first, first + len(numbers)))) for first in (0, 1))
    return (len(numbers) > 1 and not counts) or any(map(_is_list, row))


def _is_list(cell: str) -> bool:
    numbers = _list_items(cell) if cell.startswith("[") else []
    return len(numbers) >= FEWEST_DIMENSIONS and all(map(_NUMBER.fullmatch, numbers)) and "." in cell


def _list_items(cell: str) -> list[str]:
    return cell.strip("[] ").replace(",", " ").split()


def _dimensions(header: list[str], columns: list[tuple[str, ...]], least: int) -> list[int]:
    """The columns that make up a vector. Whole numbers beside fractions are ids or classes, and never part of it."""
    if lists := [n for n, cells in enumerate(columns) if names_vectors(header[n]) and all(map(_is_list, cells))]:
        return lists[:1]
    numeric = [n for n, cells in enumerate(columns) if 2 * sum(map(bool, map(_NUMBER.fullmatch, cells))) > len(cells)]
    values = {n: set(map(_value, filter(_NUMBER.fullmatch, columns[n]))) for n in numeric}
    fractions = [n for n in numeric if not all(value.is_integer() for value in values[n])]
    has_files = any(is_image(cells[0]) for cells in columns)
    least = max(least, FEWEST_DIMENSIONS) if has_files else least
    free = [heading for heading in header if not (names_classes(heading) or _SCORES.match(heading))]
    run = set(longest_run(free))
    found = [n for n in numeric if header[n] in run or not any(header)]
    if any(header) and len(found) < 2:
        is_plain = least < FEWEST_DIMENSIONS and not any(map(file_likeness, header))
        found = [n for n in fractions if header[n] in free and is_plain]
    elif any(header) and not all(map(str.isdigit, run)):
        if names_vectors(header[found[0]]) or header[found[0]].lower().startswith(("dim", "pix")):
            return found
        found = found if 2 * len(set(fractions).intersection(found)) > len(found) else []
    elif inner := [n for n in found if n in fractions]:
        # A unit that seldom fires may be 0 in all of the first rows.
        found = [n for n in found if inner[0] <= n <= inner[-1] or values[n] == {0}]
    elif has_files or len(found) < FEWEST_DIMENSIONS:
        return []
    return found if len(found) >= least or len(found) == len(fractions) == len(columns) > 1 else []


def _value(cell: str) -> float:
    return float(cell.replace(",", "."))


def _vector(row: list[str], shape: _Shape, length: int | None) -> np.ndarray:
    if len(row) != len(shape.header):
        raise ValueError(f"it has {len(row):,} cells, where others have {len(shape.header):,}")
    if row[0].strip().lower() == "total":
        raise ValueError("it is a total of others")
    cells = [row[column].replace(",", ".") for column in shape.dimensions]
    vector = np.array(cells if len(cells) > 1 else _list_items(row[shape.dimensions[0]]), np.float32)
    if len(vector) != (length or len(vector)):
        raise ValueError(f"it has {len(vector):,} numbers, where others have {length:,}")
    return vector


def _named(others: dict[int, list[str]], header: Sequence[str]) -> dict[str, list[str]]:
    """The columns by their headings. Without one, a column of different names is `id`, and a single other `label`."""
    columns: dict[str, list[str]] = {}
    unnamed = {}
    for column, cells in others.items():
        heading = "" if header[column].isdigit() else header[column]
        if not heading and all(map(_NUMBER.fullmatch, cells)):  # NumPy writes the class 1 as 1.000000e+00
            cells = [without_point(str(_value(cell))) if not cell.isdigit() else cell for cell in cells]
        has_ids = "id" in columns or any(map(names_files, header))
        if heading:
            columns["label" if heading.lower() == "label" else heading] = cells
        elif len(set(cells)) < len(cells):
            unnamed[f"column {column + 1}"] = cells
        elif not has_ids:
            columns["id"] = cells
    unnamed = {heading: cells for heading, cells in unnamed.items() if any(cells)}
    return ({"label": unnamed.popitem()[1]} if len(unnamed) == 1 and "label" not in columns else {}) | columns | unnamed
