"""One damaged file costs only itself, and is listed."""

import json
import random

import pytest
from PIL import Image

from fsl_core import UserError, embed, open_data
from fsl_core.data.damaged import without_damaged
from tests.helpers import damage_jpeg, photo, settings, write_images

DEEP = "[" * 5000 + "]" * 5000
BOX = "<bndbox><xmin>2</xmin><ymin>2</ymin><xmax>20</xmax><ymax>20</ymax></bndbox>"
VOC = f"<annotation><object><name>cat</name>{BOX}</object></annotation>"
YOLO = "0 .5 .5 .8 .8\n"


def coco(*boxes, image="a.png"):
    annotations = [{"image_id": 1, "category_id": 1, "bbox": box} for box in boxes]
    classes = [{"id": 1, "name": "cat"}]
    return json.dumps({"images": [{"id": 1, "file_name": image}], "annotations": annotations, "categories": classes})


def folder_with(folder, files):
    write_images(folder, ["a.png", "b.png"])
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


GOOD = {"xml": VOC, "json": coco([2, 2, 9, 9]), "txt": YOLO}
DAMAGED = {
    "cut xml": ("b.xml", VOC[:60]),
    "empty xml": ("b.xml", ""),
    "zeroed xml": ("b.xml", bytes(200)),
    "entity": ("b.xml", VOC.replace("cat", "cat & dog")),
    "half a character": ("b.xml", VOC.encode("utf-16")[:-1]),
    "cut json": ("b.json", coco([2, 2, 9, 9])[:50]),
    "deep json": ("b.json", coco([2, 2, 9, 9]).replace("{", f'{{"info": {DEEP}, ', 1)),
    "json of another shape": ("b.json", '{"images": 1, "annotations": 2, "bbox": 3}'),
    "decimal commas": ("b.txt", "0 0,5 0,5 0,8 0,8\n"),
    "zeroed text": ("b.txt", bytes(200)),
    "deep yaml": ("data.yaml", "names:\n" + "- " * 2000),
    "windows path": ("data.yaml", 'path: "C:\\data"\nnames: [cat]'),
    "undecodable names": ("obj.names", "cat".encode("utf-16")[:-1]),
}


@pytest.mark.parametrize("case", DAMAGED)
def test_a_damaged_annotation_is_listed_and_the_others_are_read(tmp_path, case):
    name, content = DAMAGED[case]
    kind = name[2:] if name[2:] in GOOD else "txt"
    dataset = open_data(folder_with(tmp_path / "d", {f"a.{kind}": GOOD[kind], name: content}), regions=True)
    assert dataset.labels["image"].tolist() == ["a.png"]
    assert [(id_, reason.startswith("a damaged annotation file")) for id_, reason in dataset.skipped] == [(name, True)]


@pytest.mark.parametrize("declared", ["ANSI", "GB2312", "utf-16", "unicode", "hex"])
def test_an_xml_file_is_read_whatever_encoding_it_declares(tmp_path, declared):
    files = {"a.xml": f'<?xml version="1.0" encoding="{declared}"?>{VOC}'}
    assert open_data(folder_with(tmp_path / "d", files), regions=True).counts("label") == {"cat": 1}


def test_yaml_may_be_indented_with_tabs_and_an_empty_yolo_file_is_no_damage(tmp_path):
    files = {"a.txt": YOLO, "b.txt": "", "notes.txt": "hello", "data.yaml": "names:\n\t0: cat\n"}
    dataset = open_data(folder_with(tmp_path / "d", files), regions=True)
    assert (dataset.counts("label"), dataset.skipped) == ({"cat": 1}, ())


def test_another_folders_names_do_not_stand_in_for_damaged_ones(tmp_path):
    files = {"a.txt": YOLO, "data.yaml": "names: [cat", "other/classes.txt": "lorry"}
    assert open_data(folder_with(tmp_path / "d", files), regions=True).counts("label") == {"0": 1}


def test_one_bad_coco_box_costs_only_itself(tmp_path):
    files = {"a.json": coco(["2", 2, 9, 9], [None] * 4, "none", [[1, 2]])}
    dataset = open_data(folder_with(tmp_path / "d", files), regions=True)
    assert (dataset.ids.tolist(), len(dataset.skipped)) == (["a.png#2_2_11_11"], 3)


def test_one_bad_file_does_not_refuse_a_published_data_set(tmp_path):
    folder = write_images(tmp_path / "d", [f"Images/n00000001-pug/{name}.png" for name in "ab"])
    (notes := folder / "Annotation/n00000001-pug").mkdir(parents=True)
    (notes / "a").write_text(VOC)
    (notes / "b").write_text(VOC[:30])
    dataset = open_data(folder)
    assert dataset.labels["dogs"].tolist() == ["one", ""]
    assert [id_ for id_, _ in dataset.skipped] == ["Annotation/n00000001-pug/b"]


def test_a_damaged_mask_is_listed(tmp_path):
    folder = write_images(tmp_path / "d", [f"images/{n}.png" for n in range(3)])
    (folder / "masks").mkdir()
    for n in range(3):
        mask = Image.new("L", (24, 24))
        mask.paste(255, (4, 4, 12, 12))
        mask.save(folder / f"masks/{n}.png")
    (folder / "masks/1.png").write_bytes((folder / "masks/1.png").read_bytes()[:50])
    dataset = open_data(folder)
    assert (len(dataset), sorted(dataset.masks)) == (3, ["images/0.png", "images/2.png"])
    assert [id_ for id_, _ in dataset.skipped] == ["masks/1.png"]


def test_a_jpeg_is_listed_once_encoding_has_found_its_damage(tmp_path):
    folder = write_images(tmp_path / "d", ["a/1.jpg", "a/2.jpg", "b/3.jpg"])
    damage_jpeg(folder / "a/2.jpg")

    def skipped():
        return [id_ for id_, _ in without_damaged(open_data(folder), settings().cache_dir).skipped]

    assert skipped() == []
    embed(open_data(folder), "pixels")
    assert skipped() == ["a/2.jpg"]
    photo(5).save(folder / "a/2.jpg")
    assert skipped() == []


TASK = {"data": {"image": "a.png"}, "annotations": [{"result": [{"from_name": "c", "value": {"choices": ["cat"]}}]}]}
LABEL_FILES = {
    "a.xml": VOC,
    "a.txt": YOLO,
    "data.yaml": "names: [cat]",
    "coco.json": coco([2, 2, 9, 9]),
    "annotations.xml": '<annotations><image name="a.png"><tag label="cat"/></image></annotations>',
    "export.json": json.dumps([TASK]),
    "labels.json": '{"a.png": "cat", "b.png": ["dog"]}',
    "a.json": '{"flags": {"cat": true}, "imagePath": "a.png"}',
    "metadata.jsonl": '{"file_name": "a.png", "label": ["cat"]}',
    "labels.csv": 'image,c,annotation_id,annotator\na.png,"{""choices"": [""cat""]}",1,1',
    "labels.txt": "a.png cat\nb.png dog",
    "traps.json": coco(None),
    "b.json": '{"tags": [{"name": "cat"}], "more": {"class": ["cat"]}}',
    "list.dat": '"file" "kind"\n"1" "a.png" "cat"\n"2" "b.png" NA',
    "record.json": '{"format": "fewshot-record", "other": [1]}',
}


@pytest.mark.parametrize("name", LABEL_FILES)
def test_no_damage_to_a_label_file_ends_in_a_traceback(tmp_path, name):
    text, rng = LABEL_FILES[name], random.Random(0)
    cuts = [rng.randrange(len(text)) for _ in range(3)]
    variants = [DEEP, *(text[:cut] for cut in cuts), *(text[:cut] + '\0"<' + text[cut:] for cut in cuts)]
    for value in ('["cat"]', '[""cat""]', '"cat"', "[1]"):
        variants += [text.replace(value, other) for other in (DEEP, DEEP[4050:-4050], "null", "1") if value in text]
    folder = folder_with(tmp_path / "d", {"b.txt": YOLO})
    for variant in variants:
        (folder / name).write_text(variant)
        for options in ({}, {"regions": True}, {"table": folder / name}):
            try:
                opened = len(open_data(folder, **options))
            except UserError as error:
                opened = name in str(error)
            assert opened, (variant[:80], options)
