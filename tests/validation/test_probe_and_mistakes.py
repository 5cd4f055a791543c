"""The linear probe against scikit-learn, and the labels that it and the neighbours find wrong."""

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.preprocessing import normalize

from fsl_core import assess, diagnose, open_data
from fsl_core.studies.assess import run
from fsl_core.studies.assess.sentences import sentences
from fsl_core.studies.diagnose import measurements
from fsl_core.validation import sample
from fsl_core.validation.mistakes import find_mistakes
from fsl_core.validation.plan import plan_trial
from fsl_core.validation.probe import Probe
from tests.helpers import blobs, random_encoder, vector_data
from tests.leaks.planting import objects, stored


@pytest.mark.parametrize("dim", [8, 200])
def test_held_out_scores_are_those_of_scikit_learns_balanced_ridge_fitted_again(dim):
    vectors, labels = (values[np.r_[0:30, 40:45, 80:95, 120:129]] for values in blobs(classes=4, dim=dim, gap=0.2))
    units, groups = normalize(vectors - np.median(vectors, 0)), np.arange(len(labels)) % 7
    weights = dict(enumerate(len(labels) / 4 / np.bincount(labels)))
    expected = np.empty((len(labels), 4))
    for out in (groups == group for group in range(7)):
        ridge = RidgeClassifier(alpha=0.1, class_weight=weights).fit(units[~out], labels[~out])
        expected[out] = (ridge.decision_function(units[out]) + 1) / 2  # its targets are ±1
    probe = Probe(torch.tensor(vectors), labels, robust=True)
    np.testing.assert_allclose(probe.scores(groups), expected, atol=1e-4)


@pytest.mark.parametrize("dim", [8, 200])
def test_predictions_on_folds_are_scikit_learns(dim):
    vectors, labels = blobs(classes=4, dim=dim, gap=0.25)
    first = np.isin(np.arange(len(labels)), np.r_[0:30, 40:45, 80:95, 120:128])
    centred = vectors - vectors.mean(0)
    scaled = centred / np.sqrt((centred**2).sum(1).mean())
    ridge = RidgeClassifier(alpha=0.1, class_weight="balanced")
    expected = cross_val_predict(ridge, scaled, labels, cv=PredefinedSplit(first))
    assert 0.3 < (expected == labels).mean() < 1
    predictions = Probe(torch.tensor(vectors), labels).predictions([first, ~first], np.arange(len(labels)))
    assert predictions.tolist() == expected.tolist()


def test_a_fold_is_not_tested_on_a_class_that_the_rest_lacks_nor_beside_its_own_objects():
    vectors, labels = blobs(classes=3, each=10, gap=5)
    probe, items = Probe(torch.tensor(vectors), labels), np.arange(30)
    folds, groups = [items % 2 == 0, items % 2 == 1], np.minimum(items, 20)
    assert probe.predictions(folds, groups).tolist() == [0] * 10 + [1] * 10 + [-1] * 10


def repeat_shots():
    """Distinct classes, with one wrong shot of one object, and another object whose shots are all wrong."""
    vectors, classes, owner = objects(count=40, shots=5, spread=0.3)
    vectors[:, 0] += 12 * classes
    wrong = (owner == 3) | (np.arange(len(owner)) == 50)
    return vectors, np.where(wrong, 1 - classes, classes), wrong


def test_one_wrong_shot_and_a_wholly_wrong_object_are_both_found():
    vectors, labels, wrong = repeat_shots()
    embeddings = stored(vectors, label=labels, part_id=np.arange(200) // 5)
    mistakes = find_mistakes(embeddings.dataset, embeddings, plan_trial(embeddings, "label"))
    assert {suspect.id for suspect in mistakes.suspects} == set(embeddings.dataset.ids[wrong])


@pytest.mark.parametrize(("most", "unlabelled"), [(3000, 0), (3000, 30), (150, 0), (150, 30)])
def test_an_assessment_and_a_diagnosis_name_the_same_images(most, unlabelled, monkeypatch):
    monkeypatch.setattr(sample, "MOST_LABELLED", most)
    monkeypatch.setattr(measurements, "_EPISODES", 20)
    monkeypatch.setattr(measurements, "_EPISODES_IN_GROUP", 5)
    vectors, labels, _ = repeat_shots()
    labels = np.where(np.arange(200) < 200 - unlabelled, labels.astype(str), "")
    dataset = vector_data(vectors, label=labels)
    suspects = assess(dataset).suspects
    assert suspects
    assert list(suspects) == diagnose(dataset).diagnostics["labels"].details.suspects


def test_labels_are_the_main_obstacle_only_if_the_classifier_gets_those_images_wrong_too():
    vectors, labels = blobs(classes=3, each=40, gap=3)
    labels[[0, 1, 40, 80]] = 1, 2, 0, 0
    answer = assess(vector_data(vectors, label=labels)).value
    assert (len(answer.suspects), answer.suspects_missed) == (4, 4)
    assert "suspects" in [sentence.place for sentence in answer.sentences]
    assert "suspects" not in [sentence.place for sentence in sentences(replace(answer, suspects_missed=1))]


def test_the_suspects_are_those_of_the_encoder_that_the_answer_rests_on(photos, tmp_path, monkeypatch):
    encoders, asked = ["pixels", random_encoder(tmp_path, "conv4", 32)], []
    monkeypatch.setattr(run, "find_mistakes", lambda *given: asked.append(given[1].name) or find_mistakes(*given))
    answers = [assess(open_data(photos), encoders=order) for order in (encoders, encoders[::-1])]
    assert asked == [answer.encoder for answer in answers]
