from pathlib import Path

from fsl_core import compare, open_data
from fsl_core.workspace.library import add_checkpoint, renamed
from fsl_core.workspace.session_state import ComparisonForm
from tests.figures.reading import svg_lines
from tests.helpers import settings, write_photos


def test_one_click_runs_all_classes_and_a_switch_makes_the_queries_unequal(open_tab, tmp_path):
    folder = write_photos(write_photos(tmp_path / "many", classes="abcde", each=14, noise=600), classes="f", each=8)
    user = open_tab(folder).run()
    user.tab.work.compare.form = ComparisonForm(episodes=5, methods=["protonet", "tfh", "laplacianshot"])
    assert user.visit("Compare").text().count("only 5 of the 6 classes") == 1
    assert user.text().count("TFH needs feature maps") == 1
    assert "TIM (transductive)" in user.widget("multiselect", "Methods").options

    user.press("Use all 6 classes")
    assert "6-way 5-shot, 5 episodes with 3 queries a class" in user.text()
    assert ("of the 6 classes" in user.text(), "out of date" in user.text()) == (False, False)

    table = user.set("toggle", "Dirichlet queries", True).press("Run again").table("accuracy-table.csv")
    asked = {"methods": "protonet,laplacianshot", "ways": 6, "shots": 5, "queries": 3, "episodes": 5}
    fresh = compare(open_data(folder), encoders="pixels", dirichlet=True, **asked)
    assert table["loss"].round(6).tolist() == [round(result.loss, 6) for result in fresh.results]
    assert table["transductive"].tolist() == [False, True]
    assert not [name for name in user.visit("Classify").widget("selectbox", "Method").options if "TIM" in name]


def test_a_comparison_and_a_report_outlive_their_checkpoints_name_and_file(open_tab, trained, tmp_path, monkeypatch):
    monkeypatch.setattr("fsl_core.reports.report.export_chart", lambda chart, kind: b"")
    monkeypatch.setattr("fsl_core.studies.diagnose.measurements._EPISODES", 20)
    encoder, vfh = (add_checkpoint(Path(trained[kind]), "", None, settings()) for kind in ("encoder", "vfh"))
    user = open_tab(write_photos(tmp_path / "unseen", noise=300)).run()
    user.tab.work.compare.form = ComparisonForm(episodes=3, methods=["protonet", "vfh"], encoders=[str(encoder)])
    user.tab.work.options["vfh"] = {"checkpoint": vfh.name}
    before = user.visit("Compare").table("accuracy-table.csv")
    assert "The report is ready" in user.press("Write a report").text("header")

    encoder = renamed(encoder, "net", settings())
    renamed(vfh, "generator", settings())
    assert ("The report is ready" in user.run().text("header"), user.text("error")) == (True, "")
    assert ("out of date" in user.visit("Compare").text(), user.text("error")) == (False, "")
    assert user.tab.work.options["vfh"] == {"checkpoint": "generator.safetensors"}

    encoder.unlink()
    assert "net has been deleted" in user.run().text("warning") and "out of date" in user.text("header")
    assert user.table("accuracy-table.csv").equals(before) and user.text("error") == ""
    assert "Download the report" in user.visit("Report").files and "an earlier report" in user.text("header")
    assert len(user.press("Write the report").widget("selectbox", "Reports").options) == 2


def test_a_download_leaves_out_what_the_legend_hides(open_tab, photos):
    user = open_tab(photos).run()
    user.tab.work.compare.form = ComparisonForm(shots=["1", "2"], episodes=3, methods=["protonet", "fsn", "ridge"])
    user.visit("Compare").set("segmented_control", "View", "Curves")
    assert set(user.send("legend-of-shots", action="filter", rows=[1]).table("shots.csv")["series"]) == {
        "protonet",
        "ridge",
    }
    assert "Hidden: FSN." in user.table("shots.csv")["caption"][0]
    assert len(set(user.send("legend-of-shots", action="filter", rows=[]).table("shots.csv")["series"])) == 3


def test_the_contact_sheet_is_that_of_the_chosen_method(open_tab, photos):
    user = open_tab(photos).visit("Episode").press("Start from a random episode")
    user.tab.work.episode.view, user.tab.work.episode.judged = "Confusion", "fsn"
    assert "FSN made no mistake" in " ".join(svg_lines(user.run().files["contact-sheet.svg"]()))
