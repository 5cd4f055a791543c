import numpy as np
import pytest
from PIL import Image
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize

from fsl_core import UserError, embed, find, open_data
from fsl_core.studies.find import ranking
from fsl_core.studies.find.ranking import relevance
from tests.colours import painted, write_colours
from tests.helpers import blobs, photo, vector_data

PIXELS = ("--encoder", "pixels")


def ids(answer):
    return [match["id"] for match in answer["matches"]]


@pytest.mark.parametrize("with_prior", [False, True])
def test_the_scores_are_those_of_a_ridge_regression_on_whitened_vectors(with_prior, monkeypatch):
    monkeypatch.setattr(ranking, "_BLOCK", 500)
    generator = np.random.default_rng(0)
    vectors = generator.normal(size=(200, 24)) * np.r_[30, 9, np.ones(22)] + 5
    variances, axes = np.linalg.eigh(np.cov(vectors.T))
    gains = np.maximum(1 / (1 + variances / (10 * variances.mean())), 0.15)
    features = normalize((vectors - vectors.mean(0)) @ axes * np.sqrt(gains))
    prior = (vectors[:, 5] - vectors[:, 5].mean()) * with_prior
    fit = Ridge(0.5, fit_intercept=False).fit(features[:7], [1, 1, 1, 0, 0, 0, 0] - prior[:7])
    found = relevance(vectors, vectors[:3], vectors[3:7], (lambda some: some[:, 5]) if with_prior else None)
    np.testing.assert_allclose(found, prior + fit.predict(features), atol=1e-8)


def test_what_all_images_share_is_no_evidence():
    vectors, _ = blobs(classes=8, each=10)
    background = 100 * np.random.default_rng(1).normal(size=32)
    plain, shared = (find(vector_data(vectors + extra), like="v0") for extra in (0, background))
    assert shared.ids == plain.ids


def test_the_time_of_day_does_not_drown_the_animal():
    generator = np.random.default_rng(0)
    animal, night = np.arange(300) < 20, np.arange(300) % 2
    vectors = generator.normal(size=(300, 256))
    vectors[:, 0] += 16 * night
    vectors[:, 1] += 12 * animal
    nearest = np.linalg.norm(vectors - vectors[0], axis=1).argsort()[:20]
    found = [int(id_[1:]) for id_ in find(vector_data(vectors), like="v0").ids]
    assert animal[nearest].sum() <= 11 < 16 <= animal[found].sum()


def test_marks_refine_the_ranking_and_misses_are_left_out():
    vectors, labels = blobs(classes=10, each=30, dim=64, gap=0.45)
    data, marks, right = embed(vector_data(vectors)), {"v0": True}, []
    for _ in range(3):
        like, unlike = ([id_ for id_, mark in marks.items() if mark == hit] for hit in (True, False))
        found = find(data, like=like, unlike=unlike)
        assert set(found.ids[: len(like)]) == set(like) and not set(found.ids) & set(unlike)
        scores = [match.score for match in found.matches]
        assert scores == sorted(scores, reverse=True)
        marks |= {id_: labels[int(id_[1:])] == 0 for id_ in found.ids}
        right.append(sum(marks[id_] for id_ in found.ids))
    assert right[0] < 16 <= right[2]


def test_examples_may_be_ids_files_or_folders(photos, tmp_path, fewshot):
    (tmp_path / "mine").mkdir()
    for seed in (100, 101):
        photo(seed, kind=1).save(tmp_path / "mine" / f"{seed}.png")
    dogs = {f"dog/dog{number:02d}.png" for number in range(12)}
    files = sorted((tmp_path / "mine").iterdir())
    for like in (["dog/dog03.png"], files[:1], files, [tmp_path / "mine"]):
        assert set(ids(fewshot("find", photos, *PIXELS, "--top", 12, "--like", *like))) == dogs
    by_path = fewshot("find", photos, *PIXELS, "--like", files[0], "--unlike", photos / "dog/dog03.png", "--top", 99)
    assert len(ids(by_path)) == 35 and "dog/dog03.png" not in ids(by_path)
    in_python = find(open_data(photos), like=files[0], unlike="dog/dog03.png", top=99, encoder="pixels")
    assert in_python.ids == ids(by_path) == list(in_python.to_frame()["id"])
    assert in_python.to_dict().keys() == by_path.keys() and "dog/" in in_python._repr_html_()


def test_large_data_gets_the_quicker_encoder(tiny_encoders, photos, monkeypatch):
    assert find(open_data(photos), like="cat/cat00.png").encoder == "dinov2-small"
    monkeypatch.setattr("fsl_core.studies.find.search._MOST_FOR_STRONGEST", 35)
    assert find(open_data(photos), like="cat/cat00.png").encoder == "resnet18"


def test_an_outside_example_is_read_in_the_range_of_the_data(tmp_path):
    (tmp_path / "scans").mkdir()
    for name, level in {"scans/dark": 1000, "scans/middle": 2000, "scans/bright": 4000, "example": 1010}.items():
        Image.fromarray((level + np.arange(256).reshape(16, 16)).astype(np.uint16)).save(tmp_path / f"{name}.png")
    found = find(open_data(tmp_path / "scans"), like=tmp_path / "example.png", encoder="pixels")
    assert found.ids[0] == "dark.png"


def test_words_find_their_images_and_marks_overrule_them(tiny_encoders, tmp_path, fewshot):
    folder = write_colours(tmp_path / "colours", blur=0.03)
    assert {id_.split("/")[0] for id_ in ids(fewshot("find", folder, "--text", "green", "--top", 6))} == {"green"}
    painted("blue", 99, 0.03).save(tmp_path / "blue.png")
    marks = {"like": [tmp_path / "blue.png", "blue/blue00.png"], "unlike": ["green/green00.png", "green/green01.png"]}
    assert {id_.split("/")[0] for id_ in find(open_data(folder), text="green", top=6, **marks).ids} == {"blue"}


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ([], "nothing to search for"),
        (["--unlike", "cat/cat00.png"], "nothing to search for"),
        (["--like", "cat/none.png"], "'cat/none.png' is neither an id"),
        (["--like", "x" * 5000], "is neither an id"),
        (["--like", "cat/cat00.png", "--unlike", "cat/cat00.png"], "both as a hit and as a miss"),
        (["--like", "cat/cat00.png", "--unlike", "dog/dog00.png", "dog/dog01.png"], "unclear what these are"),
        (["--text", "mountain", "lion"], "unclear what these are: lion"),
        (["--text", "cat"], "pixels cannot read words. Use siglip2 (--encoder siglip2)"),
    ],
)
def test_a_mistake_is_named(photos, fewshot, flags, said):
    assert said in fewshot("find", photos, *PIXELS, *flags, fails=2)


def test_stored_vectors_are_searched_by_id_alone(photos):
    data = vector_data(np.ones((3, 4)))
    assert [match.score for match in find(data, like="v1").matches] == [1, 0, 0]
    for options, said in (
        ({"text": "cat"}, "holds vectors"),
        ({"like": photos}, "one of its ids"),
        ({"top": 0}, "top"),
    ):
        with pytest.raises(UserError, match=said):
            find(data, **options)


def test_unreadable_images_are_named(photos, fewshot):
    (photos / "cat/broken.png").write_bytes(b"not an image")
    answer = fewshot("find", photos, *PIXELS, "--like", "cat/cat00.png")
    assert answer["images"] == 36 and "cat/broken.png" in answer["notes"][0]
    assert "cannot be an example" in fewshot("find", photos, *PIXELS, "--like", "cat/broken.png", fails=2)
