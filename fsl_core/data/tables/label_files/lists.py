"""Text files of `path class` lines, as Caffe, timm and PaddleClas read them."""

import re

from fsl_core.data import limits
from fsl_core.data.pixels.images import is_image
from fsl_core.data.tables.header import table_in
from fsl_core.data.tables.sheets import Sheet, as_text, check_size, decoded, separator_of
from fsl_core.data.tables.table import LabelFile, Table

_NUMBERS = re.compile(r"-?[\d.]+( -?[\d.]+){1,99}")  # several labellings; more numbers are a vector


def lines(file: LabelFile) -> Table | None:
    """Both the path and the class may hold spaces. A file with another separator is left to the CSV reader."""
    if file.suffix != ".txt":
        return None
    text, warnings = decoded(file.name, file.content)
    check_size(file.name, text.count("\n"), limits.TABLE_ROWS, "rows")
    numbered = {n: line.strip() for n, line in enumerate(text.split("\n"), 1) if line.strip()[:1] not in ("", "#")}
    separator = separator_of(text)
    firsts = [line.partition(separator)[0].strip('" ') for line in numbered.values() if separator in line]
    spaced = sum(1 for first in firsts if not is_image(first) and any(map(is_image, first.split())))
    if 2 * (len(firsts) - spaced) > len(numbered):
        return None
    rows = [_cells(line, file) for line in numbered.values()]
    width = max(map(len, rows), default=0)
    columns = {
        column + 1: [as_text(row[column]) if column < len(row) else "" for row in rows] for column in range(width)
    }
    return table_in(file, [Sheet(list(numbered), columns, warnings=warnings)])


def _cells(line: str, file: LabelFile) -> list[str]:
    parts = line.split()
    # The path ends with its extension, or else at the first space.
    end = next((n for n, part in enumerate(parts, 1) if is_image(part.strip('"'))), 1)
    path, rest = " ".join(parts[:end]).strip('"'), " ".join(parts[end:])
    if not rest and not file.matcher.find(path) and file.matcher.find(after := " ".join(parts[1:])):
        return [after, parts[0]]  # the class comes first
    return [path, *rest.split()] if _NUMBERS.fullmatch(rest) else [path, rest]
