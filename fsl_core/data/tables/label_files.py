"""Turn a label file of any kind into a Table."""

import re
from dataclasses import replace

from fsl_core.base.errors import UserError
from fsl_core.data import limits
from fsl_core.data.headings import is_bookkeeping, words
from fsl_core.data.pixels.images import is_image
from fsl_core.data.tables import sheets, tool_exports
from fsl_core.data.tables.header import table_in
from fsl_core.data.tables.label_file import LabelFile
from fsl_core.data.tables.sheets import Sheet, read_sheets, separator_of, sheet_of_records
from fsl_core.data.tables.table import USE_BOXES, HoldsBoxes, Table

SUFFIXES = (*sheets.SUFFIXES, ".json", ".xml", ".txt")

_NUMBERS = re.compile(r"-?[\d.]+( -?[\d.]+){1,99}")  # several labellings; more numbers are a vector

_FOLDER = re.compile(r"(relative|sub|image|file)?(path|folder|dir|directory)(name|path)?|split|subset")

ONE_HOT = "one-hot table"
_ON = {"1", "1.0", "x", "X", "✓"}
_BITS = {"0", "0.0", "", *_ON}


def read_label_file(file: LabelFile) -> Table:
    """The table in a file of any of the SUFFIXES, not yet joined to the images."""
    file.check(SUFFIXES)
    if file.suffix == ".xml":
        table = tool_exports.cvat_tags(file)
    elif file.suffix == ".json":
        table = tool_exports.label_studio_tasks(file) or _json_table(file)
    elif file.suffix == ".txt":
        table = _list_table(file)
    else:
        table = table_in(file, read_sheets(file))
    table = tool_exports.with_label_studio_answers(table)
    return _with_one_hot_label(_with_folder_column(table))


def _json_table(file: LabelFile) -> Table:
    """A list of objects, one for each image, or one object that gives each file name's class or each class's files."""
    body = file.parsed
    if isinstance(body, dict):
        if {"images", "annotations", "categories"} <= body.keys():
            raise HoldsBoxes(f"{file.name} holds COCO's boxes. Open the folder that holds it.", USE_BOXES)
        lists = [value for value in body.values() if _is_records(value)]
        if len(lists) == 1:
            body = lists[0]
        elif all(isinstance(value, list) for value in body.values()) and not any(map(file.matcher.knows_name, body)):
            body = [_record(str(name), label) for label, names in body.items() for name in names]
        else:
            body = [_record(name, value) for name, value in body.items()]
    if not _is_records(body):
        raise UserError(f"{file.name} is neither a Label Studio export nor a list of objects. Save the labels as CSV.")
    return table_in(file, [sheet_of_records(file.name, body)])


def _is_records(value: object) -> bool:
    return isinstance(value, list) and len(value) > 0 and all(isinstance(record, dict) for record in value)


def _record(name: str, value: object) -> dict[str, object]:
    return {**value, "file_name": name} if isinstance(value, dict) else {"file_name": name, "label": value}


def _list_table(file: LabelFile) -> Table:
    """Lines of `path class`, as Caffe, timm and PaddleClas read them. Both may hold spaces.

    A file with another separator is read as CSV.
    """
    limits.check(file.name, file.text.count("\n"), limits.TABLE_ROWS, "rows")
    stripped = enumerate(map(str.strip, file.text.split("\n")), 1)
    numbered = {number: line for number, line in stripped if line and not line.startswith("#")}
    separator = separator_of(file.text)
    firsts = [line.partition(separator)[0].strip('" ') for line in numbered.values() if separator in line]
    spaced = sum(1 for first in firsts if not is_image(first) and any(map(is_image, first.split())))
    if 2 * (len(firsts) - spaced) > len(numbered):
        return table_in(file, read_sheets(file))
    sheet = Sheet.of(file.name, [_list_cells(line, file) for line in numbered.values()])
    return table_in(file, [replace(sheet, rows=list(numbered))])


def _list_cells(line: str, file: LabelFile) -> list[str]:
    parts = line.split()
    # The path ends with its extension, or else at the first space.
    end = next((n for n, part in enumerate(parts, 1) if is_image(part.strip('"'))), 1)
    path, rest = " ".join(parts[:end]).strip('"'), " ".join(parts[end:])
    if not rest and not file.matcher.find(path) and file.matcher.find(after := " ".join(parts[1:])):
        return [after, parts[0]]  # the class comes first
    return [path, *rest.split()] if _NUMBERS.fullmatch(rest) else [path, rest]


def _with_folder_column(table: Table) -> Table:
    """Take each row's folder from its column, as Timelapse writes it for camera traps that all count from IMG_0001.

    The column stays a labelling, since a camera or a site makes a good group.
    """
    headings = {"".join(words(heading)): heading for heading in table.columns}
    if "relativepath" in headings and (table.key_column or "").lower() == "file":
        return replace(table, folders=table.columns[headings["relativepath"]], kind="Timelapse export", from_tool=True)
    folder = next((heading for joined, heading in headings.items() if _FOLDER.fullmatch(joined)), None)
    return replace(table, folders=table.columns[folder]) if folder and table.folders is None else table


def _with_one_hot_label(table: Table) -> Table:
    """Add `label` where each class has a column of 0 and 1, or of ticks, as in ISIC's ground truth.

    Only in Roboflow's `_classes.csv` may a row have several classes, or none.
    """
    bits = {heading: cells for heading, cells in table.columns.items() if _BITS.issuperset(cells)}
    others = {heading: cells for heading, cells in table.columns.items() if heading not in bits}
    roboflow = table.name.lower().rpartition("/")[2] == "_classes.csv" and bool(bits) and not others
    if not roboflow and (len(bits) < 2 or "label" in table.columns or not all(map(is_bookkeeping, others))):
        return table
    tags = [
        [heading for heading, bit in zip(bits, row, strict=True) if bit in _ON]
        for row in zip(*bits.values(), strict=True)
    ]
    if roboflow:
        tags = [[tag for tag in row if tag != "Unlabeled"] for row in tags]
        return replace(table, columns=others, kind="Roboflow export", from_tool=True).with_tags("label", tags)
    if table.from_tool or any(len(row) != 1 for row in tags):
        return table
    return replace(table, columns={"label": [row[0] for row in tags], **table.columns}, kind=ONE_HOT)
