import csv
import io
import json
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from fsl_core import compare, open_data
from fsl_core.data.selection import filtered
from fsl_core.encoders.embeddings.given import embed
from fsl_core.figures.charts import Bar, Curve, Curves, Intervals, Matrix, PointSeries, Scatter
from fsl_core.figures.comparison_charts import comparison_charts
from fsl_core.figures.export import export_chart, export_episode
from fsl_core.figures.palette import class_styles, style
from fsl_core.figures.screen import standalone
from fsl_core.studies.compare.single import run_episode
from fsl_core.validation.episodes.building import random_episode
from fsl_core.validation.plan import TrialPlan
from tests.helpers import HOSTILE, blob_data, photo

NAMES = [*HOSTILE, r"_$\broken{$"]
CHARTS = [
    Scatter(
        HOSTILE[0],
        [PointSeries(name, np.array([[n, n]]), style(n), tags=[name]) for n, name in enumerate(NAMES)],
        note=HOSTILE[1],
    ),
    Curves(
        "c",
        [Curve(name, [1, 2], [0.5, 0.6], style(n), ([0.4, 0.5], [0.6, 0.7])) for n, name in enumerate(NAMES)],
        "x",
        "y",
    ),
    Intervals("i", [Bar(name, 0.5, 0.4, 0.6, "#000000", (0.45, 0.55)) for name in NAMES], "x", reference=0.5),
    Matrix("m", NAMES, np.arange(16).reshape(4, 4)),
]


@pytest.mark.parametrize("chart", CHARTS, ids=lambda chart: type(chart).__name__)
def test_every_format_is_sound_and_keeps_text_as_text(chart):
    png = Image.open(io.BytesIO(export_chart(chart, "png")))
    assert (png.width, round(png.info["dpi"][0])) == (1050, 300)
    pdf, svg = export_chart(chart, "pdf"), export_chart(chart, "svg")
    assert pdf.startswith(b"%PDF")
    assert (pdf, svg) == (export_chart(chart, "pdf"), export_chart(chart, "svg"))
    assert ElementTree.fromstring(svg).tag.endswith("svg")
    assert b"**a** $x$ :red[b]" in svg
    assert b'<script src="http' not in export_chart(chart, "html")
    drawn = json.dumps(standalone(chart, chart.caption).to_plotly_json(), default=list)
    assert "<img" not in drawn
    assert "$" not in drawn
    cells = {cell for row in csv.reader(io.StringIO(export_chart(chart, "csv").decode())) for cell in row}
    assert {HOSTILE[0], "'=1+1"} <= cells


def test_200_classes_look_different_and_a_filter_changes_no_look():
    assert len({style(number) for number in range(200)}) == 200
    dataset = blob_data()
    assert class_styles(filtered(dataset, ["label=2"]), "label")["2"] == class_styles(dataset, "label")["2"] == style(2)


def test_curves_follow_the_results():
    comparison = compare(blob_data(gap=0.4), methods="protonet,fsn:dim=2,fsn:dim=1", shots=[5, 3], episodes=9)
    charts, accuracy = comparison_charts(comparison, {}), {(r.method, r.shots): r.accuracy for r in comparison.results}
    assert list(charts["shots"].series[0].y) == [accuracy["protonet", 3], accuracy["protonet", 5]]
    assert list(charts["sweep"].series[0].y) == [accuracy["fsn:dim=1", 5], accuracy["fsn:dim=2", 5]]


def test_a_contact_sheet_has_a_row_for_each_class_and_role(photos):
    dataset = open_data(photos)
    run = run_episode(
        embed(dataset, encoder="pixels"),
        random_episode(TrialPlan.of_labels(dataset, "label"), 2, 2, 3, 0),
        ["protonet"],
    )
    sheet = export_episode(run, "protonet", "svg").decode()
    assert (sheet.count("support (2)"), sheet.count("query (3)"), sheet.count("<image")) == (2, 2, 10)


@pytest.mark.long
def test_a_report_is_self_contained_and_replays(photos, tmp_path, fewshot):
    ids = open_data(photos).ids
    (photos / "metadata.csv").write_text(
        "file,odd\n" + "".join(f"{id_},{HOSTILE[n // 12]}\n" for n, id_ in enumerate(ids))
    )
    out = tmp_path / "report"
    fewshot(
        "report",
        photos,
        "--label",
        "odd",
        "--encoder",
        "pixels",
        "--methods",
        "protonet,fsn",
        "--episodes",
        20,
        "--out",
        out,
    )
    page = (out / "report.html").read_text()
    assert all(
        part in page
        for part in (
            "Data",
            "Maps",
            "What makes the task hard?",
            "Which method is best",
            "&lt;img src=x onerror=alert(1)&gt;",
        )
    )
    assert page.count("<img") == page.count('src="data:image/')
    assert all(
        (out / name).is_file() for name in ("figures/accuracy.pdf", "figures/map-label.csv", "tables/results.tex")
    )
    assert fewshot("replay", out)["changes"] == []
    moved = shutil.move(photos, tmp_path / "moved")
    assert "--data" in fewshot("replay", out, fails=2)
    assert fewshot("replay", out / "record.json", "--data", moved)["reproduced"]
    for number, id_ in enumerate(ids):
        photo(number).save(moved / id_)
    assert "images are not those" in fewshot("replay", out, "--data", moved, fails=1)["changes"][0]
    assert "already holds other files" in fewshot("report", moved, "--out", moved, fails=2)
