"""Files as version 1 of each format wrote them. They are never written again: every release must open them."""

import shutil
from pathlib import Path

import pytest

from fsl_core import compare, load_model, open_data
from fsl_core.encoders.networks.checkpoint import library
from fsl_core.specs.episode import EPISODE, Episode
from fsl_core.specs.request import TrainingSpec
from fsl_core.studies.compare.results import Comparison
from fsl_core.studies.diagnose.run import DIAGNOSIS
from fsl_core.training.train import Training
from fsl_core.validation.episodes.building import as_batch
from fsl_core.workspace.jobs import jobs
from fsl_core.workspace.labels import LABELS, Change
from fsl_core.workspace.sessions import Session
from tests.helpers import settings, write_photos

V1 = Path(__file__).parent / "v1"


@pytest.fixture(autouse=True)
def saved_work(home, monkeypatch):
    shutil.copytree(V1 / "work", home / "work")
    monkeypatch.setenv("FEWSHOT_PRECISION", "float32")


@pytest.fixture
def vectors():
    return open_data(V1 / "vectors.npz")


def test_vectors_and_episode(vectors):
    assert (vectors.items.vectors.shape, vectors.counts("label")) == ((96, 8), dict.fromkeys("01234567", 12))
    episode = EPISODE.load(V1 / "episode.json")
    assert episode == Episode(("0", "1"), {"v0": "0", "v12": "1"}, {"v1": "0", "v13": ""})
    assert as_batch(episode, vectors).truth.tolist() == [[0, -1]]


def test_session_and_labels():
    work = Session.open("00000000000a", settings()).work
    assert (work.selection, work.task) == (["plum/00.jpg"], "fruit")
    assert work.episode.built.episode == EPISODE.load(V1 / "episode.json")
    assert LABELS.load(next(V1.glob("work/labels/*"))).changes == [
        Change("state", {"plum/00.jpg": "ripe"}),
        Change("state", {"plum/01.jpg": "raw"}, undone=True),
    ]


def test_job_results_and_record(fewshot):
    (job,) = jobs("compare", settings())
    assert (job.status().state, job.file.request.spec.episodes) == ("done", 4)
    saved = Comparison.load(job.folder / "results.npz")
    assert [result.right.mean() for result in saved.results] == [result.accuracy for result in saved.results]
    again = fewshot("replay", V1 / "record.json", "--data", V1 / "vectors.npz", "--device", "cpu")
    assert [row["accuracy"] for row in again["results"]] == [result.accuracy for result in saved.results]
    assert DIAGNOSIS.load(V1 / "diagnosis.json").summary.cause == "none"


def test_model(vectors):
    model = load_model(V1 / "model.safetensors")
    table = model.predict(vectors)
    assert list(table["id"][table["prediction"] != vectors.labels["label"]]) == ["v3"]
    assert table["confidence"][3] == pytest.approx(0.526, abs=0.001)


def test_checkpoints(vectors, tmp_path):
    assert {checkpoint.kind for checkpoint in library(settings())} == {"encoder", "tfh", "vfh", "membership"}
    assert all(r.accuracy > 0.9 for r in compare(vectors, methods="vfh,fsn-learned", episodes=4).results)
    images = open_data(write_photos(tmp_path / "photos"))
    assert (
        compare(images, encoders=str(V1 / "work/checkpoints/encoder.safetensors"), methods="tfh", episodes=4)
        .results[0]
        .accuracy
        > 0.9
    )


def test_an_interrupted_run(vectors, tmp_path):
    shutil.copy(V1 / "interrupted.state", tmp_path / "m.resume")
    changes = {"steps": 4, "validations": 2, "shots": 4, "queries": 2, "width": 4}
    training = Training(vectors, TrainingSpec("membership", str(tmp_path / "m"), changes=changes), settings("cpu"))
    shutil.copy(V1 / "work/checkpoints/membership.safetensors", tmp_path / "m")
    assert training.check_output(overwrite=False)
    assert [step for step, _ in training.run().info.history.loss] == [1, 2, 3, 4]
