import json
import shutil

from fsl_core import load_model
from fsl_core.workspace.library import add_model
from tests.helpers import photo, settings, write_photos


def test_a_classifier_is_scored_sliced_and_compared(open_tab, photos, tmp_path, fewshot):
    user = open_tab(photos, from_name=[r"tens=(\d)\d\."]).visit("Evaluate")
    assert "no saved classifier" in user.text()
    for name, unused in (("old", "*[1-9].png"), ("new", "*[3-9].png")):
        fewshot("fit", photos, "--exclude", unused, "--encoder", "pixels", "--group", "none", "--out", tmp_path / name)
        add_model(load_model(tmp_path / name), name, settings())
    photo(99, 1).save(photos / "cat" / "cat99.png")
    user.run().set("selectbox", "Classifier", "new").set("selectbox", "Keep together", "none")
    assert "copies of training images (15)" in user.text()
    assert [(tile["id"], tile["caption"]) for tile in user.tiles("cell-images")] == [("cat/cat99.png", "cat → dog")]
    assert user.press("On the map").tab.work.selection == ["cat/cat99.png"]

    user.visit("Evaluate").set("selectbox", "Compare with", "old").set("selectbox", "Slice by", "tens")
    assert user.text("header") == "It is not shown to differ from old"
    answer = json.loads(user.files["evaluation.json"]())
    assert {name: one["accuracy"] for name, one in answer["slices"].items()} == {"9": 0, "0": 1}
    user.tab.work.evaluate.view = "What changed"
    assert "Wrong, where old is right**: 0" in user.run().text()
    user.tab.work.evaluate.view = "Left out"
    assert len(user.run().tiles("copies-images")) == 15

    other = shutil.copytree(photos, tmp_path / "other", ignore=shutil.ignore_patterns("*[3-9].png"))
    assert "No labelled image is left" in user.set("text_input", "Labelled images", str(other)).text("info")


def test_several_good_classes_are_chosen_on_overview_and_their_verdicts_evaluated(open_tab, photos):
    user = open_tab(photos, exclude="*[5-9].png").visit("Overview").set("selectbox", "Good class", "cat")
    assert "needs 59 different defective objects" in user.set("multiselect", "Also good", ["dog"]).text()
    user.press("Save and use it").tab.work.evaluate.view = "Pass or fail"
    user.visit("Evaluate").set("text_input", "Labelled images", str(photos)).set("selectbox", "Keep together", "none")
    verdicts = json.loads(user.files["evaluation.json"]())["pass_fail"]
    assert (verdicts["goods"], verdicts["defects"]) == (10, 5)
    assert [tile["id"] for tile in user.tiles("side-0-images")] == verdicts["missed"]


def test_the_mistakes_in_other_data_are_laid_over_the_map(open_tab, photos, tmp_path):
    other = write_photos(tmp_path / "other", each=2, noise=40)
    photo(99, 1).save(other / "cat" / "cat99.png")
    user = open_tab(photos).visit("Overview").press("Save and use it").visit("Evaluate")
    user.set("text_input", "Labelled images", str(other)).set("selectbox", "Keep together", "none").press("On the map")
    explore = user.tab.work.explore
    assert (explore.overlay, explore.overlay_selection, user.tab.work.selection) == (str(other), ["cat/cat99.png"], [])
    assert user.parts["map"]["overlay"]["start"] == 36
