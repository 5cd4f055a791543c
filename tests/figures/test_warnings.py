"""A result's warnings are in every export of it."""

import html
import re
from dataclasses import replace

import msgspec
import numpy as np
import pytest

from fsl_core import assess, compare, diagnose, embed, open_data
from fsl_core.base.notices import info, warning
from fsl_core.base.progress import silent
from fsl_core.figures import explorer_charts, tables
from fsl_core.figures.export import export_chart, export_episode
from fsl_core.figures.origin import Origin
from fsl_core.reports import report
from fsl_core.reports.notebook.result import Result
from fsl_core.studies.compare.single import episode_notices, run_episode
from fsl_core.validation.episodes.building import random_episode
from fsl_core.validation.leaks.leak import Leak
from fsl_core.validation.plan import TrialPlan
from tests.figures.reading import csv_rows, drawn_text, svg_lines
from tests.figures.test_tables import compiled, needs_latex
from tests.helpers import blob_data, blobs, settings, vector_data

TEXT = "A planted caveat on 50% of <b>$x_1$</b>, which is long enough to need a second line under a narrow figure."
NOTICES = warning("planted", TEXT), info("aside", "A plain note.")


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Each kind of result, with the caveat in each of the places where one can be."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEWSHOT_HOME", str(tmp_path_factory.mktemp("home")))
        data = blob_data(each=12)
        comparison = compare(data, methods=["protonet", "ridge"], shots=[1, 2], queries=3, episodes=4).value
        answer, diagnosis = assess(data, good="0").value, diagnose(data).value
    first, *others = comparison.results
    return {
        "comparison": Result("compare", replace(comparison, about=replace(comparison.about, notices=NOTICES))),
        "method": Result("compare", replace(comparison, results=(replace(first, notices=NOTICES), *others))),
        "assessment": Result("assess", msgspec.structs.replace(answer, notes=NOTICES)),
        "leak": Result("assess", msgspec.structs.replace(answer, leak=Leak(True, TEXT))),
        "diagnosis": Result("diagnose", replace(diagnosis, notes=NOTICES)),
    }


def check_chart(chart):
    assert TEXT in html.unescape(drawn_text(chart))
    assert all(TEXT in row["warnings"] for row in csv_rows(export_chart(chart, "csv")))
    assert b"A planted caveat" in export_chart(chart, "html")
    assert "plain note" not in drawn_text(chart)


@pytest.mark.parametrize("name", ["comparison", "method", "assessment", "leak", "diagnosis"])
def test_a_warning_is_in_every_view_of_a_result(results, name):
    result = results[name]
    assert TEXT in repr(result)
    assert html.unescape(result._repr_html_()).count(TEXT) == 1
    assert r"A planted caveat on 50\% of" in result.to_latex()
    assert all(TEXT in cell for cell in result.to_frame()["warnings"])
    main, *others = result._view().charts().values()
    check_chart(main)
    assert {chart.origin for chart in others} == {main.origin}
    assert "A planted caveat" in result.plot().plotly().layout.title.subtitle.text
    assert any("A planted caveat" in text.get_text() for text in result.plot().matplotlib().texts)


def test_a_failed_test_split_and_rejected_repeats_are_warnings():
    vectors, labels = blobs(each=24)
    is_test = np.arange(72) % 2 == 1
    data = vector_data(vectors, label=(labels + is_test) % 3, split=np.where(is_test, "test", "train"))
    latex = assess(data, label="label", group="none").to_latex()
    assert "Warning: On the data's test split" in latex
    assert "Warning: Evidence of repeat shots was turned down" in latex


def test_a_warning_is_in_a_reports_page_tables_and_figures(results, monkeypatch):
    monkeypatch.setattr(report, "_maps", lambda *_: {})
    monkeypatch.setattr(report, "export_chart", lambda chart, kind: export_chart(chart, "csv"))
    comparison, diagnosis, answer = (results[name].value for name in ("method", "diagnosis", "assessment"))
    files = report.compose_report(blob_data(each=12), comparison, diagnosis, settings(), silent, answer).files
    assert [name for name, content in files.items() if b"A planted caveat" not in content] == []
    assert html.unescape(files[report.PAGE].decode()).count(TEXT) == 3
    assert "\n\nWarning: ProtoNet (1-shot): A planted caveat on 50% of \\<b" in files["tables/results.md"].decode()


def test_an_episodes_warnings_are_in_its_charts_and_contact_sheet(photos):
    embeddings = embed(open_data(photos), encoder="pixels")
    episode = random_episode(TrialPlan.of_labels(embeddings.dataset, "label"), 2, 2, 3, 0)
    built = episode.adding("query", {"gone.png": episode.classes[0]})
    notices = [*episode_notices(embeddings, episode, built, "label"), *NOTICES]
    run = run_episode(embeddings, episode, ["protonet"], notices)
    check_chart(explorer_charts.episode_chart(run))
    check_chart(explorer_charts.episode_confusion(run, "protonet"))
    sheet = html.unescape(" ".join(svg_lines(export_episode(run, "protonet", "svg"))))
    assert TEXT in sheet
    assert "gone.png" in sheet


@needs_latex
@pytest.mark.parametrize("options", ["", "twocolumn"])
def test_long_warnings_compile_and_stay_on_the_page(tmp_path, options):
    origin = Origin("data", ("pixels",), tuple(warning("planted", f"{TEXT}\n{TEXT} {'x' * 90}") for _ in range(4)))
    table = tables.ResultTable(["method", "accuracy"], [["ridge", "50.0"]] * 40, "Accuracy in %.", [], origin)
    text = compiled(table, tmp_path, options=options)
    assert len(re.findall("Warning:", text)) == 4 * len(re.findall(r"Table \d", text)) > 0
