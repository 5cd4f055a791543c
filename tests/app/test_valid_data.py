"""Valid data opens on no error. A page that cannot answer says what it needs, and offers the way there."""

import numpy as np
import pytest

from fsl_app.shell import PAGES
from tests.helpers import blobs, photo, write_images, write_photos

BOX = "<bndbox><xmin>{0}</xmin><ymin>{0}</ymin><xmax>{1}</xmax><ymax>{1}</ymax></bndbox>"


def pascal_voc(folder):
    write_images(folder, [f"JPEGImages/{number}.jpg" for number in range(6)])
    (folder / "Annotations").mkdir()
    (folder / "ImageSets/Main").mkdir(parents=True)
    objects = "".join(
        f"<object><name>{name}</name>{BOX.format(at, at + 11)}</object>" for name, at in (("red", 1), ("white", 12))
    )
    for number in range(6):
        text = f"<annotation><filename>{number}.jpg</filename>{objects}</annotation>"
        (folder / f"Annotations/{number}.xml").write_text(text)
    (folder / "ImageSets/Main/train.txt").write_text("0\n1\n2\n3\n")
    (folder / "ImageSets/Main/test.txt").write_text("4\n5\n")
    return folder


def vectors_file(folder, labelled=True):
    vectors, labels = blobs(each=6, dim=8)
    np.savez(path := folder.with_suffix(".npz"), embeddings=vectors, **({"label": labels} if labelled else {}))
    return path


def one_object_a_class(folder):
    for kind, name in enumerate(("cat", "dog")):
        (folder / name).mkdir(parents=True)
        for number in range(4):
            photo(0, kind).save(folder / name / f"{number}.png")
    return folder


DATA = {
    "one folder called good": lambda folder: write_photos(folder, ["good"], each=6),
    "one class": lambda folder: write_photos(folder, ["cat"], each=2),
    "one image a class": lambda folder: write_photos(folder, each=1),
    "one object a class": one_object_a_class,
    "one image": lambda folder: write_images(folder, ["1.png"]),
    "no labels": lambda folder: write_images(folder, [f"{number}.png" for number in range(6)]),
    "Pascal VOC": pascal_voc,
    "vectors": vectors_file,
    "vectors without labels": lambda folder: vectors_file(folder, labelled=False),
}


def errors_by_page(user):
    errors = {page: user.visit(page).text("error") for page in PAGES}
    return {page: text for page, text in errors.items() if text}


@pytest.mark.parametrize("kind", DATA)
def test_no_page_opens_on_an_error(open_tab, tmp_path, kind):
    assert errors_by_page(open_tab(DATA[kind](tmp_path / "data"))) == {}


def test_no_page_opens_on_an_error_with_boxes_as_items(open_tab, tmp_path):
    user = open_tab(pascal_voc(tmp_path / "data")).visit("Data").press("Use the annotated boxes")
    assert user.text("header").startswith("12 regions in 2 classes")
    assert errors_by_page(user) == {}


def test_a_need_has_its_own_remedies_and_the_ways_to_more_data(open_tab, tmp_path):
    user = open_tab(write_photos(tmp_path / "data", ["cat"], each=6)).visit("Overview")
    assert user.text("header") == "There is only one class, 'cat'"
    assert user.press("Label images").tab.page == "Label"
    assert user.visit("Compare").press("Check or change the data").tab.page == "Data"
    assert user.visit("Overview").press("These are all good parts").tab.work.overview.good == "cat"


def test_a_need_that_a_job_finds_offers_no_second_try(open_tab, tmp_path):
    user = open_tab(one_object_a_class(tmp_path / "data")).visit("Overview")
    assert "Add other objects" in user.text("info")
    assert "Try again" not in [button.label for button in user.app.button]


def test_a_classifier_opens_on_no_error_with_its_own_training_images(open_tab, photos):
    user = open_tab(photos).visit("Classify").press("Save the classifier")
    assert user.visit("Evaluate").text("error") == ""
    assert "No labelled image is left" in user.text("info")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bccd.zip", "traps-sample.zip"])
def test_no_page_opens_on_an_error_with_published_data(open_tab, real, name):
    assert errors_by_page(open_tab(real / name)) == {}
