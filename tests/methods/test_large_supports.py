"""What the kernel ensemble does differently on many images or many classes."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from sklearn.kernel_ridge import KernelRidge
from sklearn.preprocessing import KernelCenterer, normalize

from fsl_core import FewShotClassifier, embed
from fsl_core.classifier.fitting import fit_classifier
from fsl_core.methods import regressions
from fsl_core.methods.auto import Auto
from fsl_core.methods.batching import all_distances
from fsl_core.methods.binding import bind
from fsl_core.methods.episodes import Pool, Queries, Support
from fsl_core.specs.episode import padded
from fsl_core.validation.plan import TrialPlan
from tests.helpers import blob_data, blobs, vector_data


@pytest.fixture
def samples_of_60(monkeypatch):
    monkeypatch.setattr(Auto, "hyperparameters", replace(Auto.hyperparameters, most_weighed=60))


def support_of(vectors, labels):
    members = [np.flatnonzero(labels == code) for code in range(labels.max() + 1)]
    return Support.on(Pool(torch.from_numpy(vectors)), padded(members)[None])


def reference_scores(vectors, labels, support, view, penalty):
    """One of `auto`'s regressions, fitted by scikit-learn on the rows `support`."""
    features = vectors if view == 2 else normalize(np.sign(vectors) * np.abs(vectors) ** 0.7)
    squared = cdist(features, features[support], "sqeuclidean")
    kernel = features @ features[support].T if view == 0 else np.exp(-squared / (2 * squared[support].mean()))
    centred = KernelCenterer().fit(kernel[support]).transform(kernel)
    kernel = centred / centred[support].diagonal().mean() + 1e3
    sizes = np.bincount(labels[support])
    model = KernelRidge(alpha=penalty, kernel="precomputed")
    model.fit(kernel[support], np.eye(3)[labels[support]] - 1 / 3, (sizes.mean() / sizes)[labels[support]])
    return model.predict(kernel) + 1 / 3


def test_the_best_regression_on_a_sample_is_fitted_on_all_and_anew_for_each_fold(samples_of_60):
    vectors, labels = (each[20:] for each in blobs(each=200, gap=0.3))
    embeddings = embed(vector_data(vectors, label=labels))
    fit = fit_classifier(Auto(), embeddings, TrialPlan.of_labels(embeddings.dataset, "label"))
    fitted, everything = fit.predictor.fitted, np.arange(len(labels))
    on_sample = fit.predictor.method.fit(fitted.support.sample(60)).weights
    assert (fitted.weights.max(), fitted.weights.sum(), fitted.weights.argmax()) == (1, 1, on_sample.argmax())

    view, penalty = divmod(int(on_sample.argmax()), 4)
    chosen = view, Auto.hyperparameters.penalties[penalty]
    found = -fit.predictor.outputs(Pool.of(embeddings)).distances.log().cpu()
    np.testing.assert_allclose(found, reference_scores(vectors, labels, everything, *chosen), atol=1e-4)
    is_first = fit.held_out.folds == 0
    left_out = fit.held_out.rows[is_first]
    expected = reference_scores(vectors, labels, np.delete(everything, left_out), *chosen)[left_out]
    np.testing.assert_allclose(fit.held_out.scores[is_first], expected, atol=1e-4)


def test_a_sample_finds_that_the_length_carries_the_class(samples_of_60):
    labels = np.arange(400) % 2
    vectors = np.random.default_rng(0).normal(size=(400, 16)) * (1 + 2 * labels[:, None])
    assert FewShotClassifier("auto").fit(vectors[:300], labels[:300]).score(vectors[300:], labels[300:]) > 0.95


@pytest.mark.parametrize(("classes", "shots"), [(3, 10), (90, 1)])
def test_many_images_that_leave_few_objects_to_test_are_weighed_whole(monkeypatch, classes, shots):
    labels, objects = np.arange(90) * classes // 90, np.arange(90) // shots
    vectors = np.random.default_rng(0).normal(size=(90, 8))
    method = replace(bind(Auto(), embed(vector_data(vectors, label=labels))), objects=objects)
    expected = method.fit(support_of(vectors, labels)).weights
    monkeypatch.setattr(Auto, "hyperparameters", replace(Auto.hyperparameters, most_weighed=60))
    torch.testing.assert_close(method.fit(support_of(vectors, labels)).weights, expected)
    assert expected.max() < 1


@pytest.mark.parametrize(
    ("sizes", "expected"), [([200, 3, 40], [30, 3, 30]), ([50] * 9, [20] * 4), ([2] * 70, [2] * 45)]
)
def test_a_sample_cuts_large_classes_and_then_whole_ones_whatever_the_order(sizes, expected):
    labels, generator = np.arange(len(sizes)).repeat(sizes), np.random.default_rng(0)
    vectors, order = generator.normal(size=(len(labels), 4)), generator.permutation(len(labels))
    sample, shuffled = support_of(vectors, labels).sample(90), support_of(vectors[order], labels[order]).sample(90)
    assert sample.mask.sum(-1)[0].tolist() == expected
    assert len(sample.joined.rows.unique()) == sum(expected)
    assert all(len(set(labels[rows[rows >= 0]])) == 1 for rows in sample.rows[0].numpy())
    torch.testing.assert_close(sample.joined.vectors, shuffled.joined.vectors)


@pytest.mark.parametrize("shots", [1, 2])
def test_many_classes_get_the_answers_that_a_solve_for_each_gives(monkeypatch, shots):
    embeddings = embed(blob_data(classes=70, each=3))
    pool, method = Pool.of(embeddings), bind(Auto(), embeddings)
    rows = np.stack([np.arange(210).reshape(70, 3)[:, start : start + shots] for start in (0, 1)])
    rows[1, :9, 1:] = -1
    episodes = Support.on(pool, rows), Queries.on(pool, np.tile(np.arange(210), (2, 1)))
    with monkeypatch.context() as patch:
        patch.delattr(regressions, "solve_ridge")
        found = all_distances(method, *episodes)
    monkeypatch.setattr(regressions, "_MANY_CLASSES", 71)
    torch.testing.assert_close(found, all_distances(method, *episodes))
