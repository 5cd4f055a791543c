"""A diagnosis under repeat shots, given groups and very few images."""

import numpy as np
import pytest

from fsl_core import diagnose
from fsl_core.studies.diagnose import measurements
from tests.helpers import blob_data, vector_data
from tests.leaks.planting import objects


@pytest.fixture(autouse=True)
def few_episodes(monkeypatch):
    monkeypatch.setattr(measurements, "_EPISODES", 100)
    monkeypatch.setattr(measurements, "_EPISODES_IN_GROUP", 20)


def nearest(answer):
    return next(method["value"] for method in answer["summary"]["methods"] if method["name"] == "nearest")


def test_a_leak_is_named_and_groups_remove_it(tmp_path, fewshot):
    vectors, classes, owner = objects(count=16, shots=6)
    np.savez(path := tmp_path / "shots.npz", embeddings=vectors, label=classes, Part=owner, side=np.arange(96) % 2)
    data = [path, "--label", "label", "--against", "side"]
    plain = fewshot("diagnose", *data)
    assert (plain["leak"]["found"], plain["diagnostics"]["duplicates"]["verdict"]) == (True, "supported")
    assert (plain["summary"]["cause"], "in an ordinary test" in plain["summary"]["text"]) == ("no-signal", True)
    assert plain["diagnostics"]["duplicates"]["details"]["inflation"] > 0.2
    unsought = fewshot("diagnose", *data, "--group", "none")
    assert nearest(plain) < 0.7 < 0.8 < nearest(unsought)
    for group, resolved in (("part", "Part"), ("Repeats", "repeats")):
        apart = fewshot("diagnose", *data, "--group", group)
        assert (apart["settings"]["group"], nearest(apart) < 0.7) == (resolved, True)
    assert (unsought["leak"]["found"], unsought["diagnostics"]["duplicates"]["verdict"]) == (False, "inconclusive")
    assert "both the task and the group" in fewshot("diagnose", *data, "--group", "label", fails=2)


def test_classes_of_one_group_each_cannot_be_tested():
    vectors, classes, owner = objects(count=2, shots=8)
    summary = diagnose(vector_data(vectors, label=classes, part=owner), label="label", group="part").summary
    assert (summary.cause, "from several groups" in summary.text) == ("too-little-data", True)


def test_three_images_a_class_give_a_figure_and_decide_little():
    clear = diagnose(blob_data(each=3, classes=4, gap=3))
    assert (clear.summary.cause, clear.summary.methods[0].value) == ("none", 1)
    noise = diagnose(blob_data(each=3, classes=2, gap=0))
    assert (noise.summary.cause, "too few images to tell" in noise.summary.text) == ("too-little-data", True)
    assert {name for name, finding in noise.diagnostics.items() if finding.verdict != "inconclusive"} <= {"duplicates"}
