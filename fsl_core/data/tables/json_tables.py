"""Find the rows in a JSON file, and the columns in cells that hold JSON objects."""

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

from fsl_core.base.errors import UserError
from fsl_core.data.cells import class_in_json, class_name, clean
from fsl_core.data.tables.header import table_in
from fsl_core.data.tables.label_file import LabelFile, Matcher
from fsl_core.data.tables.sheets import sheet_of_records
from fsl_core.data.tables.table import HoldsBoxes, Table
from fsl_core.data.text import DAMAGE

_VIA = "file_attributes"  # where the VGG Image Annotator keeps the labels of whole images
_MOST_FIELDS = 100


def json_table(file: LabelFile) -> Table:
    """The table in a JSON file that is no tool's own format."""
    records = _records(file.parsed, file.matcher)
    if not is_records(records):
        raise UserError(f"{file.name} is neither a Label Studio export nor a list of objects. Save the labels as CSV.")
    return table_in(file, [sheet_of_records(file.name, records)])


def is_records(value: object) -> bool:
    """Whether a value is a list of objects."""
    return isinstance(value, list) and len(value) > 0 and all(isinstance(record, dict) for record in value)


def _records(body: Any, matcher: Matcher) -> Any:
    """An object for each image: from pairs, from columns, or from each file name's class or each class's files."""
    if _is_pairs(body):
        return [_record(str(name), value) for name, value in body]
    if not isinstance(body, dict) or not body:
        return body
    if isinstance(images := body.get("_via_img_metadata"), dict):
        return list(images.values())
    if len(lists := list(filter(is_records, body.values()))) == 1:
        return lists[0]
    if any(map(matcher.knows_name, body)):
        return [_record(name, value) for name, value in body.items()]
    labels, classes = body.get("labels", []), body.get("classes")
    if _is_pairs(labels) or (isinstance(labels, dict) and any(map(matcher.knows_name, labels))):
        names = dict(enumerate(classes)) if isinstance(classes, list) else {}  # as FiftyOne numbers them
        pairs = labels.items() if isinstance(labels, dict) else labels
        return [_record(str(name), _named(value, names)) for name, value in pairs]
    if _are_columns(body, matcher):
        columns = [list(column.values()) if isinstance(column, dict) else column for column in body.values()]
        return [dict(zip(body, row, strict=True)) for row in zip(*columns, strict=True)]
    if all(isinstance(value, list) for value in body.values()):
        return [_record(str(name), label) for label, names in body.items() for name in names]
    return [_record(name, value) for name, value in body.items()]


def _is_pairs(value: object) -> bool:
    return isinstance(value, list) and len(value) > 0 and all(isinstance(row, list) and len(row) == 2 for row in value)


def _named(value: object, names: dict[int, object]) -> object:
    return names.get(int(value), value) if isinstance(value, str) and value.isdecimal() and len(value) < 10 else value


def _are_columns(body: dict[str, Any], matcher: Matcher) -> bool:
    """Whether the values are equally long lists, or pandas' numbered objects, of which just one names images."""
    columns = [
        list(value.values()) if isinstance(value, dict) and all(map(str.isdigit, value)) else value
        for value in body.values()
    ]
    if len(columns) < 2 or not all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns):
        return False
    texts = [{class_name(cell) for cell in column} for column in columns]
    return sum(any(not cell.isdigit() and matcher.knows_name(cell) for cell in cells) for cells in texts) == 1


def _record(name: str, value: object) -> dict[str, object]:
    return {**value, "file_name": name} if isinstance(value, dict) else {"file_name": name, "label": value}


def with_nested_fields(table: Table) -> Table:
    """The table with a column for each field of the objects in a column, in its place. Of VIA's, only those stay."""
    is_via = _VIA in table.columns
    columns: dict[str, list[str]] = {}
    for heading, cells in {_VIA: table.columns[_VIA]}.items() if is_via else table.columns.items():
        fields = _fields(cells)
        if fields is None:
            columns[heading] = cells
        for name, values in (fields or {}).items():
            is_taken = name.casefold() in map(str.casefold, (*columns, *(() if is_via else table.columns)))
            columns[f"{heading}.{name}" if is_taken else name or heading] = values
    if is_via and not any(map(any, columns.values())):
        raise HoldsBoxes(f"{table.name} is from VIA, and has no file attributes. Export its regions as COCO.")
    table = replace(table, columns=columns)
    return replace(table, kind="VIA export", from_tool=True) if is_via else table


def _fields(cells: list[str]) -> dict[str, list[str]] | None:
    """Field -> its cells, if each cell is an object or blank. Lists, such as those of boxes, make it no record."""
    if not any(cells) or not all(cell.startswith("{") for cell in cells if cell):
        return None
    with suppress(*DAMAGE):
        objects = [json.loads(cell or "{}", parse_int=str) for cell in cells]
        values = [value for fields in objects for value in fields.values()]
        names = dict.fromkeys(name for fields in objects for name in fields)
        if len(names) <= _MOST_FIELDS and not any(isinstance(value, list) for value in values):
            return {clean(name): [class_in_json(fields.get(name)) for fields in objects] for name in names}
    return None
