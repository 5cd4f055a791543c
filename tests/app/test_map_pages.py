"""Explore and Episode."""

import numpy as np
from PIL import Image

from fsl_app import loading
from fsl_app.widgets import jobs
from fsl_core import open_data
from fsl_core.specs.episode import Episode
from fsl_core.validation.episodes import fair_queries


def counting(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *given, **options: calls.append(given) or function(*given, **options))
    return calls


def test_undo_and_redo_outlast_a_refresh(open_tab, photos):
    user = open_tab(photos).visit("Episode")
    user.pick("episode-map", 0).pick("episode-map", 12).pick("episode-map", 13).press("Undo")
    again, ids = open_tab(session=user.tab.session.name).visit("Episode"), open_data(photos).ids
    assert [tile["id"] for tile in again.press("Redo").tiles("trays")] == list(ids[[0, 12, 13]])
    assert [tile["id"] for tile in again.press("Undo").press("Undo").tiles("trays")] == [ids[0]]


def test_the_answer_leads_and_a_chosen_query_gets_its_reason_and_its_lines(open_tab, photos):
    user = open_tab(photos).visit("Episode").press("Start from a random episode")
    assert user.text("header") == "Every method gets 100% right"
    assert "Skipped, as is said below: TFH." in user.text() and "TFH was skipped" in user.text("info")
    assert not user.app.get("plotly_chart") and not user.parts["episode-map"]["links"]
    row = user.parts["answers"]["queries"][3]["row"]
    (chosen,) = [query for query in user.pick("answers", row).parts["answers"]["queries"] if query["why"]]
    assert (chosen["row"], chosen["why"]) == (row, f"Every method says '{chosen['id'][:3]}'.")
    assert {start for start, _ in user.parts["episode-map"]["links"]} == {row}
    assert not user.pick("answers", row).parts["episode-map"]["links"]


def test_an_episode_that_the_task_does_not_cover_is_searched_for_repeats_once(open_tab, photos, monkeypatch):
    (photos / "metadata.csv").write_text("file_name,kind\ncat/cat00.png,a\ndog/dog00.png,b\n")
    user, searches = open_tab(photos).visit("Episode"), counting(monkeypatch, fair_queries, "plan_trial")
    user.tab.work.task = "kind"
    episode = Episode(("a", "b"), {"cat/cat00.png": "a", "dog/dog00.png": "b"}, {"cat/cat01.png": "a"})
    user.tab.edit(open_data(photos), episode)
    assert "Accuracy on 1 query" in user.run().run().text()
    assert len(searches) == 1


def write_deep(folder, count, low, high):
    folder.mkdir()
    for number in range(count):
        values = np.random.default_rng(number).integers(low, high, (16, 16), dtype=np.uint16)
        Image.fromarray(values).save(folder / f"{number}.png")
    return folder


def test_what_is_laid_over_is_encoded_once_and_read_as_the_open_data_is(open_tab, tmp_path, monkeypatch):
    own, other = write_deep(tmp_path / "own", 6, 0, 4000), write_deep(tmp_path / "other", 60, 500, 900)
    user = open_tab(own).visit("Explore")
    encoded, followed = counting(monkeypatch, loading, "embed_dataset"), counting(monkeypatch, jobs, "follow")
    user.tab.work.explore.overlay = str(other)
    assert user.run().parts["map"]["overlay"]["start"] == 6
    intensities = [dataset.images.reading.intensity for dataset, *_ in encoded]
    assert intensities == [open_data(own).images.reading.intensity] != [open_data(other).images.reading.intensity]
    assert not followed


def test_the_grid_shows_what_the_colouring_points_out(open_tab, photos):
    (photos / "cat/cat00.png").rename(photos / "dog/stray.png")
    user = open_tab(photos).visit("Explore").set("selectbox", "Colour", "Right or wrong ")
    assert [(tile["id"], tile["caption"]) for tile in user.tiles("selection")] == [("dog/stray.png", "dog → cat")]
    assert "1 wrong of" in user.text()
    assert len(user.pick("map", 0, 1).tiles("selection")) == 2
