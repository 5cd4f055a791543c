import json
import os
import subprocess
import sys
import time

import pytest

from fsl_core import embed, open_data
from fsl_core.base.storage import write_bytes
from fsl_core.geometry.projection import ProjectionSpec
from fsl_core.reports.registry import resolve
from fsl_core.specs.request import ComparisonSpec
from fsl_core.workspace.jobs import JOB, Job, JobFile, Status
from fsl_core.workspace.projections import Projector
from fsl_core.workspace.tidying import KEPT_DAYS, tidy
from fsl_core.workspace.umap_process import UmapProcess
from fsl_core.workspace.uploads import keep, keep_data
from fsl_core.workspace.worker import Worker
from tests.helpers import blob_data, photo, settings

SPEC = ComparisonSpec(encoders=("pixels",), methods=("fsn",), episodes=20)


@pytest.mark.long
def test_pca_stands_in_until_the_other_process_has_fitted_umap(home):
    process, embeddings = UmapProcess(), embed(blob_data())
    projector = Projector(process.fit)
    first = projector.best(embeddings, ProjectionSpec())
    assert (first.projection.spec.kind, first.coming.result().spec.kind) == ("pca", "umap")
    later = Projector(None).best(embeddings, ProjectionSpec())
    assert (later.projection.spec, later.coming, len(list(home.rglob("*.npz")))) == (ProjectionSpec(), None, 2)
    process._process.stdin.close()  # as when the app ends
    assert process._process.wait(60) == 0


def test_a_failed_umap_leaves_pca_and_says_why():
    projector, embeddings = Projector(lambda given: 1 / 0), embed(blob_data())
    if coming := projector.best(embeddings, ProjectionSpec()).coming:
        coming.exception()
    best = projector.best(embeddings, ProjectionSpec())
    assert (best.projection.spec.kind, best.coming, best.problem) == ("pca", None, "division by zero")


@pytest.mark.long
def test_a_job_leaves_its_result(photos):
    request = resolve(open_data(photos), SPEC, settings())
    job, deadline = Job.of(request, settings()), time.monotonic() + 300
    job.start(JobFile(request), settings())
    while job.status().state == "running" and time.monotonic() < deadline:
        time.sleep(0.1)
    assert job.status().state == "done"
    assert job.result().results[0].accuracy > 0.9


@pytest.fixture
def waiting(photos, monkeypatch):
    """A job whose worker has not begun."""
    monkeypatch.setattr("fsl_core.workspace.jobs.launch_worker", lambda *_: None)
    request = resolve(open_data(photos), SPEC, settings())
    job = Job.of(request, settings())
    job.start(JobFile(request), settings())
    return job


def test_no_result_is_kept_under_the_key_of_other_data(waiting, photos):
    photo(50).save(photos / "cat" / "cat00.png")
    Worker(waiting, settings()).run()
    assert (waiting.status().state, "the images changed" in waiting.status().text) == ("failed", True)


@pytest.mark.parametrize(
    ("steps", "state"),
    [(["cancel"], "stopped"), (["abandon"], "new"), (["abandon", "want"], "done"), (["cancel", "start"], "done")],
)
def test_a_job_ends_only_if_that_is_still_wanted(waiting, steps, state):
    for step in steps:
        getattr(waiting, step)(*((waiting.file, settings()) if step == "start" else ()))
    Worker(waiting, settings()).run()
    assert waiting.status().state == state


def test_a_dead_worker_is_seen():
    job = Job.named("train-1", settings())
    job.report(Status("running"))
    with job.lock:
        assert job.status().state == "running"
    assert job.status().state == "stopped"


TRAINING = {"kind": "tfh", "out": "a.safetensors", "label": "label", "settings": {"steps": "5"}, "encoder": "resnet18"}


@pytest.mark.parametrize(
    ("kind", "stored", "check"),
    [
        ("encode", {"encoder": "pixels"}, lambda spec: spec.encoder == "pixels"),
        ("diagnose", {"label": "a", "against": None, "encoder": "pixels", "seed": 3}, lambda spec: spec.seed == 3),
        ("predict", {"model": "m", "unknown": True}, lambda spec: spec.unknown),
        ("report", {"compare": {"shots": [1, 5]}, "against": "b"}, lambda spec: spec.comparison.shots == (1, 5)),
        ("train", TRAINING, lambda spec: (spec.network, spec.changes) == ("tfh", {"steps": "5"})),
        ("estimate", TRAINING, lambda spec: spec.training.out == "a.safetensors"),
    ],
)
def test_each_kind_of_version_1_job_opens(kind, stored, check):
    data = {"data": "demo", "table": None, "where": [], "file_column": None, "edits": {"a": {"x": "y"}}}
    body = {"format": "fewshot-job", "version": 1, "kind": kind, "data": data, "settings": stored, "device": "cpu"}
    request = JOB.loads(json.dumps(body), "job.json").request
    assert (request.kind, request.data.edits, check(request.spec)) == (kind, data["edits"], True)


def test_uploads_stay_in_their_folder(photos, home):
    hostile = [("../../../../x.png", b"1"), ("/etc/y.png", b"2"), ("..", b"3")]
    assert all(path.resolve().is_relative_to(home) for path in keep(hostile, settings()))
    files = [(str(path.relative_to(photos.parent)), path.read_bytes()) for path in photos.rglob("*.png")]
    upload = keep_data(files, settings())
    assert (open_data(upload.data).items.identity, upload.table) == (open_data(photos).items.identity, None)


KILLED = """
import os, pathlib, signal, sys
from fsl_core.base.storage import replacing
with replacing(pathlib.Path(sys.argv[1])) as scratch:
    scratch.write_text("half")
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_what_a_kill_leaves_goes_with_the_next_write(tmp_path):
    (folder := tmp_path / "out").mkdir()
    (folder / ".mine.part").write_text("a user's")
    subprocess.run([sys.executable, "-c", KILLED, folder / "a.csv"])
    assert len(list(folder.iterdir())) == 2
    write_bytes(folder / "a.csv", b"whole")
    assert sorted(path.name for path in folder.iterdir()) == [".mine.part", "a.csv"]


def test_old_jobs_and_uploads_go_unless_something_names_them(home):
    work, old = home / "work", time.time() - (KEPT_DAYS + 1) * 86_400
    named_job, named_upload = f"compare-{'a' * 16}", "a" * 12
    files = {
        "sessions/1.json": f'{{"runs": ["{named_job}"], "data": "uploads/{named_upload}/upload"',
        f"jobs/{named_job}/job.json": "",
        f"jobs/train-{'b' * 16}/job.json": f"uploads/{'b' * 12}",
        f"uploads/{named_upload}/upload/1.png": "",
        f"uploads/{'b' * 12}/upload/1.png": "",
    }
    unwanted = [f"jobs/compare-{'c' * 16}/job.json", f"uploads/{'c' * 12}/upload/1.png", f"models/.{'d' * 32}.part"]
    for name, text in (files | dict.fromkeys(unwanted, "")).items():
        (work / name).parent.mkdir(parents=True, exist_ok=True)
        (work / name).write_text(text)
    for path in work.rglob("*"):
        os.utime(path, (old, old))
    write_bytes(recent := work / f"jobs/report-{'e' * 16}/job.json", b"")
    tidy(settings())
    assert {path for path in work.rglob("*") if path.is_file()} == {recent, *(work / name for name in files)}
