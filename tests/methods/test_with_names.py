"""The methods that read the classes' names."""

import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.preprocessing import normalize

from fsl_core import compare, embed, load_model, open_data
from fsl_core.encoders.embeddings.texts import embed_texts
from fsl_core.figures.conclusion import conclusion
from fsl_core.methods import batching
from fsl_core.methods.binding import bind
from fsl_core.methods.episodes import Pool, Queries, Support
from fsl_core.methods.registry import WITH_NAMES, parse_method
from fsl_core.specs.episode import Episode
from fsl_core.studies.compare.explain import query_heat
from fsl_core.studies.compare.single import run_episode
from tests.colours import write_colours

pytestmark = pytest.mark.usefixtures("tiny_encoders")
NAMES = ("blue", "green", "red")
SUPPORT = np.array([[[0, 1, 2], [8, 9, 10], [16, 17, -1]]])


@pytest.fixture
def folder(tmp_path):
    return write_colours(tmp_path / "colours", each=8, blur=0.2)


@pytest.fixture
def colours(folder):
    return embed(open_data(folder), "siglip2", device="cpu")


def scores(text, colours, support=SUPPORT, classes=((0, 1, 2),)):
    method, pool = bind(parse_method(text), colours), Pool.of(colours)
    named = Support.on(pool, support).named(NAMES, np.array(classes))
    return method.scores(
        batching.all_distances(method, named, Queries.on(pool, np.tile(np.arange(24), (len(support), 1))))
    )


def cosines(colours):
    texts = embed_texts([f"a photo of {name}." for name in NAMES], colours.encoder, colours.settings)
    return normalize(colours.vectors.astype(float)) @ texts.T


def test_zero_shot_is_the_cosine_to_each_name_whatever_the_support(colours):
    for support in (SUPPORT, SUPPORT[:, ::-1, :1].copy()):
        np.testing.assert_allclose(scores("zero-shot", colours, support)[0], 100 * cosines(colours), atol=1e-4)


def test_ridge_names_fits_what_the_weighted_prior_leaves(colours):
    rows, unit = SUPPORT[SUPPORT >= 0], normalize(colours.vectors.astype(float))
    labels = np.eye(3)[rows // 8]
    prior = softmax(100 * (cosines(colours) - cosines(colours)[rows].mean(0)), 1)
    ridge = Ridge(unit[rows].var(0).sum())
    missed = [y - cross_val_predict(ridge, unit[rows], y, cv=LeaveOneOut()) for y in (labels, prior[rows])]
    grid = np.linspace(0, 1, 2001)
    weight = grid[np.argmin([np.square(missed[0] - each * missed[1]).sum() for each in grid])]
    expected = weight * prior + ridge.fit(unit[rows], labels - weight * prior[rows]).predict(unit)
    assert 0 < weight < 1
    np.testing.assert_allclose(scores("ridge-names", colours)[0], expected, atol=2e-3)


def test_misleading_names_get_no_weight(colours):
    one, other = (scores("ridge-names", colours, classes=[order]) for order in ((1, 2, 0), (2, 0, 1)))
    torch.testing.assert_close(one, other)


@pytest.mark.parametrize("text", WITH_NAMES)
def test_each_episode_has_its_own_names_and_padding_changes_nothing(colours, text, monkeypatch):
    order = [2, 0, 1]
    support = np.insert(np.concatenate([SUPPORT, SUPPORT[:, order]]), 1, -1, axis=2)
    alone = scores(text, colours)[0]
    for budget in (2**25, 1):
        monkeypatch.setattr(batching, "_CPU_BYTES", budget)
        torch.testing.assert_close(
            scores(text, colours, support, [[0, 1, 2], order]), torch.stack([alone, alone[:, order]])
        )


def test_every_table_marks_them(folder, tmp_path, fewshot):
    flags = ["--methods", "protonet,zero-shot,ridge-names", "--shots", 1, "--queries", 3, "--episodes", 20]
    answer = fewshot("compare", folder, "--encoder", "siglip2", *flags, "--out", tmp_path / "out")
    assert [result["uses_names"] for result in answer["results"]] == [False, True, True]
    assert answer["results"][1]["accuracy"] > answer["results"][0]["accuracy"]
    for table in (tmp_path / "out/tables").iterdir():
        assert ("uses_names" if table.suffix == ".csv" else "uses the names") in table.read_text(), table.name


def test_they_join_the_default_methods_only_where_words_can_be_read(folder):
    data = open_data(folder)
    result = compare(data, encoders=["siglip2", "pixels"], shots=1, queries=3, episodes=5)
    assert {(one.method, one.encoder) for one in result.results if one.uses_names} == {
        (name, "siglip2") for name in WITH_NAMES
    }
    skipped = {one.method: one.notice.remedies[0].options for one in result.skipped if one.method in WITH_NAMES}
    assert skipped == {name: {"encoder": "siglip2"} for name in WITH_NAMES}
    assert "with the help of the classes' names" in conclusion(result.value)[0]
    assert not set(WITH_NAMES) & set(compare(data, encoders="pixels", shots=1, queries=3, episodes=5).spec.methods)


def test_an_episode_warns_of_names_that_say_nothing_and_has_heat_maps(colours):
    ids = colours.dataset.ids
    episode = Episode().adding("support", {ids[0]: "blue", ids[8]: "c3"}).adding("query", {ids[1]: "blue"})
    run = run_episode(colours, episode, WITH_NAMES)
    for name, answer in run.answers.items():
        assert answer.mark == "uses the names" and "silent-names" in [note.code for note in answer.notices]
        assert np.isfinite(query_heat(run, name, 0).evidence).all()


@pytest.mark.parametrize("text", WITH_NAMES)
def test_a_saved_classifier_answers_as_the_fitted_one(folder, colours, tmp_path, fewshot, text):
    fewshot("fit", folder, "--method", text, "--encoder", "siglip2", "--out", tmp_path / "model")
    expected = cosines(colours) - cosines(colours).mean(0)
    if text == "ridge-names":
        expected = scores(text, colours, np.arange(24).reshape(1, 3, 8))[0].numpy()
    assert list(load_model(tmp_path / "model").predict(folder)["prediction"]) == [
        NAMES[way] for way in expected.argmax(1)
    ]
