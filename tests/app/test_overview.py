import re

import numpy as np
import pytest

from fsl_core import assess, load_model, open_data
from fsl_core.figures.palette import BAD, GOOD
from fsl_core.workspace.library import models_dir
from tests.helpers import HOSTILE, blobs, settings


@pytest.fixture
def repeats(tmp_path):
    """Three classes of eight objects, each in four all but identical shots."""
    generator, labels = np.random.default_rng(0), np.arange(3).repeat(8)
    objects = 0.35 * generator.normal(size=(3, 32))[labels] + generator.normal(size=(24, 32))
    vectors = objects.repeat(4, 0) + 0.02 * generator.normal(size=(96, 32))
    np.savez(tmp_path / "shots.npz", embeddings=vectors, label=np.array(["ok", *HOSTILE[1:]])[labels].repeat(4))
    return tmp_path / "shots.npz"


def figure(user):
    return re.search(r"\d+%", user.text("header", "markdown"))[0]


def test_groups_are_rejected_found_again_accepted_and_changed(open_tab, repeats):
    user = open_tab(repeats, encoder=None).visit("Overview")
    honest = assess(open_data(repeats))
    assert figure(user) == f"{honest.accuracy:.0%}" != "100%"
    assert "only 24 objects" in user.text("warning")
    assert figure(user.press("See why").press("Reject them")) == "100%" and "the figures are too high" in user.text()
    assert figure(user.press("Search again")) == f"{honest.accuracy:.0%}"
    assert "The groups of 'object' were kept apart" in user.press("Accept these groups").text()
    assert (user.press("Change the groups").tab.work.label.column, user.tab.work.task) == ("object", "label")


def test_the_saved_classifier_has_the_threshold_on_the_screen(open_tab, repeats, tmp_path):
    user = open_tab(repeats, encoder=None).visit("Overview").set("selectbox", "Good class", "ok")
    user.set("number_input", "Defects that you can bear to miss, on average (%)", 30.0)
    expected = assess(open_data(repeats), good="ok", miss_rate=0.3)
    assert f"It catches {1 - expected.pass_fail.miss_rate.value:.0%} of defects" in user.text()
    threshold, tiles = expected.pass_fail.threshold, user.tiles("borderline")
    looks = {(tile["caption"], tuple(tile["style"]), float(tile["badge"]) >= round(threshold, 2)) for tile in tiles}
    assert looks == {("✓ Pass", GOOD, False), ("✗ Fail", BAD, True)}
    (tmp_path / "download").write_bytes(user.files["Download the classifier"]())
    user.press("Save and use it")
    for path in (tmp_path / "download", *models_dir(settings()).glob("*.safetensors")):
        assert load_model(path).info.defects.threshold == pytest.approx(expected.pass_fail.threshold)
    assert "Its assessment expects" in user.text()
    table = expected.model.predict(open_data(repeats))
    counts = {metric.label: metric.value for metric in user.press("Predict").app.metric}
    assert counts[":red[Fail]"] == str((table["verdict"] == "fail").sum())


def test_an_unlabelled_folder_can_be_taken_for_good_parts(open_tab, tmp_path):
    np.savez(tmp_path / "parts.npz", embeddings=np.random.default_rng(0).normal(size=(12, 8)))
    user = open_tab(tmp_path / "parts.npz", encoder=None).visit("Overview").press("These are all good parts")
    assert "unlike your 12 images of 'good'" in user.text()


def test_a_confound_leads_and_sites_are_left_out(open_tab, tmp_path):
    labels = np.arange(3).repeat(20)
    sites = np.where(np.arange(60) % 20 < 16, labels, (labels + 1 + np.arange(60) % 2) % 3)
    vectors = 4 * np.eye(16)[sites] + np.random.default_rng(0).normal(size=(60, 16))
    np.savez(path := tmp_path / "sites.npz", embeddings=vectors, label=labels, clinic=np.array(HOSTILE)[sites])
    user = open_tab(path, encoder=None).visit("Overview")
    answer = assess(open_data(path))
    assert "for the wrong reason" in user.text() and figure(user) == f"{answer.accuracy:.0%}"
    assert figure(user.press("See why").press("This is no shortcut")) == f"{answer.ordinary_accuracy:.0%}"
    assert "at a new site" in user.set("selectbox", "Site", "clinic").text()


@pytest.mark.parametrize(
    ("classes", "headline"),
    [
        (["good"] * 8, "It flags what is unlike your 8 images of 'good'"),
        (["cat"] * 8, "There is only one class, 'cat'"),
        (["cat", "dog"], "Each class has only one image"),
        (["good"], "Each class has only one image"),
    ],
)
def test_too_few_classes_or_images_are_no_error(open_tab, tmp_path, classes, headline):
    np.savez(
        path := tmp_path / "v.npz", embeddings=np.random.default_rng(0).normal(size=(len(classes), 8)), label=classes
    )
    user = open_tab(path, encoder=None).visit("Overview")
    assert (user.text("header"), user.text("error")) == (headline, "")
    if classes == ["cat"] * 8:
        assert "unlike your 8 images of 'cat'" in user.press("These are all good parts").text("header")


@pytest.fixture
def overlapping(tmp_path):
    vectors, labels = blobs(classes=3, gap=0.25)
    places = np.arange(len(labels))
    np.savez(tmp_path / "v.npz", embeddings=vectors, label=labels, lot=places % 10, site=places % 10 // 2)
    return tmp_path / "v.npz"


def test_only_a_target_that_the_user_sets_is_judged(open_tab, overlapping):
    user = open_tab(overlapping, encoder=None).visit("Overview")
    assert "your target" not in user.text() and b"target" not in user.files["forecast.csv"]()
    assert [button.label for button in user.app.button if button.proto.type == "primary"] == ["Save and use it"]
    assert (
        "red-badge[✗ The accuracy falls short of your target of 99%"
        in user.set("number_input", "Target (%)", 99.0).text()
    )
    assert b"Your target" in user.files["forecast.csv"]()
    assert "green-badge[✓ The accuracy meets your" in user.set("number_input", "Target (%)", 35.0).text()
    assert "your target" not in user.set("number_input", "Target (%)", None).text()


def test_diagnose_is_given_what_was_assessed_and_shows_the_confused_classes(open_tab, overlapping, monkeypatch):
    monkeypatch.setattr("fsl_core.studies.diagnose.measurements._EPISODES", 50)
    user = open_tab(overlapping, encoder=None).visit("Overview")
    user.tab.work.diagnosis_group, user.tab.work.against = "none", "lot"
    user.set("selectbox", "Keep together", "lot").set("selectbox", "Site", "site").press("Find the cause")
    spec = user.tab.followed["diagnose"].file.request.spec
    assert (spec.label, spec.group, spec.against) == ("label", "lot", "site")

    labels, ids = open_data(overlapping).classes_of("label"), []
    for key in ("confused-0-0", "confused-0-1"):
        (section,) = user.parts[key]["sections"]
        ids += [tile["id"] for tile in section["tiles"]]
        assert {labels[tile["id"]] for tile in section["tiles"]} == {section["title"]}
    user.send(key, action="map", name=section["title"])
    assert (user.tab.page, user.tab.work.selection) == ("Explore", ids) and len(set(ids)) == 12
