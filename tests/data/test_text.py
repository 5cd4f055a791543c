"""Every file of text is decoded in the same way."""

import json

import pytest

from fsl_core import open_data
from tests.helpers import write_images

CLASSES = ["表面划痕", "金属凹陷", "产品裂纹"]
BOXES = "".join(f"{n} 0.{n + 2} 0.5 0.2 0.2\n" for n in range(3))


def voc(classes, encoding):
    box = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax></bndbox>"
    objects = "".join(f"<object><name>{name}</name>{box}</object>" for name in classes)
    return f'<?xml version="1.0" encoding="{encoding}"?><annotation>{objects}</annotation>'


def open_files(folder, files, encoding, images=("a.png",), **options):
    write_images(folder, images)
    for name, text in files.items():
        (folder / name).write_bytes(text.encode(encoding))
    return open_data(folder, **options)


def guesses(dataset):
    return [notice.text.split()[0] for notice in dataset.warnings if notice.code == "guessed-encoding"]


@pytest.mark.parametrize("encoding", ["gbk", "utf-16", "utf-8-sig"])
@pytest.mark.parametrize("name", ["classes.txt", "obj.names", "data.yaml", "a.xml"])
def test_the_classes_of_boxes(tmp_path, name, encoding):
    if name == "a.xml":
        files = {name: voc(CLASSES, encoding.removesuffix("-sig"))}
    else:
        names = f"names: [{', '.join(CLASSES)}]" if name == "data.yaml" else "\r\n".join(CLASSES)
        files = {name: names, "a.txt": BOXES, "b.txt": ""}
    dataset = open_files(tmp_path / "d", files, encoding, regions=True)
    assert (dataset.counts("label"), dataset.skipped) == (dict.fromkeys(CLASSES, 1), ())
    assert guesses(dataset) == ([name] if encoding == "gbk" else [])


def test_xml_may_declare_any_encoding(tmp_path):
    dataset = open_files(tmp_path / "d", {"a.xml": voc(["żółć"], "ISO-8859-2")}, "iso-8859-2", regions=True)
    assert dataset.counts("label") == {"żółć": 1}


def test_coco_in_utf_16(tmp_path):
    coco = {
        "images": [{"id": 1, "file_name": "a.png"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [1, 1, 8, 8]}],
        "categories": [{"id": 1, "name": CLASSES[0]}],
    }
    files = {"coco.json": json.dumps(coco, ensure_ascii=False)}
    assert "has-boxes" in [notice.code for notice in open_files(tmp_path / "d", files, "utf-16").notices]
    assert open_data(tmp_path / "d", regions=True).counts("label") == {CLASSES[0]: 1}


@pytest.mark.parametrize(
    ("name", "start", "row", "end"),
    [
        ("t.csv", "file,label\n", "{}.png,{}\n", ""),
        ("t.txt", "", "{}.png {}\n", ""),
        ("t.json", "{", '"{}.png": "{}",', '"0.png": "表面划痕"}'),
        ("t.xml", '<?xml version="1.0" encoding="gbk"?><a>', '<image name="{}.png"><tag label="{}"/></image>', "</a>"),
    ],
)
def test_label_files_in_gbk(tmp_path, name, start, row, end):
    text = start + "".join(row.format(n, CLASSES[n]) for n in range(3)) + end
    images = [f"{n}.png" for n in range(3)]
    dataset = open_files(tmp_path / "d", {name: text}, "gbk", images, table=tmp_path / "d" / name)
    assert (dataset.labels["label"].tolist(), guesses(dataset)) == (CLASSES, [name])


def test_a_published_layout_that_was_saved_again(tmp_path):
    files = {"images.txt": "1 a/1.png", "classes.txt": f"1 {CLASSES[0]}", "image_class_labels.txt": "1 1"}
    assert open_files(tmp_path / "d", files, "utf-16", ["images/a/1.png"]).counts("label") == {CLASSES[0]: 1}


@pytest.mark.parametrize("classes", [["猫", "狗"], ["划痕", "凹坑", "正常"]])
def test_a_short_list_of_classes_in_gbk(tmp_path, classes):
    boxes = "".join(BOXES.splitlines(keepends=True)[: len(classes)])
    files = {"classes.txt": "\r\n".join(classes), "a.txt": boxes}
    dataset = open_files(tmp_path / "d", files, "gbk", regions=True)
    assert (dataset.counts("label"), guesses(dataset)) == (dict.fromkeys(classes, 1), ["classes.txt"])


@pytest.mark.parametrize(
    ("files", "options"),
    [
        ({"data.yaml": "names: [猫, 狗]", "a.txt": "0 0.5 0.5 0.2 0.2"}, {"regions": True}),
        ({"images.txt": "1 a.png", "classes.txt": "1 猫\n2 狗", "image_class_labels.txt": "1 1"}, {}),
        ({"images_variant_train.txt": "a 波音"}, {}),
    ],
)
def test_a_guess_is_quoted_whether_it_is_right_or_wrong(tmp_path, files, options):
    image = "images/a.png" if "images_variant_train.txt" not in files else "images/a.jpg"
    dataset = open_files(tmp_path / "d", files, "gbk", [image], **options)
    (read,) = dataset.counts("label")
    (notice,) = (notice for notice in dataset.warnings if notice.code == "guessed-encoding")
    assert f"'{read}'" in notice.text
