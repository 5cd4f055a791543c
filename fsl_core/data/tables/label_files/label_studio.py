"""Label Studio's exports: JSON, and the flat CSV, TSV and JSON-MIN. https://labelstud.io/guide/export"""

import json
from dataclasses import replace
from typing import Any

import msgspec

from fsl_core.base.errors import UserError
from fsl_core.data.tables.header import table_in
from fsl_core.data.tables.label_file import LabelFile, cell_text
from fsl_core.data.tables.label_files.plain import parsed
from fsl_core.data.tables.matching import looks_like_file
from fsl_core.data.tables.sheets import sheet_of_records
from fsl_core.data.tables.table import USE_BOXES, HoldsBoxes, Table

KIND = "Label Studio export"
_TOOL_COLUMNS = {"annotation_id", "annotator", "id", "created_at", "updated_at", "lead_time"}


class _Result(msgspec.Struct):
    from_name: str = ""
    value: dict[str, Any] = {}


class _Annotation(msgspec.Struct):
    result: list[_Result] = []
    was_cancelled: bool = False
    completed_by: Any = None


class _Task(msgspec.Struct):
    """One image with its annotations. Its `predictions` are a model's, and are not read."""

    data: dict[str, Any]
    annotations: list[_Annotation] = []


def tasks(file: LabelFile) -> Table | None:
    """The full JSON, as the flat export would be: a row for each annotation that was not skipped."""
    if file.suffix != ".json" or '"data"' not in file.text:
        return None
    try:
        exported = msgspec.convert(parsed(file), list[_Task])
    except msgspec.ValidationError:
        return None
    records: list[dict[str, object]] = []
    for task in exported:
        fields = {key: value for key, value in task.data.items() if not isinstance(value, list | dict)}
        for annotation in [made for made in task.annotations if not made.was_cancelled] or [_Annotation()]:
            answers: dict[str, list[object]] = {}
            for result in annotation.result:
                answers.setdefault(result.from_name, []).append(result.value)
            who = annotation.completed_by
            who = who.get("email", who.get("id")) if isinstance(who, dict) else who
            records.append(fields | {name: json.dumps(values) for name, values in answers.items() if name})
            if who is not None:
                records[-1]["annotator"] = who
    if not any(task.annotations for task in exported):
        raise UserError(f"{file.name} holds Label Studio's tasks without annotations. Label them, and export again.")
    table = table_in(file, [sheet_of_records(file.name, records)])
    return _answers(replace(table, columns=dict(sorted(table.columns.items(), key=_is_no_answer))))


def columns(table: Table) -> Table | None:
    """The flat exports, in which a cell is a choice, or JSON if it is anything more."""
    if table.kind == KIND or not {"annotation_id", "annotator"} <= {heading.lower() for heading in table.columns}:
        return None
    return _answers(table)


def _is_no_answer(column: tuple[str, list[str]]) -> bool:
    """A sort key that puts the annotators' answers before the columns that were imported with the tasks."""
    return not any(cell.startswith("[{") for cell in column[1])


def _answers(table: Table) -> Table:
    result = replace(table, columns={}, kind=KIND, from_tool=True)
    drawn = False
    for heading, cells in table.columns.items():
        tags = [_tags(cell) for cell in cells]
        if any(tags):
            result = result.with_tags(heading, tags)
        else:
            drawn = drawn or any(cells)
    answers = [cells for heading, cells in result.columns.items() if heading.lower() not in _TOOL_COLUMNS]
    if drawn and all(any(map(looks_like_file, cells)) for cells in answers):
        raise HoldsBoxes(
            f"{table.name} holds shapes, and no choices for whole images. Export it as COCO, YOLO or Pascal VOC.",
            USE_BOXES,
        )
    return result


def _tags(cell: str) -> list[str]:
    """The classes that a cell gives the whole image."""
    if not cell.startswith(("{", "[")):
        return [cell] if cell else []
    try:
        answer = json.loads(cell)
    except ValueError:
        return [cell]
    tags: list[object] = []
    for value in answer if isinstance(answer, list) else [answer]:
        if not isinstance(value, dict):
            tags.append(value)
        elif not value.keys() & {"x", "points", "rle"}:  # these belong to a shape
            tags += value.get("choices", [])
            tags += ["/".join(map(str, path)) for path in value.get("taxonomy", [])]
            tags += [value[key] for key in ("rating", "number") if key in value]
    return list(filter(None, map(cell_text, tags)))
