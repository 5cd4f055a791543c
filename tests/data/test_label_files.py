import io
import json
from urllib.parse import quote

import openpyxl
import pandas as pd
import pytest

from fsl_core import UserError, open_data
from fsl_core.data.inference.label_names import is_likely_label_file
from tests.data.reading import read_labels
from tests.helpers import write_images

CLASSES = {"pics/a 1 (é).jpg": "cat", "pics/b.jpg": "dog", "pics/c.jpg": "cat", "pics/d.jpg": "dog"}
IDS = list(CLASSES)
URLS = {
    "upload": lambda id_: "/data/upload/12/0a1b2c3d-" + quote(id_[5:].replace(" ", "_").replace("(é)", "é")),
    "local": lambda id_: "/data/local-files/?d=" + quote(f"project/{id_}"),
    "windows": lambda id_: "/data/local-files/?d=" + quote("Users\\me\\" + id_.replace("/", "\\")),
    "signed": lambda id_: f"https://bucket.example/{quote(id_)}?Expires=1&Signature=a/b",
    "other folder": lambda id_: f"s3://bucket/batch/{id_[5:]}",
}


@pytest.fixture
def folder(tmp_path):
    return write_images(tmp_path / "data", IDS)


def task_of(dataset):
    return dataset.classes_of(dataset.column(None))


def choice(*names, by=1, **more):
    result = {"from_name": "animal", "to_name": "image", "type": "choices", "value": {"choices": names}}
    return {"completed_by": by, "result": [result], **more}


def write_studio(folder, form, annotations, url=URLS["local"]):
    path = folder / f"project-3-at-2025-01-01-10-00-ab12cd34.{'csv' if form == 'csv' else 'json'}"
    tasks = [
        {"id": n, "data": {"image": url(id_)}, "annotations": own} for n, (id_, own) in enumerate(annotations.items())
    ]
    flat = [
        {"annotation_id": n, "annotator": own["completed_by"], "id": task["id"], "image": task["data"]["image"],
         "animal": value["choices"][0] if len(value["choices"]) == 1 else json.dumps(value), "lead_time": n / 3}
        for n, (task, own) in enumerate((task, own) for task in tasks for own in task["annotations"])
        if not own.get("was_cancelled") and (value := own["result"][0]["value"])
    ]  # fmt: skip
    text = pd.DataFrame(flat).to_csv(index=False) if form == "csv" else json.dumps(flat if form == "min" else tasks)
    path.write_text(text, encoding="utf-8")
    return path


def in_every_way(path):
    return open_data(path), open_data(path.parent, table=path), open_data(path.parent)


@pytest.mark.parametrize("form", ["csv", "json", "min"])
@pytest.mark.parametrize("url", URLS)
def test_label_studio(folder, form, url):
    annotations = {id_: [choice(name, by=n // 2)] for n, (id_, name) in enumerate(CLASSES.items())}
    path = write_studio(folder, form, annotations, URLS[url])
    assert [task_of(dataset) for dataset in in_every_way(path)] == [CLASSES] * 3
    assert is_likely_label_file(path.name)


@pytest.mark.parametrize("form", ["csv", "json", "min"])
def test_annotators_who_disagree_are_reported(folder, form):
    annotations = [
        [choice("cat"), choice("cat", by=2)],
        [choice("dog"), choice("cat", by=2)],
        [choice("cat", "dog")],
        [choice("dog"), choice("cat", by=2, was_cancelled=True)],
    ]
    dataset = open_data(write_studio(folder, form, dict(zip(IDS, annotations, strict=True))))
    assert dataset.classes_of("animal") == {IDS[0]: "cat", IDS[3]: "dog"}
    several, disagreement = map(str, dataset.warnings)
    assert "several classes, left unlabelled in 'animal' (1)" in several
    assert disagreement.endswith("Annotators disagree, left unlabelled (1): pics/b.jpg (animal: cat or dog).")


def test_label_studios_shapes_are_no_classes(folder):
    box = {"from_name": "label", "value": {"x": 1, "y": 1, "width": 5, "height": 5, "rectanglelabels": ["cat"]}}
    (folder / "boxes.json").write_text(json.dumps([{"data": {"image": IDS[1]}, "annotations": [{"result": [box]}]}]))
    with pytest.raises(UserError, match="holds shapes"):
        open_data(folder / "boxes.json")


def test_cvat_tags_with_attributes(folder):
    images = "".join(
        f'<image name="{id_[5:]}"><tag label="{name}"><attribute name="sharp">{n < 1}</attribute></tag>'
        '<box label="ear"/></image>'
        for n, (id_, name) in enumerate(CLASSES.items())
    )
    (folder / "annotations.xml").write_text(f"<annotations>{images}</annotations>", encoding="utf-8")
    for dataset in in_every_way(folder / "annotations.xml"):
        assert (task_of(dataset), dataset.counts("sharp")) == (CLASSES, {"False": 3, "True": 1})


def test_roboflow_rows_with_no_class_or_several(tmp_path):
    folder = write_images(tmp_path / "train", [f"{name}.jpg" for name in "abcd"])
    rows = "filename, Unlabeled, cat, dog\na.jpg, 0, 1, 0\nb.jpg, 0, 0, 1\nc.jpg, 1, 0, 0\nd.jpg, 0, 1, 1\n"
    (folder / "_classes.csv").write_text(rows)
    dataset = open_data(folder)
    assert task_of(dataset) == {"a.jpg": "cat", "b.jpg": "dog"}
    assert dataset.classes_of("dog") == {"a.jpg": "0", "b.jpg": "1", "d.jpg": "1"}


def test_one_hot_columns_leave_class_folders_their_label(tmp_path):
    folder = write_images(tmp_path / "data", ["cat/a.jpg", "dog/b.jpg"])
    (folder / "metadata.csv").write_text("image,day,night\na,1.0,0.0\nb,0.0,1.0\n")
    dataset = open_data(folder)
    assert (list(dataset.labels["label"]), list(dataset.labels["class"])) == (["cat", "dog"], ["day", "night"])


def test_timelapse_names_a_file_in_two_columns(tmp_path):
    classes = {"n/1/I1.JPG": "fox", "n/1/I2.JPG": "deer", "s/1/I1.JPG": "deer", "I1.JPG": "fox"}
    folder = write_images(tmp_path / "traps", classes)
    rows = [
        f"traps,{id_[-6:]},{id_[:-7].replace('/', chr(92))},2025-05-01 06:00:00,{id_ < 'o'},{name}"
        for id_, name in classes.items()
    ]
    (folder / "TimelapseData.csv").write_text(
        "\n".join(["RootFolder,File,RelativePath,DateTime,DeleteFlag,Species", *rows])
    )
    assert [task_of(dataset) for dataset in in_every_way(folder / "TimelapseData.csv")] == [classes] * 3


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("train_list.txt", "./{id} {name}"),
        ("train.txt", "{id}\t{name}"),
        ("labels.txt", "{name} {id}"),
        ("labels.txt", "{id},{name}"),
        ("train.csv", "{id};{name}"),
    ],
)
def test_lists_without_a_header(folder, name, line):
    lines = [line.format(id=id_, name=name) for id_, name in CLASSES.items()]
    (folder / name).write_text("\r\n".join(lines), encoding="utf-8")
    assert [dataset.classes_of("label") for dataset in in_every_way(folder / name)] == [CLASSES] * 3


@pytest.mark.parametrize("body", [CLASSES, [{"file": id_, "label": [name]} for id_, name in CLASSES.items()]])
def test_plain_json(folder, body):
    (folder / "labels.json").write_text(json.dumps(body))
    assert [task_of(dataset) for dataset in in_every_way(folder / "labels.json")] == [CLASSES] * 3


def test_a_table_for_each_split_names_its_own_folder(tmp_path):
    folder = write_images(
        tmp_path / "data", [f"{split}_images/00{n}.png" for split in ("train", "test") for n in (1, 2)]
    )
    (folder / "train.csv").write_text("id,Grade\n1,0\n2,1\n")
    (folder / "test.csv").write_text("id,grade\n1,1.0\n2,\n")
    (folder / "sample_submission.csv").write_text("id,grade\n1,9\n2,9\n")
    expected = {"test_images/001.png": "1", "train_images/001.png": "0", "train_images/002.png": "1"}
    assert task_of(open_data(folder)) == expected
    assert "1.0" in open_data(folder, no_guess="numbers").counts("grade")


def labels(text, ids=("1.jpg", "2.jpg", "3.jpg"), name="t.csv", **options):
    return read_labels(text, ids, name, **options)[0]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [("1.0 2.0 -3.0", "1 2 -3"), ("1.0 1.5 2.0", "1.0 1.5 2.0"), ("1.0 1.5 1", "1 1.5 1"), ("007 7 7.0", "007 7 7")],
)
def test_whole_numbers(cells, expected):
    rows = "".join(f"{n}.jpg,{cell}\n" for n, cell in enumerate(cells.split(), 1))
    assert list(labels("file,x\n" + rows)["x"].values()) == expected.split()


@pytest.mark.parametrize("heading", ["", "id", "No.", "Unnamed: 0", "index"])
def test_a_row_number_is_no_file_name(heading):
    assert labels(f"{heading},photo,x\n1,3.jpg,c\n2,1.jpg,a\n3,gone.jpg,b\n")["x"] == {"1.jpg": "a", "3.jpg": "c"}
    with pytest.raises(UserError, match="No row of"):
        labels(f"{heading},photo,x\n1,p.jpg,c\n2,q.jpg,a\n3,r.jpg,b\n")


def test_numbers_name_files_only_where_they_are_meant_to():
    assert labels("id,x\n0,z\n1,a\n2,b\n")["x"] == {"1.jpg": "a", "2.jpg": "b"}
    with pytest.raises(UserError, match="looks like a row number"):
        labels(",x\n1,a\n2,b\n")
    assert labels(",x\n1,a\n2,b\n", file_column="column 1") == {"x": {"1.jpg": "a", "2.jpg": "b"}}
    with pytest.raises(UserError, match="No row of"):
        labels("patient,grade\np,1\nq,2\nr,1\ns,2\n")


def test_bookkeeping_is_not_the_task(folder):
    table = pd.DataFrame({"file": IDS, "Labelled by": list("aabb"), "taken": ["2025-01-01", "2025-01-02"] * 2})
    table.assign(batchId=list("1122"), class_id=list("0101")).to_csv(folder / "metadata.csv", index=False)
    assert open_data(folder).column(None) == "class_id"


def test_only_unmistakable_files_are_read_unasked(folder):
    rows = "".join(f"{id_},{name}\n" for id_, name in CLASSES.items())
    for name, header in {"labels.csv": "file_name,label", "test.csv": "id,prediction", "mine.csv": "file,x"}.items():
        (folder / name).write_text(f"{header}\n{rows}", encoding="utf-8")
    (folder / "classes.txt").write_text("cat\ndog\n")
    dataset = open_data(folder)
    assert dataset.summary()["labels"] == {"label": {"pics": 4}}
    assert [warning.text.split()[0] for warning in dataset.warnings] == ["labels.csv", "mine.csv"]
    assert "Other files, which are not images: 3 .csv, 1 .txt." in dataset.summary()["account"]
    assert not is_likely_label_file("predictions.csv")


def test_class_folders_outrank_a_table_that_was_not_asked_for(tmp_path):
    folder = write_images(tmp_path / "data", ["cat/a.jpg", "dog/b.jpg"])
    (folder / "train.csv").write_text("file,label\na.jpg,0\nb.jpg,1\n")
    assert open_data(folder).counts("label") == {"cat": 1, "dog": 1}


def workbook(change):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in (["file", "x"], ["1.jpg", "a"], ["2.jpg", "a"], ["3.jpg", "b"]):
        book.active.append(row)
    change(book.active)
    book.save(file)
    return file.getvalue()


@pytest.mark.parametrize(
    "change",
    [
        lambda sheet: sheet.cell(2, 3, "ask Ann"),
        lambda sheet: sheet.cell(1, 5, "Checked in May"),
        lambda sheet: [sheet.cell(row, 4, text) for row, text in enumerate(["x", "a is good"], 1)],
        lambda sheet: sheet.merge_cells("B2:B3"),
        lambda sheet: (sheet.insert_rows(1), sheet.cell(1, 1, "Title"), sheet.merge_cells("A1:B1")),
        lambda sheet: sheet.cell(1_048_576, 16_384, "stray"),
    ],
)
def test_a_workbook_as_people_keep_it(change):
    assert labels(workbook(change), name="t.xlsx") == {"x": {"1.jpg": "a", "2.jpg": "a", "3.jpg": "b"}}


def test_percent_cells_and_a_heading_that_begins_with_equals():
    def change(sheet):
        sheet["B1"] = "=dose"
        for row, (value, pattern) in enumerate([(0.07, "0%"), (0.125, "0%"), (1, "0.0%")], 2):
            sheet.cell(row, 2, value).number_format = pattern

    assert labels(workbook(change), name="t.xlsx") == {"=dose": {"1.jpg": "7%", "2.jpg": "12.5%", "3.jpg": "100.0%"}}


def test_scattered_cells_are_refused(monkeypatch):
    monkeypatch.setattr("fsl_core.data.limits.TABLE_PADDING", 1000)
    with pytest.raises(UserError, match="far away from its table"):
        labels(workbook(lambda sheet: [sheet.cell(n, n, "x") for n in range(5, 60)]), name="t.xlsx")


def test_the_sheet_can_be_chosen(tmp_path):
    folder = write_images(tmp_path / "data", ["1.jpg", "2.jpg", "3.jpg"])

    def change(sheet):
        other = sheet.parent.create_sheet("Second look")
        other.append(["file", "x"])
        other.append(["1.jpg", "z"])

    (folder / "t.xlsx").write_bytes(workbook(change))
    assert open_data(folder / "t.xlsx").counts("x") == {"a": 2, "b": 1}
    assert open_data(folder / "t.xlsx", sheet="second look").counts("x") == {"z": 1}


def test_a_list_of_class_names_does_not_label_numbered_images(tmp_path):
    folder = write_images(tmp_path / "data", [f"{n}.jpg" for n in range(6)])
    (folder / "classes.txt").write_text("0 cat\n1 dog\n")
    dataset = open_data(folder)
    assert (dataset.labels, dataset.warnings) == ({}, ())


def test_two_files_agree_on_1_and_1_point_0_but_not_on_names_that_only_end_so(tmp_path):
    folder = write_images(tmp_path / "data", ["1.png", "2.png"])
    (folder / "labels.csv").write_text("file,grade\n1.png,1\n2.png,v1\n")
    (folder / "train.csv").write_text("file,grade\n1.png,1.0\n2.png,v1.0\n")
    dataset = open_data(folder)
    assert dataset.classes_of("grade") == {"1.png": "1"}
    assert "v1 or v1.0" in " ".join(dataset.summary()["warnings"])
