"""Labels are never lost."""

import json
import shutil

import numpy as np
import pytest

from fsl_core import open_data
from tests.helpers import blobs, photo, write_photos


@pytest.fixture
def flat(tmp_path):
    folder = write_photos(tmp_path / "flat", classes=("cat", "dog"), each=8)
    for path in list(folder.rglob("*.png")):
        path.rename(folder / path.name.replace("cat", "1").replace("dog", "2"))  # names that spell no class
    return folder


def labelling(user, view="All"):
    return user.visit("Label").set("segmented_control", "Show", view)


def give(user, name, *ids, column="label"):
    user.tab.work.label.active[column] = name
    return user.run().click("label-grid", *ids)


def exported(user, button="Export labels"):
    table = user.table(button)
    return {id_: name for id_, name in zip(table["file_name"], table.get("label", ()), strict=False) if name}


@pytest.fixture
def started(open_tab, flat):
    return give(give(labelling(open_tab(flat)), "cat", "100.png"), "dog", "200.png")


def test_two_tabs_never_undo_or_overwrite_each_other(open_tab, flat, started):
    first, second = labelling(started, "Predictions"), labelling(open_tab(flat))
    assert second.widget("button", "Undo").disabled
    give(second, "fox", "103.png")
    assert exported(first)["103.png"] == exported(first, "Export with predictions")["103.png"] == "fox"
    first.press("Accept this page")
    assert (len(exported(first)), exported(first)["103.png"]) == (16, "fox")
    give(second, "fox", "203.png")
    first.press("Undo")
    assert exported(second) == {"100.png": "cat", "200.png": "dog", "103.png": "fox", "203.png": "fox"}
    first.press("Redo")
    assert (len(exported(first)), exported(first)["203.png"]) == (16, "fox")


def test_an_accepted_guess_gives_way_to_a_label_in_the_users_table(started, flat):
    labelling(started, "Predictions").press("Accept this page")
    (flat / "metadata.csv").write_text("file_name,label\n105.png,fox\n")
    assert exported(started.run())["105.png"] == "fox"


def test_the_review_grid_stays_in_place_and_says_that_it_is_out_of_date(started):
    order = [tile["id"] for tile in labelling(started, "Predictions").tiles("label-grid")]
    give(started, "fox", order[0])
    tiles = started.tiles("label-grid")
    assert ([tile["id"] for tile in tiles], tiles[0]["caption"]) == (order, "fox")
    assert "out of date" in started.text()
    assert order[0] not in [tile["id"] for tile in started.press("Predict again").tiles("label-grid")]


def test_labels_session_and_filter_follow_a_folder_there_and_back(open_tab, photos, tmp_path):
    user = give(labelling(open_tab(photos, where=["label=cat"])), "fox", "cat/cat00.png")
    user.tab.work.selection = ["cat/cat01.png"]
    moved = shutil.move(photos, tmp_path / "renamed")
    photo(60).save(moved / "cat" / "new.png")
    user.visit("Data").set("text_input", "Folder or file", str(moved)).press("Open")
    assert ("13 images" in user.visit("Data").text("header"), user.tab.work.selection) == (True, ["cat/cat01.png"])
    give(labelling(user), "owl", "cat/cat02.png")
    shutil.move(moved, photos)
    labels = exported(labelling(open_tab(photos)))
    assert (labels["cat/cat00.png"], labels["cat/cat02.png"]) == ("fox", "owl")


def test_labels_stay_however_the_images_are_read(open_tab, flat):
    give(labelling(open_tab(flat, exclude="dog*")), "cat", "100.png")
    give(labelling(open_tab(flat, exclude="cat*")), "dog", "200.png")
    user = labelling(open_tab(flat, bands=2))
    assert (exported(user), user.text("warning")) == ({"100.png": "cat", "200.png": "dog"}, "")


def test_a_copy_starts_with_the_labels_and_then_goes_its_own_way(open_tab, started, flat, tmp_path):
    copy = shutil.copytree(flat, tmp_path / "copy")
    other = give(labelling(open_tab(copy)), "owl", "100.png")
    assert exported(other) == {"100.png": "owl", "200.png": "dog"}
    photo(3, 9).save(copy / "new.png")
    other.run()
    for path in copy.glob("[cd]*.png"):
        path.unlink()
    other.run()
    assert exported(labelling(open_tab(flat))) == {"100.png": "cat", "200.png": "dog"}


def test_the_label_of_a_deleted_copy_does_not_pass_to_its_twin(open_tab, photos):
    copy = shutil.copy(photos / "cat/cat00.png", photos / "dog/copy.png")
    user = give(labelling(open_tab(photos)), "fox", "dog/copy.png")
    copy.unlink()
    assert exported(user.run())["cat/cat00.png"] == "cat"


def test_labels_on_rows_that_now_hold_other_vectors_are_questioned_on_every_page(open_tab, tmp_path):
    vectors, labels = blobs()
    np.savez(path := tmp_path / "v.npz", embeddings=vectors, label=labels)
    user = give(labelling(open_tab(path)), "fox", "3")
    np.savez(path, embeddings=vectors[::-1], label=labels[::-1], padding=labels)
    assert "changed since they were labelled: 3." in user.visit("Explore").text("warning")


def test_a_label_follows_its_image_to_another_name(started, flat):
    (flat / "100.png").rename(flat / "other.png")
    (flat / "200.png").rename(flat / "100.png")
    assert exported(started.run()) == {"other.png": "cat", "100.png": "dog"}


def test_a_label_on_an_image_that_has_changed_is_kept_and_questioned(started, flat):
    photo(5, 7).save(flat / "100.png")
    assert (exported(started.run())["100.png"], "100.png" in started.text("warning")) == ("cat", True)
    assert started.press("Their labels still hold").text("warning") == ""


def test_other_images_at_the_same_path_do_not_inherit_labels(open_tab, started, flat, tmp_path):
    shutil.move(flat, tmp_path / "old")
    shutil.copytree(tmp_path / "old", flat)
    for number, path in enumerate(flat.glob("*.png")):
        photo(number, 9).save(path)
    assert exported(started.run()) == {}
    assert exported(started.press("Use them by file name")) == {"100.png": "cat", "200.png": "dog"}
    assert exported(labelling(open_tab(tmp_path / "old"))) == {"100.png": "cat", "200.png": "dog"}


@pytest.mark.parametrize("column", ["file_name", "File_Name"])
def test_a_labelling_called_file_name_exports_and_reads_back(open_tab, flat, tmp_path, column):
    user = labelling(open_tab(flat))
    user.tab.work.label.column = column
    (tmp_path / "t.csv").write_bytes(give(user, "blurred", "100.png", column=column).files["Export labels"]())
    assert open_data(flat, table=tmp_path / "t.csv").classes_of(column) == {"100.png": "blurred"}


@pytest.mark.parametrize("tail", [b"", b"\0" * 40])
@pytest.mark.parametrize("version", [1, 2])
def test_a_truncated_labels_file_is_kept_aside_and_recovered(started, home, tail, version):
    (path,) = home.glob("work/labels/*.json")
    if version == 1:
        changes = [
            {"column": "label", "classes": {id_: name}} for id_, name in (("100.png", "cat"), ("200.png", "dog"))
        ]
        path.write_text(
            json.dumps({"format": "fewshot-labels", "version": 1, "changes": changes, "undone": 0}, indent=1)
        )
    damaged = path.read_bytes()[: path.read_bytes().index(b"200.png") + 4] + tail
    path.write_bytes(damaged)
    assert exported(started.run()) == {"100.png": "cat"}
    assert "Labels recovered from it: 1." in started.text("warning")
    assert [aside.read_bytes() for aside in home.glob("work/labels/*.damaged-*")] == [damaged]
    assert started.press("Understood").text("warning") == ""


def test_a_later_releases_labels_are_left_alone(started, home):
    (path,) = home.glob("work/labels/*.json")
    path.write_text(later := json.dumps(json.loads(path.read_text()) | {"version": 99}))
    assert ("Upgrade" in started.run().text("error"), path.read_text()) == (True, later)
