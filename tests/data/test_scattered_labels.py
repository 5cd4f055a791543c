"""Labels that are not in one flat table, and label files that cannot be used."""

import json
import shutil

import pandas as pd
import pytest

from fsl_core import UserError, open_data
from tests.helpers import write_images

KINDS = ["fox", "elk", "owl"] * 2
FLAT = [f"s{n}.jpg" for n in range(6)]
CAMERAS = [f"cam{n // 3}/IMG_{n % 3}.JPG" for n in range(6)]


def task(dataset):
    return list(dataset.labels[dataset.column(None)])


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict) and name.endswith(".csv"):
            content = pd.DataFrame(content).to_csv(index=False)
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def data(tmp_path, ids, files):
    return write(write_images(tmp_path / "d", ids), files)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("images/s{n}.cls", "{}".format),
        ("images/s{n}.txt", "{}\r\n".format),
        ("labels/s{n}.txt", "{}".format),
        ("images/s{n}.json", json.dumps),
        ("images/s{n}.json", lambda kind: {"flags": {"__ignore__": False, "cow": False, kind: True}, "shapes": []}),
        ("images/s{n}.jpg.json", lambda kind: {"width": 24, "status": "ok", "species": kind}),
        ("images/s{n}.jpg.supplemental-metadata.json", lambda kind: {"imageViews": "3", "people": [{"name": kind}]}),
        ("images/s{n}.json", lambda kind: {"annotation": {"class": kind}}),
        ("ann/s{n}.jpg.json", lambda kind: {"tags": [{"name": kind, "value": None}], "objects": []}),
    ],
)
def test_a_file_beside_each_image(tmp_path, name, content):
    files = {name.format(n=n): content(kind) for n, kind in enumerate(KINDS)}
    folder = data(tmp_path, [f"images/{id_}" for id_ in FLAT], files)
    for path in (folder, shutil.make_archive(tmp_path / "shard", "tar", folder)):
        dataset = open_data(path)
        assert (task(dataset), len(dataset.labels), dataset.warnings) == (KINDS, 1, ())
        assert "other-files" not in [notice.code for notice in dataset.notices]


def test_webdataset_with_numbers_names_and_captions(tmp_path):
    files = {}
    for n, kind in enumerate(KINDS):
        files |= {f"s{n}.cls": str(n % 3), f"s{n}.json": {"label": kind}, f"s{n}.txt": f"a {kind} seen on day {n}"}
    dataset = open_data(data(tmp_path, [f"s{n}.input.jpg" for n in range(6)], files))
    assert {name: list(cells) for name, cells in dataset.labels.items()} == {"label": list("012012"), "class": KINDS}
    assert dataset.warnings == ()


def test_a_damaged_sidecar_is_named_and_two_flags_are_tags(tmp_path):
    files = {f"s{n}.json": {"flags": {kind: True, "wet": n == 1}, "shapes": []} for n, kind in enumerate(KINDS)}
    dataset = open_data(data(tmp_path, FLAT, files | {"s0.json": '{"flags": '}))
    assert (task(dataset), dataset.counts("wet")) == (["", "", *KINDS[2:]], {"0": 4, "1": 1})
    assert "s0.json (is not whole JSON)" in " ".join(map(str, dataset.warnings))


@pytest.mark.parametrize(
    ("suffix", "content", "reason"),
    [
        ("txt", "a fox by the water on day {}".format, "hold no classes"),
        ("json", lambda n: {"title": f"s{n}.jpg", "imageViews": str(n % 2), "geo": {"latitude": 0}}, "hold no classes"),
        ("json", lambda n: {"flags": {}, "shapes": [{"label": "fox"}]}, "hold shapes"),
        ("xml", "<class>{}</class>".format, "not read"),
        ("yaml", "label: {}".format, "not read"),
    ],
)
def test_sidecars_without_classes_are_named(tmp_path, suffix, content, reason):
    dataset = open_data(data(tmp_path, FLAT, {f"s{n}.{suffix}": content(n) for n in range(6)}))
    assert (dataset.labels, reason in dataset.warnings[0].text) == ({}, True)


def test_sidecars_in_class_folders(tmp_path):
    ids = [f"{kind}/{n}.jpg" for n, kind in enumerate(KINDS)]
    folder = data(tmp_path, ids, {f"{id_[:-4]}.cls": str(n % 3) for n, id_ in enumerate(ids)})
    assert (task(open_data(folder)), open_data(folder).warnings) == (sorted(KINDS), ())
    dataset = open_data(write(folder, {f"{id_[:-4]}.txt": "day" if n < 3 else "night" for n, id_ in enumerate(ids)}))
    assert task(dataset) == sorted(KINDS)
    assert dataset.counts(dataset.warnings[0].remedies[0].options["label"]) == {"day": 3, "night": 3}


def coco(**more):
    return {
        "images": [{"id": n, "file_name": id_, "location": id_[:4], "width": 24} for n, id_ in enumerate(CAMERAS)],
        "categories": [
            {"id": n, "name": kind, "class": "Aves" if n == 2 else "Mammalia"} for n, kind in enumerate(KINDS[:3])
        ],
        "annotations": [{"id": n, "image_id": n, "category_id": n % 3, **more} for n in range(6)],
    }


@pytest.mark.parametrize("more", [{}, {"bbox": []}, {"bbox": None}])
def test_coco_without_boxes(tmp_path, more):
    folder = data(tmp_path, CAMERAS, {"traps.json": coco(**more)})
    for dataset in (open_data(folder), open_data(folder / "traps.json")):
        assert (task(dataset), dataset.counts("class")) == (KINDS, {"Aves": 2, "Mammalia": 4})
        assert dataset.counts("location") == dataset.counts("folder") == {"cam0": 3, "cam1": 3}
        assert "has-boxes" not in [notice.code for notice in dataset.notices]
    with pytest.raises(UserError, match=r"Whole images are labelled in traps\.json") as refusal:
        open_data(folder / "traps.json", regions=True)
    assert task(open_data(folder / "traps.json", **refusal.value.notice.remedies[0].options)) == KINDS


def camtrap(tmp_path, **seen):
    places = [id_[:4] for id_ in CAMERAS]
    times = [f"2021-05-31T08:0{n}:00+02:00" for n in range(6)]
    media = {"mediaID": list("abcdef"), "deploymentID": places, "timestamp": times, "filePath": CAMERAS}
    observations = {"observationID": list("uvwxyz"), "deploymentID": places, "mediaID": list("abcdef")}
    events = {"eventStart": times, "eventEnd": [time.replace(":00+", ":30+") for time in times]}
    files = {
        "media.csv": media | {"fileName": [id_[5:] for id_ in CAMERAS]},
        "observations.csv": observations | events | {"sex": list("fmfmfm"), "scientificName": KINDS} | seen,
        "deployments.csv": {"deploymentID": ["cam0", "cam1"], "locationName": ["pond", "wood"]},
        "datapackage.json": {"resources": []},
    }
    return data(tmp_path, CAMERAS, files)


@pytest.mark.parametrize("seen", [{}, {"mediaID": ""}])
@pytest.mark.parametrize("opened", ["", "media.csv", "observations.csv", "datapackage.json"])
def test_camtrap_dp_by_media_or_by_event(tmp_path, seen, opened):
    dataset = open_data(camtrap(tmp_path, **seen) / opened)
    assert (task(dataset), dataset.counts("locationName"), dataset.warnings) == (KINDS, {"pond": 3, "wood": 3}, ())


def test_a_machines_observation_is_a_guess(tmp_path):
    dataset = open_data(camtrap(tmp_path, classificationMethod=["machine"] + ["human"] * 5))
    assert dataset.ids[dataset.guessed("scientificName")].tolist() == CAMERAS[:1]


@pytest.mark.parametrize(
    "files",
    [
        {
            "images.csv": {"id": range(6), "file": [f"{5 - n}.jpg" for n in range(6)]},
            "annotations.csv": {"id": range(10, 16), "image_id": range(6), "label": KINDS[::-1]},
        },
        {
            "photos.csv": {"file": [f"{n}.jpg" for n in range(6)], "view": list("ababab"), "specimen": list("pqrpqr")},
            "specimens.csv": {"specimen": list("rqp"), "species": KINDS[2::-1]},
        },
        {
            "files.csv": {"id": list("abcdef"), "path": [f"{n}.jpg" for n in range(6)]},
            "labels.csv": {"id": list("fedcba"), "kind": KINDS[::-1]},
        },
        {
            "files.csv": {"uid": [f"u{n}" for n in range(6)], "path": [f"{n}.jpg" for n in range(6)]},
            "labels.csv": {"photo": [f"u{n}" for n in range(6)], "kind": KINDS},
        },
        {
            "images.json": [{"id": n + 7, "file": f"{n}.jpg"} for n in range(6)],
            "labels.json": [{"image_id": n + 7, "label": kind} for n, kind in enumerate(KINDS)],
        },
        {
            "images.txt": "".join(f"{n + 1} {n}.jpg\n" for n in range(6)),
            "image_labels.txt": "".join(f"{n} {kind}\n" for n, kind in enumerate(KINDS, 1)),
        },
    ],
)
def test_two_tables_joined_on_an_id(tmp_path, files):
    folder = data(tmp_path, [f"{n}.jpg" for n in range(6)], files)
    for name in ("", *files):
        assert (task(open_data(folder / name)), open_data(folder / name).warnings) == (KINDS, ())


def test_tables_that_only_count_alike_are_not_joined(tmp_path):
    files = {"train.csv": {"id": range(6), "file": FLAT, "kind": KINDS}, "costs.csv": {"id": range(6), "price": 3}}
    assert list(open_data(data(tmp_path, FLAT, files)).labels) == ["id", "kind"]


@pytest.mark.parametrize("name", ["labels.csv", "annotations.txt"])
@pytest.mark.parametrize("heading", ["label", "kind"])
def test_each_sub_folder_brings_its_table(tmp_path, name, heading):
    text = f"file_name,{heading}\n" + "".join(f"IMG_{n}.JPG,{kind}\n" for n, kind in enumerate(KINDS[:3]))
    folder = data(tmp_path, CAMERAS, {f"cam0/{name}": text, f"cam1/{name}": text})
    assert (task(open_data(folder)), open_data(folder).warnings) == (KINDS, ())
    assert open_data(folder, table=folder / "cam1" / name).classes_of(heading) == dict(
        zip(CAMERAS[3:], KINDS[3:], strict=True)
    )


@pytest.mark.parametrize(("name", "is_task"), [("{}.csv", True), ("metadata.csv", False)])
def test_a_column_of_classes_in_each_sub_folder_is_the_task_or_is_offered(tmp_path, name, is_task):
    table = {"file": [id_[5:] for id_ in CAMERAS[:3]], "species": KINDS[:3]}
    dataset = open_data(data(tmp_path, CAMERAS, {f"{cam}/{name.format(cam)}": table for cam in ("cam0", "cam1")}))
    offered = [warning.remedies[0].options["label"] for warning in dataset.warnings]
    assert (list(dataset.labels["species"]), offered) == (KINDS, [] if is_task else ["species"])
    assert dataset.column(None) == ("species" if is_task else "label")


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("name", ["labels.csv", "mine.csv"])
def test_a_table_that_folders_outrank_is_named_with_a_remedy_that_works(tmp_path, name, zipped):
    folder = data(tmp_path, CAMERAS, {name: {"file": CAMERAS, "label": KINDS}})
    path = shutil.make_archive(tmp_path / "z", "zip", folder) if zipped else folder
    [warning] = open_data(path).warnings
    assert task(open_data(path, **warning.remedies[0].options)) == KINDS


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("labels.csv", "file,label\nother.jpg,fox\n", "No row of labels.csv names one"),
        ("labels.csv", "tag,label\nA7,fox\nA8,fox\n", "No row of labels.csv names one"),
        ("labels.csv", 'file,label\ncam0/IMG_0.JPG,"fox\n', "quotation mark"),
        ("labels.csv", "file,label\nIMG_0.JPG,fox\nIMG_1.JPG,elk\n", "fits several images"),
        (
            "labels.csv",
            "file,label\ncam0/IMG_0.JPG,fox\n" + "".join(f"x{n}.jpg,elk\n" for n in range(5)),
            "only 1 of its 6",
        ),
        ("train.csv", "", "is empty"),
        ("annotations.json", '{"images": [', "not whole JSON"),
        ("annotations.json", {"images": [{}], "annotations": []}, "needs an id and a file_name"),
        ("annotations.xml", "<dataset><item/></dataset>", "<dataset>"),
        ("labels.xls", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0\1", "Save it as CSV"),
        ("imagelabels.mat", b"MATLAB 5.0 MAT-file \0\1IM", "Save it as CSV"),
    ],
)
def test_a_label_file_that_cannot_be_used_is_named_with_the_reason(tmp_path, name, content, reason):
    [warning] = open_data(data(tmp_path, CAMERAS, {name: content})).warnings
    assert warning.text.startswith(name)
    assert reason in warning.text


def test_files_that_claim_no_labels_get_no_warning(tmp_path):
    files = {"labels.txt": "cam0\ncam1\n", "label_map.json": {"0": "cam0"}, "README.txt": "See cam0/IMG_0.JPG first"}
    files |= {"train.txt": "\n".join(CAMERAS), "make_labels.py": "import os\nimport os\n", "costs.csv": "a,b\n1,1\n"}
    assert open_data(data(tmp_path, CAMERAS, files)).warnings == ()


def test_an_empty_frame_of_a_camera_trap_is_a_class(tmp_path):
    kinds = ["blank", "vehicle", "unknown", "animal", "animal", "animal"]
    dataset = open_data(camtrap(tmp_path, observationType=kinds, scientificName=[""] * 4 + KINDS[4:]))
    assert task(dataset) == ["blank", "vehicle", "", "", *KINDS[4:]]


@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize("count", [3, 9])
@pytest.mark.parametrize(
    ("name", "more"), [("classes.csv", {}), ("labels.csv", {}), ("classes.csv", {"realm": "land"})]
)
def test_a_list_of_the_classes_labels_no_image(tmp_path, name, more, count, listed):
    ids = [f"{n}.jpg" for n in range(6)]
    files = {name: {"id": range(1, count + 1), "class": list("abcdefghi"[:count]), **more}}
    files |= {"images.csv": {"id": range(1, 7), "file": ids}} if listed else {}
    dataset = open_data(data(tmp_path, ids, files))
    [notice] = [notice for notice in dataset.notices if notice.text.startswith(name)]
    assert "class" not in dataset.labels
    assert "class" in open_data(tmp_path / "d", **notice.remedies[0].options).labels


def test_how_an_image_was_taken_is_not_the_task_and_a_guess_is_warned_of(tmp_path):
    table = {"file": FLAT, "laterality": list("LRLRLR"), "view": list("CCMMCC"), "age": list("556677")}
    dataset = open_data(
        data(tmp_path, FLAT, {"train.csv": table | {"cancer": list("000011"), "biopsy": list("000111")}})
    )
    [warning] = dataset.summary()["warnings"]
    assert (dataset.column(None), "the task is 'cancer', which is a guess" in warning) == ("cancer", True)


@pytest.mark.parametrize("command", ["assess", "compare", "diagnose", "fit"])
def test_a_task_that_was_named_is_not_called_a_guess(tmp_path, fewshot, command):
    folder = data(
        tmp_path, FLAT, {"train.csv": {"file": FLAT, "a": list("xxxyyy"), "b": list("xyxyxy"), "c": list("xxyyxx")}}
    )
    ends_early = [command, folder, "--encoder", "no such encoder", *["--out", tmp_path / "model"] * (command == "fit")]
    assert "which is a guess" in fewshot(*ends_early, fails=2)
    assert "which is a guess" not in fewshot(*ends_early, "--label", "A", fails=2)
