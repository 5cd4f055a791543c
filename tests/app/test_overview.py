import numpy as np
import pytest

from fsl_core import assess, load_model, open_data
from fsl_core.workspace.library import models_dir
from tests.helpers import HOSTILE, settings


@pytest.fixture
def repeats(tmp_path):
    """Three classes of eight objects, each in four all but identical shots."""
    generator, labels = np.random.default_rng(0), np.arange(3).repeat(8)
    objects = 0.35 * generator.normal(size=(3, 32))[labels] + generator.normal(size=(24, 32))
    vectors = objects.repeat(4, 0) + 0.02 * generator.normal(size=(96, 32))
    np.savez(tmp_path / "shots.npz", embeddings=vectors, label=np.array(["ok", *HOSTILE[1:]])[labels].repeat(4))
    return tmp_path / "shots.npz"


def figure(user):
    return user.app.metric[0].value


def test_groups_are_rejected_found_again_accepted_and_changed(open_tab, repeats):
    user = open_tab(repeats, encoder=None).visit("Overview")
    honest = assess(open_data(repeats))
    assert figure(user) == f"{honest.accuracy:.0%}" != "100%"
    assert "only 24 objects" in user.text("warning")
    assert figure(user.press("Reject them")) == "100%" and "the figures are too high" in user.text()
    assert figure(user.press("Search again")) == f"{honest.accuracy:.0%}"
    assert "The groups of 'object' were kept apart" in user.press("Accept these groups").text()
    assert (user.press("Change the groups").tab.work.label.column, user.tab.work.task) == ("object", "label")


def test_the_saved_classifier_has_the_threshold_on_the_screen(open_tab, repeats, tmp_path):
    user = open_tab(repeats, encoder=None).visit("Overview").set("selectbox", "Good class", "ok")
    user.set("number_input", "Defects that you can bear to miss, on average (%)", 30.0)
    expected = assess(open_data(repeats), good="ok", miss_rate=0.3)
    assert expected.sentences[0].text in user.text()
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
    assert figure(user.press("This is no shortcut")) == f"{answer.ordinary_accuracy:.0%}"
    assert "at a new site" in user.set("selectbox", "Site", "clinic").text()
