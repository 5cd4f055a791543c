"""Text files of `path class` lines, as Caffe, timm and PaddleClas read them."""

import re
from dataclasses import replace

from fsl_core.data import limits
from fsl_core.data.pixels.images import is_image
from fsl_core.data.tables.header import table_in
from fsl_core.data.tables.label_file import LabelFile, Sheet
from fsl_core.data.tables.sheets import separator_of
from fsl_core.data.tables.table import Table

_NUMBERS = re.compile(r"-?[\d.]+( -?[\d.]+){1,99}")  # several labellings; more numbers are a vector


def lines(file: LabelFile) -> Table | None:
    """Read a list, whose paths and classes may hold spaces. One with another separator is left to the CSV reader."""
    if file.suffix != ".txt":
        return None
    limits.check(file.name, file.text.count("\n"), limits.TABLE_ROWS, "rows")
    stripped = enumerate(map(str.strip, file.text.split("\n")), 1)
    numbered = {number: line for number, line in stripped if line and not line.startswith("#")}
    separator = separator_of(file.text)
    firsts = [line.partition(separator)[0].strip('" ') for line in numbered.values() if separator in line]
    spaced = sum(1 for first in firsts if not is_image(first) and any(map(is_image, first.split())))
    if 2 * (len(firsts) - spaced) > len(numbered):
        return None
    sheet = Sheet.of(file.name, [_cells(line, file) for line in numbered.values()])
    return table_in(file, [replace(sheet, rows=list(numbered))])


def _cells(line: str, file: LabelFile) -> list[str]:
    parts = line.split()
    # The path ends with its extension, or else at the first space.
    end = next((n for n, part in enumerate(parts, 1) if is_image(part.strip('"'))), 1)
    path, rest = " ".join(parts[:end]).strip('"'), " ".join(parts[end:])
    if not rest and not file.matcher.find(path) and file.matcher.find(after := " ".join(parts[1:])):
        return [after, parts[0]]  # the class comes first
    return [path, *rest.split()] if _NUMBERS.fullmatch(rest) else [path, rest]
