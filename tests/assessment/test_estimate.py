"""The figure against the saved classifier's accuracy on fresh draws from the same distribution."""

import json

import numpy as np
import pytest

from fsl_core import UserError, assess, load_model
from fsl_core.studies.assess.accuracy import Curves, Measured
from fsl_core.validation import sample
from tests.helpers import vector_data


class World:
    """Gaussian classes. An object's shots differ from each other far less than objects do."""

    def __init__(self, classes=4, gap=0.5, dim=32, seed=0):
        self.generator = np.random.default_rng(seed)
        self.means = gap * self.generator.normal(size=(classes, dim))

    def draw(self, objects, shots=1, unlabelled=0):
        codes = np.arange(len(self.means)).repeat(objects)
        codes = np.concatenate([codes, np.arange(unlabelled) % len(self.means)])
        vectors = (self.means[codes] + self.generator.normal(size=(len(codes), self.means.shape[1]))).repeat(shots, 0)
        vectors += 0.3 * (shots > 1) * self.generator.normal(size=vectors.shape)
        names = [f"c{code}" for code in codes[: len(codes) - unlabelled]] + [""] * unlabelled
        columns = {"thing": np.arange(len(codes)).repeat(shots)} if shots > 1 else {}
        return vector_data(vectors, label=np.repeat(names, shots), **columns)

    def accuracy(self, model):
        fresh = self.draw(250)
        return (model.predict(fresh)["prediction"] == fresh.labels["label"]).mean()


@pytest.mark.slow
@pytest.mark.parametrize("objects", [2, 6, [2, 3, 8, 30]])
def test_the_interval_holds_the_saved_classifiers_accuracy(objects):
    errors, widths, held = [], [], []
    for seed in range(100):  # one draw's error varies by up to 19 points, so a dozen could not tell a bias of 10 from 5
        world = World(seed=seed)
        answer = assess(world.draw(objects, unlabelled=20 * (seed % 2)), group="none", seed=seed)
        truth, (low, high) = world.accuracy(answer.model), answer.ci95
        errors.append(answer.accuracy - truth)
        widths.append(high - low)
        held.append(low <= truth <= high)
    assert np.mean(held) >= 0.93
    assert -0.07 < np.mean(errors) < 0.05
    normal_width = 2 * 1.96 * np.sqrt(np.mean(np.square(errors)))
    assert np.mean(widths) < 1.25 * normal_width


def test_choosing_among_many_fits_does_not_flatter_labels_that_mean_nothing():
    answers = [assess(World(2, gap=0, seed=seed).draw(10, unlabelled=20), group="none") for seed in range(12)]
    assert np.mean([answer.held_out_accuracy for answer in answers]) == pytest.approx(0.5, abs=0.07)
    assert sum(answer.sentences[0].text.startswith("It is not shown to beat") for answer in answers) >= 11


@pytest.mark.parametrize("group", [None, "thing"])
def test_repeat_shots_are_kept_apart_whether_or_not_they_are_named(group):
    world = World(gap=0.25)
    answer = assess(world.draw(8, shots=5), label="label", group=group)
    assert answer.ci95[0] <= world.accuracy(answer.model) <= answer.ci95[1] < 0.9 < answer.leak.naive
    assert answer.leak.found == (group is None)
    assert [(own.images, own.objects) for own in answer.classes.values()] == [(40, 8)] * 4
    assert ("leak" in [sentence.role for sentence in answer.sentences]) == (group is None)
    assert answer.model.info.calibration.grouped


def test_the_answer_is_balanced_and_stands_beside_its_baselines(tmp_path):
    world = World(3)
    answer = assess(world.draw([60, 6, 4]))
    assert answer.accuracy == pytest.approx(np.mean([own.recall for own in answer.classes.values()]))
    assert (answer.chance, answer.majority.name, answer.majority.share) == (1 / 3, "c0", 60 / 70)
    assert all(own.ci95[0] <= own.recall <= own.ci95[1] for own in answer.classes.values())
    assert 3 <= len(answer.sentences) <= 5
    body = json.loads(json.dumps(answer.to_dict(), allow_nan=False))
    assert {"accuracy", "ci95", "encoder", "method", "classes", "leak", "forecast", "pass_fail"} <= body.keys()

    answer.model.save(tmp_path / "model")
    fresh = world.draw(5)
    table, again = answer.model.predict(fresh), load_model(tmp_path / "model").predict(fresh)
    np.testing.assert_allclose(again[["p_c0", "p_c1", "p_c2"]], table[["p_c0", "p_c1", "p_c2"]], atol=1e-9)
    np.testing.assert_allclose(table[["p_c0", "p_c1", "p_c2"]].sum(axis=1), 1)
    assert table[["p_c0", "p_c1", "p_c2"]].idxmax(axis=1).tolist() == ("p_" + table["prediction"]).tolist()


def test_a_class_of_one_image_is_in_the_classifier_and_may_have_any_recall():
    answer = assess(World(gap=3).draw([1, 10, 10, 10]))
    assert (answer.classes["c0"].recall, answer.classes["c0"].ci95) == (None, (0, 1))
    assert answer.ci95[0] < 0.75 and answer.model.classes == ["c0", "c1", "c2", "c3"]
    assert "'c0' could not be tested" in answer.sentences[1].text


def test_a_class_of_one_object_is_not_credited_with_the_others_accuracy():
    errors = []
    for seed in range(6):
        world = World(3, gap=0.2, seed=seed)
        answer = assess(world.draw([20, 20, 1]))
        errors.append(answer.accuracy - world.accuracy(answer.model))
    assert np.mean(errors) == pytest.approx(0, abs=0.05)


def test_unlabelled_shots_of_labelled_objects_are_not_learned_from():
    world = World()
    data = world.draw(6, shots=4, unlabelled=10)
    hidden = data.relabel({"label": dict.fromkeys(data.ids[np.arange(len(data)) % 4 > 0], "")})
    answer = assess(hidden, label="label", group="thing")
    assert (answer.labelled, answer.unlabelled) == (24, 40)
    assert "so 72 are not used" in answer.notes[0]


def test_the_unlabelled_members_of_a_tight_class_are_not_taken_for_copies():
    answer = assess(World(8, gap=8).draw(6, unlabelled=48))
    assert (answer.unlabelled, answer.leak.groups) == (48, ())


def test_wrong_labels_and_confused_classes_are_named():
    world = World(gap=1.5)
    world.means[3] = world.means[2]
    data = world.draw(20).relabel({"label": {"v0": "c1", "v25": "c0"}})
    answer = assess(data)
    assert {(own.id, own.predicted) for own in answer.suspects} == {("v0", "c0"), ("v25", "c1")}
    assert {answer.confusions[0].actual, answer.confusions[0].predicted} == {"c2", "c3"}
    assert set(data.labels["label"][data.rows(answer.confusions[0].ids)]) == {answer.confusions[0].actual}


def test_the_forecast_says_how_many_labels_would_do_or_that_none_would():
    world = World(8, gap=0.55)
    data = world.draw(6)
    answer = assess(data, target=0.75)
    forecast = answer.forecast
    assert forecast.verdict == "reachable" and forecast.more_labels == 8 * (forecast.labels_needed - 6)
    assert world.accuracy(assess(world.draw(forecast.labels_needed)).model) == pytest.approx(0.75, abs=0.1)
    assert [point.extrapolated for point in forecast.points] == [point.labels >= 6 for point in forecast.points]
    assert assess(data, target=0.3).forecast.verdict == "reached"
    assert assess(data, target=0.999).forecast.verdict == "unlikely"


def test_a_curve_that_has_levelled_off_is_forecast_to_stay_there():
    def at_100(accuracies):
        seen = [Measured(np.log(count), own, 0.01) for count, own in zip((1, 2, 4), accuracies, strict=True)]
        return Curves.fit(Measured(np.log(10), 0.7, 0), 500, seen, 0.1, 0).expected(np.log(100))

    assert at_100([0.62, 0.66, 0.68]) < 0.78 < 0.85 < at_100([0.3, 0.42, 0.54])


def test_large_data_is_cut_in_its_largest_classes_and_the_classifier_with_it(monkeypatch):
    monkeypatch.setattr(sample, "MOST_LABELLED", 30)
    answer = assess(World(3).draw([100, 40, 4]))
    assert [own.images for own in answer.classes.values()] == [13, 13, 4]
    assert len(answer.model.info.support) == 30 and "30 of the 144" in answer.notes[0]
    assert answer.majority.share == 100 / 144


@pytest.mark.parametrize(
    ("objects", "options", "message"),
    [
        (1, {}, "none can be tested"),
        ([20, 1, 1, 1], {}, "'c1', 'c2', 'c3' cannot spare one"),
        ([5, 0, 0, 0], {}, "name 'c0' as the good class"),
        (3, {"target": 95}, "Write 95% as 0.95"),
        (3, {"miss_rate": float("nan")}, "not a share"),
        (3, {"good": "fine"}, "no class 'fine'"),
        (3, {"group": "label"}, "both the task and the group"),
        (3, {"encoders": "resnet18"}, "holds vectors already"),
    ],
)
def test_what_cannot_be_assessed_is_refused_with_its_cause(objects, options, message):
    with pytest.raises(UserError, match=message):
        assess(World().draw(objects), **options)


def test_classes_that_are_one_object_each_are_refused():
    with pytest.raises(UserError, match=r"single object.*'thing'"):
        assess(World().draw(1, shots=5), label="label", group="thing")


def test_groups_that_a_rare_class_needs_are_refused_and_not_a_crash():
    data = vector_data(
        np.random.default_rng(0).normal(size=(12, 8)), label=list("aaabbbaaaccc"), g=list("x" * 6 + "y" * 6)
    )
    with pytest.raises(UserError, match=r"'a', 'b', 'c' cannot spare.*'g'"):
        assess(data, label="label", group="g")
