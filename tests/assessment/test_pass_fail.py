import numpy as np
import pytest
from scipy.stats import binom, norm

from fsl_core import UserError, assess, load_model
from fsl_core.classifier.predictions import decided_classes
from fsl_core.studies.assess.assessment import at_miss_rate
from fsl_core.studies.assess.pass_fail import Scores, pass_fail
from tests.helpers import vector_data


def scores(values, shots=1):
    values = np.repeat(values, shots)
    return Scores.of(values, np.arange(len(values)).astype(str), np.arange(len(values)) // shots)


@pytest.mark.parametrize(("defects", "shots"), [(9, 1), (40, 1), (40, 6)])
def test_the_rates_and_their_intervals_are_those_of_new_objects(defects, shots):
    generator, rows = np.random.default_rng(0), []
    for _ in range(100):
        goods = scores(generator.normal(size=40), shots)
        own = pass_fail("good", goods, scores(generator.normal(2, size=defects), shots), 0.1)
        truths = {"miss_rate": norm.cdf(own.threshold, 2), "false_alarm_rate": norm.sf(own.threshold)}
        truths["auroc"] = norm.cdf(2 / np.sqrt(2))
        rates = [(getattr(own, name), truth) for name, truth in truths.items()]
        rows.append([(truth, rate.value, rate.ci95[0] <= truth <= rate.ci95[1]) for rate, truth in rates])
    truth, claimed, held = np.mean(rows, 0).T
    assert truth[0] < 0.125
    np.testing.assert_allclose(claimed, truth, atol=0.03)
    assert held.min() >= 0.9


def test_few_defects_cannot_promise_a_small_miss_rate():
    own = pass_fail("good", scores(np.arange(10.0)), scores(np.arange(20.0, 24)), 0.01)
    assert (own.miss_rate.value, own.keeps_to_miss_rate, own.false_alarm_rate.value) == (0.2, False, 0)
    assert 9 < own.threshold < 20 and own.auroc.value == 1 > own.auroc.ci95[0]


def parts(good, dent=0, hole=0, seed=0):
    generator = np.random.default_rng(seed)
    names = np.repeat(["OK", "dent", "hole"], [good, dent, hole])
    vectors = 5 + generator.normal(size=(len(names), 16))
    vectors[:, 0] += 4 * (names == "dent")
    vectors[:, 1] += 4 * (names == "hole")
    return vector_data(vectors, label=names)


def test_no_defect_is_let_through_where_that_saves_no_good_part():
    def scores(values):
        return Scores(tuple(map(float, values)), tuple(map(str, values)), len(values))

    apart = pass_fail("ok", scores(range(10)), scores(range(20, 39)), 0.3)
    assert (apart.threshold, apart.miss_rate.value) == (14.5, pytest.approx(0.05))
    overlapping = pass_fail("ok", scores(range(10)), scores([7.5, 8.5, *range(20, 37)]), 0.3)
    assert (overlapping.threshold, overlapping.miss_rate.value) == (20, pytest.approx(0.15))


def test_the_threshold_is_saved_and_keeps_to_the_miss_rate(tmp_path):
    answer = assess(parts(40, 30, 30), good="ok", miss_rate=0.2)
    answer.model.save(tmp_path / "model")
    fresh = parts(300, 150, 150, seed=1)
    table, truth = load_model(tmp_path / "model").predict(fresh), fresh.labels["label"]
    fails, passing = table["verdict"] == "fail", answer.pass_fail
    assert (fails == (table["defect_score"] >= passing.threshold)).all()
    assert passing.miss_rate.ci95[0] <= (~fails[truth != "OK"]).mean() <= passing.miss_rate.ci95[1]
    assert fails[truth == "OK"].mean() <= passing.false_alarm_rate.ci95[1]
    assert (table["defect_kind"] == truth)[fails & (truth != "OK")].mean() > 0.9
    assert set(table["defect_kind"][~fails]) == {""}
    stricter = assess(parts(40, 30, 30), good="ok", miss_rate=0.03)
    assert at_miss_rate(answer.value, 0.03) == stricter.value
    assert stricter.model.info.defects.threshold < passing.threshold


@pytest.mark.parametrize("labelled", [True, False])
def test_good_parts_alone_give_a_threshold_and_no_accuracy(tmp_path, labelled):
    data = parts(30)
    answer = assess(data if labelled else vector_data(data.items.vectors), good="OK")
    assert (answer.accuracy, answer.pass_fail.miss_rate, len(answer.sentences)) == (None, None, 3)
    assert answer.pass_fail.false_alarm_rate.value == pytest.approx(1 / 31)
    answer.model.save(tmp_path / "model")
    table = load_model(tmp_path / "model").predict(parts(300, 300, seed=1))
    rejected = (table["prediction"] == "defect").to_numpy().reshape(2, 300).mean(1)
    assert rejected[0] <= answer.pass_fail.false_alarm_rate.ci95[1] < rejected[1]
    assert "p_OK" not in table


def test_too_few_good_parts_are_refused():
    with pytest.raises(UserError, match="3 or more different objects of 'OK'"):
        assess(parts(2), good="OK")


def test_repeat_shots_of_good_parts_alone_do_not_hide_the_false_alarms():
    answer = assess(vector_data(parts(10).items.vectors.repeat(4, 0)), good="OK")
    rejected = (answer.model.predict(parts(200, seed=1))["verdict"] == "fail").mean()
    assert answer.leak.found and "only 10 objects" in answer.sentences[1].text
    assert rejected <= answer.pass_fail.false_alarm_rate.ci95[1] < 0.4


def test_single_defects_give_rates_from_the_good_parts_and_no_accuracy():
    answer = assess(parts(30, 1, 1), good="OK")
    assert (answer.accuracy, answer.model.info.defects.odds_weight) == (None, 0)
    assert answer.pass_fail.miss_rate.value == pytest.approx(1 / 3)
    assert "of defects" in answer.sentences[0].text


def test_a_kind_that_cannot_be_held_out_is_named_beside_the_miss_rate():
    assert "miss rate leaves out 'hole'" in assess(parts(20, 19, 1), good="OK").notes[0]


def test_the_good_class_may_have_any_name(tmp_path):
    data = parts(6, 6)
    assess(data.relabel({"label": dict.fromkeys(data.ids[:6], "ok:grade=1")}), good="ok:grade=1").model.save(
        tmp_path / "model"
    )
    assert (load_model(tmp_path / "model").predict(data)["prediction"][:6] == "ok:grade=1").all()


def test_a_burst_of_one_defect_counts_once():
    generator = np.random.default_rng(0)
    goods, defects = scores(generator.normal(size=50)), np.sort(generator.normal(2, size=30))
    once = pass_fail("ok", goods, scores(defects), 0.2)
    for burst in (0, 29):
        rows = np.concatenate([np.arange(30), np.full(200, burst)])
        often = pass_fail("ok", goods, Scores.of(defects[rows], rows.astype(str), rows), 0.2)
        assert (often.threshold, often.miss_rate, often.defect_scores.trials) == (once.threshold, once.miss_rate, 30)
        assert often.auroc.value == pytest.approx(once.auroc.value)
        assert often.false_alarm_rate.ci95 == pytest.approx(once.false_alarm_rate.ci95)


def test_the_defects_needed_make_the_miss_rate_hold_with_confidence():
    def with_defects(count, miss_rate=0.05):
        return pass_fail("ok", scores(np.arange(count) + 0.5), scores(np.arange(1.0, count + 1)), miss_rate)

    assert (with_defects(58).defects_needed, with_defects(9, 0.01).defects_needed) == (59, 299)  # as Wilks's tables
    assert with_defects(58).confident_miss_rate() is None
    for count, may_pass in ((59, 0), (92, 0), (93, 1), (124, 2)):
        confident = with_defects(count, with_defects(count).confident_miss_rate())
        assert confident.defect_scores.objects_below(confident.threshold) == may_pass
        assert binom.cdf(may_pass, count, confident.miss_rate_bound()) == pytest.approx(0.05)
        assert confident.miss_rate_bound() <= 0.05 < with_defects(count).miss_rate_bound()


@pytest.mark.parametrize("holes", [30, 0])
def test_several_classes_may_be_good(tmp_path, holes):
    answer = assess(parts(40, 30, holes), good="ok, Dent")
    assert answer.value == assess(parts(40, 30, holes), good=["OK", "dent"]).value
    passing = answer.to_dict()["pass_fail"]
    assert (passing["good"], passing["defects"], passing["defects_needed"]) == (["OK", "dent"], holes, 59)
    answer.model.save(tmp_path / "model")
    model, fresh = load_model(tmp_path / "model"), parts(200, 200, 200, seed=1)
    table = model.predict(fresh)
    ok, dent, hole = (table["verdict"] == "fail").to_numpy().reshape(3, 200).mean(1)
    assert max(ok, dent) < 0.2 and hole > (0.85 if holes else 0.4)
    assert set(table["defect_kind"]) == {"", "hole" if holes else "defect"}
    assert (decided_classes(model.info, table)[:400] == fresh.labels["label"][:400]).mean() > 0.8
