"""Classifiers that the second release saved, and all that it answered with them. They are never written again."""

import json
from pathlib import Path

import numpy as np
import pytest

from fsl_core import UserError, embed, load_model, open_data
from tests.released.kit import ENCODER, python, read_csv
from tests.released.second.kit import FULL_METHOD, SAVED, new_data, own_module

CASES = json.loads((SAVED / "answers.json").read_text())
TOLERANCE = 1e-5
# Patches are rounded to half precision. With dinov2, another processor's kernels moved the release's scores by 5e-5.
LOOSER = {"pass-fail-pretrained": 2e-4, "pass-fail-pretrained-good-only": 2e-4}


def check_columns(table, expected, tolerance=TOLERANCE):
    """A table may gain columns. A number that is missing is stored as null."""
    for name, values in expected.items():
        if any(isinstance(value, str | bool) for value in values):
            assert list(table[name]) == values, name
        else:
            actual, wanted = np.array(table[name], float), np.array(values, float)
            np.testing.assert_allclose(actual, wanted, rtol=0, atol=tolerance, err_msg=name)


@pytest.mark.filterwarnings("ignore::UserWarning")  # that 16-bit images are read with the model's range
@pytest.mark.parametrize("name", [name for name in CASES if name != "own-method"])
def test_a_stored_model_answers_as_it_did(name, tmp_path, pretrained):
    case = CASES[name]
    for weights in case["pretrained"]:
        pretrained(weights)
    data = new_data(case["data"], tmp_path / "new")
    if name == "own-module":
        module, transform = own_module()
        embed(open_data(data), module, transform=transform, device="cpu")
    moved = case["moved"] and case["moved"].replace("{encoder}", str(ENCODER))

    model = load_model(SAVED / f"{name}.safetensors")
    assert model.classes == case["classes"]
    check_columns(model.predict(data, encoder=moved, device="cpu"), case["columns"], LOOSER.get(name, TOLERANCE))
    if case["unknown"] is None:
        with pytest.raises(UserError):
            model.predict(data, encoder=moved, unknown=True, device="cpu")
    else:
        assert list(model.predict(data, encoder=moved, unknown=True, device="cpu")["prediction"]) == case["unknown"]


@pytest.mark.long
def test_a_stored_model_of_a_plugin(tmp_path):
    """In a process of its own, since a registered method stays registered."""
    Path("mine.py").write_text(FULL_METHOD)
    np.savez("new.npz", embeddings=new_data("vectors", tmp_path), id=list("012345678"))
    model = SAVED / "own-method.safetensors"
    python("-m", "fsl_core.cli", "predict", model, "new.npz", "--plugin", "mine.py", "--device", "cpu", "--json")
    rows = read_csv("predictions.csv")
    check_columns({name: [row[name] for row in rows] for name in rows[0]}, CASES["own-method"]["columns"])


def test_a_stored_model_can_be_saved_again(tmp_path):
    load_model(SAVED / "pass-fail-vectors.safetensors").save("again.safetensors")
    table = load_model("again.safetensors").predict(new_data("vectors", tmp_path), device="cpu")
    check_columns(table, CASES["pass-fail-vectors"]["columns"])
