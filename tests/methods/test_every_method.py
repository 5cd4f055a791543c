"""The checks that every method must pass."""

import random
from dataclasses import replace

import numpy as np
import pytest
import torch

from fsl_core import embed, open_data
from fsl_core.encoders.networks.hallucinators import Hallucinator
from fsl_core.geometry.products import Points
from fsl_core.methods import batching
from fsl_core.methods.binding import bind
from fsl_core.methods.episodes import Pool, Queries, Support
from fsl_core.methods.registry import BUILT_IN, WITH_NAMES, parse_method
from fsl_core.validation.episodes.sampling import sample_episodes
from fsl_core.validation.plan import TrialPlan

LEARNED = {name: kind.checkpoint_kind for name, kind in BUILT_IN.items() if kind.checkpoint_kind}


@pytest.fixture
def embeddings(trained, lasting_home, monkeypatch, text):
    monkeypatch.setenv("FEWSHOT_HOME", str(lasting_home))
    readout = "+patches" if text.startswith("patches") else ""
    return embed(open_data(trained["data"]), trained["encoder"] + readout, device="cpu")


@pytest.fixture(
    params=[
        *(name for name in BUILT_IN if name not in WITH_NAMES),
        "fsn:dim=2:max_simplices=4",
        "patches:good=a:bank=64",
    ]
)
def text(request):
    return request.param


@pytest.fixture
def method(text, trained, embeddings):
    checkpoint = f":checkpoint={trained[LEARNED[text]]}" if text in LEARNED else ""
    quick = ":m=1" if "fh" in text else ":steps=5" if parse_method(text).transductive else ""
    return bind(parse_method(text + checkpoint + quick), embeddings)


@pytest.fixture
def episodes(embeddings):
    return sample_episodes(
        TrialPlan.of_labels(embeddings.dataset, "label"), ways=3, shots=5, queries=4, episodes=4, seed=0
    )


@pytest.fixture
def run(method, embeddings, episodes):
    def run(support=episodes.support, queries=episodes.queries, pool=None):
        pool = pool or Pool.of(embeddings)
        return batching.all_distances(
            method, Support.on(pool, support.copy()), Queries.on(pool, queries.copy())
        ).numpy()

    return run


def same(found, expected):
    np.testing.assert_allclose(found, expected, rtol=2e-4)


def test_queries_are_independent_of_each_other_unless_the_method_says_so(run, method, episodes):
    together = run()
    same(run(queries=episodes.queries[:, ::-1]), together[:, ::-1])
    assert np.allclose(run(queries=episodes.queries[:, 3:4]), together[:, 3:4], rtol=2e-4) != method.transductive


def test_padded_queries_change_nothing(run, episodes):
    same(run(queries=np.insert(episodes.queries, [0, 0], -1, axis=1))[:, 2:], run())


@pytest.mark.parametrize("use_gram", [False, True])
def test_one_fit_answers_queries_from_another_pool_again_and_again(run, method, embeddings, episodes, use_gram):
    fitted = batching.fit(method, Support.on(replace(Pool.of(embeddings), use_gram=use_gram), episodes.support))
    backwards = Pool.of(embeddings.take(np.arange(len(embeddings.vectors))[::-1]))
    queries = Queries.on(backwards, len(embeddings.vectors) - 1 - episodes.queries)
    for _ in range(2):
        same(batching.ask(method, fitted, queries), run())


def test_asking_does_none_of_the_fits_work(method, embeddings, episodes, monkeypatch):
    pool = Pool.of(embeddings)
    fitted = batching.fit(method, Support.on(pool, episodes.support))
    for name in ("cholesky_ex", "eigh"):
        monkeypatch.delattr(torch.linalg, name)
    monkeypatch.delattr(Hallucinator, "pooled")
    monkeypatch.delattr(Points, "gram")
    assert batching.ask(method, fitted, Queries.on(pool, episodes.queries)).shape == (4, 12, 3)


def test_batching_changes_nothing(run, episodes, embeddings, monkeypatch):
    support = episodes.support.copy()
    support[1, 0, 2:] = -1
    support[2, 1, 1] = support[2, 1, 0]
    together = run(support)
    same(np.concatenate([run(support[[n]], episodes.queries[[n]]) for n in range(4)]), together)
    same(run(support, pool=replace(Pool.of(embeddings), use_gram=True)), together)
    monkeypatch.setattr(batching, "_CPU_BYTES", 1)
    monkeypatch.setattr(batching, "_QUERY_BYTES", 2**12)
    same(run(support), together)


def test_the_supports_order_changes_nothing(run, episodes):
    same(run(episodes.support[..., [3, 0, 4, 2, 1]]), run())


def test_renaming_classes_permutes_the_output(run, episodes):
    same(run(episodes.support[:, [2, 0, 1]]), run()[..., [2, 0, 1]])


def test_padding_changes_nothing(run, episodes):
    same(run(np.insert(episodes.support, [0, 2], -1, axis=2)), run())


def test_inputs_and_random_state_are_untouched(run, embeddings):
    def state():
        return (
            embeddings.vectors.tobytes(),
            torch.get_rng_state().tolist(),
            np.random.get_state()[1].tolist(),
            random.getstate(),
        )

    before, first = state(), run()
    assert state() == before
    np.testing.assert_array_equal(run(), first)


@pytest.mark.parametrize("case", ["one shot", "unequal", "duplicates", "all the same"])
def test_awkward_supports_give_finite_and_right_results(run, episodes, case, text):
    support = episodes.support.copy()
    if case == "one shot":
        support = support[..., :1]
    elif case == "unequal":
        support[:, 0, 1:], support[:, 1, 3:] = -1, -1
    else:
        support[..., 1 : 3 if case == "duplicates" else 5] = support[..., :1]
    distances = run(support)
    assert np.isfinite(distances).all()
    # These classes differ in their whole layout, which `patches` sets aside. Chance is a third.
    assert (distances.argmin(-1) == episodes.truth).mean() > (0.42 if text.startswith("patches") else 0.85)


def test_identical_classes_stay_finite(run, episodes):
    assert np.isfinite(run(np.zeros_like(episodes.support))).all()


@pytest.mark.parametrize("scale", [1e-4, 1e4])
def test_scale_changes_no_prediction(run, method, embeddings, scale):
    noisy = embeddings.vectors + np.random.default_rng(0).normal(
        0, embeddings.vectors.std(), embeddings.vectors.shape
    ).astype(np.float32)
    plain, scaled = (run(pool=Pool.of(replace(embeddings, vectors=noisy * factor))) for factor in (1, scale))
    assert np.isfinite(scaled).all()
    if method.name not in LEARNED:
        np.testing.assert_array_equal(scaled.argmin(-1), plain.argmin(-1))
        same(method.scores(torch.from_numpy(scaled)) + 10, method.scores(torch.from_numpy(plain)) + 10)
