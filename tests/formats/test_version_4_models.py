"""Version 4 of the model and version 2 of the assessment, and that no constant in the code changes a stored model."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from fsl_core import FewShotClassifier, load_model
from fsl_core.classifier import model as model_module
from fsl_core.methods import auto, blend, featurizer, fsn
from fsl_core.methods.patch_bank import Pooling
from fsl_core.methods.ridge import Ridge
from fsl_core.methods.subspace import Subspace
from fsl_core.studies.assess.answer import ANSWER
from tests.helpers import blobs
from tests.released.kit import ENCODER
from tests.released.second.kit import SAVED, new_data
from tests.released.second.test_stored import CASES, check_columns

V4 = Path(__file__).parent / "v4"
ANSWERS = json.loads((V4 / "model-answers.json").read_text())
EARLIER = [
    *("auto-unequal", "auto-lengths", "auto-layers", "blend-unlabelled", "blend-lengths", "blend-two-encoders"),
    *("pass-fail-masks", "pass-fail-vectors", "patches-good", "ridge", "subspace", "fsn", "fsn-learned"),
]


@pytest.fixture(autouse=True)
def float32(monkeypatch):
    monkeypatch.setenv("FEWSHOT_PRECISION", "float32")


def change_every_constant(monkeypatch):
    changes = {"penalties": (5.0,), "trust": 0.1, "least_weight": 0.01, "bandwidth": 0.3, "intercept": 1.0}
    for method in (auto.Auto, blend.Blend):
        monkeypatch.setattr(method, "hyperparameters", replace(method.hyperparameters, **changes))
    monkeypatch.setattr(auto, "_LOG_PRIORS", dict.fromkeys(reversed(auto._LOG_PRIORS), 0.0))
    monkeypatch.setattr(auto, "POWER", 0.3)
    monkeypatch.setattr(blend, "_MIXTURES", blend._MIXTURES[::-2])
    monkeypatch.setattr(blend, "_LEAD", 0.5)
    monkeypatch.setattr(featurizer, "POWER", 0.3)
    monkeypatch.setattr(featurizer, "_PULL", 0.9)
    monkeypatch.setattr(featurizer, "_PARTS_OF_KIND", dict.fromkeys(featurizer._PARTS_OF_KIND, ("pooled",)))
    monkeypatch.setattr(fsn, "_PAPERS_DIM", 1)
    monkeypatch.setattr(Pooling.__new__, "__defaults__", (0.5, 0.1, 0.0, 9.0))
    monkeypatch.setattr(Ridge.__init__, "__defaults__", (30.0,))
    monkeypatch.setattr(Subspace.__init__, "__defaults__", (1,))
    model_module._migrated.cache_clear()


@pytest.mark.parametrize("method", ["auto", "blend", "ridge", "subspace", "fsn"])
def test_those_changes_do_change_a_new_fit(method, monkeypatch):
    vectors, labels = blobs(each=6)
    before = FewShotClassifier(method).fit(vectors, labels).distances(vectors + 1)
    change_every_constant(monkeypatch)
    assert FewShotClassifier(method).fit(vectors, labels).distances(vectors + 1) != pytest.approx(before, rel=1e-3)


@pytest.mark.parametrize("changed", [False, True])
@pytest.mark.parametrize(
    ("name", "data", "encoder"), [("auto", "vectors", None), ("pass-fail", "parts", f"{ENCODER}+layers+patches")]
)
def test_a_version_4_model(name, data, encoder, changed, tmp_path, monkeypatch):
    if changed:
        change_every_constant(monkeypatch)
    table = load_model(V4 / f"{name}.safetensors").predict(new_data(data, tmp_path), encoder=encoder, device="cpu")
    check_columns(table, ANSWERS[name])


@pytest.mark.parametrize("name", EARLIER)
def test_an_earlier_model_is_migrated_without_todays_constants(name, tmp_path, monkeypatch):
    change_every_constant(monkeypatch)
    case = CASES[name]
    load_model(SAVED / f"{name}.safetensors").save(tmp_path / "migrated")
    moved = case["moved"] and case["moved"].replace("{encoder}", str(ENCODER))
    table = load_model(tmp_path / "migrated").predict(new_data(case["data"], tmp_path / "new"), encoder=moved)
    check_columns(table, case["columns"])


def test_an_assessment():
    answer = ANSWER.load(V4 / "assessment.json")
    assert ([note.code for note in answer.notes], answer.labelled) == (["all-good"], 19)
    assert answer.pass_fail.threshold == pytest.approx(1.5806, abs=1e-4)
