"""The transductive methods against their papers' equations, written one episode and one vector at a time."""

import numpy as np
import pytest
from scipy.special import softmax

from fsl_core import FewShotClassifier, UserError, compare, embed
from fsl_core.methods import laplacianshot
from fsl_core.methods.batching import all_distances
from fsl_core.methods.episodes import Pool, Queries, Support
from fsl_core.methods.registry import BUILT_IN, default_methods, inductive_methods, parse_method
from tests.helpers import blob_data, blobs

NAMES = ["pt-map", "laplacianshot", "tim", "alpha-tim"]
# Three classes of ten signed vectors. Shots are unequal, and the second episode has padding among its queries.
SUPPORT = np.array([[[0, 1, 2], [10, 11, -1], [20, 21, 22]], [[3, -1, -1], [12, 13, 14], [23, 24, -1]]])
QUERIES = np.array([[4, 5, 6, 15, 16, 17, 18, 25], [7, -1, 8, 9, 19, -1, 26, 27]])


def unit(vector):
    return vector / np.sqrt(vector @ vector)


def normalised(classes, queries):
    classes, queries = [[unit(x) for x in own] for own in classes], [unit(q) for q in queries]
    points = sum(map(len, classes))
    support_mean = np.mean([np.mean(own, 0) for own in classes], 0)
    mean = (points * support_mean + sum(queries)) / (points + len(queries))
    return [[unit(x - mean) for x in own] for own in classes], [unit(q - mean) for q in queries]


def costs(points, centres):
    return np.array([[(x - centre) @ (x - centre) for centre in centres] for x in points])


def pt_map(classes, queries, power, strength, rate, steps):
    def transform(vectors):
        return [np.sign(x) * np.abs(x) ** power for x in vectors]

    def sinkhorn(centres):
        kernel, columns = np.exp(-strength * costs(queries, centres)), np.ones(len(centres))
        for _ in range(1000):
            columns = len(queries) / len(centres) / (kernel.T @ (1 / (kernel @ columns)))
        return kernel * columns / (kernel @ columns)[:, None]

    classes, queries = normalised(list(map(transform, classes)), transform(queries))
    centres = [np.mean(own, 0) for own in classes]
    for _ in range(steps):
        plan = sinkhorn(centres)
        for k, own in enumerate(classes):
            mean = (sum(own) + plan[:, k] @ queries) / (len(own) + plan[:, k].sum())
            centres[k] = centres[k] + rate * (mean - centres[k])
    return sinkhorn(centres)


def laplacian_shot(classes, queries, strength, neighbours, shift, steps):
    classes, queries = normalised(classes, queries)
    means = [np.mean(own, 0) for own in classes]
    queries = queries + shift * (np.mean(means, 0) - np.mean(queries, 0))
    guesses = [np.argmax([unit(q) @ unit(mean) for mean in means]) for q in queries]
    prototypes = []
    for k, own in enumerate(classes):
        members = [*own, *(q for q, guess in zip(queries, guesses, strict=True) if guess == k)]
        prototypes.append(np.average(members, 0, [np.exp(unit(x) @ unit(means[k])) for x in members]))
    nearest = [np.argsort(row)[1 : neighbours + 1] for row in costs(queries, queries)]
    a = costs(queries, prototypes)
    y = softmax(-a, 1)
    for _ in range(steps):
        y = np.array([softmax(-a[q] + strength * sum(y[p] for p in nearest[q])) for q in range(len(queries))])
    return y


def maximise_information(classes, queries, loss, temperature, steps, rate):
    """Adam on `loss(cross_entropy, p)`, with gradients by the complex step."""
    classes, queries = normalised(classes, queries)

    def p(points, weights):
        odds = np.exp(-temperature / 2 * costs(points, weights))
        return odds / odds.sum(1, keepdims=True)

    def objective(weights):
        own_p = np.concatenate([p(own, weights)[:, k] for k, own in enumerate(classes)])
        return loss(-np.log(own_p).mean(), p(queries, weights))

    weights, first, second = np.array([np.mean(own, 0) for own in classes]), 0, 0
    nudges = 1e-20j * np.eye(weights.size).reshape(-1, *weights.shape)
    for step in range(1, steps + 1):
        gradient = np.reshape([objective(weights + nudge).imag / 1e-20 for nudge in nudges], weights.shape)
        first, second = 0.9 * first + 0.1 * gradient, 0.999 * second + 0.001 * gradient**2
        weights = weights - rate * first / (1 - 0.9**step) / (np.sqrt(second / (1 - 0.999**step)) + 1e-8)
    return p(queries, weights)


def tim(classes, queries, support_weight, confidence_weight, **training):
    def entropy(p):
        return -(p * np.log(p)).sum()

    def loss(cross_entropy, p):
        return support_weight * cross_entropy - entropy(p.mean(0)) + confidence_weight * np.mean(list(map(entropy, p)))

    return maximise_information(classes, queries, loss, **training)


def alpha_tim(classes, queries, alpha, **training):
    def tsallis(p):
        return (1 - (p**alpha).sum()) / (alpha - 1)

    def loss(cross_entropy, p):
        return cross_entropy - tsallis(p.mean(0)) + np.mean(list(map(tsallis, p)))

    return maximise_information(classes, queries, loss, **training)


TRAINING = {"temperature": 8, "steps": 6, "rate": 0.03}
CASES = [
    ("pt-map", pt_map, {"power": 0.6, "strength": 3, "rate": 0.3, "steps": 4}),
    ("laplacianshot", laplacian_shot, {"strength": 0.6, "neighbours": 2, "shift": 0.7, "steps": 5}),
    ("laplacianshot", laplacian_shot, {"strength": 0.2, "neighbours": 7, "shift": 1, "steps": 3}),
    ("tim", tim, {"support_weight": 0.3, "confidence_weight": 0.4, **TRAINING}),
    ("alpha-tim", alpha_tim, {"alpha": 3, **TRAINING}),
]


@pytest.fixture
def pool():
    return Pool.of(embed(blob_data(each=10, dim=5, gap=0.8), device="cpu"))


def probabilities(text, pool, support=SUPPORT, queries=QUERIES):
    return 1 / all_distances(parse_method(text), Support.on(pool, support), Queries.on(pool, queries)).numpy()


@pytest.mark.parametrize(("name", "reference", "options"), CASES)
def test_each_agrees_with_its_equations(pool, name, reference, options, monkeypatch):
    monkeypatch.setattr(laplacianshot, "_QUERIES_AT_ONCE", 3)
    monkeypatch.setattr("fsl_core.methods.pt_map._TOLERANCE", 1e-9)
    found = probabilities(":".join([name, *(f"{key}={value}" for key, value in options.items())]), pool)
    vectors = pool.vectors.double().numpy()
    for own, support, queries in zip(found, SUPPORT, QUERIES, strict=True):
        classes = [vectors[rows[rows >= 0]] for rows in support]
        expected = reference(classes, vectors[queries[queries >= 0]], **options)
        np.testing.assert_allclose(own[queries >= 0], expected, rtol=1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_one_query_or_none_gives_finite_answers(pool, name):
    found = probabilities(f"{name}:steps=2", pool, queries=np.array([[4, -1], [-1, -1]]))
    np.testing.assert_allclose(found.sum(-1), 1)


def test_alpha_follows_each_episodes_own_shots(pool):
    together = probabilities("alpha-tim:steps=3", pool)
    alone = [probabilities("alpha-tim:steps=3", pool, SUPPORT[[n]], QUERIES[[n]])[0] for n in range(2)]
    np.testing.assert_allclose(together, alone)


def test_the_other_queries_help_on_signed_features():
    dataset = blob_data(classes=5, dim=16, gap=0.9)
    protonet, *others = compare(dataset, methods=["protonet", *NAMES], shots=1, episodes=10).results
    assert [result.method for result in others if result.accuracy < protonet.accuracy + 0.03] == []


def test_none_is_a_default_or_makes_a_classifier():
    assert [name for name, kind in BUILT_IN.items() if kind.transductive] == NAMES
    assert not set(NAMES) & {*default_methods(), *inductive_methods()}
    with pytest.raises(UserError, match="tim is transductive"):
        FewShotClassifier("tim").fit(*blobs())
