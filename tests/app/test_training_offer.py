"""A method that lacks a checkpoint offers to train one."""

import pytest

from fsl_core.encoders.networks.checkpoint import library
from fsl_core.training import recipes
from fsl_core.workspace.session_state import ComparisonForm
from tests.helpers import settings, write_photos


@pytest.fixture(autouse=True)
def brief_recipe(monkeypatch):
    whole = recipes._hallucinator
    brief = {"steps": 2, "validations": 1, "validation_episodes": 3, "width": 4, "condition": 4}
    monkeypatch.setattr(recipes, "_hallucinator", lambda spec: recipes._Preset({}, whole(spec).ours | brief))


def lacking_tfh(open_tab, folder, encoder):
    user = open_tab(folder, encoder).run()
    user.tab.work.compare.form = ComparisonForm(episodes=2, methods=["protonet", "tfh"])
    return user.visit("Compare")


def own_checkpoint():
    (found,) = [own.info for own in library(settings()) if own.path.is_relative_to(settings().work_dir)]
    return found


def test_three_classes_of_three_are_enough_and_the_offer_says_what_it_will_see(open_tab, trained, tmp_path):
    user = lacking_tfh(open_tab, write_photos(tmp_path / "few", each=3, noise=24), trained["encoder"])
    assert "It will see your images of cat, dog, eel ('label'), which then cannot test it" in user.text("caption")
    assert "no checkpoint" not in user.press("Train one now").text("markdown")
    assert own_checkpoint().classes.train == ("cat", "dog", "eel")
    assert list(user.press("Run again").table("accuracy-table.csv")["method"]) == ["protonet"]
    assert "Nothing is left to test on" in user.text()


def test_the_base_set_leaves_the_users_images_unseen(open_tab, trained, tmp_path, monkeypatch):
    base = write_photos(tmp_path / "base", classes="pqrs", each=3)
    monkeypatch.setattr("fsl_core.data.sources.downloads.fetch", lambda name, cache: {"cifar100": base}[name])
    user = lacking_tfh(open_tab, write_photos(tmp_path / "few", each=3, noise=24), trained["encoder"])
    assert "no checkpoint" not in user.press("Train one on CIFAR-100").text("markdown")
    assert own_checkpoint().data == "cifar100"
    assert set(own_checkpoint().classes.train) < set("pqrs")
