"""The search on Explore, Episode and Label, and sorting by names."""

import pytest

from fsl_app import loading
from fsl_core import open_data
from fsl_core.workspace.uploads import keep
from tests.colours import write_colours


def shown(user, key="matches"):
    return [tile["id"] for tile in user.tiles(key)]


@pytest.fixture
def colours(tiny_encoders, tmp_path):
    return write_colours(tmp_path / "colours", each=8, blur=0.03)


def test_marks_keep_the_matches_in_place_until_refined_and_the_hits_become_the_selection(open_tab, photos):
    user = open_tab(photos).visit("Explore")
    user.tab.work.selection = ["dog/dog00.png"]
    first = shown(user.run().press("More like these"))
    assert [id_[:3] for id_ in first[:11]] == ["dog"] * 11 and "dog/dog00.png" not in first
    assert shown(user.click("matches", *first[:3]).click("matches", first[2])) == first
    assert shown(user.press("Refine"))[:9] != first[:9] and not set(first[:2]) & set(shown(user))

    again = open_tab(session=user.tab.session.name).visit("Explore")
    assert shown(again) == shown(user)
    again.click("matches", first[2]).press("The rest are misses")
    assert "4 hits**, 19 misses" in again.text()
    assert again.press("Select the hits").tab.work.selection == ["dog/dog00.png", *first[:3]]
    assert "matches" not in again.parts


def test_the_hits_join_the_support_and_leave_the_queries_alone(open_tab, photos):
    user = open_tab(photos).visit("Episode")
    episode = user.tab.work.episode.built.episode.adding("support", {"eel/eel00.png": "eel"})
    user.tab.edit(open_data(photos), episode.adding("query", {"eel/eel01.png": "eel"}))
    user.run().press("More like these").click("matches", "eel/eel01.png", "eel/eel02.png")
    episode = user.press("Add the hits as support").tab.work.episode.built.episode
    assert (list(episode.support), list(episode.queries)) == (["eel/eel00.png", "eel/eel02.png"], ["eel/eel01.png"])


def test_an_uploaded_example_finds_images_to_label(open_tab, photos):
    user = open_tab(photos).visit("Label")
    upload = keep([("mine.png", (photos / "cat/cat00.png").read_bytes())], user.tab.settings)
    user.tab.work.search.files, user.tab.work.label.column = [str(upload[0])], "pet"
    hits = shown(user.run())[:2]
    assert "Type or choose a class" in user.click("matches", *hits).press("Label the hits").text("error")
    user.tab.work.label.active["pet"] = "cat"
    table = user.run().press("Label the hits: cat").table("Export labels").set_index("file_name")
    assert sorted(table.index[table["pet"] == "cat"]) == sorted(hits) and all(id_[:3] == "cat" for id_ in hits)


def test_words_say_their_cost_first_and_other_words_start_anew(open_tab, colours, monkeypatch):
    monkeypatch.setattr(loading, "is_downloaded", lambda name: False)
    user = open_tab(colours).visit("Explore").set("text_input", "By words", "green")
    assert "download of 1.5 GB" in user.text("info") and "24 images" in user.text("info")
    assert "matches" not in user.parts
    assert {id_[:5] for id_ in shown(user.press("Start"))[:8]} == {"green"}
    user.click("matches", *shown(user)[:8]).set("text_input", "By words", "red")
    assert {id_[:3] for id_ in shown(user)[:8]} == {"red"} and "0 hits" in user.text()


def test_names_sort_the_images_as_guesses_and_a_few_are_offered_to_label(open_tab, colours):
    user = open_tab(colours).visit("Label")
    user.tab.work.label.column, user.tab.work.reads_words = "colour", True
    user.tab.go_to_names()
    assert "say nothing" in user.run().set("text_input", "The classes, separated by commas", "red, c3").text("error")
    user.set("text_input", "The classes, separated by commas", "red, green, blue")
    sections = {
        part["title"]: {tile["id"].split("/")[0] for tile in part["tiles"]}
        for part in user.parts["label-grid"]["sections"]
    }
    assert sections == {name: {name} for name in ("red", "green", "blue")}
    assert "nothing says how many are right" in user.text("info")
    assert set(user.press("Keep all 24 as guesses").table("Export labels")["colour_source"]) == {"model"}
    assert len(user.press("Label 5 of each").tiles("label-grid")) == 15
    assert user.parts["label-grid"]["keys"] == ["red", "green", "blue"]
