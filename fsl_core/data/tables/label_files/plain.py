"""Tables with no tool's conventions: CSV and its kin, workbooks, and JSON."""

import json
from typing import Any

from fsl_core.base.errors import UserError
from fsl_core.data.tables.header import table_in
from fsl_core.data.tables.label_file import LabelFile
from fsl_core.data.tables.sheets import read_sheets, sheet_of_records
from fsl_core.data.tables.table import USE_BOXES, HoldsBoxes, Table


def sheets(file: LabelFile) -> Table:
    """Read any file of rows and columns."""
    return table_in(file, read_sheets(file))


def json_records(file: LabelFile) -> Table | None:
    """A list of objects, one for each image, or one object that gives each file name's class or each class's files."""
    if file.suffix != ".json":
        return None
    body = parsed(file)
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


def parsed(file: LabelFile) -> Any:
    """A JSON file's value, with whole numbers as text."""
    try:
        return json.loads(file.text, parse_int=str)
    except (json.JSONDecodeError, RecursionError) as error:
        raise UserError(f"{file.name} is not whole JSON ({error}). Export it again.") from error


def _is_records(value: object) -> bool:
    return isinstance(value, list) and len(value) > 0 and all(isinstance(record, dict) for record in value)


def _record(name: str, value: object) -> dict[str, object]:
    return {**value, "file_name": name} if isinstance(value, dict) else {"file_name": name, "label": value}
