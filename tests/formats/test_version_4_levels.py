"""Up to version 3, a split folder with an unusual name was `level1`. Work that names a level still means the same."""

import json
from pathlib import Path

import pytest

from fsl_core.data.opening import open_dataset
from fsl_core.reports.records import RECORD
from fsl_core.workspace.jobs import JOB
from fsl_core.workspace.sessions import SESSION
from tests.helpers import settings, write_images

STORED = Path(__file__).parent / "v3"


def write_splits(folder, train="train_set", test="test_set", above="", below=""):
    names = [f"{above}{split}/{name}/{below}1.png" for split in (train, test) for name in ("cat", "dog")]
    return str(write_images(folder, names))


def stored(pattern):
    body = json.loads(min(STORED.glob(pattern)).read_bytes())
    assert body["version"] == 3
    return body


def of_record(spec):
    return RECORD.parse(stored("record.json") | {"data": spec}, "the record").data


def of_job(spec):
    body = stored("work/jobs/*/job.json")
    body["request"]["data"] = spec
    return JOB.parse(body, "the job").request.data


def of_session(spec, **work):
    body = stored("work/sessions/*.json")
    body["state"] |= {"data": spec, "recent": [spec], "work": {spec["data"]: work}}
    state = SESSION.parse(body, "the session").state
    assert state.recent == [state.data]
    return state.data


@pytest.mark.parametrize("above", ["", "all/photos/"])
@pytest.mark.parametrize("migrated", [of_record, of_job, of_session])
def test_a_stored_filter_on_a_split_folder_keeps_its_images(tmp_path, migrated, above):
    spec = migrated({"data": write_splits(tmp_path / "d", above=above), "where": ["level1=test_set"]})
    dataset = open_dataset(spec, settings())
    assert dataset.classes_of("level2") == {f"{above}test_set/{name}/1.png": name for name in ("cat", "dog")}
    assert dataset.counts("split") == {"test": 2}


def test_a_level_that_is_the_task_keeps_its_classes_under_the_users_edits(tmp_path):
    spec = of_session({"data": write_splits(tmp_path / "d")}, task="level2")
    edited = open_dataset(spec, settings()).edited({"level2": {"test_set/cat/1.png": "dog"}})
    assert edited.counts("level2") == {"cat": 1, "dog": 3}


def test_other_work_is_left_as_it_is(tmp_path):
    usual = write_splits(tmp_path / "usual", "train", "test", below="young/")
    assert open_dataset(of_job({"data": usual, "where": ["level1=cat"]}), settings()).counts("level2") == {"young": 2}
    assert of_job({"data": write_splits(tmp_path / "d"), "where": ["split=test"]}).from_name == ()
    assert of_job({"data": str(tmp_path / "gone"), "where": ["level1=cat"]}).where == ("level1=cat",)
