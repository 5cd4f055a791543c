"""Sorting by names alone, and the standard classifier outside `assess`."""

import numpy as np
import pandas as pd
import pytest

from fsl_core import UserError, assess, evaluate, load_model, open_data, refit
from fsl_core.encoders import names
from fsl_core.specs.request import GuessSpec
from fsl_core.workspace.suggestions import quick_predictions
from tests.colours import stand_in, write_colours
from tests.helpers import settings

pytestmark = pytest.mark.usefixtures("tiny_encoders")


@pytest.fixture
def flat(tmp_path):
    folder = tmp_path / "flat"
    folder.mkdir()
    truth = {}
    for number, path in enumerate(sorted(write_colours(tmp_path / "colours", each=8, blur=0.03).rglob("*.png"))):
        truth[path.rename(folder / f"{number * 7 % 24}.png").name] = path.parent.name
    return folder, truth


def test_names_alone_sort_a_folder_and_claim_no_accuracy(flat, tmp_path, fewshot, monkeypatch):
    (folder, truth), table, model = flat, tmp_path / "guesses.csv", tmp_path / "model.safetensors"
    (folder / "broken.png").write_bytes(b"no image")
    outputs = ["--guesses", table, "--out", model, "--sort-into", tmp_path / "sorted"]
    answer = fewshot("assess", folder, "--classes", "red, green,blue", *outputs)
    assert {guess["id"]: guess["prediction"] for guess in answer["guesses"]} == truth
    assert (answer["accuracy"], answer["ci95"], answer["skipped"][0]["id"]) == (None, None, "broken.png")
    assert sorted(truth[id_] for id_ in answer["to_label"]) == sorted(["red", "green", "blue"] * 5)
    copies = {path.name: path.parent.name for path in (tmp_path / "sorted").rglob("*.png")}
    assert copies == truth | {"broken.png": "unreadable"}
    assert assess(open_data(folder), classes=["red", "green", "blue"]).to_dict()["guesses"] == answer["guesses"]

    assert set(pd.read_csv(table)["decision"]) == {"review", "unreadable"}
    assert "guesses of a model" in fewshot("assess", folder, "--table", table, "--label", "prediction", fails=2)

    mute = stand_in("siglip2")
    object.__setattr__(mute, "text_side", None)
    monkeypatch.setattr(names, "_named", lambda name: mute)
    saved = load_model(model)
    predicted = saved.predict(folder).set_index("id")
    assert predicted["prediction"].drop("broken.png").to_dict() == truth and not predicted["unlike"].any()
    assert "no accuracy figure" in saved.describe() and "%" not in saved.describe()


def test_descriptions_stand_in_for_names_that_say_nothing(flat, tmp_path, fewshot):
    (folder, truth), codes = flat, {"red": "c1", "green": "c2", "blue": "blue"}
    (words := tmp_path / "words.csv").write_text("C1,a red thing\nc2,a green thing\n")
    answer = fewshot("assess", folder, "--classes", "c1,c2,blue", "--descriptions", words)
    assert {guess["id"]: guess["prediction"] for guess in answer["guesses"]} == {
        id_: codes[name] for id_, name in truth.items()
    }
    assert "no class 'c2'" in fewshot("assess", folder, "--classes", "c1,blue", "--descriptions", words, fails=2)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--classes", "red"], "at least two classes"),
        (["--classes", "red,red"], "at least two classes"),
        (["--classes", "red,Red"], "read alike"),
        (["--classes", "red,c3"], "say nothing about their images: c3"),
        (["--classes", "red,blue", "--good", "red"], "takes no good"),
        (["--classes", "red,blue", "--encoder", "pixels"], "cannot read words"),
        (["--guesses", "g.csv"], "belong to --classes"),
        ([], "(--classes)"),
    ],
)
def test_a_mistake_is_named(flat, fewshot, flags, said):
    assert said in fewshot("assess", flat[0], *flags, fails=2)


@pytest.mark.parametrize("first", ["red", "good"])
def test_fit_and_the_label_page_use_the_classifier_of_assess(tmp_path, fewshot, first):
    folder = write_colours(tmp_path / "colours", {first: "red", "green": "green", "blue": "blue"}, each=10, blur=0.2)
    labelled = [path for path in sorted(folder.rglob("*.png")) if path.stem[-1] < "4"]
    rows = [f"{path.parent.name}/{path.name},{path.parent.name}" for path in labelled]
    (folder / "metadata.csv").write_text("\n".join(["file_name,kind", *rows]))
    data = open_data(folder)
    assert fewshot("fit", folder, "--label", "kind", "--out", tmp_path / "model")["method"] == "blend"
    fitted, assessed = load_model(tmp_path / "model"), assess(data, label="kind").model
    assert (fitted.info.encoders, fitted.info.options) == (assessed.info.encoders, assessed.info.options)
    assert fitted.info.options["good"] == (first if first == "good" else None)
    assert fitted.tensors.keys() == assessed.tensors.keys()
    for name, tensor in assessed.tensors.items():
        np.testing.assert_allclose(fitted.tensors[name], tensor, rtol=1e-3, atol=1e-5, err_msg=name)
    guessed = quick_predictions(data, GuessSpec("kind"), settings())
    if first == "good":  # patches are for a worker
        assert guessed is None
    else:
        columns = ["prediction", "confidence"]
        expected = fitted.predict(data).set_index("id").loc[guessed["id"], columns]
        pd.testing.assert_frame_equal(guessed.set_index("id")[columns], expected, atol=1e-4)


def test_fit_with_an_encoder_or_a_method_is_as_it_was(photos, tmp_path, fewshot):
    for flags, method, encoder in (
        (["--encoder", "pixels"], "auto", "pixels"),
        (["--method", "ridge"], "ridge", "resnet18"),
    ):
        fewshot("fit", photos, *flags, "--out", tmp_path / "model")
        info = load_model(tmp_path / "model").info
        assert (info.method, [one.name for one in info.encoders]) == (method, [encoder])


def test_a_classifier_of_names_learns_from_a_review_and_never_from_its_own_guesses(flat):
    (folder, truth), words = flat, {"red": "as a ripe tomato"}
    data = open_data(folder)
    model = assess(data, classes=["red", "green", "blue"], descriptions=words).model
    assert evaluate(model, data.relabel({"label": truth})).images == len(truth)
    with pytest.raises(UserError, match="a label for each class: blue, green"):
        refit(model, data.relabel({"label": {id_: name for id_, name in truth.items() if name == "red"}}))
    swapped = {id_: {"red": "blue", "blue": "red"}.get(name, name) for id_, name in list(truth.items())[::2]}
    again = refit(model, data.relabel({"label": swapped}))
    assert again.support_classes == swapped and again.method.descriptions["red"] == words["red"]
    assert swapped.items() <= dict(again.predict(data)[["id", "prediction"]].to_numpy()).items()


def test_a_refit_keeps_the_effort_and_the_descriptions(flat):
    (folder, truth), words = flat, {"red": "as a ripe tomato"}
    labels = list(truth.items())
    first, second = (open_data(folder).relabel({"label": dict(part)}) for part in (labels[::2], labels[1::2]))
    model = assess(first, effort="best", encoders=["siglip2"], descriptions=words, good="green").model
    method = refit(model, second).method
    assert (method.effort, method.descriptions, method.good) == ("best", words, "green")
