"""Files that the release wrote, and the answers that they give."""

import json
import shutil
from pathlib import Path

import pytest

from fsl_core import compare, embed, load_model, open_data
from tests.released.kit import BIASED, CHECKPOINTS, ENCODER, PARTS, SAVED, V1, answers, check, pinned

VECTORS = V1 / "vectors.npz"
MODELS = [
    *("auto", "protonet", "nearest", "subspace", "simplex", "fsn", "fsn-min", "fsn-learned"),
    *("simpleshot", "simpleshot-support", "ridge", "logistic", "vfh"),
]


def columns(table):
    return {name: table[name].tolist() for name in ("id", "prediction", "confidence", "nearest_support")}


def test_vectors():
    embeddings = embed(open_data(VECTORS))
    assert embeddings.dataset.summary()["labels"] == {"label": dict.fromkeys("01234567", 12)}
    assert list(embeddings.dataset.ids) == [f"v{row}" for row in range(96)]
    pinned("v1.vectors", embeddings.vectors[::32])


def test_model(fewshot):
    model = load_model(V1 / "model.safetensors")
    assert model.classes == list("01234567")
    pinned("v1.model", columns(model.predict(open_data(VECTORS))))
    answer = fewshot("predict", V1 / "model.safetensors", VECTORS, "--unknown")
    check(answer, {key: value for key, value in answers()["v1.predict"].items() if key != "score"}, "v1.predict")
    check(answer["score"], {"images": 71, "accuracy": 0.59, "calibration_error": "<number>"}, "v1.predict.score")


@pytest.mark.parametrize("name", MODELS)
def test_model_of_each_method(name):
    """The checkpoints and the base classes that they were fitted with are not at hand."""
    model = load_model(SAVED / "models" / f"{name}.safetensors")
    assert model.classes == ["g", "h", "i"]
    pinned(f"model.{name}", columns(model.predict(open_data(PARTS, where=["site=north", "role=query"]))))


@pytest.mark.parametrize("name", ["tfh", "pixels"])
def test_model_of_images(name, photos):
    model = load_model(SAVED / "models" / f"{name}.safetensors")
    table = model.predict(open_data(photos), encoder=str(ENCODER) if name == "tfh" else None)
    pinned(f"model.{name}", columns(table))


def test_episode(fewshot):
    episode = ["--episode", V1 / "episode.json"]
    pinned("v1.episode", fewshot("compare", VECTORS, *episode, "--methods", "protonet,nearest")["results"])
    assert fewshot("fit", VECTORS, *episode, "--out", "model.safetensors")["classes"] == ["0", "1"]
    table = load_model("model.safetensors").predict(open_data(VECTORS, where=["label=0", "label=1"]))
    assert table["prediction"].tolist() == ["0"] * 12 + ["1"] * 12
    assert table["nearest_support"].tolist() == ["v0"] * 12 + ["v12"] * 12


def test_record(fewshot):
    answer = fewshot("replay", V1 / "record.json", "--data", VECTORS)
    assert (answer["reproduced"], answer["changes"]) == (True, [])
    pinned("v1.record", answer)


def test_record_with_a_diagnosis(fewshot):
    shutil.copy(BIASED, "biased.npz")
    answer = fewshot("replay", SAVED / "record.json")
    assert (answer["reproduced"], answer["changes"]) == (True, [])
    pinned("record", answer)

    record = json.loads((SAVED / "record.json").read_text())
    record["diagnosis"]["diagnostics"]["bias"]["verdict"] = "refuted"
    Path("record.json").write_text(json.dumps(record))
    assert fewshot("replay", "record.json", exits=1)["reproduced"] is False


@pytest.mark.parametrize(("shift", "exits"), [(0.002, 0), (0.004, 1)])
def test_replay_allows_three_tenths_of_a_point(shift, exits, fewshot):
    record = json.loads((V1 / "record.json").read_text())
    record["comparison"]["results"][0]["accuracy"] -= shift
    Path("record.json").write_text(json.dumps(record))
    assert fewshot("replay", "record.json", "--data", VECTORS, exits=exits)["reproduced"] is (exits == 0)


def test_checkpoints_for_vectors_by_path_and_by_name(library):
    for method, name in (("vfh", "vfh"), ("fsn-learned", "membership")):
        shutil.copy(CHECKPOINTS / f"{name}.safetensors", "copy.safetensors")
        methods = [method, f"{method}:checkpoint={name}", f"{method}:checkpoint=copy.safetensors"]
        results = compare(open_data(PARTS), methods=methods, episodes=20).to_dict()["results"]
        pinned(f"v1.{name}", results)


def test_checkpoints_for_images(photos, library):
    methods = "protonet,tfh,tfh:m=4,tfh-ft:steps=2"
    comparison = compare(open_data(photos), encoders=str(ENCODER), methods=methods, episodes=8, device="cpu")
    assert [result.method for result in comparison.results] == methods.split(",")
    # A query or two in 168 may fall the other way, since feature maps are kept in half precision.
    accuracies = [result.accuracy for result in comparison.results]
    assert accuracies == pytest.approx([0.6548, 0.6369, 0.6071, 0.6369], abs=0.013)


def test_an_interrupted_run_resumes(fewshot):
    state = (V1 / "interrupted.state").read_bytes()
    assert state.count(b"3.2e-05") == 1
    # A fresh run would reach the same weights, so the first loss is marked to tell the two apart.
    Path("m.safetensors.resume").write_bytes(state.replace(b"3.2e-05", b"7.7e+00"))
    shutil.copy(CHECKPOINTS / "membership.safetensors", "m.safetensors")
    settings = [f"--set={setting}" for setting in ("steps=4", "validations=2", "shots=4", "queries=2", "width=4")]
    answer = fewshot("train", "membership", VECTORS, *settings, "--device", "cpu", "--out", "m.safetensors")
    steps, losses = zip(*answer["history"]["loss"], strict=True)
    assert (steps, answer["finished"]) == ((1, 2, 3, 4), True)
    assert losses == pytest.approx([7.7, 0.000152, 0.000682, 0.000408], rel=0.02)
    assert not Path("m.safetensors.resume").exists()
