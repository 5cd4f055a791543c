import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression, Ridge

from fsl_core import FewShotClassifier, UserError
from fsl_core.methods.episodes import Pool, Queries, Support
from fsl_core.methods.registry import method_text, parse_method
from fsl_core.training.objective import episode_loss
from tests.helpers import blobs
from tests.methods import references

GEOMETRIC = [
    ("protonet", {}),
    ("nearest", {}),
    ("subspace", {}),
    ("subspace", {"dim": 4}),
    ("subspace", {"dim": 0}),
    ("simplex", {}),
    ("fsn", {}),
    ("fsn", {"dim": 1}),
    ("fsn", {"dim": 4}),
    ("fsn", {"dim": 2, "combine": "min"}),
    ("fsn", {"combine": "min"}),
]


def episode(shots, dim=24, offset=0.0, seed=0):
    generator = np.random.default_rng(seed)
    return [offset + generator.normal(size=(count, dim)) for count in shots], offset + generator.normal(size=(9, dim))


def fitted(method, classes):
    return FewShotClassifier(method, device="cpu").fit(
        np.concatenate(classes), np.arange(len(classes)).repeat([len(c) for c in classes])
    )


@pytest.mark.parametrize(("name", "options"), GEOMETRIC)
@pytest.mark.parametrize("shots", [(1, 1), (2, 2), (5, 5, 5), (10, 10), (3, 7, 5), (1, 6)])
@pytest.mark.parametrize("offset", [0, 1000])
def test_agrees_with_the_direct_formula(name, options, shots, offset):
    classes, queries = episode(shots, offset=offset)
    expected = references.distances(getattr(references, name), classes, queries, **options)
    np.testing.assert_allclose(fitted(method_text(name, options), classes).distances(queries), expected, rtol=1e-6)


@pytest.mark.parametrize(("name", "options"), GEOMETRIC)
def test_duplicates_are_merged_before_the_dimension_is_chosen(name, options):
    classes, queries = episode((6, 6))
    classes[0][[2, 5]] = classes[0][0]
    expected = references.distances(getattr(references, name), classes, queries, **options)
    np.testing.assert_allclose(fitted(method_text(name, options), classes).distances(queries), expected, rtol=1e-6)


@pytest.mark.parametrize("dim", [2, 3])
def test_degenerate_simplices_get_no_weight(dim):
    classes, queries = episode((5, 5))
    classes[0][2] = (classes[0][0] + classes[0][1]) / 2
    expected = references.distances(references.fsn, classes, queries, dim=dim)
    np.testing.assert_allclose(fitted(f"fsn:dim={dim}", classes).distances(queries), expected, rtol=1e-6)


def test_a_class_flatter_than_dim_is_its_hull():
    classes, queries = episode((5, 5))
    classes[0] = classes[0][0] + np.arange(5)[:, None] * classes[0][1]
    np.testing.assert_allclose(
        fitted("fsn", classes).distances(queries)[:, 0], references.d_sub(classes[0], queries), rtol=1e-6
    )


def test_simplex_is_the_ratio_of_volumes_times_shots():
    classes, queries = episode((4, 4))
    ratio = references.volume(np.vstack([classes[0], queries[0]])) / references.volume(classes[0])
    assert fitted("simplex", classes).distances(queries)[0, 0] == pytest.approx(4 * ratio)


@pytest.mark.parametrize(
    ("shots", "methods"),
    [((1, 1), ["protonet", "nearest", "subspace", "fsn"]), ((6, 6), ["fsn:dim=5", "subspace:dim=5"])],
)
def test_methods_that_coincide_with_simplex(shots, methods):
    classes, queries = episode(shots)
    for method in methods:
        np.testing.assert_allclose(
            fitted(method, classes).distances(queries), fitted("simplex", classes).distances(queries), rtol=1e-6
        )


@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_nineteen_edges_in_512_dimensions_neither_overflow_nor_vanish(scale):
    classes, queries = episode((21, 21), dim=512)
    found = fitted("fsn:dim=19", [np.float32(scale * c) for c in classes]).distances(np.float32(scale * queries))
    np.testing.assert_allclose(found / scale, references.distances(references.fsn, classes, queries, dim=19), rtol=1e-5)


def notes_of(method, shots, dim=32):
    vectors = torch.from_numpy(blobs(each=30, dim=dim)[0])
    rows = np.array(
        [
            [
                np.where(np.arange(max(shots)) < count, 30 * way + np.arange(max(shots)), -1)
                for way, count in enumerate(shots)
            ]
        ]
    )
    fit = parse_method(method).fit(Support.on(pool := Pool(vectors), rows))
    return fit.distances(Queries.on(pool, np.array([[80]]))), " ".join(map(str, fit.notes))


def test_results_say_what_a_reader_should_know():
    assert "sample of 256" in notes_of("fsn", (20, 20))[1]
    assert notes_of("fsn", (10, 10))[1] == ""
    assert "unequal" in notes_of("simplex", (3, 5))[1]
    assert "lowered" in notes_of("fsn:dim=8", (3, 5))[1]
    distances, notes = notes_of("simplex", (5, 5), dim=2)
    assert "holds every query" in notes
    assert distances.max() < 1e-3


def test_hulls_that_fill_the_space_are_told_apart_by_the_weights_that_reach_the_query():
    classes, queries = episode((9, 9), dim=3)
    expected = []
    for points in classes:
        centred = points - points.mean(0)
        weights = np.linalg.lstsq(centred.T, (queries - points.mean(0)).T, rcond=None)[0]
        expected.append(np.linalg.norm(weights, axis=0) * np.sqrt(1e-10 * (centred**2).sum(1).mean()))
    np.testing.assert_allclose(fitted("simplex", classes).distances(queries), np.transpose(expected), rtol=5e-3)


def test_the_sample_of_simplices_ignores_the_supports_order():
    classes, queries = episode((20, 20), dim=64)
    np.testing.assert_allclose(
        fitted("fsn", classes).distances(queries), fitted("fsn", [c[::-1] for c in classes]).distances(queries)
    )


@pytest.mark.parametrize("shots", [(1, 1, 1), (5, 5, 5), (2, 9, 4)])
def test_linear_methods_agree_with_scikit_learn(shots):
    classes, queries = episode(shots, offset=3)
    support, labels = np.concatenate(classes), np.arange(3).repeat(shots)
    scale = ((support - support.mean(0)) ** 2).sum(1).mean()
    scores = Ridge(alpha=0.1 * scale).fit(support, np.eye(3)[labels]).predict(queries)
    np.testing.assert_allclose(-np.log(fitted("ridge", classes).distances(queries)), scores, atol=1e-6)
    logistic = LogisticRegression(C=1 / (0.02 * scale), tol=1e-10, max_iter=10_000).fit(support, labels)
    np.testing.assert_allclose(
        1 / fitted("logistic", classes).distances(queries), logistic.predict_proba(queries), atol=1e-3
    )
    np.testing.assert_allclose(
        fitted("simpleshot", classes).distances(queries), references.simpleshot(classes, queries), rtol=1e-6
    )


def test_auto_is_a_blend_weighted_by_refitting_without_each_image():
    classes, queries = episode((4, 4), dim=6, offset=1)
    support, targets = np.concatenate(classes), np.eye(2).repeat(4, 0) - 0.5
    both = np.vstack([support, queries])
    damped = np.sign(both) * np.abs(both) ** 0.7
    scores, evidence = [], []
    for points, curved, prior in [
        (damped / np.linalg.norm(damped, axis=1, keepdims=True), c, 0) for c in (False, True)
    ] + [(both, True, -3)]:
        squared = ((points[:, None] - points) ** 2).sum(-1)
        kernel = np.exp(-squared / (2 * squared[:8, :8].mean())) if curved else -squared / 2
        centring = np.eye(len(both)) - (np.arange(len(both)) < 8) / 8
        kernel = centring @ kernel @ centring.T
        kernel = kernel / kernel.diagonal()[:8].mean() + 1e3
        for strength in (0.01, 0.03, 0.1, 0.3):

            def predict(train, test, kernel=kernel, strength=strength):
                return kernel[np.ix_(test, train)] @ np.linalg.solve(
                    kernel[np.ix_(train, train)] + strength * np.eye(len(train)), targets[train]
                )

            error = sum(((predict(np.delete(np.arange(8), n), [n]) - targets[n]) ** 2).sum() for n in range(8))
            scores.append(predict(np.arange(8), np.arange(8, len(both))))
            evidence.append(np.exp(prior) * error**-8.0)
    expected = np.average(scores, axis=0, weights=evidence) + 0.5
    np.testing.assert_allclose(-np.log(fitted("auto", classes).distances(queries)), expected, atol=1e-5)


def test_auto_uses_the_raw_features_where_length_carries_the_class():
    points = np.random.default_rng(0).normal(1, 0.05, (60, 8)) * np.repeat([1, 3], 30)[:, None]
    model = FewShotClassifier("auto").fit(points[::3], np.repeat([0, 1], 10))
    assert model.score(points, np.repeat([0, 1], 30)) == 1


@pytest.mark.parametrize("method", ["protonet", "nearest", "simplex", "fsn", "fsn:dim=1"])
def test_gradients_match_finite_differences(method):
    vectors = torch.from_numpy(blobs(classes=2, each=6, dim=7)[0]).view(2, 6, 7).requires_grad_()
    assert torch.autograd.gradcheck(lambda v: episode_loss(parse_method(method), v, 4), vectors, atol=1e-4)


@pytest.mark.parametrize("method", ["protonet", "nearest", "subspace", "simplex", "fsn", "fsn:dim=1"])
@pytest.mark.parametrize("copies", [[1], [1, 5], [1, 2, 3, 4, 5, 6]])
def test_gradients_stay_finite_with_duplicates(method, copies):
    vectors = torch.from_numpy(blobs(classes=2, each=7, dim=16, gap=0.2)[0]).float().view(2, 7, 16)
    vectors[0, copies] = vectors[0, 0].clone()
    episode_loss(parse_method(method), vectors.requires_grad_(), 5).backward()
    assert vectors.grad.isfinite().all()
    assert 0 < vectors.grad.abs().max() < 100


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fns", "no method 'fns'"),
        ("fsn:size=3", "no option 'size'"),
        ("fsn:dim=x", "whole number"),
        ("fsn:dim=-1", "from 0"),
        ("fsn:combine=max", "fuzzy or min"),
        ("ridge:strength=nan", "number"),
    ],
)
def test_a_wrong_method_is_named(text, message):
    with pytest.raises(UserError, match=message):
        parse_method(text)


def test_a_checkpoints_path_may_hold_a_colon():
    method = parse_method(r"tfh:checkpoint=C:\runs\a:b.safetensors:m=3")
    assert (method.checkpoint, method.m) == (r"C:\runs\a:b.safetensors", 3)
