"""Overview's offer of the best effort, the user's pick, and descriptions."""

import re

import pytest

from fsl_core import load_model
from fsl_core.base.errors import Offline
from fsl_core.encoders import names
from tests.colours import write_colours


@pytest.fixture
def user(open_tab, tmp_path, tiny_encoders, monkeypatch):
    monkeypatch.setattr("fsl_core.encoders.hub.is_cached", lambda *_: False)
    folder = write_colours(tmp_path / "data", {"c1": "red", "c2": "green", "c3": "blue"}, each=2, blur=0.15)
    user = open_tab(folder, encoder="resnet18").visit("Overview")
    user.tab.work.overview.view = "Best effort"
    return user.run()


def downloaded(user, tmp_path):
    (tmp_path / "model").write_bytes(user.files["Download the classifier"]())
    return load_model(tmp_path / "model")


def test_the_best_effort_is_offered_compared_picked_and_described(user, tmp_path):
    assert "recommended" not in user.text()
    assert "the best effort is recommended" in user.set("number_input", "Target (%)", 95.0).text()
    assert "downloads 1.5 GB once, and then takes about 1 minute" in user.text()
    user.press("Try the best effort")
    assert "is not shown to differ from the standard one" in user.text()
    shown = [metric.label for metric in user.app.metric]
    assert shown[-4:] == ["Standard effort", "Images a second", "Best effort", "Images a second"]
    assert downloaded(user, tmp_path).info.options["effort"] == "standard"

    user.press("Use the best effort")
    assert "These names say nothing" in user.text()
    for name, colour in {"c1": "red", "c2": "green", "c3": "blue"}.items():
        user.set("text_input", name, colour)
    assert "The descriptions are not shown to help" in user.press("Test the descriptions").text()
    assert re.search(r"\d+%", user.text("header", "markdown"))[0] == user.widget("metric", "Best effort").value
    assert "names.texts" in downloaded(user, tmp_path).tensors
    assert "names.texts" not in downloaded(user.press("Use the standard effort"), tmp_path).tensors


def test_a_failed_download_keeps_the_standard_answer_and_the_offer(user, monkeypatch):
    def offline(name, named=names._named):
        if name == "siglip2":
            raise Offline("There is no network.")
        return named(name)

    monkeypatch.setattr(names, "_named", offline)
    assert "There is no network." in user.press("Try the best effort").text("error")
    assert user.widget("button", "Save and use it") and user.widget("button", "Try the best effort")
