import subprocess

import numpy as np
import pandas as pd
import pytest

from fsl_core import FewShotClassifier, UserError, embed, evaluate, load_model, open_data
from fsl_core.classifier.calibration import calibration_error
from fsl_core.classifier.fitting import fit_model
from fsl_core.classifier.suggest import suggest
from fsl_core.specs.request import GuessSpec
from fsl_core.studies.compare.single import run_episode
from fsl_core.validation.episodes.building import random_episode
from fsl_core.validation.plan import TrialPlan
from fsl_core.workspace.suggestions import guesses_in, quick_predictions
from tests.helpers import FEWSHOT, blob_data, blobs, vector_data


@pytest.mark.parametrize("method", ["protonet", "fsn", "ridge", "logistic", "auto"])
def test_probabilities_are_calibrated_and_free_of_scale(method):
    confidence, right = [], []
    for seed in range(12):
        vectors, labels = blobs(each=110, gap=0.4, seed=seed)
        support = np.arange(330) % 11 == 0
        model = FewShotClassifier(method).fit(vectors[support], labels[support])
        shares = model.predict_proba(vectors[~support])
        confidence.append(shares.max(1))
        right.append(shares.argmax(1) == labels[~support])
    assert calibration_error(np.concatenate(confidence), np.concatenate(right)) < 0.07
    scaled = (
        FewShotClassifier(method).fit(1e4 * vectors[support], labels[support]).predict_proba(1e4 * vectors[~support])
    )
    np.testing.assert_allclose(scaled, shares, atol=1e-3)


def test_calibration_error_by_hand():
    assert calibration_error(np.array([0.95, 0.95, 0.55, 0.55]), np.array([1, 0, 1, 1])) == pytest.approx(0.45)


def test_tfh_is_refused_with_the_reason():
    with pytest.raises(UserError, match="needs feature maps"):
        FewShotClassifier("tfh").fit(*blobs())


@pytest.mark.parametrize(
    "method",
    ["auto", "fsn:dim=2", "tfh:checkpoint={tfh}", "vfh:checkpoint={vfh}", "fsn-learned:checkpoint={membership}"],
)
def test_a_saved_model_gives_the_episodes_predictions(trained, tmp_path, method):
    embeddings, method = embed(open_data(trained["data"]), trained["encoder"]), method.format(**trained)
    episode = random_episode(TrialPlan.of_labels(embeddings.dataset, "label"), 3, 4, 1, 0)
    episode = episode.adding("query", {id_: "" for id_ in embeddings.dataset.ids if id_ not in episode.support})
    fit_model(embeddings, episode.support, method, "label")[0].save(tmp_path / "model")
    table = load_model(tmp_path / "model").predict(embeddings.dataset).set_index("id")
    expected = run_episode(embeddings, episode, [method]).answers[method].predictions
    assert list(table.loc[list(episode.queries), "prediction"]) == [episode.classes[way] for way in expected]
    assert list(table.loc[list(episode.support), "nearest_support"]) == list(episode.support)
    with pytest.raises(UserError, match="not the encoder that this model was fitted with"):
        load_model(tmp_path / "model").predict(embeddings.dataset, encoder="pixels")


@pytest.mark.long
def test_fit_then_predict_in_a_new_process(photos, tmp_path, fewshot):
    fewshot(
        "fit",
        photos,
        "--encoder",
        "pixels",
        "--where",
        "label=cat",
        "--where",
        "label=dog",
        "--out",
        tmp_path / "model",
    )
    subprocess.run(
        [*FEWSHOT, "predict", tmp_path / "model", photos, "--unknown", "--out", tmp_path / "p.csv"], check=True
    )
    table = pd.read_csv(tmp_path / "p.csv")
    assert list(table["prediction"]) == ["cat"] * 12 + ["dog"] * 12 + ["unknown"] * 12
    np.testing.assert_allclose(
        table["confidence"][:24], load_model(tmp_path / "model").predict(open_data(photos))["confidence"][:24]
    )


def test_a_model_is_scored_outside_its_support():
    embeddings = embed(blob_data(gap=2))
    model = fit_model(embeddings, dict(list(embeddings.dataset.classes_of("label").items())[::4]), "auto", "label")[0]
    score = evaluate(model, embeddings.dataset)
    assert (score.images, score.accuracy) == (90, 1)


def test_suggestions_are_varied_and_then_doubtful():
    vectors, labels = blobs(classes=10, each=20, gap=4)
    assert sorted(labels[suggest(embed(vector_data(np.float32(vectors))), None, 10)]) == list(range(10))
    line, codes = np.float32(np.c_[np.linspace(-1, 1, 201), np.ones(201)]), np.full(201, -1)
    codes[[0, 1, 199, 200]] = 0, 0, 1, 1
    embeddings = embed(vector_data(line, label=[["a", "b", ""][code] for code in codes]))
    assert np.abs(line[suggest(embeddings, "label", 4), 0]).max() < 0.15
    guessed = guesses_in(quick_predictions(embeddings.dataset, GuessSpec("label"), embeddings.settings))
    assert (next(iter(guessed)), guessed["v5"][0], len(guessed)) == ("v100", "a", 197)


def test_further_shots_of_the_support_are_not_scored(fewshot, tmp_path):
    generator = np.random.default_rng(0)
    objects = np.r_[np.arange(30).repeat(3), np.arange(30, 50)]
    vectors = generator.normal(size=(50, 64))[objects] + generator.normal(0, 0.05, (110, 64))
    split = ["train", "train", "test"] * 30 + ["test"] * 20
    np.savez(tmp_path / "data.npz", embeddings=vectors, label=np.array(["a", "b"])[objects % 2], split=split)
    fewshot("fit", tmp_path / "data.npz", "--label", "label", "--out", tmp_path / "model")
    for where in ([], ["--where", "split=test"]):
        score = fewshot("predict", tmp_path / "model", tmp_path / "data.npz", *where, "--out", tmp_path / "p.csv")[
            "score"
        ]
        assert (score["images"], score["may_be_repeats"]) == (20, False) and score["accuracy"] < 0.8
