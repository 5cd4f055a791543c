"""Tables with no tool's conventions: CSV and its kin, workbooks, and JSON."""

import json
from typing import Any

from fsl_core.base.errors import UserError
from fsl_core.data import limits
from fsl_core.data.tables.header import table_in
from fsl_core.data.tables.sheets import check_size, decoded, read_sheets, sheet_of_records
from fsl_core.data.tables.table import HoldsBoxes, LabelFile, Table


def sheets(file: LabelFile) -> Table:
    """Any file of rows and columns."""
    return table_in(file, read_sheets(file.name, file.content))


def json_records(file: LabelFile) -> Table | None:
    """A list of objects, one for each image, or one object that gives each file name's class or each class's files."""
    if file.suffix != ".json":
        return None
    body = parsed(file)
    if isinstance(body, dict):
        if {"images", "annotations", "categories"} <= body.keys():
            raise HoldsBoxes(f"{file.name} holds COCO's boxes. Open the folder that holds it, with --regions.")
        lists = [value for value in body.values() if _is_records(value)]
        if len(lists) == 1:
            body = lists[0]
        elif all(isinstance(value, list) for value in body.values()) and not any(map(file.matcher.knows_name, body)):
            body = [_record(str(name), label) for label, names in body.items() for name in names]
        else:
            body = [_record(name, value) for name, value in body.items()]
    if not _is_records(body):
        raise UserError(f"{file.name} is neither a Label Studio export nor a list of objects. Save the labels as CSV.")
    check_size(file.name, len(body), limits.TABLE_ROWS, "rows")
    return table_in(file, [sheet_of_records([{key: _flat(v) for key, v in record.items()} for record in body])])


def parsed(file: LabelFile) -> Any:
    """A JSON file's value, with whole numbers as text."""
    text, _ = decoded(file.name, file.content)
    try:
        return json.loads(text, parse_int=str)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{file.name} is not whole JSON ({error}). Export it again.") from error


def _is_records(value: object) -> bool:
    return isinstance(value, list) and len(value) > 0 and all(isinstance(record, dict) for record in value)


def _record(name: str, value: object) -> dict[str, object]:
    return {**value, "file_name": name} if isinstance(value, dict) else {"file_name": name, "label": value}


def _flat(value: object) -> object:
    """A list of one class is that class. Anything else that is nested stays JSON, as it would in a CSV."""
    if isinstance(value, list) and len(value) <= 1 and all(isinstance(part, str) for part in value):
        return "".join(value)
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value
