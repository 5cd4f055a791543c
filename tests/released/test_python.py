"""docs/python.md, and the environment as Python sees it."""

import inspect
import json
import os
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fsl_core
from fsl_core import FewShotClassifier, UserError, compare, diagnose, embed, load_model, open_data
from tests.released.kit import BIASED, ENCODER, PARTS, SAVED, V1, pinned, python, write_table

REQUIRED = inspect.Parameter.empty
# The arguments that go by position or by name, in order; then those that go by name.
SIGNATURES = {
    "open_data": ({"data": REQUIRED}, {"table": None, "where": (), "file_column": None}),
    "embed": ({"dataset": REQUIRED, "encoder": None}, {"device": "auto"}),
    "FewShotClassifier": ({"method": "auto"}, {"device": "auto"}),
    "compare": (
        {"dataset": REQUIRED},
        dict.fromkeys(["label", "methods", "encoders", "ways", "shots", "queries", "group", "leave_one_out"])
        | {"resample": None, "episodes": 600, "seed": 0, "device": "auto"},
    ),
    "diagnose": ({"dataset": REQUIRED}, {"label": None, "against": None, "encoder": None, "seed": 0, "device": "auto"}),
    "register_method": ({"name": REQUIRED, "distances": REQUIRED}, {}),
    "load_model": ({"path": REQUIRED}, {}),
}
METHODS = [
    *("protonet", "nearest", "subspace", "subspace:dim=1", "simplex", "fsn", "fsn:dim=2", "fsn:dim=2:combine=min"),
    *("fsn:dim=2:max_simplices=4", "fsn-learned", "vfh", "vfh:m=3", "simpleshot", "simpleshot:centre=support"),
    *("ridge", "ridge:strength=1", "logistic", "logistic:strength=0.5", "auto"),
]


def check_signature(function, positional, named):
    parameters = inspect.signature(function).parameters
    leading = list(parameters.values())[: len(positional)]
    assert [(p.name, p.kind) for p in leading] == [
        (name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in positional
    ]
    for name, default in (positional | named).items():
        assert parameters[name].default == default, name
        assert parameters[name].kind != inspect.Parameter.POSITIONAL_ONLY
    for name in parameters.keys() - positional.keys() - named.keys():
        added = parameters[name]
        assert added.default is not REQUIRED or added.kind in (added.VAR_KEYWORD, added.VAR_POSITIONAL), name


@pytest.fixture
def episode():
    """Five shots of three classes, and two queries of each."""
    with np.load(PARTS) as parts:
        vectors, labels = parts["embeddings"][:60], parts["label"][:60]
    place = np.arange(60) % 20
    return vectors[place < 5], labels[place < 5], vectors[place >= 18]


def test_names():
    assert {*SIGNATURES, "UserError"} <= set(fsl_core.__all__)
    assert issubclass(UserError, ValueError)


@pytest.mark.parametrize("name", SIGNATURES)
def test_signature(name):
    check_signature(getattr(fsl_core, name), *SIGNATURES[name])


def test_signatures_of_methods():
    named = {"unknown": False, "encoder": None, "device": "auto"}
    check_signature(load_model(V1 / "model.safetensors").predict, {"dataset": REQUIRED}, named)
    classifier = FewShotClassifier()
    check_signature(classifier.fit, {"X": REQUIRED, "y": REQUIRED}, {})
    for method in (classifier.predict, classifier.predict_proba, classifier.distances):
        check_signature(method, {"X": REQUIRED}, {})


def test_open_and_embed(photos, fewshot):
    dataset = open_data("photos")
    assert dataset.summary()["labels"] == {"label": {"cat": 12, "dog": 12, "eel": 12}}
    assert dataset.summary() == open_data(photos).summary() == fewshot("inspect", photos)
    embeddings = embed(dataset, "pixels", device="cpu")
    ids, labels = embeddings.dataset.ids, embeddings.dataset.labels["label"]
    assert all(isinstance(array, np.ndarray) for array in (embeddings.vectors, ids, labels))
    assert (embeddings.vectors.shape, embeddings.vectors.dtype) == ((36, 768), np.float32)
    assert list(ids) == [f"{name}/{number:02d}.png" for name in ("cat", "dog", "eel") for number in range(12)]
    assert list(labels[::12]) == ["cat", "dog", "eel"]
    pinned("pixels", embeddings.vectors[::12, ::97])
    pinned(
        "pixels.predict",
        FewShotClassifier("fsn:dim=2").fit(embeddings.vectors[::3], labels[::3]).predict(embeddings.vectors),
    )


def test_broken_and_unlabelled_images(photos):
    (photos / "cat" / "00.png").write_bytes((photos / "cat" / "00.png").read_bytes()[:120])
    (photos / "metadata.csv").write_text("file_name,light\ncat/01.png,day\ndog/01.png,night\n")
    embeddings = embed(open_data(photos), "pixels")
    assert len(embeddings.vectors) == len(embeddings.dataset.ids) == 35
    assert list(embeddings.dataset.ids[:2]) == ["cat/01.png", "cat/02.png"]
    assert list(embeddings.dataset.labels["light"][:2]) == ["day", ""]


def test_table_and_filter(photos, tmp_path):
    table = write_table(tmp_path / "table.csv", photos)
    dataset = open_data(photos, table=table, file_column="file", where=["light=day", "label=cat", "label=eel"])
    assert dataset.summary()["labels"]["label"] == {"cat": 6, "eel": 6}
    assert dataset.summary()["labels"]["light"] == {"day": 12}
    with pytest.raises(UserError):
        open_data(photos, table=str(table))


def test_stored_vectors_need_no_encoder():
    with np.load(PARTS) as parts:
        np.testing.assert_array_equal(embed(open_data(PARTS)).vectors, parts["embeddings"])


@pytest.mark.parametrize("method", METHODS)
def test_classifier(method, episode, library):
    support, labels, queries = episode
    model = FewShotClassifier(method=method, device="cpu")
    assert model.fit(support, labels) is model
    answer = {name: getattr(model, name)(queries) for name in ("distances", "predict_proba", "predict")}
    assert all(isinstance(array, np.ndarray) for array in (*answer.values(), model.classes_))
    assert list(answer["predict"]) == list(model.classes_[answer["distances"].argmin(1)])
    pinned(f"classifier.{method}", answer | {"classes": model.classes_})


@pytest.mark.parametrize("method", ["protonet", "fsn", "ridge", "auto"])
def test_classifier_with_unequal_shots_and_numbers_for_classes(method, episode):
    support, _, queries = episode
    model = FewShotClassifier(method).fit(support[2:].tolist(), [30] * 3 + [10] * 5 + [20] * 5)
    assert list(model.classes_) == [10, 20, 30]
    pinned(f"unequal.{method}", [model.distances(queries), model.predict_proba(queries), model.predict(queries)])


def test_classifier_in_scikit_learn(episode):
    support, labels, queries = episode
    model = clone(FewShotClassifier("ridge", device="cpu"))
    assert is_classifier(model)
    assert {"method": "ridge", "device": "cpu"}.items() <= model.get_params().items()
    grid = {"fewshotclassifier__method": ["protonet", "fsn:dim=1"]}
    search = GridSearchCV(make_pipeline(StandardScaler(), model), grid, cv=3, error_score="raise").fit(support, labels)
    pinned("search", [search.cv_results_["mean_test_score"], search.predict(queries)])


@pytest.mark.parametrize("method", METHODS)
def test_compare_each_method(method, library):
    (result,) = compare(open_data(PARTS), methods=[method], episodes=20, device="cpu").results
    assert (result.method, result.encoder, result.shots) == (method, "stored", 5)
    low, high = result.ci95_data
    assert low <= result.accuracy <= high
    pinned(f"compare.{method}", {"accuracy": result.accuracy, "ci95_episodes": result.ci95_episodes})


def test_compare_images(photos):
    dataset = open_data(photos)
    comparison = compare(dataset, methods=["protonet", "auto"], encoders="pixels", shots=[1, 5], episodes=100)
    body = comparison.to_dict()
    pinned("compare.images", body)
    for result, row in zip(comparison.results, body["results"], strict=True):
        assert (result.method, result.encoder, result.shots) == (row["method"], row["encoder"], row["shots"])
        assert (result.accuracy, list(result.ci95_episodes)) == (row["accuracy"], row["ci95_episodes"])
        assert list(result.ci95_data) == row["ci95_data"]
    for one, row in zip(comparison.differences, body["differences"], strict=True):
        assert (one.method, one.difference, one.verdict) == (row["method"], row["difference"], row["verdict"])
    again = compare(dataset, methods="protonet,auto", encoders=["pixels"], shots=5, episodes=100)
    assert [r.accuracy for r in again.results] == [r.accuracy for r in comparison.results if r.shots == 5]


@pytest.mark.parametrize(
    "settings",
    [
        {"label": "label", "ways": 3, "shots": 2, "queries": 4, "episodes": 30, "seed": 7, "device": "cpu"},
        {"group": "site", "resample": "groups", "episodes": 30},
        {"leave_one_out": True},
    ],
    ids=["shape", "group", "leave-one-out"],
)
def test_comparison_is_the_commands_json(settings, fewshot):
    flags = [f"--{key}={value}" if value is not True else "--leave-one-out" for key, value in settings.items()]
    body = compare(open_data(PARTS), methods="protonet,ridge", **settings).to_dict()
    assert body == fewshot("compare", PARTS, "--methods", "protonet,ridge", *flags)


def test_diagnosis(fewshot):
    diagnosis = diagnose(open_data(BIASED), label="state", against="camera", seed=3, device="cpu")
    body = diagnosis.to_dict()
    flags = ["--label", "state", "--against", "camera", "--seed", 3, "--device", "cpu"]
    assert json.loads(json.dumps(body)) == fewshot("diagnose", BIASED, *flags)
    pinned("diagnosis", body)
    assert (diagnosis.summary.cause, diagnosis.summary.text) == ("bias", body["summary"]["text"])
    for name, finding in body["diagnostics"].items():
        assert diagnosis.diagnostics[name].verdict == finding["verdict"]
        assert diagnosis.diagnostics[name].reason == finding["reason"] != ""


def test_diagnosis_of_too_few_images(photos):
    for file in photos.glob("*/0*.png"):
        file.unlink()
    diagnosis = diagnose(open_data(photos), encoder="pixels")
    assert (diagnosis.summary.cause, diagnosis.diagnostics["bias"].verdict) == ("too-little-data", "inconclusive")


def test_saved_classifier():
    classifier = load_model(str(SAVED / "models" / "auto.safetensors"))
    assert classifier.classes == ["g", "h", "i"]
    table = classifier.predict(open_data(PARTS), unknown=True, device="cpu")
    assert isinstance(table, pd.DataFrame)
    assert table["confidence"].isna().tolist() == (table["prediction"] == "unknown").tolist()
    pinned("unknown", table["prediction"].tolist())


@pytest.mark.parametrize(
    ("mistake", "item"),
    [
        (lambda: open_data("nowhere"), "nowhere"),
        (lambda: open_data(PARTS, where=["shade=red"]), "shade"),
        (lambda: embed(open_data(PARTS), device="abacus"), "abacus"),
        (lambda: compare(open_data(PARTS), label="shade"), "shade"),
        (lambda: compare(open_data(PARTS), methods="guess"), "guess"),
        (lambda: diagnose(open_data(PARTS), against="shade"), "shade"),
        (lambda: FewShotClassifier("fsn:depth=2").fit(np.eye(4), [0, 0, 1, 1]), "depth"),
        (lambda: load_model("absent.safetensors"), "absent.safetensors"),
    ],
)
def test_a_mistake_names_the_item(mistake, item):
    with pytest.raises(UserError, match=item):
        mistake()


def test_home(photos, home, tmp_path, monkeypatch, fewshot):
    embed(open_data(photos), "pixels")
    assert any(path.is_file() for path in home.rglob("*"))
    assert fewshot("encode", photos, "--encoder", "pixels")["encoded"] == 0
    monkeypatch.setenv("FEWSHOT_HOME", str(tmp_path / "other"))
    assert fewshot("encode", photos, "--encoder", "pixels")["encoded"] == 36


def test_data_root(photos, tmp_path, monkeypatch):
    outside = shutil.copy(PARTS, tmp_path)
    table = write_table(tmp_path / "table.csv", photos)
    monkeypatch.setenv("FEWSHOT_DATA_ROOT", str(photos))
    assert open_data(photos).summary()["images"] == 36
    with pytest.raises(UserError):
        open_data(outside)
    with pytest.raises(UserError):
        open_data(photos, table=table, file_column="file")


def test_precision(photos, monkeypatch):
    exact = embed(open_data(photos), str(ENCODER), device="cpu").vectors
    pinned("encoder", exact[::12] * 100)  # scaled, so that bfloat16's rounding is far outside the tolerance
    monkeypatch.delenv("FEWSHOT_PRECISION")
    np.testing.assert_allclose(embed(open_data(photos), str(ENCODER)).vectors, exact, atol=0.05 * exact.max())
    monkeypatch.setenv("FEWSHOT_PRECISION", "float7")
    with pytest.raises(UserError, match="FEWSHOT_PRECISION"):
        embed(open_data(photos), str(ENCODER))


PLUGIN = """
import numpy as np
from fsl_core import register_method

def distances(support, labels, queries):
    assert all(isinstance(array, np.ndarray) for array in (support, labels, queries))
    assert labels.shape == support.shape[:1] and queries.shape[1:] == support.shape[1:]
    centres = np.stack([np.{name}(support[labels == c], axis=0) for c in range(labels.max() + 1)])
    return np.linalg.norm(queries[:, None] - centres, axis=2)

register_method("{name}", distances)
"""
PROGRAM = """
import contextlib, io, json, sys
from fsl_core import FewShotClassifier, UserError, compare, embed, open_data
from fsl_core.cli import main

def fewshot(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.suppress(SystemExit):
        main([*arguments, "--json"])
    return json.loads(out.getvalue())

def accuracies(**settings):
    return {r.method: r.accuracy for r in compare(open_data(sys.argv[1]), episodes=20, **settings).results}

answer = {"python": accuracies(methods="protonet,median,mean,max")}
model = FewShotClassifier("median").fit([[0, 0], [0, 2], [4, 4]], list("aab"))
answer["distances"] = model.distances([[4, 1]]).tolist()
plugins = ["--plugin", "min.py", "--plugin", "sum.py"]
results = fewshot("compare", sys.argv[1], "--episodes", "20", *plugins)["results"]
answer["command"] = {row["method"]: row["accuracy"] for row in results}
fewshot("fit", sys.argv[1], "--where", "role=support", "--method", "min", "--out", "min.safetensors", *plugins)
answer["predictions"] = fewshot("predict", "min.safetensors", sys.argv[1], *plugins)["predictions"]
try:
    answer["default encoder"] = embed(open_data("photos", where=["label=cat"])).vectors.shape == (12, 512)
except UserError as error:  # its weights are not on this machine
    answer["default encoder"] = "resnet18" in str(error)
print(json.dumps(answer))
"""


@pytest.mark.long
def test_own_methods_and_the_default_encoder(photos, tmp_path):
    """In a process of its own, since a registered method stays registered."""
    for name in ("mean", "max", "min", "sum"):
        (tmp_path / f"{name}.py").write_text(PLUGIN.format(name=name))
    plugins = os.pathsep.join(str(tmp_path / f"{name}.py") for name in ("mean", "max"))
    program = PLUGIN.format(name="median") + PROGRAM
    answer = python("-c", program, PARTS, FEWSHOT_PLUGINS=plugins, HF_HUB_OFFLINE="1")
    assert answer["python"]["mean"] == pytest.approx(answer["python"]["protonet"])
    assert answer["distances"] == [pytest.approx([4, 3])]
    assert answer["default encoder"] is True
    pinned("plugins", answer)
