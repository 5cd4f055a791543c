"""What the second release's docs/python.md and notebooks add to the first's."""

import inspect
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from sklearn.model_selection import GridSearchCV

import fsl_core
from fsl_core import (
    FewShotClassifier,
    UserError,
    assess,
    compare,
    diagnose,
    embed,
    load_model,
    open_data,
    plot_energy,
    plot_map,
    plot_subspaces,
    train_encoder,
    train_hallucinator,
    train_membership,
)
from tests.released.kit import BIASED, ENCODER, PARTS, python, read_csv, write_photos
from tests.released.second.kit import (
    FULL_METHOD,
    SAVED,
    clouds,
    frame,
    own_module,
    write_boxes,
    write_deep,
    write_parts,
    write_vectors,
)

TRAINING = {
    **dict.fromkeys(["label", "settings", "out"]),
    **{"recipe": "quick", "overwrite": False, "seed": 0, "device": "auto"},
}
# The arguments that go by position, in order; then the defaults of those that go by name.
SIGNATURES = {
    "open_data": (
        ["data"],
        dict.fromkeys(["labels", "sheet", "name_encoding", "intensity", "bands"])
        | dict.fromkeys(["exclude", "from_name", "masks", "no_guess"], ())
        | {"regions": False},
    ),
    "embed": (["dataset", "encoder"], {"transform": None}),
    "assess": (
        ["dataset"],
        dict.fromkeys(["label", "group", "good", "encoders"])
        | {"miss_rate": 0.05, "target": None, "seed": 0, "device": "auto"},
    ),
    "compare": (["dataset"], {"dirichlet": False}),
    "plot_map": (["embeddings", "label"], {"label": None, "kind": "umap"}),
    "plot_energy": (["embeddings", "label"], {"label": None}),
    "plot_subspaces": (["embeddings", "label", "against"], {"label": None, "against": None, "dim": 2}),
    "train_encoder": (
        ["dataset"],
        TRAINING | {"arch": "conv4", "method": "protonet", "pretrained": False, "teacher": None},
    ),
    "train_hallucinator": (["dataset"], TRAINING | {"encoder": None, "vector": False}),
    "train_membership": (["dataset"], TRAINING | {"encoder": None}),
    "option": (["default", "kind", "help"], {"least": 0, "most": 1e6, "choices": ()}),
}
BRIEF = {"steps": 2, "validations": 1, "validation_episodes": 5}


@pytest.fixture
def parts(tmp_path):
    return write_parts(tmp_path / "parts", ok=3, dent=3)


def check_views(result, rows, columns, charts):
    table = result.to_frame()
    assert isinstance(table, pd.DataFrame) and len(table) == rows
    assert set(columns) <= set(table)
    assert r"\toprule" in result.to_latex() and r"\caption" in result.to_latex()
    assert "<" in result._repr_html_()
    for name in (None, *charts):
        assert len(result.plot(name).to_frame()), name
    with pytest.raises(UserError, match=charts[0]):
        result.plot("shade")


def test_names():
    assert {*SIGNATURES, "Method", "Fitted", "Needs", "Support", "Queries"} <= set(fsl_core.__all__)


@pytest.mark.parametrize("name", SIGNATURES)
def test_signature(name):
    positional, defaults = SIGNATURES[name]
    parameters = inspect.signature(getattr(fsl_core, name)).parameters
    assert [p.name for p in parameters.values() if p.kind == p.POSITIONAL_OR_KEYWORD][: len(positional)] == positional
    assert {key: parameters[key].default for key in defaults} == defaults


def test_the_keywords_of_open_data(tmp_path):
    parts = write_parts(tmp_path / "parts", masks=True, ok=3, dent=3)

    def images(**keywords):
        return open_data(parts, **keywords).summary()["images"]

    assert [images(where=where) for where in ("label=ok", ["label=ok"], {"label": "ok"})] == [3, 3, 3]
    assert (images(exclude="00*"), images(exclude=["00*", "01*"])) == (4, 2)
    assert (images(), images(no_guess="masks"), images(no_guess=["masks"]), images(masks="*0_mask.png")) == (6, 9, 9, 8)
    for from_name in (r"tray=(00)", [r"tray=(00)"], {"tray": "(00)"}):
        assert open_data(parts, from_name=from_name).summary()["labels"]["tray"] == {"00": 2}
    assert open_data(write_boxes(tmp_path / "boxes"), regions=True).summary()["images"] == 6
    deep = write_deep(tmp_path / "deep")
    bright, dark = (embed(open_data(deep, intensity=(0, most), bands=(1,)), "pixels") for most in (4095, 65535))
    assert bright.vectors.mean() > dark.vectors.mean()


def test_vectors_in_memory():
    vectors, _ = clouds([2, 2])
    for data in (vectors, torch.from_numpy(vectors), list(vectors)):
        embeddings = embed(open_data(data, labels=["a", None, "b", np.nan]))
        np.testing.assert_array_equal(embeddings.vectors, vectors)
        assert list(embeddings.dataset.ids) == list("0123")
        assert list(embeddings.dataset.labels["label"]) == ["a", "", "b", ""]
    held = open_data(vectors, labels={"kind": list("aabb"), "side": list("lrlr")}, where="side=l")
    assert held.summary()["labels"]["kind"] == {"a": 1, "b": 1} and held.summary()["account"]
    held, before = open_data(vectors), vectors.copy()
    vectors[:] = 0
    np.testing.assert_array_equal(embed(held).vectors, before)


def test_images_in_memory(parts):
    from torchvision import datasets, transforms

    files = sorted(parts.glob("*/*.png"))
    labels, images = [file.parent.name for file in files], [Image.open(file).convert("RGB") for file in files]
    array = np.stack(images)
    given = {
        "array": open_data(array, labels=labels),
        "tensor": open_data(torch.from_numpy(array).permute(0, 3, 1, 2) / 255, labels=labels),
        "images": open_data(images, labels=labels),
        "bytes": open_data([file.read_bytes() for file in files], labels=labels),
        "paths": open_data(files),
        "frame": open_data(pd.DataFrame({"file": map(str, files), "kind": labels}), labels="kind"),
        "torchvision": open_data(datasets.ImageFolder(parts, transforms.RandomRotation(90))),
    }
    expected = embed(open_data(parts), "pixels").vectors
    for name, dataset in given.items():
        embeddings = embed(dataset, "pixels")
        np.testing.assert_allclose(embeddings.vectors, expected, atol=1e-6, err_msg=name)
        assert list(embeddings.dataset.labels["label"]) == labels, name
    with pytest.raises(UserError):
        open_data(array / 64 - 2)


def test_a_hugging_face_data_set():
    datasets = pytest.importorskip("datasets")
    table = datasets.Dataset.from_dict({"embedding": clouds([2, 2])[0].tolist(), "label": [0, 0, 1, 1]})
    table = table.cast_column("label", datasets.ClassLabel(names=["cat", "dog"]))
    labels = open_data(datasets.DatasetDict(train=table, test=table)).summary()["labels"]
    assert labels == {"label": {"cat": 4, "dog": 4}, "split": {"test": 4, "train": 4}}


def test_a_data_frames_columns_are_matched_by_name():
    table = frame([4, 4])
    assess(open_data(table)).model.save("model.safetensors")
    model = load_model("model.safetensors")
    pd.testing.assert_frame_equal(model.predict(table.iloc[:, ::-1]), model.predict(table))


def test_your_own_encoder(parts):
    module, transform = own_module()
    own = embed(open_data(parts), module, transform=transform, device="cpu")
    images = torch.stack([transform(Image.open(parts / id_)) for id_ in own.dataset.ids])
    np.testing.assert_allclose(own.vectors, module(images).detach(), atol=1e-5)
    assert embed(open_data(parts), module[:1]).vectors.shape == (6, 4)
    assert len(compare(own, methods="protonet").results) == 1


def test_an_assessment_is_the_commands_json(fewshot):
    data = write_vectors("data.npz", [10, 8, 8], shots=2, gap=0.4)
    settings = {"label": "label", "group": "object", "good": "a", "miss_rate": 0.2, "target": 0.9, "seed": 2}
    answer = assess(open_data(data), **settings, device="cpu")
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in settings.items()]
    body = fewshot("assess", data, *flags, "--device", "cpu")
    assert json.loads(json.dumps(answer.to_dict())).items() <= body.items()
    for name in ("accuracy", "held_out_accuracy", "chance", "encoder", "method"):
        assert getattr(answer, name) == body[name], name
    assert [name for name in body if not hasattr(answer, name)] == []
    assert (list(answer.ci95), answer.leak.found) == (body["ci95"], body["leak"]["found"])
    assert answer.forecast.verdict == body["forecast"]["verdict"]
    assert answer.pass_fail.miss_rate.value == body["pass_fail"]["miss_rate"]["value"]
    assert answer.classes["a"].recall == body["classes"]["a"]["recall"]
    check_views(answer, 3, ["class", "images", "objects", "recall"], ["forecast", "roc"])

    answer.model.save("model.safetensors")
    new = clouds([2, 2, 2], dim=32, seed=1, gap=0.4)[0]
    pd.testing.assert_frame_equal(load_model("model.safetensors").predict(new), answer.model.predict(new), atol=1e-5)


def test_embeddings_stand_for_data_and_an_encoder(photos):
    dataset = open_data(photos)
    embeddings = embed(dataset, "pixels")
    assert assess(embeddings).accuracy == assess(dataset, encoders="pixels").accuracy
    settings = {"methods": "protonet", "episodes": 5}
    (result,) = compare(dataset, encoders="pixels", **settings).results
    assert compare(embeddings, **settings).results[0].accuracy == result.accuracy


@pytest.mark.parametrize(("dirichlet", "concentration"), [(True, 2), (0.5, 0.5)])
def test_dirichlet(dirichlet, concentration):
    comparison = compare(open_data(PARTS), methods="protonet", queries=4, episodes=5, dirichlet=dirichlet)
    assert comparison.to_dict()["settings"]["dirichlet"] == concentration


def test_the_views_of_a_comparison():
    comparison = compare(open_data(PARTS), methods="protonet,ridge", shots=[1, 3], episodes=5)
    check_views(comparison, 4, ["method", "encoder", "shots", "accuracy"], ["differences", "shots", "confusion"])
    assert list(comparison.to_frame()["accuracy"]) == [result.accuracy for result in comparison.results]


def test_the_views_of_a_diagnosis():
    diagnosis = diagnose(embed(open_data(BIASED)), label="state", against="camera")
    check_views(diagnosis, 8, ["diagnostic", "verdict", "reason"], ["bias"])


def test_charts():
    embeddings = embed(open_data(BIASED))
    chart = plot_map(embeddings, "state", kind="pca")
    assert sorted(chart.to_frame()["id"]) == sorted(embeddings.dataset.ids)
    assert chart.matplotlib().axes and chart.plotly().data
    for ending, mark in {"pdf": b"%PDF", "png": b"\x89PNG", "svg": b"<svg", "html": b"<html"}.items():
        chart.save(f"map.{ending}")
        assert mark in Path(f"map.{ending}").read_bytes()[:1000]
    chart.save("map.csv")
    assert {"id", "x", "y"} <= read_csv("map.csv")[0].keys()
    assert len(plot_map(embeddings, ["state", "camera"], kind="pca").matplotlib().axes) >= 2
    assert len(plot_energy(embeddings, "state").to_frame())
    assert len(plot_subspaces(embeddings, "state", against="camera", dim=1).to_frame())


def test_a_trained_encoder_serves_as_a_name(tmp_path):
    dataset = open_data(write_photos(tmp_path / "eight", classes="abcdefgh", each=6))
    settings = {"settings": BRIEF | {"size": 16}, "out": "own.safetensors", "device": "cpu"}
    trained = train_encoder(dataset, **settings)
    assert Path(trained.path).samefile("own.safetensors") and 0 <= trained.validation_accuracy <= 1
    np.testing.assert_array_equal(embed(dataset, trained).vectors, embed(dataset, "own.safetensors").vectors)
    check_views(trained, 2, ["step", "loss"], ["loss"])
    with pytest.raises(UserError, match="overwrite"):
        train_encoder(dataset, **settings, seed=1)


def test_trained_networks_join_their_methods():
    dataset = open_data(PARTS)
    vfh = train_hallucinator(dataset, vector=True, settings=BRIEF | {"width": 4, "condition": 4}, device="cpu")
    membership = train_membership(dataset, settings=BRIEF | {"shots": 5}, device="cpu")
    methods = [f"vfh:checkpoint={vfh.path}", f"fsn-learned:checkpoint={membership.path}"]
    assert [result.method for result in compare(dataset, methods=methods, episodes=3).results] == methods


def test_an_option_is_a_parameter():
    vectors, labels = clouds([6, 6])
    model = FewShotClassifier("fsn").set_params(method__dim=1).fit(vectors[::2], labels[::2])
    typed = FewShotClassifier("fsn:dim=1").fit(vectors[::2], labels[::2])
    np.testing.assert_array_equal(model.distances(vectors), typed.distances(vectors))
    search = GridSearchCV(FewShotClassifier("fsn"), {"method__dim": [1, 2]}, cv=2, error_score="raise")
    assert search.fit(vectors, labels).best_params_["method__dim"] in (1, 2)


@pytest.mark.filterwarnings("ignore::UserWarning")  # of the unreadable item
def test_predict_takes_whatever_open_data_takes(parts):
    model = load_model(SAVED / "blend-pixels.safetensors")
    file = parts / "dent" / "00.png"
    image = Image.open(file).convert("RGB")
    expected = model.predict(open_data(parts)).loc[0]
    for one in (file, str(file), image, np.asarray(image), [image], [file]):
        table = model.predict(one)
        assert list(table["prediction"]) == [expected["prediction"]]
        assert table["p_dent"][0] == pytest.approx(expected["p_dent"], abs=1e-5)
    assert len(model.predict([np.asarray(image)[..., 0] / 255])) == 1
    with pytest.raises(UserError):
        model.predict([file.read_bytes(), b"not an image"])


PROGRAM = """
import json, sys
from fsl_core import FewShotClassifier, Needs, Queries, Support, UserError, compare, open_data, train_encoder

seen = {}

class Looking(Centres):
    def distances(self, queries):
        seen["queries"] = [list(getattr(queries, name).shape) for name in ("vectors", "mask", "feature_maps")]
        assert isinstance(queries, Queries)
        return super().distances(queries)

class Maps(Method):
    needs = Needs.FEATURE_MAPS
    transductive = True
    rounds: int = option(1, int, "How often.", least=1)
    style: str = option("plain", str, "In what way.", choices=("plain", "fancy"))

    def fit(self, support):
        seen["support"] = [list(getattr(support, name).shape) for name in ("vectors", "mask", "feature_maps")]
        seen["options"] = [self.rounds, self.style]
        assert isinstance(support, Support)
        return Looking(support, support.vectors.mean(2), 2.0)

class Unsure(Minkowski):
    def logits(self, distances):
        return 0 * distances

def refused(work):
    try:
        work()
    except UserError:
        return True
    return False

register_method("maps", Maps)
register_method("unsure", Unsure)
photos = open_data("eight")
methods = ["protonet", "minkowski:p=2", "unsure", "maps:rounds=3:style=fancy"]
comparison = compare(photos, encoders=sys.argv[1], methods=methods, ways=3, shots=2, queries=4, episodes=1)
support = [[1, 1], [1, 3], [4, 4]], list("aab")
brief = {"steps": 2, "validations": 1, "validation_episodes": 5, "size": 16, "shots": 2, "queries": 2}
answer = seen | {
    "results": comparison.to_dict()["results"],
    "distances": FewShotClassifier("minkowski").fit(*support).distances([[4, 1]]).tolist(),
    "trained": train_encoder(photos, method="minkowski", settings=brief, device="cpu").validation_accuracy,
    "refused": [
        refused(lambda: FewShotClassifier("minkowski:p=11").fit(*support)),
        refused(lambda: compare(photos, encoders=sys.argv[1], methods="maps:style=odd")),
        refused(lambda: FewShotClassifier("maps").fit(*support)),
    ],
}
print(json.dumps(answer))
"""


@pytest.mark.long
def test_a_full_method(tmp_path):
    """In a process of its own, since a registered method stays registered."""
    write_photos(tmp_path / "eight", classes="abcdefgh", each=6)
    answer = python("-c", FULL_METHOD + PROGRAM, ENCODER)
    protonet, minkowski, unsure, maps = answer["results"]
    assert minkowski["accuracy"] == maps["accuracy"] == protonet["accuracy"]
    assert unsure["loss"] == pytest.approx(np.log(3))
    assert (minkowski["transductive"], maps["transductive"]) == (False, True)
    assert answer["options"] == [3, "fancy"]
    assert answer["support"] == [[1, 3, 2, 64], [1, 3, 2], [1, 3, 2, 64, 2, 2]]
    assert answer["queries"] == [[1, 12, 64], [1, 12], [1, 12, 64, 2, 2]]
    assert answer["distances"] == [pytest.approx([4, 3])]
    assert 0 <= answer["trained"] <= 1
    assert answer["refused"] == [True, True, True]
