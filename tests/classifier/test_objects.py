"""An object counts once, a held-out image teaches nothing, and a large class earns no confidence by its size."""

import numpy as np
import pytest
import torch

from fsl_core import FewShotClassifier, assess, embed
from fsl_core.classifier.fitting import fit_classifier
from fsl_core.methods.auto import Auto
from fsl_core.methods.blend import Blend
from fsl_core.methods.episodes import Pool
from fsl_core.validation.plan import TrialPlan
from tests.helpers import vector_data

CODES = np.arange(3).repeat(6)
VECTORS, QUERIES = (np.random.default_rng(0).normal(size=(2, 18, 16)) + np.eye(16)[CODES]).astype(np.float32)


def fitted(method, rows, folds):
    """The classifier of these rows of VECTORS, each of which is an object."""
    embeddings = embed(vector_data(VECTORS[rows], label=CODES[rows].astype(str)))
    return fit_classifier(method, embeddings, TrialPlan.of_labels(embeddings.dataset, "label", rows), folds)


def outputs(fit, vectors):
    return fit.predictor.outputs(Pool(torch.from_numpy(vectors).to(fit.learner.as_support.vectors)))


@pytest.mark.parametrize("method", [Auto(), Blend()], ids=["auto", "blend"])
def test_copies_of_an_object_change_neither_the_classifier_nor_its_calibration(method):
    shots = np.arange(18).repeat([30, 1, 1, 2, 1, 1, 1, 1, 1, 1, 1, 5, 1, 1, 1, 1, 1, 1])
    once, often = (fitted(method, rows, [rows % 3 == fold for fold in range(3)]) for rows in (np.arange(18), shots))
    torch.testing.assert_close(outputs(often, QUERIES).logits, outputs(once, QUERIES).logits, atol=1e-3, rtol=1e-3)
    assert often.predictor.calibration.accuracy == pytest.approx(once.predictor.calibration.accuracy)


def test_a_fold_scores_as_a_classifier_that_never_saw_its_images():
    out = np.arange(18) % 3 == 0
    held_out = fitted(Blend(), np.arange(18), [out, ~out]).held_out
    unseen = outputs(fitted(Blend(), np.flatnonzero(~out), []), VECTORS[out])
    np.testing.assert_allclose(held_out.scores[held_out.folds == 0], -unseen.distances.log().cpu(), atol=1e-5)


@pytest.mark.long
def test_one_long_burst_in_each_class_of_noise_is_no_skill():
    shots, answers = np.arange(24).repeat([30, 1, 1, 1, 1, 2, 2, 5] * 3), []
    for seed in range(8):
        generator = np.random.default_rng(seed)
        vectors = generator.normal(size=(24, 64))[shots] + generator.normal(0, 0.3, (len(shots), 64))
        data = vector_data(vectors, label=(shots // 8).astype(str), thing=shots)
        answers.append(assess(data, label="label", group="thing"))
    assert np.mean([answer.accuracy for answer in answers]) == pytest.approx(1 / 3, abs=0.07)
    assert all(answer.sentences[0].text.startswith("It is not shown to beat") for answer in answers)


def test_a_confusion_counts_objects():
    shots = np.arange(18).repeat([40] + [1] * 17)
    vectors = VECTORS + 20 * np.eye(16)[np.r_[1, CODES[1:]]]  # the burst looks like the second class
    answer = assess(
        vector_data(vectors[shots], label=CODES[shots].astype(str), thing=shots), label="label", group="thing"
    )
    assert next(pair.share for pair in answer.confusions if pair.actual == "0") == pytest.approx(1 / 6)


@pytest.mark.parametrize("method", ["auto", "blend", "protonet"])
@pytest.mark.parametrize("rare", [5, 1])
def test_unequal_classes_of_noise_give_little_confidence(method, rare):
    vectors = np.random.default_rng(0).normal(size=(400 + rare, 64))
    model = FewShotClassifier(method).fit(vectors[200:], [0] * 200 + [1] * rare)
    assert model.predict_proba(vectors[:200]).max(1).mean() < 0.62


def test_unequal_classes_that_differ_give_confidence():
    codes = np.repeat([0, 1], [200, 5])
    support, queries = np.random.default_rng(0).normal(size=(2, 205, 16)) + 3 * codes[:, None]
    assert FewShotClassifier().fit(support, codes).predict_proba(queries)[np.arange(205), codes].mean() > 0.9
