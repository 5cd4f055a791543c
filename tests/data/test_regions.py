import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps

from fsl_core import UserError, compare, diagnose, embed, evaluate, open_data
from fsl_core.classifier.fitting import fit_model
from fsl_core.classifier.predictions import is_predictions
from fsl_core.data.annotations.regions import regions_of
from fsl_core.data.pixels import files as pixel_files
from fsl_core.figures.origin import Origin

SIZE = (200, 100)
BOXES = {"red": (20, 10, 60, 30), "blue": (120, 50, 180, 90)}


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content) if isinstance(content, str) else content.save(path)


def scene(shade=0):
    image = Image.new("RGB", SIZE, (shade, 128, 0))
    for colour, corners in BOXES.items():
        image.paste(colour, corners)
    return image


def voc(boxes=None, size=SIZE, name="stale.jpg"):
    objects = "".join(
        f"<object><name>{label}</name><bndbox><xmin>{a}</xmin><ymin>{b}</ymin><xmax>{c}</xmax><ymax>{d}</ymax>"
        "</bndbox></object>"
        for label, (a, b, c, d) in boxes or BOXES.items()
    )
    stated = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation><filename>{name}</filename>{stated}{objects}</annotation>"


def coco(names):
    return json.dumps(
        {
            "images": [{"id": n, "file_name": name, "width": 200, "height": 100} for n, name in enumerate(names)],
            "annotations": [
                {"image_id": n, "category_id": 7 + k, "bbox": [a, b, c - a, d - b]}
                for n in range(len(names))
                for k, (a, b, c, d) in enumerate(BOXES.values())
            ],
            "categories": [{"id": 8, "name": "blue"}, {"id": 7, "name": "red"}],
        }
    )


YOLO = "0 0.2 0.2 0.2 0.2\n\n1 0.75 0.7 0.3 0.4\n"
OUTLINES = "0 0.1 0.1 0.3 0.1 0.3 0.3\n1 0.6 0.5 0.9 0.5 0.9 0.9 0.6 0.9\n"
POSES = "0 0.2 0.2 0.2 0.2 0.5 0.5\n1 0.75 0.7 0.3 0.4 0.5 0.5\n"
IMAGES = ["images/train/1.png", "images/val/1.png"]


@pytest.fixture
def smears(tmp_path):
    for n in range(6):
        put(tmp_path / f"smears/JPEGImages/{n}.png", scene(10 * n))
        put(tmp_path / f"smears/Annotations/{n}.xml", voc())
    return tmp_path / "smears"


def corners(dataset):
    return {label: regions_of(dataset).regions[id_][1:] for id_, label in dataset.classes_of("label").items()}


@pytest.mark.parametrize(
    "files",
    [
        {"Annotations/train/1.xml": voc(), "Annotations/val/1.xml": voc(size=(0, 0))},
        {"images/train/1.xml": voc(), "images/val/other.xml": voc(name="1.png")},
        {"annotations/instances_train.json": coco(["1.png"]), "annotations/instances_val.json": coco(["1.png"])},
        {"result.json": coco(["C:\\shots\\train\\1.png", "val/1.png"])},
        {f"images/{split}/_annotations.coco.json": coco(["1.png"]) for split in ("train", "val")},
        {"labels/train/1.txt": YOLO, "labels/val/1.txt": OUTLINES, "data.yaml": "names: [red, blue]"},
        {
            "labels/train/1.txt": POSES,
            "labels/val/1.txt": POSES,
            "a.yml": "kpt_shape: [1, 2]\nnames: {1: blue, 0: red}",
        },
        {"images/train/1.txt": YOLO, "images/val/1.txt": YOLO, "classes.txt": "red\r\nblue\r\n"},
    ],
)
def test_every_format_gives_the_same_items(tmp_path, files):
    for name, content in (dict.fromkeys(IMAGES, scene()) | files).items():
        put(tmp_path / "data" / name, content)
    dataset = open_data(tmp_path / "data", regions=True)
    assert dataset.classes_of("label") == {
        f"{image}#{'_'.join(map(str, box))}": colour for image in IMAGES for colour, box in BOXES.items()
    }
    assert (dataset.counts("image"), dataset.skipped) == (dict.fromkeys(IMAGES, 2), ())
    red = dataset.images.image(dataset.row_of[f"{IMAGES[0]}#20_10_60_30"])
    assert red.tobytes() == scene().crop((16, 8, 64, 32)).tobytes()
    assert "--regions" in " ".join(open_data(tmp_path / "data").summary()["account"])


def test_unusable_boxes_and_files_are_listed(smears):
    odd = [(5, 5, 5, 9), (9, 9, 5, 5), (300, 0, 320, 9), ("x", 0, 1, 1), (190, 90, 230, 130), (190, 90, 230, 130)]
    put(smears / "Annotations/0.xml", voc([("odd", box) for box in odd]))
    put(smears / "Annotations/1.xml", voc()[:-30])
    put(smears / "Annotations/lost.xml", voc())
    dataset = open_data(smears, regions=True)
    assert dataset.counts("label") == {"blue": 4, "odd": 2, "red": 4}
    assert dataset.ids[:2].tolist() == ["JPEGImages/0.png#190_90_200_100", "JPEGImages/0.png#190_90_200_100#2"]
    reasons = {id_.rpartition("/")[2]: why for id_, why in dataset.skipped}
    expected = {"box1": "no area", "box2": "no area", "box3": "outside", "box4": "cannot be read"}
    expected = {f"0.png#{box}": why for box, why in expected.items()} | {"1.xml": "damaged", "lost.xml": "no image"}
    assert reasons.keys() == expected.keys()
    assert all(why in reasons[id_] for id_, why in expected.items())


def test_a_box_keeps_its_id_and_digest_when_others_change(smears):
    before = open_data(smears, regions=True)
    put(smears / "Annotations/0.xml", voc([("new", (1, 1, 9, 9)), *reversed(BOXES.items())]))
    after = open_data(smears, regions=True)
    np.testing.assert_array_equal(after.items.digests[after.rows(before.ids)], before.items.digests)
    assert len(set(after.items.digests)) == 13


def test_a_missing_image_does_not_hand_its_boxes_to_a_namesake(tmp_path):
    files = {IMAGES[1]: scene(), "labels/train/1.txt": YOLO, "labels/val/1.txt": "3 0.5 0.5 0.1 0.1"}
    for name, content in files.items():
        put(tmp_path / "data" / name, content)
    dataset = open_data(tmp_path / "data", regions=True)
    assert (dataset.counts("label"), [id_ for id_, _ in dataset.skipped]) == ({"3": 1}, ["labels/train/1.txt"])


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("drawn", ["stored", "upright"])
def test_boxes_follow_exif_rotation(tmp_path, orientation, drawn):
    exif = Image.Exif()
    exif[0x0112] = orientation
    (tmp_path / "data").mkdir()
    scene().save(tmp_path / "data/1.jpg", exif=exif, quality=100, subsampling=0)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "data/1.jpg")))
    found = {c: Image.fromarray(upright[..., band] > 200).getbbox() for c, band in (("red", 0), ("blue", 2))}
    put(tmp_path / "data/1.xml", voc() if drawn == "stored" else voc(found.items(), SIZE[::-1]))
    dataset = open_data(tmp_path / "data", regions=True)
    assert corners(dataset) == found
    assert "EXIF" in " ".join(dataset.summary()["account"])


def test_another_stated_size_is_scaled_or_named(smears):
    put(smears / "Annotations/0.xml", voc([(c, [3 * x for x in box]) for c, box in BOXES.items()], (600, 300)))
    put(smears / "Annotations/1.xml", voc(size=SIZE[::-1]))
    dataset = open_data(smears, regions=True, where="image=JPEGImages/0.png")
    assert corners(dataset) == BOXES
    assert "scaled to fit: JPEGImages/0.png" in dataset.summary()["warnings"][0]
    assert [id_ for id_, why in dataset.skipped if "on its side" in why] == ["JPEGImages/1.png"]


def test_data_without_boxes_says_so(photos):
    (photos / "cat/cat00.txt").write_text("A cat on 2 mats")
    assert "--regions" not in " ".join(open_data(photos).summary()["account"])
    with pytest.raises(UserError, match="no image with boxes"):
        open_data(photos, regions=True)


def test_each_photo_is_decoded_once(smears, monkeypatch):
    for n in range(6):
        put(smears / f"JPEGImages/{n}.png", scene(201 + n))
    dataset, decoded, decode = open_data(smears, regions=True), [], pixel_files.decode
    monkeypatch.setattr(pixel_files, "decode", lambda *arguments: decoded.append(1) or decode(*arguments))
    assert (len(embed(dataset, "pixels").vectors), len(decoded)) == (12, 6)


def test_the_image_is_the_default_group(smears):
    comparison = compare(open_data(smears, regions=True), methods="protonet", encoders="pixels", shots=[2], episodes=5)
    assert comparison.to_dict()["settings"]["group"] == "image"
    assert comparison.results[0].accuracy == 1


def test_predictions_give_the_box(smears, tmp_path, fewshot):
    model, out = tmp_path / "m.safetensors", tmp_path / "p.csv"
    fewshot("fit", smears, "--regions", "--encoder", "pixels", "--method", "protonet", "--out", model)
    for flags in (["--regions", "--unknown"], []):
        fewshot("predict", model, smears, "--out", out, *flags)
        table = pd.read_csv(out).set_index(["image", "prediction"])
        assert tuple(table.loc[("JPEGImages/3.png", "blue"), ["xmin", "ymin", "xmax", "ymax"]]) == BOXES["blue"]
        assert is_predictions(out)
    put(tmp_path / "cut.png", scene().crop((16, 8, 64, 32)))
    assert fewshot("predict", model, tmp_path / "cut.png", "--out", out)["predictions"] == {"red": 1}


def test_the_outline_is_around_the_box(smears):
    dataset = open_data(smears, regions=True)
    shown = np.asarray(regions_of(dataset).outlined("JPEGImages/0.png#20_10_60_30", 400, dataset.images.reading))
    assert Image.fromarray((shown == (255, 255, 0)).all(2)).getbbox() == (38, 18, 123, 63)


def test_blood_cells(real):
    dataset = open_data(real / "bccd.zip", regions=True)
    assert dataset.counts("label") == {"Platelets": 361, "RBC": 4153, "WBC": 372}
    assert [why for _, why in dataset.skipped] == ["the box has no area"] * 2


def test_a_table_may_name_boxes_or_images_or_be_the_annotation(smears, tmp_path):
    put(tmp_path / "boxes.csv", "file_name,label\nJPEGImages/0.png#20_10_60_30,odd\n")
    put(tmp_path / "images.csv", "file_name,patient\n0.png,ann\n1.png,bo\n")
    put(tmp_path / "coco.json", coco(["2.png"]))
    assert open_data(smears, regions=True, table=tmp_path / "boxes.csv").counts("label")["odd"] == 1
    assert open_data(smears, regions=True, table=tmp_path / "images.csv").counts("patient") == {"ann": 2, "bo": 2}
    assert open_data(smears, regions=True, table=tmp_path / "coco.json").counts("image") == {"JPEGImages/2.png": 2}


def test_one_of_two_annotations_is_used_and_the_other_can_be_chosen(smears):
    put(smears / "coco.json", coco(["2.png"]).replace("red", "ruby"))
    both = open_data(smears, regions=True)
    assert (both.counts("label"), "coco.json" in both.summary()["warnings"][0]) == ({"blue": 6, "red": 6}, True)
    for chosen in (open_data(smears, regions=True, exclude="*.xml"), open_data(smears / "coco.json", regions=True)):
        assert chosen.counts("label") == {"blue": 1, "ruby": 1}


@pytest.fixture
def only_the_photo_tells(tmp_path):
    """Each photo's boxes are alike, and its class is a coin's toss: any accuracy above chance is a leak."""
    generator = np.random.default_rng(0)
    for n in range(40):
        tile = generator.integers(256, size=(4, 4, 3), dtype=np.uint8).repeat(5, 0).repeat(5, 1)
        put(tmp_path / f"d/{n}.png", Image.fromarray(np.tile(tile, (5, 10, 1))))
        put(tmp_path / f"d/{n}.xml", voc([("ab"[n % 2], (x, 20, x + 20, 40)) for x in (20, 60, 100, 140)]))
    return tmp_path / "d"


@pytest.mark.long
def test_no_figure_has_one_photos_boxes_on_both_sides(only_the_photo_tells, tmp_path, fewshot):
    data, model = [only_the_photo_tells, "--regions", "--encoder", "pixels"], tmp_path / "m.safetensors"
    assert fewshot("fit", *data, "--method", "nearest", "--out", model)["calibration"]["accuracy"] < 0.7
    embeddings = embed(open_data(only_the_photo_tells, regions=True), "pixels")
    diagnosis = diagnose(embeddings)
    probe = diagnosis.diagnostics["missing-features"].others[0]
    assert (probe.name, max(score.value for score in [probe, *diagnosis.summary.methods]) < 0.7) == (
        "A linear probe",
        True,
    )
    first_boxes = {id_: name for id_, name in embeddings.dataset.classes_of("label").items() if "#20_" in id_}
    fitted = fit_model(embeddings, dict(list(first_boxes.items())[:30]), "nearest", "label")[0]
    assert evaluate(fitted, embeddings.dataset).images == 10 * 4


def test_a_comparison_names_all_that_narrows_its_data(smears):
    comparison = compare(open_data(smears, regions=True, exclude="0.png"), methods="protonet", encoders="pixels")
    assert Origin.of_comparison(comparison).data == "smears (regions, without 0.png)"


def test_a_table_on_boxes_is_read_with_the_same_choices_as_any_other(smears, tmp_path):
    box, table = "JPEGImages/0.png#20_10_60_30", tmp_path / "boxes.xlsx"
    with pd.ExcelWriter(table) as workbook:
        for sheet, grade in (("first", "1.0"), ("second", "2.0")):
            pd.DataFrame({"file_name": [box], "grade": [grade]}).to_excel(workbook, sheet_name=sheet, index=False)
    second = open_data(smears, regions=True, table=table, sheet="second")
    assert second.classes_of("grade") == {box: "2"}
    assert "sheet 'second'" in " ".join(second.summary()["account"])
    assert open_data(smears, regions=True, table=table, sheet="first", no_guess="numbers").counts("grade") == {"1.0": 1}
