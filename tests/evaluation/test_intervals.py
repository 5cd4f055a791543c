"""Estimates and intervals from many small data sets, against the accuracy in the population that they come from."""

import numpy as np
import pytest
from scipy.stats import sem

from fsl_core import compare
from fsl_core.validation.intervals import Spread
from tests.helpers import blob_data, vector_data

DIM, WAYS, SHOTS, QUERIES = 8, 2, 5, 10
GAP = 0.7  # the scale of classes' means and of sites' shifts, where each image's own noise is 1
IMAGES_EACH = 60  # in a class, where images vary
SITES, AT_SITE = 20, 4  # where groups vary: each site has so many images of each class
CLASSES, IN_CLASS = 20, 20  # where classes vary
FRESH_EPISODES = 20_000
# By the number of episodes: how many times as wide as an exact interval the data interval may be.
# With many, what remains is Student's quantile for 20 units (1.07) and the jackknife's own upward bias, which for
# groups is about 1.2 (Efron and Stein, 1981). The default number adds the upper bound on the episodes' noise.
WIDEST = {
    6000: {"images": 1.15, "classes": 1.2, "groups": 1.35},
    600: {"images": 1.2, "classes": 1.4, "groups": 1.7},
}


def fresh_data(generator, unit):
    """A data set from one fixed population, in which the unit that varies is the image, the group or the class."""
    if unit == "classes":
        labels = np.arange(CLASSES).repeat(IN_CLASS)
        means = GAP * generator.normal(size=(CLASSES, DIM))
        return vector_data(means[labels] + generator.normal(size=(len(labels), DIM)), label=labels)
    if unit == "images":
        labels = np.tile(np.arange(WAYS), IMAGES_EACH)
        return vector_data(GAP * labels[:, None] + generator.normal(size=(len(labels), DIM)), label=labels)
    labels = np.tile(np.arange(WAYS), SITES * AT_SITE)
    sites = np.arange(SITES).repeat(WAYS * AT_SITE)
    shifts = GAP * generator.normal(size=(SITES, DIM))
    vectors = GAP * labels[:, None] + shifts[sites] + generator.normal(size=(len(labels), DIM))
    return vector_data(vectors, label=labels, site=sites)


def fresh_episodes(generator, unit):
    """Support [episode, way, shot, dim] and queries [episode, way, query, dim], straight from the population."""
    means = GAP * np.arange(WAYS)[:, None, None]
    if unit == "classes":
        means = GAP * generator.normal(size=(FRESH_EPISODES, WAYS, 1, DIM))
    support = means + generator.normal(size=(FRESH_EPISODES, WAYS, SHOTS, DIM))
    queries = means + generator.normal(size=(FRESH_EPISODES, WAYS, QUERIES, DIM))
    if unit == "groups":
        # The shots are drawn from the images of half of the sites, so some share a site. Queries are from other sites.
        shifts = GAP * generator.normal(size=(FRESH_EPISODES, SITES // 2, DIM))
        sites_of_images = np.tile(np.arange(SITES // 2).repeat(AT_SITE), (FRESH_EPISODES, WAYS, 1))
        sites = generator.permuted(sites_of_images, axis=-1)[..., :SHOTS]
        support += shifts[np.arange(FRESH_EPISODES)[:, None, None], sites]
        queries += GAP * generator.normal(size=queries.shape)
    return support, queries


def protonet_accuracies(support, queries):
    """[episode]"""
    prototypes = support.mean(2)
    distances = np.linalg.norm(queries[:, :, :, None] - prototypes[:, None, None], axis=-1)
    return (distances.argmin(-1) == np.arange(WAYS)[:, None]).mean((1, 2))


def coverage(intervals, truth):
    return np.mean([low <= truth <= high for low, high in intervals])


@pytest.mark.slow
@pytest.mark.parametrize(("unit", "data_sets"), [("images", 300), ("groups", 120), ("classes", 200)])
def test_the_estimate_is_unbiased_and_the_data_interval_covers_the_truth(unit, data_sets):
    accuracies = protonet_accuracies(*fresh_episodes(np.random.default_rng(1), unit))
    truth = accuracies.mean()

    generator = np.random.default_rng(0)
    shape = {"ways": WAYS, "shots": SHOTS, "queries": QUERIES, "episodes": 250}
    settings = {"methods": "protonet", "resample": unit, "group": "site" if unit == "groups" else None, "device": "cpu"}
    results = [
        compare(fresh_data(generator, unit), seed=seed, **shape, **settings).results[0] for seed in range(data_sets)
    ]

    estimates = [result.accuracy for result in results]
    bias = np.mean(estimates) - truth
    standard_error = np.hypot(sem(estimates), sem(accuracies))
    data = coverage([result.ci95_data for result in results], truth)
    episodes = coverage([result.ci95_episodes for result in results], truth)
    print(
        f"{unit}, {data_sets} data sets: the truth is {truth:.2%} and the bias {bias:+.2%} ± {standard_error:.2%}; "
        f"the data interval covers {data:.1%}, and the episode interval {episodes:.1%}"
    )
    assert abs(bias) < 3 * standard_error
    assert data >= 0.93
    assert episodes < 0.6

    # An exact interval is 2 × 1.96 true standard deviations wide. A width varies little, so a few data sets give it.
    exact = 2 * 1.96 * np.std(estimates, ddof=1)
    for count, limits in WIDEST.items():
        asked = shape | settings | {"episodes": count}
        widths = [np.ptp(compare(fresh_data(generator, unit), **asked).results[0].ci95_data) for _ in range(12)]
        print(f"with {count} episodes it is {np.mean(widths) / exact:.2f} times as wide as an exact one")
        assert 0.9 < np.mean(widths) / exact < limits[unit]


@pytest.mark.parametrize("unit", ["images", "groups", "classes"])
def test_fewer_episodes_never_give_a_narrower_data_interval(unit):
    dataset = fresh_data(np.random.default_rng(0), unit)
    shape = {"ways": WAYS, "shots": SHOTS, "queries": QUERIES}
    settings = {"methods": "protonet,nearest", "resample": unit, "group": "site" if unit == "groups" else None}

    def widths(episodes, seed):
        comparison = compare(dataset, episodes=episodes, seed=seed, device="cpu", **shape, **settings)
        return np.ptp([comparison.results[0].ci95_data, comparison.differences[0].ci_data], axis=1)

    settled = widths(1000, 0)
    few = np.array([[widths(episodes, seed) for seed in range(5)] for episodes in (1, 2, 5, 20, 100)])
    assert (few > settled).all()
    assert (np.diff(np.median(few, 1), axis=0) <= 0).all()


def test_episodes_that_all_agree_by_chance_leave_room_but_one_method_twice_leaves_none():
    comparison = compare(blob_data(gap=3), methods="protonet,nearest,subspace:dim=0", episodes=4)
    by_chance, by_construction = comparison.differences
    assert [result.accuracy for result in comparison.results] == [1, 1, 1]
    assert comparison.results[0].ci95_data[0] < 0.95
    assert (by_chance.ci_data[1] > 0.01, by_construction.ci_data) == (True, (0, 0))


def test_methods_that_agree_on_a_few_objects_may_still_differ():
    assert Spread(0.0, 0.0, 40).interval() == pytest.approx((-0.075, 0.075))
