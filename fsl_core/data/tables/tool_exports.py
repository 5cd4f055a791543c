"""Read the whole-image labels that a labelling tool exports.

https://docs.cvat.ai/docs/manual/advanced/xml_format/, https://labelstud.io/guide/export
"""

import json
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

import msgspec

from fsl_core.base.errors import UserError
from fsl_core.data.cells import clean
from fsl_core.data.tables.header import table_in
from fsl_core.data.tables.label_file import LabelFile, looks_like_file
from fsl_core.data.tables.sheets import cell_text, sheet_of_records
from fsl_core.data.tables.table import USE_BOXES, HoldsBoxes, Table
from fsl_core.data.text import DAMAGE

LABEL_STUDIO = "Label Studio export"
_TOOL_COLUMNS = {"annotation_id", "annotator", "id", "created_at", "updated_at", "lead_time"}


def cvat_tags(file: LabelFile) -> Table:
    """Read "CVAT for images 1.1": `label` is an image's tag, and each of the tags' attributes is a labelling too."""
    try:
        root = ElementTree.fromstring(file.text)
    except ElementTree.ParseError as error:
        raise UserError(f"{file.name} is not whole XML ({error}). Export it again.") from error
    if root.find("object") is not None:
        raise HoldsBoxes(f"{file.name} holds Pascal VOC's boxes. Open the data set's folder.", USE_BOXES)
    if root.find("image/tag") is None:
        found = "CVAT's shapes" if root.find("image/*") is not None else f"the XML element <{root.tag}>"
        raise UserError(
            f"{file.name} holds {found}, and has no tags for whole images. Export tags as 'CVAT for images', or boxes "
            "as COCO."
        )
    images = root.findall("image")
    names = [clean(image.get("name", "")) for image in images]
    table = Table(file.name, {}, names, range(1, len(images) + 1), kind="CVAT export", from_tool=True)
    labels = [[clean(tag.get("label", "")) for tag in image.findall("tag")] for image in images]
    table = replace(table, notices=tuple(file.notices)).with_tags("label", labels)
    for name in dict.fromkeys(attribute.get("name", "") for attribute in root.iterfind("image/tag/attribute")):
        values = [
            [clean(node.text) for node in image.iterfind("tag/attribute") if node.get("name") == name and node.text]
            for image in images
        ]
        table = table.with_tags(clean(name) if name.lower() != "label" else "label attribute", values)
    subsets = [clean(image.get("subset", "")) for image in images]
    if len(set(subsets)) > 1:  # a project's export keeps each subset's images in a folder of that name
        table = replace(table, columns={**table.columns, "subset": subsets}, folders=subsets)
    return table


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


def label_studio_tasks(file: LabelFile) -> Table | None:
    """Label Studio's full JSON, as the flat export would be: a row for each annotation that was not skipped."""
    if '"data"' not in file.text:
        return None
    try:
        exported = msgspec.convert(file.parsed, list[_Task])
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


def with_label_studio_answers(table: Table) -> Table:
    """Label Studio's CSV, TSV and JSON-MIN, in which a cell is a choice, or JSON if it is anything more."""
    headings = {heading.lower() for heading in table.columns}
    if table.kind == LABEL_STUDIO or not {"annotation_id", "annotator"} <= headings:
        return table
    return _answers(table)


def _is_no_answer(column: tuple[str, list[str]]) -> bool:
    """A sort key that puts the annotators' answers before the columns that were imported with the tasks."""
    return not any(cell.startswith("[{") for cell in column[1])


def _answers(table: Table) -> Table:
    result = replace(table, columns={}, kind=LABEL_STUDIO, from_tool=True)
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
            f"{table.name} holds shapes, and no choices for whole images. Export it as COCO, YOLO or Pascal VOC."
        )
    return result


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _tags(cell: str) -> list[str]:
    """The classes that a cell gives the whole image."""
    if not cell.startswith(("{", "[")):
        return [cell] if cell else []
    try:
        answer = json.loads(cell)
    except DAMAGE:
        return [cell]
    tags: list[object] = []
    for value in answer if isinstance(answer, list) else [answer]:
        if not isinstance(value, dict):
            tags.append(value)
        elif not value.keys() & {"x", "points", "rle"}:  # these belong to a shape
            tags += _listed(value.get("choices", []))
            tags += ["/".join(map(str, _listed(path))) for path in _listed(value.get("taxonomy") or [])]
            tags += [value[key] for key in ("rating", "number") if key in value]
    return list(filter(None, map(cell_text, tags)))
