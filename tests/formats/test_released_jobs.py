"""A finished job of each kind that `v3` lacks, as version 3 wrote it. They are never written again."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fsl_core import compare, load_model, open_data
from fsl_core.reports.kinds import predict
from fsl_core.reports.notebook.result import Result
from fsl_core.workspace.jobs import Job, jobs
from fsl_core.workspace.library import saved_models
from fsl_core.workspace.sessions import Session
from tests.helpers import settings
from tests.released.second.kit import write_parts

WORK = Path(__file__).parent / "v3-more/work"
PREDICTIONS, HEAT_MAPS = "predict-b59a1c0af47a0b8f", "predict-b000c856ebecc0d2"


@pytest.fixture(autouse=True)
def saved_work(home):
    shutil.copytree(WORK, home / "work")
    (archive,) = home.glob("work/jobs/report-*/report.zip")
    shutil.unpack_archive(archive, archive.parent)  # the job's folder `report`, which is stored only in its zip


@pytest.fixture
def parts(tmp_path):
    """The images that the jobs ran on."""
    return write_parts(tmp_path / "parts", ok=8, dent=8, scratch=8)


def only(kind):
    (job,) = jobs(kind, settings())
    return job


@pytest.mark.parametrize("name", sorted(folder.name for folder in WORK.glob("jobs/*")))
def test_each_is_listed_as_done(name):
    job, kind = Job.named(name, settings()), name.partition("-")[0]
    assert job in jobs(kind, settings())
    assert (job.status().state, job.file.request.kind) == ("done", kind)


def test_the_session_names_its_jobs_and_its_model():
    work = Session.open("00000000000d", settings()).work
    assert (work.compare.runs, work.compare.shown) == ([only("compare").name], only("compare").name)
    assert (work.compare.form.dirichlet, work.compare.form.shots) == (True, ["1", "3"])
    assert work.train.shown == only("train").name
    assert (list(saved_models(settings())), work.classify.unknown) == ([work.classify.model], True)


def test_an_encoding():
    assert only("encode").file.request.spec.encoder == "pixels"


def test_a_comparison():
    job = only("compare")
    assert (job.file.title, job.file.request.spec.dirichlet) == ("Three methods", 2)
    saved = {(result.method, result.shots): result for result in job.result().results}
    assert saved.keys() == {(method, shots) for method in ("protonet", "auto", "tim") for shots in (1, 3)}
    assert (saved["auto", 3].accuracy, saved["tim", 3].transductive) == (pytest.approx(0.6333, abs=1e-4), True)


def test_a_diagnosis():
    diagnosis = only("diagnose").result()
    assert (diagnosis.summary.cause, diagnosis.diagnostics["duplicates"].verdict) == ("few-shots", "refuted")
    assert len(Result("diagnose", diagnosis).to_frame()) == 8


def test_a_report(parts, fewshot):
    page, zipped = only("report").result()
    with zipfile.ZipFile(zipped) as archive:
        assert archive.read("report/report.html") == page.read_bytes()
    # The comparison and the diagnosis come out as they did. The assessment's estimator has changed.
    (change,) = fewshot("replay", page.parent, "--data", parts, "--device", "cpu", fails=1)["changes"]
    assert change.startswith("The assessed accuracy was 76.43%")


def test_predictions(parts):
    job = Job.named(PREDICTIONS, settings())
    assert job.file.request.spec.unknown
    saved = job.result()
    again = load_model(saved_models(settings())["parts-label"]).predict(open_data(parts), unknown=True)
    for column in ("id", "prediction", "nearest_support", "unknown", "verdict", "defect_kind"):
        assert list(saved[column]) == list(again[column]), column
    for column in ("confidence", "defect_score", "p_ok"):
        np.testing.assert_allclose(saved[column], again[column], atol=1e-5, err_msg=column)


def test_heat_maps():
    job = Job.named(HEAT_MAPS, settings())
    assert job.file.request.spec.heat_maps
    with zipfile.ZipFile(job.folder / predict.HEAT_MAPS) as archive:
        assert sum(name.endswith(".heat.png") for name in archive.namelist()) == 2


def test_an_export(parts):
    runtime = pytest.importorskip("onnxruntime", minversion="1.26")  # earlier ones never could load version 1
    session = runtime.InferenceSession(only("export").result())
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == ["dent", "ok"]
    probabilities = session.run(None, {"image": np.asarray(Image.open(parts / "dent/00.png"))})[0]
    assert probabilities[0] == pytest.approx(0.677, abs=0.01)


def test_an_estimate():
    job = only("estimate")
    assert job.file.request.spec.training.network == "membership"
    assert job.result() == pytest.approx(0.00696, abs=1e-5)


def test_a_training_and_its_checkpoint(parts):
    job = only("train")
    assert job.status().history.loss == [(1, 0.907487), (2, 0.894078)]
    method = f"fsn-learned:checkpoint={Path(job.file.request.spec.out).stem}"
    (result,) = compare(
        open_data(parts, no_guess="seen"), methods=method, encoders="pixels", shots=4, queries=2, episodes=2
    ).results
    assert result.method == method
