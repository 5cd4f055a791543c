"""The review rule keeps its promise, and a new source is told from the training images' own."""

import math

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from scipy.spatial.distance import cdist
from scipy.stats import norm

from fsl_core import UserError, assess, embed, load_model, open_data
from fsl_core.classifier.fitting import fit_model
from fsl_core.classifier.model import Model
from fsl_core.classifier.predictions import NEAREST, is_predictions, stranger_groups
from fsl_core.classifier.trust.notices import trust_notices
from fsl_core.classifier.trust.review import fit_review
from fsl_core.classifier.trust.source import source_of
from fsl_core.encoders.embeddings import embed as embedding
from fsl_core.validation.cross_validation import HeldOut
from fsl_core.validation.plan import TrialPlan
from tests.helpers import vector_data

pytestmark = pytest.mark.filterwarnings("ignore:These images are from a new source")
DIM = 256


class World:
    """Gaussian classes, of which a model knows the first three."""

    def __init__(self, seed=0, gap=1.0):
        self.generator = np.random.default_rng(seed)
        self.centres = gap * self.generator.normal(size=(5, DIM))

    def draw(self, each, classes=(0, 1, 2), shots=1):
        labels = np.repeat(classes, each)
        objects = (self.centres[labels] + self.generator.normal(size=(len(labels), DIM))).repeat(shots, 0)
        return objects + 0.1 * self.generator.normal(size=objects.shape), labels.repeat(shots)

    def style(self, size):
        return size * self.generator.normal(size=DIM)

    def model(self, each=15, method="protonet", shots=1, group="none"):
        vectors, labels = self.draw(each, shots=shots)
        data = vector_data(vectors, label=labels, thing=np.arange(len(labels)) // shots)
        return fit_model(embed(data), data.classes_of("label"), method, "label", group=group)[0]


def predict(model, vectors, **options):
    return model.predict(vector_data(vectors), **options)


def codes(model, table, precision=0.95):
    return [notice.code for notice in trust_notices(model.info, table, precision)]


def rule_of(margins, wrong, groups=None):
    classes = np.arange(len(margins)) % 2
    scores = np.eye(2)[classes ^ wrong] * margins[:, None]
    return fit_review(HeldOut(np.arange(len(margins)), scores, classes), TrialPlan.of_codes(classes, groups), 1.0)


@pytest.mark.parametrize("seed", range(5))
def test_the_threshold_is_the_lowest_that_keeps_to_the_bound(seed):
    generator = np.random.default_rng(seed)
    margins = generator.exponential(3, 200).round(1) + 0.1
    wrong = generator.random(200) < 1 / (1 + np.exp(margins))
    for precision in (0.8, 0.95, 0.999):
        kept = []
        for cut in margins:
            accepted, errors = (margins >= cut).sum(), wrong[margins >= cut].sum()
            if accepted >= 19 and (errors + 1) / (accepted + 1) <= 1 - precision + 1e-9:
                kept.append(cut)
        assert rule_of(margins, wrong).threshold(precision) == min(kept, default=math.inf)


def test_a_promise_counts_objects_and_says_how_many_it_takes():
    right = np.zeros(60, dtype=bool)
    assert rule_of(np.arange(101.0, 120), right[:19]).threshold(0.95) == 101
    assert rule_of(np.arange(101.0, 119), right[:18]).threshold(0.95) == math.inf
    shots = rule_of(np.arange(101.0, 161), right, np.arange(60) % 10)
    assert (shots.threshold(0.5), shots.objects_needed(0.95), shots.objects_needed(0.99)) == (math.inf, 19, 99)
    assert rule_of(np.arange(1.0, 61), ~right).objects_needed(0.95) is None


@pytest.mark.parametrize("objects", [20, 30, 90])
def test_a_lucky_sample_does_not_break_the_promise(objects):
    signed = np.random.default_rng(0).normal(1.3, 1, (300, objects))  # 90% are right
    thresholds = np.array([rule_of(np.abs(margins), margins < 0).threshold(0.95) for margins in signed])
    right, wrong = norm.sf(thresholds, 1.3).sum(), norm.cdf(-thresholds, 1.3).sum()
    assert right > 0 and right / (right + wrong) >= 0.95


@pytest.mark.parametrize(("method", "gap"), [("protonet", 0.2), ("nearest", 0.33), ("ridge", 0.2)])
def test_accepted_predictions_are_as_often_right_as_promised(method, gap):
    tables = []
    for seed in range(6):
        world = World(seed, gap)
        vectors, labels = world.draw(100)
        tables.append(predict(world.model(25, method), vectors).assign(truth=labels.astype(str)))
    table = pd.concat(tables)
    right, accepted = table["prediction"] == table["truth"], table["decision"] == "accept"
    assert right[accepted].mean() >= 0.95 > right.mean() and accepted.mean() > 0.2
    assert not (accepted & table["unlike"]).any() and 0.01 < table["unlike"].mean() < 0.1
    assert ((table["reason"] == "") == accepted).all()


def test_with_few_labels_nothing_is_accepted_unless_nothing_is_asked():
    world = World()
    model, vectors = world.model(5), world.draw(20)[0]
    table = predict(model, vectors)
    assert set(table["decision"]) == {"review"} and codes(model, table)[-1] == "no-promise"
    assert "about 19 labelled objects" in trust_notices(model.info, table, 0.95)[-1].text
    assert ((predict(model, vectors, precision=0)["decision"] == "accept") == ~table["unlike"]).all()
    for precision in (95, 1, -0.1, math.nan):
        with pytest.raises(UserError, match="at least 0 and below 1"):
            predict(model, vectors, precision=precision)


def test_unlikeness_is_the_distance_to_the_nearest_training_images():
    world = World()
    model, vectors = world.model(), world.draw(5)[0]
    distances, table = cdist(vectors, model.tensors["support"]), predict(model, vectors)
    rows = distances.argsort(1)[:, :3]
    assert table[list(NEAREST)].to_numpy().tolist() == np.array(model.info.support)[rows].tolist()
    limits = np.array(model.info.likeness.limits)[rows[:, 0] // 15]
    np.testing.assert_allclose(table["unlikeness"], np.sort(distances)[:, :3].mean(1) / limits, rtol=1e-5)


@pytest.mark.parametrize(("each", "shots", "group"), [(5, 1, "none"), (15, 1, "none"), (8, 4, "thing"), (8, 4, "none")])
def test_a_shared_shift_is_a_new_source_and_the_same_source_is_not(each, shots, group):
    for seed in range(2):
        world = World(seed)
        model = world.model(each, shots=shots, group=group)
        for same in (world.draw(20), world.draw(50, [seed]), world.draw(2), world.draw(2, shots=10)):
            assert not source_of(predict(model, same[0])).new
        assert source_of(predict(model, world.draw(100)[0])).unlike < 0.25
        table = predict(model, world.draw(20)[0] + world.style(0.7), precision=0)
        assert source_of(table).new and set(table["decision"]) == {"review"}


def test_an_image_is_judged_alone_and_its_batch_only_together(monkeypatch):
    world = World()
    model, vectors = world.model(), world.draw(10)[0] + world.style(0.6)
    with pytest.warns(UserWarning, match="new source"):
        whole = predict(model, vectors)
    singles = [predict(model, vectors[[row]]) for row in range(len(vectors))]
    for column in ("prediction", "unlike"):
        assert [single[column][0] for single in singles] == list(whole[column])
    assert 0 < whole["unlike"].sum() < len(whole)
    assert {(source_of(single).new, codes(model, single)[0]) for single in singles} == {(False, "few-images")}
    monkeypatch.setattr(embedding, "_CHUNK_ROWS", 7)
    assert source_of(predict(model, vectors)) == source_of(whole)


def test_strangers_of_one_kind_are_one_group_and_no_new_source():
    world = World()
    model = world.model()
    vectors = np.concatenate([world.draw(30)[0], world.draw(12, [3])[0], world.draw(6, [4])[0]])
    table = predict(model, vectors)
    groups = [{f"v{row}" for row in rows} for rows in (range(90, 102), range(102, 108))]
    assert list(map(set, stranger_groups(table))) == groups and "strangers" in codes(model, table)
    assert not source_of(table).new and (table["decision"][:90] == "accept").mean() > 0.7
    assert [len(group & set(source_of(table).to_label)) for group in groups] == [5, 5]


def test_defects_are_no_new_source_for_a_model_of_good_parts():
    world = World()
    good = world.draw(25, [0])[0]
    answer = assess(vector_data(good, label=["good"] * 25), good="good", group="none")
    batch = np.concatenate([world.draw(20, [0])[0], world.draw(30, [1])[0]])
    table = predict(answer.model, batch)
    assert not source_of(table).new and table["unlike"][20:].all()
    assert set(table["decision"]) == {"review"} and answer.review.accepted == 0
    assert source_of(predict(answer.model, batch + world.style(0.8))).new


def test_a_verdict_that_contradicts_the_class_is_reviewed():
    world = World()
    vectors, labels = world.draw(12)
    model = assess(vector_data(vectors, label=labels), good="0", group="none").model
    strict = Model(replace(model.info, defects=replace(model.info.defects, threshold=-1e9)), model.tensors)
    table = predict(strict, world.draw(10)[0])
    assert set(table["verdict"]) == {"fail"} and set(table["prediction"][table["decision"] == "accept"]) == {"1", "2"}


def test_an_assessment_foretells_the_share_or_the_labels_that_it_takes():
    world = World(gap=0.3)
    vectors, labels = world.draw(30)
    answer = assess(vector_data(vectors, label=labels), group="none")
    accepted = (predict(answer.model, world.draw(200)[0])["decision"] == "accept").mean()
    assert answer.to_dict()["review"]["accepted"] == pytest.approx(accepted, abs=0.1) and accepted > 0.5
    vectors, labels = World().draw(4)
    few = assess(vector_data(vectors, label=labels), group="none").review
    assert (few.accepted, few.labels_needed) == (0, 19)


def test_a_shortcut_earns_no_promise():
    world = World(gap=0.05)
    vectors, labels = world.draw(80, (0, 1))

    def fitted(sites, recorded=True):
        columns = {"site": np.array(["north", "south"])[sites]} if recorded else {}
        data = vector_data(vectors + sites[:, None] * world.style(1), label=labels, **columns)
        return fit_model(embed(data), data.classes_of("label"), "protonet", "label")[0]

    partly = labels ^ (np.arange(160) % 80 < 3)
    assert fitted(partly).info.review.share(0.95) == 0 < fitted(partly, recorded=False).info.review.share(0.95)
    wholly = fitted(labels)
    promise = trust_notices(wholly.info, predict(wholly, vectors[:1]), 0.95)[-1]
    assert "as long as the classes and 'site' go together" in promise.text


def test_an_earlier_model_promises_nothing_and_gets_the_check(tmp_path):
    world = World()
    model = world.model()
    Model(replace(model.info, likeness=None, review=None), model.tensors).save(tmp_path / "m")
    earlier = load_model(tmp_path / "m")
    assert earlier.info.likeness == model.info.likeness
    assert codes(earlier, predict(earlier, world.draw(10)[0])) == ["same-source", "no-promise"]


def test_too_few_or_equal_training_images_are_no_error():
    world = World()
    single = world.model(1)
    assert codes(single, predict(single, world.draw(4)[0])) == ["no-source-check", "no-promise"]
    data = vector_data(np.ones((12, DIM)), label=np.arange(12) % 2)
    blank = fit_model(embed(data), data.classes_of("label"), "protonet", "label", group="none")[0]
    assert source_of(predict(blank, world.draw(4)[0])).new


def test_the_command_leads_with_a_new_source(tmp_path, fewshot):
    world = World()
    world.model().save(model := tmp_path / "m.safetensors")
    np.savez(same := tmp_path / "same.npz", embeddings=world.draw(20)[0])
    np.savez(other := tmp_path / "other.npz", embeddings=world.draw(20)[0] + world.style(1))
    out = tmp_path / "p.csv"
    answer = fewshot("predict", model, same, "--out", out, "--precision", 0.9)
    assert not answer["source"]["new"] and answer["decisions"]["accept"] > 45
    answer, table = fewshot("predict", model, other, "--out", out), pd.read_csv(out)
    assert answer["source"]["new"] and answer["decisions"]["accept"] == 0 and is_predictions(out)
    assert answer["source"]["unlike"] == table["unlike"].mean() and len(set(answer["source"]["to_label"])) == 15
    lines = fewshot("predict", model, other, "--out", out, text=True).splitlines()
    assert "new source" in lines[0] and "do not apply" in lines[0] and "nearest training images" in lines[1]
    assert "prediction" in open_data(other, table=out).labels
