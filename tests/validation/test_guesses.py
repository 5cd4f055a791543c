"""A model's guesses are known as such, and are in no figure."""

import numpy as np
import pandas as pd
import pytest

from fsl_core import UserError, assess, compare, diagnose, evaluate, open_data
from fsl_core.base.progress import silent
from fsl_core.classifier.fitting import fit_model
from fsl_core.data.opening import open_dataset
from fsl_core.encoders.embeddings.embed import embed_dataset
from fsl_core.figures.text import to_csv
from fsl_core.reports.kinds.compare import CompareKind
from fsl_core.specs.episode import Episode
from fsl_core.specs.request import ComparisonSpec, GuessSpec
from fsl_core.studies.compare.single import run_episode
from fsl_core.studies.guess.guesses import guess
from fsl_core.workspace.labels import LabelEdits, label_table
from fsl_core.workspace.suggestions import guesses_in, quick_predictions
from tests.helpers import settings, write_images


@pytest.fixture
def noise(tmp_path):
    """Vectors without signal: 40 labelled in their file, and 160 with the accepted guesses of a model of those."""
    vectors = np.random.default_rng(0).normal(size=(200, 16))
    np.savez(tmp_path / "noise.npz", embeddings=vectors, label=["a", "b"] * 20 + [""] * 160)
    read = open_data(tmp_path / "noise.npz")
    edits = LabelEdits(read, "key", "tab", settings())
    guessed = guesses_in(quick_predictions(read, GuessSpec("label"), settings("cpu")))
    edits.accept("label", {id_: one.name for id_, one in guessed.items()})
    return read, edits


def test_accepted_guesses_change_no_figure(noise):
    read, edits = noise
    accepted = open_dataset(read.edited(edits.now().labels).spec, settings())  # as a worker opens it
    assert accepted.guessed("label").sum() == 160
    before, after = assess(read).to_dict(), assess(accepted).to_dict()
    assert (after["accuracy"], after["labelled"]) == (before["accuracy"], 40)
    assert "160 are guesses" in after["notes"][0]
    before, after = (compare(data, methods="protonet", episodes=50).results[0] for data in (read, accepted))
    assert after.accuracy == before.accuracy
    assert diagnose(accepted).to_dict()["diagnostics"] == diagnose(read).to_dict()["diagnostics"]


def test_new_guesses_learn_from_every_correction_and_revise_only_guesses(noise):
    read, edits = noise
    ids = read.ids.tolist()
    edits.assign("label", dict.fromkeys(ids[40:50], "a"))
    edits.accept("label", dict.fromkeys([*ids[:50], *ids[-8:]], "c"))
    data = edits.labelled_data()
    assert data.counts("label")["c"] == 8
    guesses = guess(data, GuessSpec("label"), settings("cpu"), silent)
    support = guesses.model.support_classes
    assert {id_ for id_, name in support.items() if name != "c"} == set(ids[:50]) and len(support) == 55
    assert guesses.table["id"].tolist() == ids[50:]
    edits.undo()
    assert "c" not in edits.labelled_data().counts("label")


def test_guesses_teach_a_fit_but_score_nothing(noise):
    _, edits = noise
    embeddings = embed_dataset(edits.labelled_data(), None, settings("cpu"))
    classes = embeddings.dataset.classes_of("label")
    model = fit_model(embeddings, classes, "ridge", "label")[0]
    assert (len(model.info.support), model.info.calibration.accuracy) == (200, None)
    assert "160 are a model's guesses" in model.describe()
    few = dict(list(classes.items())[:10])
    model = fit_model(embeddings, few, "ridge", "label")[0]
    assert evaluate(model, embeddings.dataset).images == 30
    episode = Episode(("a", "b"), few, {id_: name for id_, name in classes.items() if id_ not in few})
    assert run_episode(embeddings, episode, ["protonet"]).answers["protonet"].scored == 30


def test_confirming_is_undoable_is_a_new_request_and_survives_an_export(noise, tmp_path):
    read, edits = noise

    def key():
        return CompareKind(read.edited(edits.now().labels), ComparisonSpec(), settings()).request().key

    unconfirmed, classes = key(), edits.labelled_data().classes_of("label")
    edits.confirm("label", {"40": classes["40"], "41": "not what it is now", "0": "a"})
    assert key() != unconfirmed
    table = label_table(edits.labelled_data())
    assert table["label_source"].value_counts().to_dict() == {"model": 159, "file": 40, "person": 1}
    (tmp_path / "labels.csv").write_bytes(to_csv(table))
    reopened = open_data(tmp_path / "noise.npz", table=tmp_path / "labels.csv")
    assert reopened.column(None) == "label" and reopened.guessed("label").sum() == 159
    again = LabelEdits(reopened, "another key", "tab", settings())
    again.assign("label", {"50": "a"})
    assert again.labelled_data().guessed("label").sum() == 158
    edits.undo()
    assert key() == unconfirmed


def mended(table):
    return table.assign(prediction=["dog", "cat", *table["prediction"][2:]])


EDITS = {
    "untouched": (lambda table: table, "prediction", 0),
    "mended": (mended, "prediction", 2),
    "renamed column": (lambda table: mended(table).rename(columns={"prediction": "label"}), "label", 2),
    "copied column": (lambda table: table.assign(label=mended(table)["prediction"]), "label", 2),
    "added note": (lambda table: mended(table).assign(note="seen"), "prediction", 2),
    "renamed class": (lambda table: table.replace({"prediction": {"cat": "Katze"}}), "prediction", 0),
    "no probabilities": (lambda table: mended(table)[["id", "prediction"]], "prediction", 0),
}


@pytest.mark.parametrize("separator", [",", ";"])
@pytest.mark.parametrize(("edit", "task", "by_people"), EDITS.values(), ids=EDITS)
def test_what_no_person_changed_in_a_predictions_file_is_a_guess(tmp_path, edit, task, by_people, separator):
    ids = [f"{number}.png" for number in range(12)]
    write_images(tmp_path / "data", ids)
    table = pd.DataFrame({"id": ids, "prediction": ["cat", "dog"] * 6, "confidence": 0.8, "nearest_support": "x.png"})
    table = table.assign(p_cat=[0.8, 0.2] * 6, p_dog=[0.2, 0.8] * 6)
    edit(table).to_csv(path := tmp_path / "data" / "metadata.csv", index=False, sep=separator)
    for dataset in (open_data(tmp_path / "data"), open_data(tmp_path / "data", table=path)):
        assert dataset.column(None) == task
        assert dataset.guessed(task).tolist().count(False) == by_people
    with pytest.raises(UserError, match="too few to test on"):
        assess(dataset, encoders="pixels")
    assert not open_data(path, no_guess="sources").guessed(task).any()


def test_a_correction_to_a_class_called_unknown_is_a_persons(tmp_path):
    ids = [f"{number}.png" for number in range(5)]
    write_images(tmp_path / "data", ids)
    answers = ["cat", "cat", "unknown", "unknown (no class)", "unknown"]
    table = pd.DataFrame({"id": ids, "prediction": answers, "confidence": 0.8, "nearest_support": "x.png"})
    table = table.assign(unknown=[False, False, False, True, True], p_cat=0.8, p_unknown=0.2)
    table.to_csv(path := tmp_path / "mended.csv", index=False)
    dataset = open_data(tmp_path / "data", table=path)
    assert dataset.labels["prediction"].tolist() == ["cat", "cat", "unknown", "", ""]
    assert dataset.guessed("prediction").tolist() == [True, True, False, False, False]


def test_labels_beside_predictions_from_elsewhere_stay_labels(photos, tmp_path):
    dataset = open_data(photos)
    table = pd.DataFrame({"id": dataset.ids, "prediction": dataset.labels["label"], "confidence": 0.9})
    table.assign(nearest_support="x.png").to_csv(tmp_path / "ours.csv", index=False)
    table.assign(truth=table["prediction"]).to_csv(tmp_path / "theirs.csv", index=False)
    assert not open_data(photos, table=tmp_path / "ours.csv").guessed("label").any()
    assert not open_data(photos, table=tmp_path / "theirs.csv").guessed("truth").any()
