"""Scoring a saved classifier: on new objects only, by one code, with intervals that hold."""

import shutil

import numpy as np
import pytest
from scipy.stats import binom, binomtest
from sklearn import metrics

from fsl_core import UserError, assess, embed, evaluate, load_model
from fsl_core.classifier.fitting import fit_model
from fsl_core.classifier.scoring import repeats
from fsl_core.studies.evaluate.evaluation import EVALUATION
from fsl_core.validation.exact_intervals import clopper_pearson, exact_accuracy, paired_difference
from fsl_core.validation.plan import TrialPlan
from tests.helpers import blobs, vector_data
from tests.leaks.planting import objects, picture, save, scene


def fitted(dataset, rows=slice(None), method="ridge", **options):
    part = dataset.take(np.arange(len(dataset))[rows])
    return fit_model(embed(part), part.classes_of("label"), method, "label", **options)[0]


def only(vectors, rows, **labels):
    """Data that holds nothing of the other rows, and numbers its own from 0."""
    return vector_data(vectors[rows], **{name: np.asarray(values)[rows] for name, values in labels.items()})


def test_the_figures_are_those_of_scikit_learn():
    vectors, labels = blobs(each=60, gap=0.25)
    rows, site = np.arange(180), np.array(["north", "south", ""])[np.arange(180) % 7 % 3]
    model = fitted(only(vectors, rows % 4 == 0, label=labels))
    data = only(vectors, (rows % 4 > 0) & (rows < 140), label=labels, site=site)
    result, truth = evaluate(model, data, by="Site"), data.labels["label"]
    said = model.predict(data)["prediction"].to_numpy()
    assert (result.images, result.left_out) == (105, 0) and result.accuracy < 0.9
    assert result.accuracy == pytest.approx(metrics.balanced_accuracy_score(truth, said))
    precision, recall, *_ = metrics.precision_recall_fscore_support(truth, said)
    np.testing.assert_allclose(result.to_frame()[["precision", "recall"]].T, [precision, recall])
    assert [list(row.values()) for row in result.confusion.values()] == metrics.confusion_matrix(truth, said).tolist()
    assert set(result.answers["0"]["1"]) == set(data.ids[(truth == "0") & (said == "1")])
    here = data.labels["site"] == "north"
    assert result.slices["north"].accuracy == pytest.approx(metrics.balanced_accuracy_score(truth[here], said[here]))
    assert sum(one.images for one in result.slices.values()) == 105
    assert EVALUATION.loads(EVALUATION.dumps(result.value), "stored") == result.value
    assert "Confusion" in repr(result.plot())


def test_altered_copies_and_repeats_are_left_out_when_the_training_folder_is_gone(tmp_path, fewshot, home):
    names = {number: ("ant", "bee")[number % 2] for number in range(48)}
    save(tmp_path / "train", {f"{names[n]}/{n}.png": picture(scene(n)) for n in range(24)})
    fewshot("fit", tmp_path / "train", "--encoder", "pixels", "--method", "nearest", "--out", model := tmp_path / "m")
    test = save(tmp_path / "test", {f"{names[n]}/{n - 24}.png": picture(scene(n)) for n in range(24, 48)})
    shutil.copy(tmp_path / "train/ant/0.png", test / "bee/renamed.png")
    altered = {
        "bee/resized.png": picture(scene(1)).resize((60, 60)),
        "ant/encoded.jpg": picture(scene(2)),
        "bee/relit.png": picture(scene(3) * np.linspace(0.3, 0.8, 96)),
        "ant/moved.png": picture(scene(4)).crop((6, 4, 94, 92)),
        "ant/mislabelled.jpg": picture(scene(5)),
    }
    save(test, altered)
    (test / "ant/damaged.png").write_bytes(b"")
    shutil.rmtree(tmp_path / "train"), shutil.rmtree(home)
    result = fewshot("evaluate", model, test)
    expected = {"copies": ["bee/renamed.png"], "repeats": sorted(altered), "unreadable": ["ant/damaged.png"]}
    assert (result["left_out_ids"], result["left_out"], result["images"]) == (expected, 7, 24)
    score = fewshot("predict", model, test, "--out", tmp_path / "p.csv")["score"]
    assert score == {key: result[key] for key in score}
    assert "leaves out 7" in fewshot("evaluate", model, test, text=True)
    assert fewshot("evaluate", model, test, "--group", "none")["images"] == 29


@pytest.mark.parametrize("most_searched", [4000, 100])
def test_the_objects_of_a_column_are_remembered_and_reused_names_are_not_taken_for_them(monkeypatch, most_searched):
    monkeypatch.setattr(repeats, "MOST_SEARCHED", most_searched)
    vectors, classes, owner = objects(count=40, shots=4)
    shuffled = np.random.default_rng(0).permutation(160)
    vectors, classes, owner, taught = vectors[shuffled], classes[shuffled], owner[shuffled], shuffled % 4 < 2
    taught &= owner < 20
    model = fitted(only(vectors, taught, label=classes, patient=owner))
    result = evaluate(model, only(vectors, ~taught, label=classes, patient=owner))
    assert (result.left_out, result.images, result.objects) == (40, 80, 20)
    assert evaluate(model, only(vectors, owner >= 20, label=classes, patient=owner - 20)).left_out == 0
    named = fitted(only(vectors, taught, label=classes, cage=owner), group="cage")
    assert evaluate(named, only(vectors, ~taught, label=classes, cage=owner)).left_out == 40
    assert evaluate(named, only(vectors, ~taught, label=classes)).may_be_repeats


def test_a_burst_counts_once():
    vectors, labels = blobs(classes=2, each=40, gap=0.3)
    model, rows = fitted(only(vectors, slice(None, None, 2), label=labels)), np.arange(1, 80, 2)
    once = evaluate(model, only(vectors, rows, label=labels))
    often = evaluate(model, only(vectors, np.r_[rows, [1] * 15], label=labels))
    assert (often.objects, often.images, often.accuracy) == (40, 55, pytest.approx(once.accuracy))


def test_classes_that_either_side_lacks_are_named():
    vectors, codes = blobs(classes=4, each=20, gap=2)
    model = fitted(only(vectors, np.arange(0, 60, 2), label=np.array(["ant", "bee", "cow", ""])[codes]))
    data = only(vectors, (np.arange(80) % 2 == 1) & (codes != 2), kind=np.array(["Ant", "bee", "", "eel"])[codes])
    result = evaluate(model, data)
    assert (result.accuracy, list(result.classes), result.left_out) == (1, ["Ant", "bee"], 10)
    assert sum(result.confusion["eel"].values()) == 10
    notes = {note.code: note.text for note in result.value.notes}
    assert "66.7%" in notes["test-only-classes"] and "'cow'" in notes["untested-classes"]
    with pytest.raises(UserError, match="has none of them"):
        evaluate(model, only(vectors, codes == 3, label=codes))
    with pytest.raises(UserError, match=r"No labelled image is left.*copies of training images \(10\)"):
        evaluate(model, only(vectors, np.arange(0, 20, 2), label=["ant"] * 80))
    assert evaluate(model, only(vectors, [1], label=["ant"] * 80)).ci95 == pytest.approx((0.025, 1))


def test_two_classifiers_are_compared_on_what_neither_has_seen():
    vectors, labels = blobs(each=90, gap=0.4)
    data, turn = vector_data(vectors, label=labels, half=np.arange(270) % 2), np.arange(270) % 90
    old, new = fitted(data, turn < 2), fitted(data, (turn >= 1) & (turn < 30))
    result, rest = evaluate(new, data, against=old, by="half"), data.take(np.flatnonzero(turn >= 30))
    before, after = (model.predict(rest)["prediction"].to_numpy() == rest.labels["label"] for model in (old, new))
    gain = result.difference
    assert (result.left_out, gain.verdict, gain.value) == (90, "better", pytest.approx(after.mean() - before.mean()))
    assert (set(gain.fixed), gain.against.accuracy) == (set(rest.ids[after & ~before]), pytest.approx(before.mean()))
    assert np.mean([one.difference.value for one in result.slices.values()]) == pytest.approx(gain.value)
    assert evaluate(old, data, against=new).to_dict()["difference"]["verdict"] == "worse"
    assert evaluate(new, data, against=new).difference.verdict == "unclear"
    narrower = evaluate(new, data, against=fitted(data, (turn < 30) & (labels < 2)))
    assert narrower.difference.against.classes["2"].recall == 0 and narrower.difference.verdict == "better"


def test_pass_or_fail_counts_new_kinds_of_defect_and_assess_gives_the_same(tmp_path):
    vectors, codes = blobs(each=40, gap=0.5)
    names, rows = np.array(["ok", "dent", "hole"])[codes], np.arange(120)
    is_test = (rows % 2 == 1) | (codes == 2)
    whole = vector_data(vectors, label=names, split=np.where(is_test, "test", "train"))
    answer = assess(whole, good="ok")
    answer.model.save(tmp_path / "model")
    data = whole.take(rows[is_test])
    result, fails = (
        evaluate(tmp_path / "model", data),
        load_model(tmp_path / "model").predict(data)["verdict"] == "fail",
    )
    assert answer.to_dict()["test"].items() <= result.to_dict().items()
    assert result.pass_fail.miss_rate.value == pytest.approx(1 - fails[20:].mean())
    assert result.pass_fail.false_alarm_rate.value == pytest.approx(fails[:20].mean())
    assert set(result.pass_fail.missed) == set(data.ids[20:][~fails[20:]])
    assert set(result.pass_fail.rejected) == set(data.ids[:20][fails[:20]])

    assert result.confusion["dent"]["ok"] + result.confusion["hole"]["ok"] == (~fails[20:]).sum()
    assert result.confusion["ok"]["dent"] == fails[:20].sum()

    good_only = assess(only(vectors, ~is_test & (codes == 0), label=names), good="ok").model
    compared = evaluate(answer.model, data, against=good_only)
    assert compared.accuracy == pytest.approx((1 - fails[:20].mean() + fails[20:].mean()) / 2)
    assert compared.difference.against.accuracy == evaluate(good_only, data).accuracy


@pytest.mark.parametrize("count", [1, 5, 9, 30])
def test_the_interval_of_a_share_is_exact(count):
    ends = np.array([clopper_pearson(hits / count, count) for hits in range(count + 1)])
    np.testing.assert_allclose(ends[1], binomtest(1, count).proportion_ci(), atol=1e-9)
    for share in np.linspace(0.01, 0.99, 50):
        assert binom.pmf(range(count + 1), count, share) @ ((ends[:, 0] <= share) & (share <= ends[:, 1])) >= 0.95


@pytest.mark.parametrize(("sizes", "recalls"), [((4, 5), (0.5, 0.5)), ((2, 7), (0.7, 0.98)), ((3, 30), (0.4, 0.9))])
def test_intervals_hold_on_few_objects_in_uneven_bursts(sizes, recalls):
    generator, codes, held = np.random.default_rng(0), np.repeat([0, 1], sizes), []
    for _ in range(400):
        owners = np.arange(len(codes)).repeat(generator.choice([1, 2, 8], len(codes)))
        plan, rows = TrialPlan.of_codes(codes[owners], owners), np.arange(len(owners))
        right = (generator.random(len(codes)) < np.array(recalls)[codes])[owners]
        before = right & (generator.random(len(codes)) < 0.8)[owners]
        low, high = exact_accuracy(plan, rows, right)[1]
        least, most = paired_difference(plan, rows, right.astype(float) - before)[1]
        held.append((low <= np.mean(recalls) <= high, least <= 0.2 * np.mean(recalls) <= most))
    assert np.mean(held, 0).min() >= 0.95


def test_repeats_of_the_unlabelled_training_images_are_left_out_as_in_assess():
    vectors, codes = blobs(each=30, gap=0.5)
    place = np.arange(90) % 30
    names = np.where(place < 10, codes.astype(str), np.where(place < 15, "", codes.astype(str)))
    vectors[place == 20] = vectors[place == 12] + 1e-4
    whole = vector_data(vectors, label=names, split=np.where(place < 15, "train", "test"))
    answer = assess(whole)
    assert answer.test.images == evaluate(answer.model, whole).images == 42
