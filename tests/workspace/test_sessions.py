import json
from pathlib import Path

import pytest

from fsl_core.base.schema import as_json
from fsl_core.specs.data import DataSpec
from fsl_core.workspace.session_state import Work
from fsl_core.workspace.sessions import SESSION, Session
from tests.helpers import settings

EVERY_SETTING = Path(__file__).parents[1] / "released/saved/session.json"


@pytest.mark.parametrize("duplicated", [True, False])
def test_two_tabs_keep_their_own_work(duplicated):
    first = Session(settings())
    first.work.draws = 7
    first.save()
    second = Session.open(first.name if duplicated else None, settings())
    assert second.state == first.state
    for session, number in ((second, 2), (first, 1), (second, 4), (first, 3)):
        session.work.draws = number
        session.save()
    assert [Session.open(session.name, settings()).work.draws for session in (first, second)] == [3, 4]


@pytest.mark.parametrize("text", ["{", '{"format": "fewshot-session", "version": 2, "revision": "1", "state": 5}'])
def test_a_damaged_session_is_kept_and_passed_over(home, text):
    session = Session(settings())
    session.open_data(DataSpec("somewhere"))
    session.save()
    (home / "work/sessions/abc.json").write_text(text)
    assert Session.open("abc", settings()).state == Session.open("../../x", settings()).state == session.state
    assert (home / "work/sessions/abc.json").read_text() == text


def leaves(value):
    if isinstance(value, dict):
        return [leaf for own in value.values() for leaf in leaves(own)]
    return [] if value is None else [json.dumps(value)]


def test_version_1_loses_no_value():
    file = SESSION.load(EVERY_SETTING)
    for data, flat in json.loads(EVERY_SETTING.read_text())["state"]["work"].items():
        kept = leaves(as_json(file.state.work[data]))
        for leaf in leaves(flat):
            kept.remove(leaf)
        assert set(kept) <= set(leaves(as_json(Work())))
    work = file.state.work["{ROOT}/photos"]
    assert (work.map.n_neighbors, work.map.only, work.options["fsn"]["dim"]) == (10, {"label": ["dog"]}, 1)
    assert (work.compare.form.queries, work.episode.queries, work.train.seed, work.compare.form.seed) == (4, 3, 3, 11)
    assert work.train.changes["encoder:paper:epochs:100"] == "20"
    assert file.state.data.where == ("label=cat", "label=dog")
    assert SESSION.loads(SESSION.dumps(file), "") == file
