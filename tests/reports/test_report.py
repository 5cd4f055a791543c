"""A report tells one story, names no folder, and is replayed wherever its checkpoints have gone."""

import html
import json
import shutil
from pathlib import Path

import pytest

from fsl_core.figures.export import export_chart
from fsl_core.geometry.projection import ProjectionSpec
from tests.helpers import write_photos


@pytest.fixture
def unseen(tmp_path):
    return write_photos(tmp_path / "unseen", noise=300)


@pytest.fixture(autouse=True)
def quickly(monkeypatch):
    monkeypatch.setattr(ProjectionSpec, "suited_to", lambda count: ProjectionSpec("pca"))
    monkeypatch.setattr("fsl_core.studies.diagnose.measurements._EPISODES", 20)
    monkeypatch.setattr("fsl_core.reports.report.export_chart", lambda chart, kind: export_chart(chart, "csv"))


def test_a_report_concludes_asks_plain_questions_of_the_answers_encoder_and_names_no_folder(
    fewshot, trained, unseen, tmp_path
):
    mine = shutil.copy(trained["encoder"], tmp_path / "mine.safetensors")
    methods = f"protonet,ridge,fsn-learned,vfh:checkpoint={trained['vfh']}"
    flags = ["--encoder", f"{mine},pixels", "--methods", methods, "--episodes", 5, "--out", tmp_path / "out"]
    written = fewshot("report", unseen, *flags)
    record, page = json.loads(Path(written["record"]).read_text()), html.unescape(Path(written["report"]).read_text())
    assert record["diagnosis"]["settings"]["encoder"] == record["assessment"]["encoder"]
    assert "the encoder that the answer above rests on most" in page
    assert "No clear winner" in page and "<strong>Do some labels look wrong?</strong>" in page
    assert "Refuted." not in page and "VFH (checkpoint=vfh)" in page
    files = [path for path in (tmp_path / "out").rglob("*.*") if path.name != "record.json"]
    assert [path.name for path in files if tmp_path.parent.name.encode() in path.read_bytes()] == []
    assert "vfh:checkpoint=vfh.safetensors,mine.safetensors," in (tmp_path / "out/tables/results.csv").read_text()


def test_a_replay_finds_renamed_checkpoints_by_their_content_and_names_a_deleted_one(
    fewshot, trained, unseen, tmp_path, home
):
    encoder, vfh = (Path(shutil.copy(trained[kind], tmp_path)) for kind in ("encoder", "vfh"))
    flags = ["--encoder", encoder, "--methods", f"protonet,vfh:checkpoint={vfh}", "--episodes", 3]
    fewshot("compare", unseen, *flags, "--out", tmp_path / "out")
    (home / "work/checkpoints").mkdir(parents=True)
    encoder = encoder.rename(home / "work/checkpoints/other.safetensors")
    vfh.rename(vfh.with_stem("generator"))
    again = fewshot("replay", tmp_path / "out")
    assert (again["reproduced"], again["changes"], len(again["results"])) == (True, [], 2)
    encoder.unlink()
    assert "needs the checkpoint encoder.safetensors" in " ".join(fewshot("replay", tmp_path / "out", fails=2).split())
