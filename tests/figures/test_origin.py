"""Every export names its data, filter and encoder, and says what it leaves out."""

import numpy as np
import pytest

from fsl_core import compare, diagnose, open_data
from fsl_core.base.progress import History, silent
from fsl_core.encoders.embeddings.given import embed
from fsl_core.figures import explorer_charts, export, tables
from fsl_core.figures.comparison_charts import comparison_charts
from fsl_core.figures.diagnostic_charts import finding_charts
from fsl_core.figures.export import export_chart, export_episode
from fsl_core.figures.origin import Origin
from fsl_core.figures.palette import class_styles
from fsl_core.reports.report import compose_report
from fsl_core.specs.request import TrainingSpec
from fsl_core.studies.compare import explain
from fsl_core.studies.compare.results import Comparison
from fsl_core.studies.compare.single import run_episode
from fsl_core.validation.episodes.building import random_episode
from fsl_core.validation.plan import TrialPlan
from tests.figures.reading import csv_rows, drawn_text, svg_lines
from tests.helpers import blob_data, settings, write_photos

SENTENCE = "Data: photos (light=day). Encoder: pixels."


@pytest.fixture
def by_day(tmp_path):
    folder = write_photos(tmp_path / "photos", each=28)
    ids = open_data(folder).ids
    rows = "".join(f"{id_},{'day' if row % 7 else 'night'},s{row % 2}\n" for row, id_ in enumerate(ids))
    (folder / "metadata.csv").write_text(f"file_name,light,site\n{rows}")
    return open_data(folder, where=["light=day"])


def episode_run(dataset, queries=3):
    return run_episode(
        embed(dataset, encoder="pixels"),
        random_episode(TrialPlan.of_labels(dataset, "label"), 3, 2, queries, 0),
        ["protonet"],
    )


def test_every_chart_and_table_names_its_origin(by_day, tmp_path):
    methods = "protonet,fsn:dim=1,fsn:dim=2"
    compare(by_day, label="label", encoders="pixels", methods=methods, shots=[3, 4], episodes=5).save(
        tmp_path / "c.npz"
    )
    comparison = Comparison.load(tmp_path / "c.npz")  # it knows its filter, with no data open
    diagnosis, run = diagnose(by_day, label="label", against="site", encoder="pixels"), episode_run(by_day)
    trained = Origin.of_training(by_day.spec, TrainingSpec("membership", encoder="pixels"))
    charts = [
        *comparison_charts(comparison, {}).values(),
        *(chart for name in diagnosis.diagnostics for chart in finding_charts(diagnosis, name, by_day).values()),
        explorer_charts.episode_chart(run),
        explorer_charts.episode_confusion(run, "protonet"),
        explorer_charts.picture_chart(run, explain.picture(run, [], []), 0, class_styles(by_day, "label")),
        explorer_charts.rank_chart(run, "protonet", 0.5, np.array([0.4, 0.6])),
        *explorer_charts.training_charts(History([(1, 2)], [(1, 0.5)]), trained).values(),
    ]
    shown = [tables.results_table(comparison), tables.differences_table(comparison)]
    assert len(charts) == 21
    for content in [export_chart(chart, "csv") for chart in charts] + [table.export("csv") for table in shown]:
        named = {(row["source_data"], row["source_encoder"]) for row in csv_rows(content)}
        assert named == {("photos (light=day)", "pixels")}
    for chart in {type(chart): chart for chart in charts}.values():
        assert SENTENCE in drawn_text(chart)
        assert SENTENCE in export_chart(chart, "html").decode().replace("\\u003cbr\\u003e", " ")
    for table in [*shown, tables.pooled_table(comparison)]:
        assert SENTENCE in table.export("tex").decode()
        assert SENTENCE in table.export("md").decode().replace("\\", "")


def test_a_contact_sheet_names_its_origin_and_what_it_leaves_out(by_day, monkeypatch):
    monkeypatch.setattr(export, "MOST_IN_STRIP", 2)
    monkeypatch.setattr(export, "MOST_ON_SHEET", 8)
    run = episode_run(by_day)
    text = " ".join(svg_lines(export_episode(run, "protonet", "svg")))
    assert f"Left out, past the classes that fit: {run.episode.classes[2]}. {SENTENCE}" in text
    assert text.count("query (2 of 3)") == 2


def test_recall_and_confusion_name_the_classes_and_mistakes_that_they_leave_out():
    comparison = compare(blob_data(classes=35, each=6, gap=0.4), methods="protonet", shots=2, queries=3, episodes=80)
    charts, (result,) = comparison_charts(comparison, {}), comparison.results
    matrix = charts["confusion"]
    absent = sorted(set(result.episodes.names) - set(matrix.names))
    assert "The 30 hardest of 35 classes" in charts["recall"].note
    assert f"The 30 hardest of 35 classes. Left out: {', '.join(absent)}." in matrix.note
    assert matrix.shares.diagonal() == pytest.approx([result.recall()[name] for name in matrix.names])
    outside = sum(sum(result.images_in(true, said).values()) for true in matrix.names for said in absent)
    assert outside and f"not drawn: {outside}." in matrix.note


def test_the_report_names_its_origin_and_the_photos_that_it_leaves_out(tmp_path):
    folder = write_photos(tmp_path / "photos", classes=["a\x1bb", *"cdefghijk"], each=11)
    dataset = open_data(folder, where=[f"label={name}" for name in ["a\x1bb", *"cdefghij"]])
    comparison = compare(dataset, encoders="pixels", methods="protonet", shots=2, queries=2, episodes=5)
    page = compose_report(dataset, comparison, None, settings(), silent).files["report.html"].decode()
    assert "report: photos (label=a[U+001B]b, label=c," in page and "Encoded with pixels" in page
    assert "Photos of the first 8 of 9 classes. Left out: j." in page
    assert "a[U+001B]b <small>(6 of 11 images)" in page
    assert "\x1b" not in page and "U+000A" not in page
