"""The Label page's classes keep their keys and colours, and can be renamed and merged."""

import pytest

from fsl_core import open_data
from fsl_core.specs.episode import Episode
from fsl_core.workspace.labels import LabelEdits
from tests.app.test_labels import exported, give, labelling
from tests.helpers import photo, settings, write_images, write_photos


def refreshed(open_tab, user):
    return open_tab(session=user.tab.session.name).visit("Label")


def renamed(user, old, new, button="Rename"):
    return user.set("selectbox", "Class to rename", old).set("text_input", "New name", new).press(button)


def keys(user):
    return user.parts["label-grid"]["keys"]


def looks(user):
    return {tile["caption"]: tile["style"] for tile in user.tiles("label-grid")}


@pytest.fixture
def user(open_tab, tmp_path):
    return labelling(open_tab(write_photos(tmp_path / "photos", each=3)))


def test_a_refresh_keeps_the_number_keys(open_tab, user):
    give(give(user, "owl", "cat/cat00.png"), "ant", "cat/cat01.png")
    assert keys(user) == keys(refreshed(open_tab, user)) == ["cat", "dog", "eel", "owl", "ant"]


def test_a_refresh_keeps_the_page_of_the_grid(open_tab, photos):
    user = labelling(open_tab(photos))
    user.app.get("pagination")[0].set_value(2)
    second = [tile["id"] for tile in user.run().tiles("label-grid")]
    assert second == open_data(photos).ids[30:].tolist()
    assert [tile["id"] for tile in refreshed(open_tab, user).tiles("label-grid")] == second


@pytest.mark.parametrize("typed", ["Café Cup", "café  cup", "cafe\u0301 cup", "ｃａｆé cup"])
def test_another_spelling_stands_for_the_class_that_is_there(user, typed):
    give(give(user, "café cup", "cat/cat00.png"), typed, "cat/cat01.png")
    assert exported(user)["cat/cat01.png"] == "café cup"
    assert "There is a class “café cup” already" in user.text("info")


def test_another_spelling_can_be_a_class_of_its_own(user):
    user.tab.work.label.active["label"] = "Cat"
    user.run().press("Make it a class of its own").click("label-grid", "dog/dog00.png")
    assert (exported(user)["dog/dog00.png"], user.text("info")) == ("Cat", "")


def test_a_renamed_class_keeps_its_key_and_its_colour_and_no_file_changes(user, tmp_path):
    files, before = sorted((tmp_path / "photos").rglob("*")), looks(user)
    renamed(user, "cat", "tiger")
    assert keys(user) == ["tiger", "dog", "eel"]
    assert looks(user) == {"tiger": before["cat"], "dog": before["dog"], "eel": before["eel"]}
    assert sorted((tmp_path / "photos").rglob("*")) == files
    photo(9).save(tmp_path / "photos/cat/new.png")
    assert exported(user.run())["cat/new.png"] == "tiger"
    assert (keys(user.press("Undo")), looks(user)) == (["cat", "dog", "eel"], before)
    assert exported(user.press("Redo"))["cat/cat00.png"] == "tiger"


def test_a_correction_changes_no_colour(user):
    give(give(give(user, "owl", "cat/cat00.png"), "ant", "cat/cat01.png"), "owl", "cat/cat02.png")
    before = looks(user)
    assert looks(give(user, "ant", "cat/cat00.png")) == before


def test_the_session_follows_a_merge_and_its_undo(open_tab, user):
    work, dataset = user.tab.work, open_data(user.tab.data.data)
    episode = Episode(("cat", "dog"), {"cat/cat00.png": "cat", "dog/dog00.png": "dog"}, {"cat/cat01.png": "cat"})
    user.tab.edit(dataset, episode)
    work.overview.good, work.overview.descriptions = "cat", {"label": {"cat": "purrs", "dog": "barks"}}

    def choices(work):
        return work.episode.built.episode, work.overview.good, work.overview.descriptions["label"]

    before = choices(work)
    renamed(user, "cat", "EEL", "Merge")
    merged = Episode(("eel", "dog"), {"cat/cat00.png": "eel", "dog/dog00.png": "dog"}, {"cat/cat01.png": "eel"})
    assert choices(work) == (merged, None, {"eel": "purrs", "dog": "barks"})
    assert set(exported(user).values()) == {"dog", "eel"}
    assert "no longer a class" in user.send("label-grid", action="key", name="cat", rows=[0]).text("error")
    again = refreshed(open_tab, user)
    user.press("Undo")
    assert (choices(again.run().tab.work), keys(again)) == (before, ["cat", "dog", "eel"])


def test_the_episodes_undo_and_the_chosen_class_follow_a_rename(user):
    dataset = open_data(user.tab.data.data)
    user.tab.edit(dataset, Episode(("cat",), {"cat/cat00.png": "cat"}))
    user.tab.edit(dataset, Episode())
    user.tab.work.label.active["label"] = "CAT"
    renamed(user.run(), "cat", "tiger").tab.undo_episode()
    assert user.tab.work.episode.built.episode == Episode(("tiger",), {"cat/cat00.png": "tiger"})
    assert user.widget("selectbox", "Class").value == "tiger"


def test_another_tab_follows_a_rename(open_tab, user):
    other = labelling(open_tab(user.tab.data.data))
    other.tab.work.overview.good = "cat"
    renamed(user, "cat", "tiger")
    assert other.run().tab.work.overview.good == "tiger"
    other.tab.work.overview.also_good = ["dog"]
    user.press("Undo")
    assert (other.run().tab.work.overview.good, other.tab.work.overview.also_good) == ("cat", ["dog"])


def test_each_label_keeps_its_source(open_tab, tmp_path):
    folder = write_images(tmp_path / "data", [f"{number}.png" for number in range(5)])
    (folder / "metadata.csv").write_text("file_name,label\n0.png,cat\n1.png,dog\n")
    user = give(labelling(open_tab(folder)), "cat", "2.png")
    labelling(user, "Predictions").press("Accept this page")
    before = user.table("Export labels")
    after = renamed(renamed(user, "cat", "pet"), "dog", "pet", "Merge").table("Export labels")
    assert after["label"].tolist() == ["pet"] * 5
    assert (
        after["label_source"].tolist()
        == before["label_source"].tolist()
        == ["file", "file", "person", "model", "model"]
    )


def test_renaming_classes_from_file_names_keeps_the_others(open_tab, tmp_path):
    names = [f"{name}_{number}.png" for name in ("cat", "dog", "eel") for number in range(4)]
    user = labelling(open_tab(write_images(tmp_path / "data", names)))
    renamed(renamed(user, "cat", "tiger"), "dog", "wolf")
    assert set(looks(user)) == {"tiger", "wolf", "eel"}


def test_a_rename_holds_outside_the_filter(open_tab, photos):
    user = labelling(open_tab(photos, from_name=[r"digit=(\d)\."], where=["digit=0"]))
    assert exported(renamed(user, "cat", "tiger"))["cat/cat05.png"] == "tiger"


@pytest.mark.parametrize(("new", "button", "goods"), [("eel", "Merge", ["cat"]), ("fox", "Rename", ["cat", "fox"])])
def test_a_good_class_that_is_merged_makes_no_defect_good(user, new, button, goods):
    overview = user.tab.work.overview
    overview.good, overview.also_good = "cat", ["dog"]
    renamed(user, "dog", new, button)
    assert [overview.good, *overview.also_good] == goods


def test_a_rename_and_its_adoption_leave_a_models_guess_a_guess(tmp_path):
    folder = write_images(tmp_path / "data", ["0.png", "1.png"])
    (folder / "metadata.csv").write_text("file_name,label,label_source\n0.png,cat,model\n1.png,cat,person\n")
    LabelEdits(open_data(folder), "earlier", "tab", settings()).rename("label", "cat", "pet")
    edits = LabelEdits(open_data(folder), "later", "tab", settings())
    edits.adopt("earlier")
    assert edits.labelled_data().labels["label"].tolist() == ["pet", "pet"]
    assert edits.labelled_data().guessed("label").tolist() == [True, False]
