"""Files as version 2 of each format wrote them, and version 1 of places. They are never written again."""

import shutil
from pathlib import Path

import pytest

from fsl_core import load_model, open_data
from fsl_core.studies.compare.results import Comparison
from fsl_core.workspace.identities import identify
from fsl_core.workspace.jobs import Job
from fsl_core.workspace.labels import LabelEdits
from fsl_core.workspace.sessions import Session
from tests.helpers import settings

V2 = Path(__file__).parent / "v2"


@pytest.fixture(autouse=True)
def saved_work(home):
    shutil.copytree(V2 / "work", home / "work")


@pytest.fixture
def vectors():
    return open_data(V2 / "vectors.npz")


def test_vectors_with_one_long_text(vectors):
    assert (vectors.items.vectors.shape, vectors.classes_of("note")) == ((96, 8), {"v0": "long " * 59 + "long"})


def test_labels_are_found_by_their_place(vectors):
    (key,) = [path.stem for path in V2.glob("work/places/*")]
    assert identify(vectors, settings()).key == key
    edits = LabelEdits(vectors, key, "0000000000aa", settings())
    labels = {"state": {"v0": "ripe", "v1": "raw"}, "state_source": {"v0": "person", "v1": "model"}}
    assert (edits.now().labels, edits.now().on_changed_images) == (labels, ())
    edits.redo()
    assert edits.now().labels["state"]["v2"] == "raw"


def test_session_job_record_and_checkpoint(fewshot):
    work = Session.open("00000000000b", settings()).work
    assert (work.task, work.selection, work.episode.built.episode.support) == ("label", ["v5"], {"v0": "0", "v12": "1"})
    job = Job.named(work.compare.runs[0], settings())
    assert (job.status().state, job.file.request.spec.episodes) == ("done", work.compare.form.episodes)
    again = fewshot("replay", V2 / "record.json", "--data", V2 / "vectors.npz", "--device", "cpu")
    saved = Comparison.load(job.folder / "results.npz").results
    assert [row["loss"] for row in again["results"]] == pytest.approx([result.loss for result in saved])
    assert [result.method for result in saved] == ["protonet", "fsn-learned"]


def test_model(vectors):
    table = load_model(V2 / "model.safetensors").predict(vectors)
    assert list(table["id"][table["prediction"] != vectors.labels["label"]]) == ["v37", "v44"]
    assert table["confidence"][3] == pytest.approx(0.955, abs=0.001)
