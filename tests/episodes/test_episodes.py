import json
from collections import Counter

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.stats import chisquare

from fsl_core import UserError
from fsl_core.specs.episode import EPISODE, Episode
from fsl_core.training.division import split_classes
from fsl_core.validation.episodes.building import fill_queries
from fsl_core.validation.episodes.sampling import distinct, leave_one_out, sample_episodes
from fsl_core.validation.leaks.given import group_codes
from fsl_core.validation.plan import TrialPlan
from tests.helpers import vector_data


def sized(sizes, **more):
    labels = np.random.default_rng(0).permutation(np.array([f"c{n}" for n in range(len(sizes))]).repeat(sizes))
    return vector_data(np.zeros((len(labels), 1)), label=labels, **more)


@given(
    st.lists(st.integers(1, 20), min_size=2, max_size=8),
    st.integers(2, 4),
    st.integers(1, 5),
    st.integers(1, 5),
    st.integers(0, 99),
)
def test_episodes_are_well_formed(sizes, ways, shots, queries, seed):
    assume(sum(size >= shots + queries for size in sizes) >= ways)
    dataset = sized(sizes)
    drawn, again = (
        sample_episodes(
            TrialPlan.of_labels(dataset, "label"), ways=ways, shots=shots, queries=queries, episodes=5, seed=seed
        )
        for _ in range(2)
    )
    truth = dataset.classes_of("label")
    for number in range(5):
        episode = drawn[number]
        assert episode == again[number]
        assert not episode.support.keys() & episode.queries.keys()
        assert list(Counter(episode.support.values()).values()) == [shots] * ways
        assert list(Counter(episode.queries.values()).values()) == [queries] * ways
        assert {**episode.support, **episode.queries}.items() <= truth.items()


def test_every_ordered_draw_is_equally_likely():
    counts = Counter(map(tuple, distinct(np.full(30_000, 5), 3, np.random.default_rng(0))))
    assert len(counts) == 60
    assert chisquare(list(counts.values())).pvalue > 0.01


@given(st.integers(0, 99), st.booleans(), st.integers(2, 5))
def test_no_group_is_on_both_sides(seed, nested, ways):
    labels = np.arange(6).repeat(24)
    groups = labels * 10 + np.arange(144) % 2 if nested else np.random.default_rng(seed).integers(8, size=144)
    dataset = vector_data(np.zeros((144, 1)), label=labels, site=groups)
    plan = TrialPlan.of_labels(dataset, "label", group_codes(dataset, "site"))
    for drawn in (
        sample_episodes(plan, ways=ways, shots=4, queries=5, episodes=8, seed=seed),
        leave_one_out(plan, seed),
    ):
        for support, queries in zip(drawn.support, drawn.queries, strict=True):
            assert not set(groups[support[support >= 0]]) & set(groups[queries[queries >= 0]])


def test_leave_one_out_asks_each_image_once():
    dataset = sized([4, 7, 1])
    folds = leave_one_out(TrialPlan.of_labels(dataset, "label"), 0)
    assert sorted(folds.queries[folds.queries >= 0]) == list(np.flatnonzero(dataset.labels["label"] != "c2"))
    assert all(len(folds[n].support) + len(folds[n].queries) == 12 for n in range(len(folds)))


def test_an_impossible_episode_names_the_short_classes_and_what_would_work():
    with pytest.raises(
        UserError, match=r"Too short: c1 \(8\), c2 \(6\)\. Use smaller episodes \(--ways 3 --shots 5 --queries 1\)"
    ):
        sample_episodes(
            TrialPlan.of_labels(sized([30, 8, 6]), "label"), ways=3, shots=5, queries=15, episodes=1, seed=0
        )
    with pytest.raises(UserError, match="lie within one group"):
        sample_episodes(
            TrialPlan.of_labels(sized([9, 9]), "label", np.zeros(18, int)),
            ways=2,
            shots=1,
            queries=1,
            episodes=1,
            seed=0,
        )


@pytest.mark.parametrize(("shots", "episodes"), [(2600, 1), (5, 10**9)])
def test_episodes_past_a_limit_are_refused(shots, episodes):
    with pytest.raises(UserError, match="past the limit"):
        sample_episodes(
            TrialPlan.of_labels(sized([3000, 3000]), "label"), ways=2, shots=shots, queries=1, episodes=episodes, seed=0
        )


def test_an_image_has_one_role():
    episode = Episode().adding("support", {"x": "a", "y": "b"})
    assert episode.missing() == ["a query image"]
    moved = episode.adding("query", {"y": "b"})
    assert (moved.support, moved.queries, moved.missing()) == ({"x": "a"}, {"y": "b"}, ["a support image for 'b'"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "Upgrade"),
        ({"format": "x"}, "not a Few-Shot Explorer episode"),
        ({"queries": {"x": "a"}}, "both support and query"),
        ({"classes": ["a"]}, "does not list: b"),
        ({"support": []}, "Expected `object`, got `array` - at `..support`"),
    ],
)
def test_a_bad_episode_file_is_refused(tmp_path, change, message):
    episode = Episode(("a", "b"), {"x": "a", "y": "b"}, {"z": ""})
    (tmp_path / "e.json").write_text(EPISODE.dumps(episode))
    assert EPISODE.load(tmp_path / "e.json").checked("e.json") == episode
    (tmp_path / "e.json").write_text(json.dumps(json.loads(EPISODE.dumps(episode)) | change))
    with pytest.raises(UserError, match=message):
        EPISODE.load(tmp_path / "e.json").checked("e.json")


def test_queries_are_filled_with_fresh_images():
    dataset = vector_data(np.zeros((30, 1)), label=np.arange(30) % 3)
    start = Episode().adding("support", {"v0": "0", "v1": "1"})
    first = fill_queries(dataset, "label", start, 4, 0)
    assert Counter(first.queries.values()) == {"0": 4, "1": 4}
    assert not first.queries.keys() & fill_queries(dataset, "label", first, 4, 1).queries.keys()
    assert len(fill_queries(dataset, "label", start, None, 0).queries) == 18
    made_up = Episode(("x", "y"), {"v0": "x", "v1": "y"}, {"v2": "x"})
    assert Counter(fill_queries(dataset, None, made_up, None, 0).queries.values()) == {"x": 1, "": 27}


@pytest.mark.parametrize(
    ("sides", "sizes", "rule"),
    [
        (["train"] * 24 + ["val"] * 8 + ["test"] * 8, (12, 4, 4), "data's 'split'"),
        (["train"] * 32 + ["test"] * 8, (14, 2, 4), "15% of its train"),
        (["train", "test"] * 20, (14, 3, 3), "does not divide"),
    ],
)
def test_classes_are_split_without_overlap(sides, sizes, rule):
    split = split_classes(vector_data(np.zeros((40, 1)), label=np.arange(20).repeat(2), split=sides), "label")
    assert (len(split.train), len(split.val), len(split.test)) == sizes
    assert len({*split.train, *split.val, *split.test}) == 20
    assert rule in split.rule
