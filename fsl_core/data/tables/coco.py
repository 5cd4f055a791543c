"""Read COCO's JSON where it labels whole images, as COCO Camera Traps and iNaturalist do."""

from collections import defaultdict
from typing import Any

from fsl_core.base.errors import UserError
from fsl_core.data.cells import class_name
from fsl_core.data.tables.label_file import LabelFile
from fsl_core.data.tables.table import USE_BOXES, HoldsBoxes, Table

_NO_LABELLINGS = {"id", "image_id", "category_id", "name", "file_name", "width", "height", "license", "count"}

Record = dict[str, Any]


def coco_table(file: LabelFile) -> Table | None:
    """`label` is an image's category. The other fields of categories and of images are labellings too."""
    body = file.parsed
    if not (isinstance(body, dict) and "images" in body and body.keys() & {"annotations", "categories"}):
        return None
    try:
        annotations = body.get("annotations", [])
        if annotations and all(entry.get("bbox") for entry in annotations):
            raise HoldsBoxes(f"{file.name} holds COCO's boxes. Open the folder that holds it.", USE_BOXES)
        categories = {entry.get("id", entry.get("category_id")): entry for entry in body.get("categories", [])}
        found: dict[str, dict[str, Record]] = defaultdict(dict)
        for entry in annotations:
            number = entry["category_id"]
            found[entry["image_id"]][number] = {"name": number} | categories.get(number, {})
        keys = [class_name(image["file_name"]) for image in body["images"]]
        given = [list(found[image.get("id", image.get("image_id"))].values()) for image in body["images"]]
    except (KeyError, TypeError, AttributeError) as error:
        raise UserError(
            f"{file.name} is laid out like COCO, but each image needs an id and a file_name, and each annotation an "
            f"image_id and a category_id ({error!r})."
        ) from error
    columns = {"label": [class_name([class_name(category["name"]) for category in row]) for row in given]}
    for field in _fields(list(categories.values())):
        values = [{class_name(category.get(field)) for category in row} for row in given]
        columns.setdefault(field, [min(row) if len(row) == 1 else "" for row in values])
    for field in _fields(body["images"]):
        columns.setdefault(field, [class_name(image.get(field)) for image in body["images"]])
    columns = {heading: cells for heading, cells in columns.items() if any(cells)}
    return Table(file.name, columns, keys, range(1, len(keys) + 1), tuple(file.notices), "COCO file", from_tool=True)


def _fields(records: list[Record]) -> list[str]:
    """The fields that hold plain values and may say something of what an image shows."""
    fields = {key: None for record in records for key, value in record.items() if not isinstance(value, list | dict)}
    return [field for field in fields if field not in _NO_LABELLINGS and not field.endswith("url")]
