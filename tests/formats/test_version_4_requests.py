"""Version 4 of the job, the session and the record, and the results of a fit, predictions and an estimate."""

import shutil
from pathlib import Path

import pytest

from fsl_core import open_data
from fsl_core.reports.registry import kind_named
from fsl_core.workspace.jobs import Job, jobs
from fsl_core.workspace.sessions import Session
from tests.helpers import settings

FORMATS = Path(__file__).parent
VECTORS = FORMATS / "v2/vectors.npz"


@pytest.fixture(autouse=True)
def saved_work(home):
    shutil.copytree(FORMATS / "v4/requests", home / "work")


def test_a_session_waits_for_a_fit_whose_model_gives_the_stored_predictions():
    job_name, name = Session.open("00000000000e", settings()).work.classify.fitting
    fit = Job.named(job_name, settings())
    model, notices = fit.result()
    assert (name, fit.status().state, notices) == ("pair", "done", [])
    assert set(model.info.support) == set(fit.file.request.spec.support) == {"v0", "v1", "v12", "v13"}
    (predict,) = jobs("predict", settings())
    saved, again = predict.result(), model.predict(open_data(VECTORS, where=predict.file.request.data.where))
    assert list(saved["prediction"]) == list(again["prediction"]) == ["0"] * 12 + ["1"] * 12
    assert list(saved["confidence"]) == pytest.approx(list(again["confidence"]), abs=1e-5)


def test_an_estimate():
    (job,) = jobs("estimate", settings())
    assert job.file.request.spec.training.network == "membership"
    assert 0 < job.result() < 60


def test_a_record(fewshot):
    again = fewshot("replay", FORMATS / "v4/record.json", "--data", VECTORS, "--device", "cpu")
    assert (again["reproduced"], again["changes"]) == (True, [])


def test_a_sorting():
    sorting = kind_named("sort").load(FORMATS / "v4/sorting")
    assert (sorting.counts, [notice.code for notice in sorting.notices]) == ({"a_b": 2, "review": 1}, ["folder-names"])
