"""The whole-image tags of "CVAT for images 1.1". https://docs.cvat.ai/docs/manual/advanced/xml_format/"""

from dataclasses import replace
from xml.etree import ElementTree

from fsl_core.base.errors import UserError
from fsl_core.data.cells import clean
from fsl_core.data.tables.label_file import LabelFile
from fsl_core.data.tables.table import USE_BOXES, HoldsBoxes, Table


def tags(file: LabelFile) -> Table | None:
    """Read a CVAT export: `label` is an image's tag, and each of the tags' attributes is a labelling too."""
    if file.suffix != ".xml":
        return None
    try:
        root = ElementTree.fromstring(file.text)
    except ElementTree.ParseError as error:
        raise UserError(f"{file.name} is not whole XML ({error}). Export it again.") from error
    if root.find("object") is not None:
        raise HoldsBoxes(f"{file.name} holds Pascal VOC's boxes. Open the data set's folder.", USE_BOXES)
    if root.find("image/tag") is None:
        raise UserError(
            f"{file.name} has no tags for whole images. Export tags as 'CVAT for images', or boxes as COCO.",
            USE_BOXES,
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
