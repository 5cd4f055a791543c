"""Files as version 3 of the model, the job, the session and the record wrote them. They are never written again."""

import shutil
from pathlib import Path

import pytest

from fsl_core import load_model, open_data
from fsl_core.reports.kinds.assess import assessed_model
from fsl_core.workspace.jobs import jobs
from fsl_core.workspace.sessions import Session
from tests.helpers import settings, write_photos

FORMATS = Path(__file__).parent
V3, VECTORS = FORMATS / "v3", FORMATS / "v2/vectors.npz"


@pytest.fixture(autouse=True)
def saved_work(home, monkeypatch):
    shutil.copytree(V3 / "work", home / "work")
    monkeypatch.setenv("FEWSHOT_PRECISION", "float32")


def test_session():
    asked = Session.open("00000000000c", settings()).work.overview
    assert (asked.good, asked.miss_rate, asked.rejected) == ("0", 10, ["numbers"])


def test_an_assessment_and_its_model():
    (job,) = jobs("assess", settings())
    answer = job.result()
    assert (job.file.request.spec.good, answer.labelled, answer.unlabelled) == ("0", 48, 42)
    assert (answer.accuracy, answer.pass_fail.threshold) == pytest.approx((0.987, 1.946), abs=0.001)
    table = assessed_model(job.folder).predict(open_data(VECTORS)).iloc[[6, 20, 44]]
    assert (list(table["prediction"]), list(table["verdict"])) == (["0", "1", "3"], ["pass", "fail", "fail"])
    assert list(table["defect_score"]) == pytest.approx([-0.169, 3.093, 2.459], abs=0.001)
    assert list(table["confidence"]) == pytest.approx([0.988, 0.985, 0.979], abs=0.001)


def test_a_model_with_layers_and_a_patch_bank(tmp_path):
    encoder = f"{FORMATS}/v1/work/checkpoints/encoder.safetensors+layers+patches"
    images = open_data(write_photos(tmp_path / "photos", classes="ab", each=6))
    table = load_model(V3 / "patches.safetensors").predict(images, encoder=encoder)
    assert list(table["verdict"]) == ["pass"] * 6 + ["fail"] * 6
    assert list(table["defect_score"][[5, 10]]) == pytest.approx([0.016, 1.871], abs=0.02)


def test_record(fewshot):
    assert fewshot("replay", V3 / "record.json", "--data", VECTORS, "--device", "cpu")["reproduced"]
