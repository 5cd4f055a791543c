"""A result on a page belongs to its whole request."""

import json
import shutil

import numpy as np
import pytest

from fsl_core import assess, compare, load_model, open_data
from fsl_core.specs.episode import EPISODE, Episode
from fsl_core.workspace.library import add_model
from fsl_core.workspace.session_state import ComparisonForm
from tests.helpers import blobs, photo, settings, write_photos


@pytest.fixture
def noisy(tmp_path):
    return write_photos(tmp_path / "noisy", noise=900)


def compared(user):
    return user.table("accuracy-table.csv")["loss"].tolist()


def on_compare(user, methods=("protonet",)):
    user.run().tab.work.compare.form = ComparisonForm(episodes=5, methods=list(methods))
    return user.visit("Compare")


@pytest.mark.parametrize(("label", "value"), [("Episodes", 9), ("Seed", 4)])
def test_another_setting_is_out_of_date_until_it_is_run(open_tab, noisy, label, value):
    user = on_compare(open_tab(noisy))
    before = compared(user)
    assert "out of date" not in user.text()
    user.set("number_input", label, value)
    assert (compared(user), "Changed since they were made: the settings." in user.text()) == (before, True)
    user.press("Run again")
    asked = {"episodes": 5, label.lower(): value}
    fresh = compare(open_data(noisy), encoders="pixels", methods="protonet", **asked)
    assert compared(user) == pytest.approx([fresh.results[0].loss]) != before
    assert "out of date" not in user.text()
    assert len(set(user.widget("selectbox", "Earlier runs").options)) == 2


def test_another_filter_is_out_of_date(open_tab, noisy):
    user = on_compare(open_tab(noisy))
    user.visit("Data").set("multiselect", "Use only these images", ["label=cat", "label=dog"])
    assert "the filter" in user.visit("Compare").text()
    assert "noisy (label=cat, label=dog): 2-way" in user.press("Run again").text()


def test_a_new_checkpoint_outdates_a_comparison_and_a_report(open_tab, trained, home, monkeypatch):
    monkeypatch.setattr("fsl_core.reports.report._drawn", lambda charts, _: {f"figures/{n}.png": b"" for n in charts})
    user = on_compare(open_tab(trained["data"], trained["encoder"]), ["protonet", "tfh"])
    assert "Download the report" in user.visit("Report").press("Write the report").files
    (home / "work/checkpoints").mkdir()
    shutil.copy(trained["tfh"], home / "work/checkpoints")
    assert "Changed since it was written: the checkpoints" in user.run().text()
    assert "the checkpoints" in user.visit("Compare").text()
    assert len(compared(user.press("Run again"))) == 2


def test_an_impossible_request_leaves_the_earlier_results_marked(open_tab, noisy):
    user = on_compare(open_tab(noisy)).set("multiselect", "Shots", ["20"])
    assert ("Too short" in user.text("info"), "out of date" in user.text("header")) == (True, True)
    assert len(compared(user)) == 1


@pytest.mark.parametrize("elsewhere", [False, True])
def test_photos_added_to_a_folder_are_predicted(open_tab, photos, tmp_path, elsewhere):
    folder = shutil.copytree(photos, tmp_path / "new") if elsewhere else photos
    user = open_tab(photos).visit("Classify").press("Save the classifier")
    user.set("text_input", "Images to classify", str(folder) if elsewhere else "").press("Predict")
    assert len(user.table("predictions.csv")) == 36
    photo(70, 1).save(folder / "extra.png")
    assert "Not classified yet: 1 image" in user.run().text("warning")
    table = user.press("Predict").table("predictions.csv").set_index("id")
    assert (len(table), table.loc["extra.png", "prediction"]) == (37, "dog")


def episode_of(user):
    return EPISODE.loads(user.files["episode.json"](), "")


def relabel(user, id_, name):
    user.visit("Label").set("segmented_control", "Show", "All")
    user.tab.work.label.active["label"] = name
    user.run().pick("label-grid", open_data(user.tab.data.data).row_of[id_])


def test_an_episode_follows_a_mended_label(open_tab, photos, home):
    user = open_tab(photos).visit("Episode").press("Start from a random episode")
    episode = episode_of(user.set("segmented_control", "View", "Chart"))
    query, support = episode.members("query", "cat")[0], episode.members("support", "cat")[0]
    assert set(user.table("episode-accuracy.csv")["Accuracy"]) == {1}
    relabel(user, query, "dog")
    relabel(user, support, "fox")
    accuracy = user.visit("Episode").table("episode-accuracy.csv")["Accuracy"][0]
    assert round(accuracy * len(episode.queries), 9) == len(episode.queries) - 1
    assert (episode_of(user).queries[query], support in user.text("warning")) == ("dog", True)
    user.tab.work.classify.support = "The episode"
    user.visit("Classify").press("Save the classifier")
    assert set(load_model(next(home.glob("work/models/*"))).info.support) == set(episode.support) - {support}


def load_episode(user, episode):
    user.widget("file_uploader", "Load an episode").upload("e.json", EPISODE.dumps(episode).encode())
    return user.run()


SMALL = Episode(("cat", "dog"), {"cat/cat00.png": "cat", "dog/dog00.png": "dog"}, {"cat/cat01.png": "cat"})


def test_a_loaded_episode_says_what_is_missing_and_what_contradicts_the_labels(open_tab, photos):
    user = open_tab(photos).visit("Episode")
    load_episode(user, SMALL.adding("query", {"gone.png": "cat", "dog/dog05.png": "cat"}))
    assert all(name in user.text("warning") for name in ("gone.png", "dog/dog05.png"))
    assert episode_of(user.press("Use their labels")).queries == {"cat/cat01.png": "cat", "dog/dog05.png": "dog"}


def test_fresh_queries_were_never_seen_and_a_refusal_leaves_the_page(open_tab, photos):
    user = load_episode(
        open_tab(photos).visit("Episode"), SMALL.adding("query", {f"dog/dog0{n}.png": "dog" for n in range(1, 8)})
    )
    seen = set(episode_of(user).classes_by_id)
    fresh = set(episode_of(user.press("Fresh queries")).queries)
    assert (len(fresh), fresh & seen) == (8, set())
    user.press("Fresh queries")
    assert "Every image of dog has been support or a query already" in user.text("error")
    assert (set(episode_of(user).queries), "Accuracy on 8 queries" in user.text()) == (fresh, True)


@pytest.mark.long
def test_try_it_keeps_nothing_of_an_earlier_comparison(open_tab, tmp_path, monkeypatch):

    monkeypatch.setattr("fsl_core.studies.diagnose.measurements._EPISODES", 50)
    vectors, labels = blobs(classes=2, gap=0.25)
    np.savez(tmp_path / "v.npz", embeddings=vectors, label=labels, site=np.arange(80) % 4)
    user = open_tab(tmp_path / "v.npz").run()
    user.tab.work.compare.form = ComparisonForm(queries=2, episodes=3, group="site", sweep="fsn:dim", seed=9)
    user.tab.work.options["ridge"] = {"strength": 99.0}
    user.visit("Diagnose").app.button(key="try-0").click()
    user.run()
    (name,) = user.tab.work.compare.runs
    spec = json.loads((user.tab.settings.work_dir / "jobs" / name / "job.json").read_text())["request"]["spec"]
    assert (spec["episodes"], spec["group"], spec["seed"]) == (600, None, 0)
    assert not any(":" in method for method in spec["methods"])


def test_the_chosen_group_reaches_try_it_and_every_part_of_a_report(open_tab, tmp_path, monkeypatch):
    monkeypatch.setattr("fsl_core.studies.diagnose.measurements._EPISODES", 50)
    monkeypatch.setattr("fsl_core.reports.report.export_chart", lambda chart, kind: b"")
    monkeypatch.setattr("fsl_app.pages.experiment.compare_form.EPISODES", 5)
    vectors, labels = blobs(classes=2, each=80, gap=0.35)
    np.savez(tmp_path / "v.npz", embeddings=vectors, label=labels, lot=np.arange(160) % 16)
    user = open_tab(tmp_path / "v.npz").visit("Diagnose").set("selectbox", "Keep together", "lot")
    user.app.button(key="try-0").click()
    assert user.run().tab.work.compare.form.group == "lot"

    user.tab.work.compare.form = ComparisonForm(episodes=5, methods=["protonet"])
    user.tab.work.overview.group = "lot"
    user.visit("Report").press("Write the report")
    (path,) = (user.tab.settings.work_dir / "jobs").glob("*/report/record.json")
    record = json.loads(path.read_text())
    assert [record[part]["settings"]["group"] for part in ("assessment", "comparison", "diagnosis")] == ["lot"] * 3


def test_diagnose_does_not_stop_the_job_that_it_comes_back_to(open_tab, photos, monkeypatch):
    (photos / "metadata.csv").write_text(
        "file,side\n" + "".join(f"{id_},{n % 2}\n" for n, id_ in enumerate(open_data(photos).ids))
    )
    monkeypatch.setattr("fsl_core.workspace.jobs.launch_worker", lambda *_: None)
    user = open_tab(photos).visit("Diagnose")
    first = user.tab.followed["diagnose"]
    user.set("selectbox", "Other labelling", "")
    assert first.asked_to_end() == "new"
    user.set("selectbox", "Other labelling", "side")
    assert (user.tab.followed["diagnose"], first.asked_to_end()) == (first, None)


def test_going_back_to_data_restores_its_table_and_filter(open_tab, photos, noisy, tmp_path):
    (table := tmp_path / "t.csv").write_text("file,size\ncat00.png,big\ndog00.png,big\n")
    user = open_tab(photos, table=table, where=["size=big"]).visit("Data")
    user.set("text_input", "Folder or file", str(noisy)).press("Open")
    assert "noisy: 36 images" in user.text()
    user.visit("Data").set("text_input", "Folder or file", str(photos)).press("Open")
    assert user.visit("Data").text("header").startswith("2 images")
    assert user.press("Remove the table").text("header").startswith("36 images")
    user.set("text_input", "Label table (optional)", str(table))
    assert "Files without a row (34)" in user.press("Open").text()


@pytest.mark.long
def test_a_training_is_started_once_and_its_run_is_shown(open_tab, tmp_path, home):

    vectors, labels = blobs(classes=6, each=12)
    np.savez(tmp_path / "v.npz", embeddings=vectors, label=labels)
    user = open_tab(tmp_path / "v.npz").visit("Train").set("text_input", "steps (our choice)", "3")
    assert ("Estimated time" in user.text(), "Finished: " in user.press("Start").text()) == (True, True)
    (checkpoint,) = home.glob("work/checkpoints/*")
    checkpoint.rename(checkpoint.with_stem("mine"))
    assert "Start" not in [button.label for button in user.run().app.button] and user.text("error") == ""
    assert len(list(home.glob("work/checkpoints/*"))) == len(user.widget("selectbox", "Run").options) == 1
    assert len(user.press("Use another seed").press("Start").widget("selectbox", "Run").options) == 2


def test_a_second_tab_finds_the_data_as_the_first_has_set_it_up(open_tab, photos):
    first = open_tab(photos).visit("Data").set("multiselect", "Use only these images", ["label=cat"])
    assert type(first)(first.launch).visit("Data").tab.data.where == ("label=cat",)


def test_classify_shows_unreadable_and_unknown_parts(open_tab, photos, tmp_path):
    parts = open_data(photos, where=["label=cat", "label=dog"])
    add_model(assess(parts, good="cat", encoders=["pixels"]).model, "inspector", settings())
    new = write_photos(tmp_path / "new", each=1)
    user = open_tab(photos).visit("Classify").set("text_input", "Images to classify", str(new))
    user.set("toggle", "Allow unknown", True).set(
        "number_input", "Accepted predictions must be right (precision, %)", 0
    )
    assert figures(user.press("Predict")) == {"Images": 3, "Pass": 1, "Fail": 2, "Accepted": 2, "To review": 1}
    assert (user.tiles("review-queue")[0]["id"], user.tiles("review-queue")[0]["caption"]) == ("eel/eel00.png", "")
    (new / "broken.png").write_bytes(b"")
    assert figures(user.press("Predict"))["Unreadable"] == 1
    assert "broken.png" in user.text("warning")
    assert list(user.table("predictions.csv")["decision"]) == ["unreadable", "accept", "accept", "review"]
    for file in new.glob("*/*.png"):
        file.write_bytes(b"")
    assert figures(user.press("Predict")).items() >= {"Unreadable": 4, "Pass": 0, "Fail": 4}.items()


def figures(user):
    return {metric.label.split("[")[-1].rstrip("]"): int(metric.value) for metric in user.app.metric}
