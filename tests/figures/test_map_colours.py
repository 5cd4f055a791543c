import numpy as np

from fsl_core import embed
from fsl_core.figures import map_colours
from fsl_core.figures.map_chart import MapView, map_chart
from fsl_core.geometry.projection import ProjectionSpec
from fsl_core.workspace.projections import Projector
from tests.helpers import vector_data

PETS = vector_data(np.eye(4), label=["cat", "cat", "dog", ""])


def shown(colouring):
    return colouring.names[colouring.codes].tolist()


def test_findings_colour_the_images_that_they_are_about():
    outcome = map_colours.by_outcome(PETS, "label", {"v0": "cat", "v1": "dog", "gone": "cat"})
    assert shown(outcome) == ["right", "wrong", "not tested", "not tested"]
    confidence = map_colours.by_confidence(PETS, {"v0": 1.0, "v1": 0.6, "v2": 0.1})
    assert shown(confidence) == ["95% to 100%", "60% to 80%", "0% to 40%", "not tested"]
    assert shown(map_colours.by_suspicion(PETS, "label", {"v1": "dog"}))[:2] == ["not suspected", "looks like dog"]
    assert shown(map_colours.by_group(PETS, [("v0", "v2")])) == ["object 1", "shot once", "object 1", "shot once"]


def test_measurements_get_a_scale_in_the_order_of_their_values_and_codes_do_not():
    weights = [*map(str, range(5, 125, 4)), ""]
    dataset = vector_data(np.eye(31), weight=weights, pen=["1", "2", "10"] * 10 + [""])
    scale = map_colours.by_column(dataset, "weight")
    assert scale.codes[:30].tolist() == sorted(scale.codes[:30]) and set(np.bincount(scale.codes)[1:]) <= {4, 5, 6}
    assert (
        shown(scale)[0].startswith("5 to") and shown(scale)[29].endswith("to 121") and shown(scale)[30] == "not given"
    )
    assert shown(map_colours.by_column(dataset, "pen"))[:3] == ["1", "2", "10"]


def test_each_cluster_of_a_class_is_named_and_not_the_space_between_them():
    centres = np.array([[-10, 0], [10, 0], [0, 0], [0, 10]])
    points = centres.repeat(50, 0) + np.random.default_rng(0).normal(0, 0.5, (200, 2))
    names = sorted(map_colours.cluster_names(points, np.array([1, 1, 2, 0]).repeat(50)))
    assert [name.code for name in names] == [1, 1, 2]
    assert np.allclose([name[1:] for name in names], centres[:3], atol=0.6)


def test_strangers_that_are_laid_over_lie_apart():
    generator = np.random.default_rng(0)
    own = embed(vector_data(generator.normal(size=(30, 8)), label=["a", "b"] * 15))
    other = embed(vector_data(generator.normal(size=(10, 8)) + 20 * np.eye(8)[0]))
    projection = Projector(None).best(own, ProjectionSpec("pca"), other).projection
    images = map_chart(own, projection, MapView(["label"], ["a"], ["v0"], overlay=other)).images
    assert images["series"].value_counts().to_dict() == {"a": 15, other.dataset.name: 10}
    assert images["selected"].sum() == 1
    assert abs(images.groupby("series")["x"].mean().diff().iloc[-1]) > 15


def test_a_finding_lists_its_images_in_the_order_to_look_at_them():
    dataset = vector_data(np.eye(4), label=["a", "a", "b", "b"])
    outcome = map_colours.by_outcome(dataset, "label", {"v0": "a", "v1": "b", "v2": "b", "gone": "a"})
    assert (outcome.found, outcome.summary) == ({"v1": "a → b"}, "1 wrong of 3 tested")
    confidence = map_colours.by_confidence(dataset, {"v0": 0.9, "v1": 0.4})
    assert list(confidence.found.items()) == [("v1", "40% sure"), ("v0", "90% sure")]
    assert map_colours.by_suspicion(dataset, "label", {"v3": "a", "gone": "b"}).found == {"v3": "b → a"}
    assert list(map_colours.by_group(dataset, [["v3", "v0"], ["v1", "v2"]]).found) == ["v3", "v0", "v1", "v2"]
