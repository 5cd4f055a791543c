import time

import pytest

from fsl_core import embed, open_data
from fsl_core.data.opening import reopen
from fsl_core.evaluation.results import Comparison
from fsl_core.geometry.layout import Projection
from fsl_core.workspace.jobs import Job, jobs
from fsl_core.workspace.labels import LabelEdits
from fsl_core.workspace.layouts import best_layout
from fsl_core.workspace.sessions import Session
from fsl_core.workspace.uploads import keep, keep_data
from tests.helpers import blob_data


@pytest.mark.parametrize("duplicated", [True, False])
def test_two_tabs_keep_their_own_work(duplicated):
    first = Session({"n": 0})
    first.save()
    second = Session.open(first.name if duplicated else None)
    assert second.state == {"n": 0}
    for session, number in ((second, 2), (first, 1), (second, 4), (first, 3)):
        session.state["n"] = number
        session.save()
    assert [Session.open(session.name).state["n"] for session in (first, second)] == [3, 4]


def test_a_damaged_session_is_kept_and_passed_over(home):
    session = Session({"n": 1})
    session.save()
    (home / "work/sessions/abc.json").write_text("{")
    assert Session.open("abc").state == Session.open("../../x").state == {"n": 1}
    assert (home / "work/sessions/abc.json").read_text() == "{"


def test_label_edits_undo_redo_and_reach_jobs(photos):
    dataset = open_data(photos)
    edits = LabelEdits(dataset)
    edits.assign("label", {"cat/cat00.png": "dog"})
    LabelEdits(dataset).assign("state", {"eel/eel00.png": "wet"})
    edits.step(1)
    assert (edits.current(), edits.counts()) == ({"label": {"cat/cat00.png": "dog"}}, (1, 1))
    edits.step(-1)
    assert reopen(dataset.edited(edits.current()).origin).summary()["labels"] == {
        "label": {"cat": 11, "dog": 13, "eel": 12},
        "state": {"wet": 1},
    }
    assert open_data(photos).counts("label")["cat"] == 12


def test_pca_stands_in_until_umap_is_cached(home):
    embeddings = embed(blob_data())
    now, coming = best_layout(embeddings, Projection())
    assert (now.kind, coming.result().kind) == ("pca", "umap")
    later, coming = best_layout(embeddings, Projection())
    assert (later.kind, coming, len(list(home.rglob("*.npz")))) == ("umap", None, 2)


def waited(job, until=lambda status: status["state"] != "running"):
    deadline = time.monotonic() + 120
    while not until(status := job.status()) and time.monotonic() < deadline:
        time.sleep(0.1)
    return status


def test_a_job_fails_with_a_message_or_leaves_its_result(photos):
    request, job = {"data": dict(open_data(photos).origin), "device": "cpu"}, Job.of("compare", 1)
    job.start(request | {"settings": {"encoders": "pixels", "shots": 50}})
    assert "Too short" in waited(job)["text"]
    job.start(request | {"settings": {"encoders": "pixels", "methods": "fsn"}})
    assert waited(job)["state"] == "done"
    assert Comparison.load(jobs("compare")[0].folder / "results.npz").results[0].accuracy > 0.9


def test_a_dead_worker_is_seen():
    job = Job.of("train", 1)
    job.report(state="running", text="", share=0.5)
    with job.lock:
        assert job.status()["state"] == "running"
    assert job.status()["state"] == "stopped"


def test_uploads_stay_in_their_folder(photos, home):
    assert all(
        path.resolve().is_relative_to(home)
        for path in keep([("../../../../x.png", b"1"), ("/etc/y.png", b"2"), ("..", b"3")])
    )
    data, table = keep_data(
        [(str(path.relative_to(photos.parent)), path.read_bytes()) for path in photos.rglob("*.png")]
    )
    assert (open_data(data).identity, table) == (open_data(photos).identity, None)
