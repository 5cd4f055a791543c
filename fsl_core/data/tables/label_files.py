"""Turn a label file of any kind into a Table."""

import re
from contextlib import suppress
from dataclasses import replace

from fsl_core.base.errors import UserError
from fsl_core.data.headings import is_bookkeeping, names_classes, words
from fsl_core.data.tables import sheets, tool_exports
from fsl_core.data.tables.coco import coco_table
from fsl_core.data.tables.header import table_in, table_in_order
from fsl_core.data.tables.json_tables import is_records, json_table, with_nested_fields
from fsl_core.data.tables.label_file import LabelFile, looks_like_file
from fsl_core.data.tables.linking import linked
from fsl_core.data.tables.sheets import Sheet, read_sheets, sheet_of_records
from fsl_core.data.tables.spaced import is_spaced, spaced_sheet
from fsl_core.data.tables.table import Table

SUFFIXES = (*sheets.SUFFIXES, ".json", ".xml", ".txt", ".dat", ".lst", ".list", ".tab", ".ssv")
"""How label files usually end. One that ends otherwise is read as a table of text."""
_BINARY = (".xlsx", ".parquet")

_FOLDER = re.compile(r"(relative|sub|image|file)?(path|folder|dir|directory)(name|path)?|split|subset")

ONE_HOT = "one-hot table"
_ON = {"1", "1.0", "x", "X", "✓"}
_BITS = {"0", "0.0", "", *_ON}


def read_label_file(file: LabelFile) -> Table:
    """The table in a file, not yet joined to the images."""
    file.check(_BINARY)
    if file.suffix == ".xml":
        table = tool_exports.cvat_tags(file)
    elif file.suffix == ".json" and not file.is_json_lines:
        table = tool_exports.label_studio_tasks(file) or coco_table(file) or json_table(file)
    else:
        table = _with_other_sheets(file, [spaced_sheet(file)] if _is_spaced(file) else read_sheets(file))
    table = with_nested_fields(tool_exports.with_label_studio_answers(table))
    return _with_one_hot_label(_with_folder_column(table))


def read_in_order(file: LabelFile, count: int | None = None) -> Table:
    """The table in a file whose rows need name no images. If it has `count` rows in all, it may have no header."""
    file.check(_BINARY)
    if file.suffix == ".json" and not file.is_json_lines:
        if not is_records(file.parsed):
            raise UserError(f"{file.name} is not a list of objects, one for each row. Save the labels as CSV.")
        return table_in_order(file, [sheet_of_records(file.name, file.parsed)], None)
    if _is_spaced(file):
        lines = [line.split() for line in file.text.split("\n") if line.strip()]
        is_headed = len(lines) != count and len(lines[0]) > 1 and len(set(map(len, lines[1:]))) == 1
        # One label a line may hold spaces.
        if is_headed or file.text.count('" ') > 1 or any(map(looks_like_file, lines[-1])):
            return table_in_order(file, [spaced_sheet(file)], count)
    return table_in_order(file, read_sheets(file), count)


def _is_spaced(file: LabelFile) -> bool:
    return file.suffix not in _BINARY and not file.is_json_lines and is_spaced(file.text)


def _with_other_sheets(file: LabelFile, found: list[Sheet]) -> Table:
    """The table that names the images. If no column is named for classes, sheets that share its ids add theirs."""
    table = table_in(file, found)
    if table.sheet is None or any(map(names_classes, table.columns)):
        return table
    others = []
    for sheet in found:
        with suppress(UserError):
            if sheet.title != table.sheet:
                others.append(table_in_order(replace(file, name=str(sheet.title), notices=[]), [sheet], None))
    table = linked(table, others)
    return replace(table, columns=dict(sorted(table.columns.items(), key=lambda column: not names_classes(column[0]))))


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
