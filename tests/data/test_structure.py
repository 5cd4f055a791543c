"""Folders that are no classes, and classes that are not plausible."""

import shutil

import pytest

from fsl_core import open_data
from fsl_core.data.inference.doubles import without_doubles
from fsl_core.data.sources.source import Source
from tests.helpers import write_images


def codes(dataset):
    return [notice.code for notice in dataset.warnings]


@pytest.mark.parametrize(
    ("folders", "classes"),
    [
        ("images", "-"),
        ("media", "-"),
        ("cat/images dog/Images", "cat dog"),
        ("cat/photos dog", "cat dog"),
        ("train/cat/images train/dog/images test/images", "cat dog -"),
        ("photos drawings", "photos drawings"),
        ("media sport", "media sport"),
        ("train/media train/sport test/media", "media sport media"),
        ("cat/DCIM/100CANON cat/DCIM/101CANON dog/DCIM/100CANON", "cat cat dog"),
        ("d/cat d/dog cat", "cat dog cat"),
    ],
)
def test_a_structural_folder_is_no_class(tmp_path, folders, classes):
    ids = [f"{folder}/{n}.png" for n, folder in enumerate(folders.split())]
    dataset = open_data(write_images(tmp_path / "d", ids))
    found = dataset.classes_of("label") if dataset.labels else {}
    assert ([found.get(id_, "-") for id_ in ids], dataset.warnings) == (classes.split(), ())


def test_images_among_class_folders_is_asked_about(tmp_path):
    folder = write_images(tmp_path / "d", ["images/1.png", "tables/1.png", "text/1.png"])
    [warning] = open_data(folder).warnings
    assert open_data(folder, **warning.remedies[0].options).counts("label") == {"tables": 1, "text": 1}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("val/val_annotations.txt", "v0.png\tn2\t0\t2\t9\t9\nv1.png\tn1\t1\t2\t8\t9\n"),
        ("val.csv", "file,wnid\nv0,n2\nv1,n1\n"),
    ],
)
def test_a_table_continues_the_class_folders_as_in_tiny_imagenet(tmp_path, name, text):
    classes = {
        "train/n1/images/a.png": "n1",
        "train/n2/images/b.png": "n2",
        "val/images/v0.png": "n2",
        "val/images/v1.png": "n1",
    }
    folder = write_images(tmp_path / "d", classes)
    (folder / name).write_text(text)
    dataset = open_data(folder)
    assert (dataset.classes_of("label"), dataset.column(None), dataset.warnings) == (classes, "label", ())
    assert sorted(dataset.labels) == ["label", "level1", "split"]


@pytest.mark.parametrize("copy", ["scans/scans", "scans/Unpacked", "scans (1)", "scans - Copy"])
@pytest.mark.parametrize("split", ["", "train/"])
def test_a_copy_of_the_data_is_passed_over(tmp_path, copy, split):
    ids = [f"{split}{name}/{n}.png" for name in ("cat", "dog") for n in range(2)]
    for place in ("scans", copy):
        write_images(tmp_path / "d" / place, ids)
    dataset = open_data(tmp_path / "d")
    assert (list(dataset.ids), codes(dataset)) == ([f"scans/{id_}" for id_ in ids], ["doubled-folder"])
    assert dataset.counts("label") == {"cat": 2, "dog": 2}
    assert len(open_data(tmp_path / "d", **dataset.warnings[0].remedies[0].options)) == 8
    assert len(open_data(tmp_path / "d", exclude=[f"scans/{id_}" for id_ in ids[:1]])) >= 6


def test_other_images_under_the_same_names_are_no_copy(tmp_path):
    ids = [f"{place}{name}/1.png" for place in ("", "d/") for name in ("cat", "dog")]
    assert open_data(write_images(tmp_path / "d", ids)).counts("label") == {"cat": 2, "dog": 2}


def test_a_class_folder_of_copies_of_loose_images_stays(tmp_path):
    folder = write_images(tmp_path / "d", ["1.png"])
    write_images(folder / "cat", ["1.png"])
    assert open_data(folder).classes_of("label") == {"cat/1.png": "cat"}


@pytest.mark.parametrize("table", [None, "file,source", "file,label"])
@pytest.mark.parametrize("pattern", ["dataset2/{c}{n}.jpg", "images/{c}_{n}.jpg"])
def test_one_class_does_not_hide_the_classes_in_the_names(tmp_path, pattern, table):
    ids = [pattern.format(c=c, n=n) for c in ("cloudy", "rain") for n in (1, 2, 10)]
    folder = write_images(tmp_path / "d", ids)
    if table:
        (folder / "metadata.csv").write_text("\n".join([table, *(f"{id_},web" for id_ in ids)]))
    dataset = open_data(folder)
    assert dataset.counts(dataset.column(None)) == {"cloudy": 3, "rain": 3}


@pytest.mark.parametrize("prefixes", [("DSCN", "CIMG"), ("a", "b"), ("RCNX", "PICT"), ("img", "image")])
def test_a_cameras_prefix_before_a_number_is_no_class(tmp_path, prefixes):
    assert open_data(write_images(tmp_path / "d", [f"{c}000{n}.jpg" for c in prefixes for n in range(3)])).labels == {}


@pytest.mark.parametrize(
    ("names", "alike"),
    [
        (["Carex sp.", "Carex sp"], True),
        (["\uff21\uff11", "A1"], True),
        (["ﾈｺ", "ネコ"], True),
        (["猫。", "猫"], True),
        (["red_fox", "red  fox"], True),
        (["1.5", "15"], False),
        (["-1", "1"], False),
        (["A-", "A"], False),
    ],
)
def test_spellings_of_one_class_are_reported(tmp_path, names, alike):
    folder = write_images(tmp_path / "d", ["a.png", "b.png"])
    (folder / "metadata.csv").write_text(f"file,x\na.png,{names[0]}\nb.png,{names[1]}\n", encoding="utf-8")
    summary = open_data(folder).summary()
    assert (len(summary["labels"]["x"]), len(summary["warnings"])) == (2, alike)


@pytest.mark.parametrize("classes", [("", ""), ("cat/", "dog/")])
def test_copies_on_both_sides_of_a_split_are_a_leak(tmp_path, classes):
    folder = write_images(
        tmp_path / "d", [f"{split}/{c}{n}.png" for split in ("train", "test") for n, c in enumerate(classes)]
    )
    shutil.copy(folder / f"train/{classes[0]}0.png", folder / f"test/{classes[0]}9.png")
    [warning] = open_data(folder).summary()["warnings"]
    assert warning.startswith("The split has a leak: identical images lie on both sides (1)")


@pytest.mark.parametrize(("digests", "kept"), [({}, 4), ({"a/1.png": "x", "a copy/1.png": "x"}, 3)])
def test_a_file_that_cannot_be_read_is_no_copy(tmp_path, digests, kept):
    stamps = dict.fromkeys(["a/1.png", "a/notes.txt", "a copy/1.png", "a copy/notes.txt"], "")
    source = Source(tmp_path, stamps, lambda id_: (tmp_path / id_).read_bytes())
    assert len(without_doubles(source, lambda _: digests).stamps) == kept
