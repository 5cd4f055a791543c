"""Label files with names, extensions and shapes that say little."""

import gzip
import json
import shutil

import pandas as pd
import pytest

from fsl_core import UserError, open_data
from tests.data.test_scattered_labels import CAMERAS, FLAT, KINDS, data, task

PAIRS = list(zip(FLAT, KINDS, strict=True))
FRAME = pd.DataFrame({"file": FLAT, "kind": KINDS})
VIA = {
    f"{name}99": {"filename": name, "size": 99, "regions": [], "file_attributes": {"kind": kind, "seen": {"day": True}}}
    for name, kind in PAIRS
}
VIA_ROWS = {"filename": FLAT, "file_attributes": [json.dumps({"kind": kind}) for kind in KINDS], "region_id": 0}
MANIFEST = [{"source-ref": f"s3://b/{name}", "job-metadata": {"class-name": kind}} for name, kind in PAIRS]


@pytest.mark.parametrize("packing", [None, "gztar"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("survey.prn", FRAME.to_string(index=False)),
        ("gt", FRAME.to_csv(index=False).encode("utf-16")),
        ("survey.txt", FRAME.to_csv(index=False, sep=" ").replace(".jpg", "")),
        ("output.manifest", "\n".join(map(json.dumps, MANIFEST))),
        ("dataset.json", {"labels": PAIRS}),
    ],
    ids=range(5),
)
def test_a_file_that_names_the_images_is_offered_under_any_name(tmp_path, name, content, packing):
    folder = data(tmp_path, FLAT, {name: content})
    folder = shutil.make_archive(tmp_path / "packed", packing, folder) if packing else folder
    [warning] = open_data(folder).warnings
    assert task(open_data(folder, **warning.remedies[0].options)) == KINDS


@pytest.mark.parametrize(
    ("ids", "name", "content", "severity"),
    [
        (CAMERAS, "survey.xls", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "warning"),
        (CAMERAS, "train.csv.gz", gzip.compress(b"file,kind", mtime=0), "warning"),
        (FLAT, "Book1.csv", "photo,kind\nx1,fox\nx2,fox\n", "warning"),
        (CAMERAS, "Book1.csv", "photo,kind\nx1,fox\nx2,fox\n", "info"),
        (FLAT, "labels.csv", {"file": FLAT, "specimen_id": list("aabbcc")}, "warning"),
    ],
    ids=range(5),
)
def test_a_table_that_gives_no_classes_is_named(tmp_path, ids, name, content, severity):
    notices = open_data(data(tmp_path, ids, {name: content})).notices
    assert [(n.severity, name in n.text) for n in notices if n.code == "unread-table"] == [(severity, True)]


def test_checksums_are_no_labels(tmp_path):
    sums = "".join(f"{n}f{n}a  {name}\n" for n, name in enumerate(CAMERAS))
    assert not open_data(data(tmp_path, CAMERAS, {"MD5SUMS": sums, "files.sha256": sums})).warnings


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("via_export.json", VIA),
        ("via_project.json", {"_via_settings": {"ui": {}}, "_via_img_metadata": VIA}),
        ("via_export.csv", VIA_ROWS),
        ("labels.json", {"classes": KINDS[:3], "labels": {f"s{n}": n % 3 for n in range(6)}}),
        ("labels.json", PAIRS),
        ("labels.json", FRAME.to_json()),
        ("labels.json", FRAME.to_dict("list")),
        ("labels.json", FRAME.to_json(orient="records", lines=True)),
        ("labels.json", [{"file": name, "attributes": {"kind": kind}} for name, kind in PAIRS]),
    ],
    ids=range(9),
)
def test_the_shapes_of_json(tmp_path, name, content):
    dataset = open_data(data(tmp_path, FLAT, {name: content}))
    assert (task(dataset), dataset.warnings) == (KINDS, ())


def test_via_gives_only_its_file_attributes(tmp_path):
    assert open_data(data(tmp_path, FLAT, {"via.json": VIA})).summary()["labels"] == {
        "kind": {"elk": 2, "fox": 2, "owl": 2},
        "seen": {"day": 6},
    }
    folder = data(tmp_path, FLAT, {"regions.csv": VIA_ROWS | {"file_attributes": "{}"}})
    with pytest.raises(UserError, match="no file attributes"):
        open_data(folder / "regions.csv")


def test_two_sheets_are_joined_on_an_id(tmp_path):
    folder = data(tmp_path, FLAT, {})
    with pd.ExcelWriter(folder / "labels.xlsx") as book:
        pd.DataFrame({"file": FLAT, "animal_id": list("abcabc")}).to_excel(book, sheet_name="photos", index=False)
        pd.DataFrame({"id": list("abc"), "species": KINDS[:3]}).to_excel(book, sheet_name="animals", index=False)
    assert task(open_data(folder)) == KINDS


def test_columns_of_a_fixed_width_hold_spaces(tmp_path):
    kinds = ["red fox", "elk", "barn owl"] * 2
    rows = [("File name", "Common name", "Site"), *zip(FLAT, kinds, ["old mill"] * 6, strict=True)]
    text = "".join(f"{file:12}{kind:14}{site}\r\n" for file, kind, site in rows)
    assert list(open_data(data(tmp_path, FLAT, {"labels.prn": text})).labels["Common name"]) == kinds


def test_a_webdataset_of_inputs_and_targets(tmp_path):
    targets = {f"s{n}.target.cls": kind for n, kind in enumerate(KINDS)}
    assert task(open_data(data(tmp_path, [f"s{n}.input.jpg" for n in range(6)], targets))) == KINDS


def test_a_class_deep_in_the_file_beside_an_image(tmp_path):
    files = {f"s{n}.json": {"meta": {"clinical": {"diagnosis": kind}}} for n, kind in enumerate(KINDS)}
    assert task(open_data(data(tmp_path, FLAT, files))) == KINDS


def test_the_folders_of_patients_are_no_classes(tmp_path):
    ids = [f"train_images/{10 + n // 2}/{90 + n}.png" for n in range(6)]
    rows = {"patient_id": [10, 10, 11, 11, 12, 12], "image_id": range(90, 96), "cancer": list("001100")}
    assert task(open_data(data(tmp_path, ids, {"train.csv": rows}))) == list("001100")


def test_a_column_called_tags_holds_tags_that_never_stand_alone(tmp_path):
    tags = ["haze primary", "clear primary", "clear primary water"] * 2
    dataset = open_data(data(tmp_path, FLAT, {"train.csv": {"file": FLAT, "tags": tags}}))
    assert list(dataset.labels["water"]) == list("001001")


def test_utf_16_without_its_mark(tmp_path):
    text = FRAME.to_csv(index=False).replace("elk", "Bär").encode("utf-16-le")
    assert task(open_data(data(tmp_path, FLAT, {"labels.csv": text}))) == ["fox", "Bär", "owl"] * 2
