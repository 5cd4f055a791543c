"""The review of a batch: its queue, its audit, its corrected table, and fitting again."""

import shutil
from dataclasses import replace
from math import comb

import numpy as np
import pandas as pd
import pytest

import fsl_core
from fsl_core import UserError, load_model, open_data
from fsl_core.classifier.fitting import fit_model
from fsl_core.data.label_sources import with_sources
from fsl_core.figures.text import to_csv
from fsl_core.studies.review.audit import Audit, random_sample
from fsl_core.studies.review.batch import ReviewedBatch, review_column
from fsl_core.studies.review.corrections import corrections
from tests.helpers import blobs, photo, random_encoder, vector_data, write_photos

VECTORS, TRUTH = blobs(each=120, gap=0.45)
TAUGHT = np.arange(len(TRUTH)) % 120 < 20
TRAINING = vector_data(VECTORS[TAUGHT], label=TRUTH[TAUGHT])
NEW = vector_data(VECTORS[~TAUGHT])  # whose ids are those of other vectors in TRAINING
CLASSES = dict(zip(NEW.ids, map(str, TRUTH[~TAUGHT]), strict=True))


def fitted(data, method="auto", **options):
    return fit_model(fsl_core.embed(data), data.classes_of("label"), method, "label", **options)[0]


def labelled(batch, labels):
    return ReviewedBatch(
        batch.model, batch.dataset.edited({review_column(batch.model.info): labels}), batch.predictions
    )


def truthfully(batch, ids):
    return labelled(batch, {id_: CLASSES[id_] for id_ in ids})


@pytest.fixture
def batch():
    model = fitted(TRAINING)
    return ReviewedBatch(model, NEW, model.predict(NEW, precision=0.9))


@pytest.mark.parametrize(("population", "checked"), [(45, 30), (200, 30), (30, 30)])
def test_the_interval_holds_every_true_accuracy_95_times_in_100(population, checked):
    intervals = [Audit(right, checked, population).ci95 for right in range(checked + 1)]
    for total in range(population + 1):
        covering = [right for right, (low, high) in enumerate(intervals) if low <= total / population <= high]
        draws = sum(comb(total, right) * comb(population - total, checked - right) for right in covering)
        assert draws / comb(population, checked) >= 0.95


def test_the_interval_is_clopper_and_pearsons_for_a_large_batch_and_a_point_for_a_whole_one():
    assert Audit(27, 30, 10**6).ci95 == pytest.approx((0.7347, 0.9789), abs=1e-4)
    assert Audit(27, 30, 30).ci95 == (0.9, 0.9)


def test_the_sample_is_fixed_whatever_the_order_and_is_spread_over_the_batch():
    ids = [f"{number:04d}.jpg" for number in range(3000)]
    sample = random_sample(ids, 300)
    assert random_sample(ids[::-1], 30) == sample[:30]
    assert np.bincount([int(id_[0]) for id_ in sample]) == pytest.approx([100] * 3, abs=25)


def test_the_queue_has_what_was_not_accepted_with_the_least_certain_first(batch):
    rows = batch.predictions.set_index("id")
    assert 0 < len(batch.for_review) == (rows["decision"] == "review").sum() < len(NEW)
    assert rows.loc[batch.for_review, "certainty"].is_monotonic_increasing


def test_only_the_whole_random_sample_enters_the_audit(batch):
    sample = batch.audit_sample(30)
    mistakes = [id_ for id_, name in batch.answers.items() if name != CLASSES[id_]]
    assert not set(sample) & set(batch.for_review)
    assert truthfully(batch, [*mistakes, *sample[1:]]).audit(30) is None
    audit = truthfully(batch, sample).audit(30)
    assert truthfully(batch, [*mistakes, *batch.for_review, *sample]).audit(30) == audit
    assert (audit.right, audit.population) == (len(set(sample) - set(mistakes)), len(NEW) - len(batch.for_review))
    assert truthfully(batch, sample).accuracy(30) is None
    low, high = truthfully(batch, [*sample, *batch.for_review]).accuracy(30)[1]
    assert low <= 1 - len(mistakes) / len(NEW) <= high
    assert truthfully(batch, NEW.ids).accuracy(300)[0] == pytest.approx(1 - len(mistakes) / len(NEW))


def test_images_that_it_was_fitted_on_are_not_audited(batch):
    reviewed = truthfully(batch, batch.audit_sample(30))
    model = fsl_core.refit(batch.model, reviewed.dataset)
    again = ReviewedBatch(model, reviewed.dataset, model.predict(NEW, precision=0))
    assert (reviewed.unlearned, again.unlearned) == (30, 0)
    assert not set(again.audit_sample(300)) & set(reviewed.labels)


def test_a_refit_is_the_fit_of_all_the_labels_and_claims_no_accuracy(batch):
    reviewed = truthfully(batch, batch.for_review)
    model = fsl_core.refit(batch.model, reviewed.dataset)
    rows = np.sort(NEW.rows(batch.for_review))
    together = np.concatenate([VECTORS[TAUGHT], VECTORS[~TAUGHT][rows]])
    direct = fitted(vector_data(together, label=[*TRUTH[TAUGHT], *TRUTH[~TAUGHT][rows]]))
    columns = ["prediction", "p_0", "p_1", "p_2"]
    pd.testing.assert_frame_equal(model.predict(NEW)[columns], direct.predict(NEW)[columns], atol=1e-4)
    assert direct.info.calibration.accuracy < batch.model.info.calibration.accuracy  # the figure that would mislead
    assert model.info.calibration.accuracy is None and "%" not in model.describe()
    assert len(set(model.info.support)) == len(together)


def test_a_refit_keeps_objects_together_and_a_second_one_replaces_a_mended_label():
    model = fitted(vector_data(VECTORS[TAUGHT], label=TRUTH[TAUGHT], part=np.arange(60) // 4), group="part")
    first = fsl_core.refit(model, NEW.relabel({"label": {"v0": "1", "v1": "0"}, "part": {"v0": "a", "v1": "b"}}))
    second = fsl_core.refit(first, NEW.relabel({"label": {"v0": "0", "v1": "0"}}))
    assert np.bincount(second.info.likeness.objects).tolist() == [4] * 15 + [1, 1]
    assert (first.support_classes["v0"], second.support_classes["v0"], second.info.reviewed) == ("1", "0", (60, 61))


def test_for_a_new_source_only_its_own_images_set_the_review_rule(batch):
    other = vector_data(1.5 * VECTORS[~TAUGHT] + 2)
    ids = other.ids[::10]
    first = fsl_core.refit(batch.model, other.relabel({"label": {id_: CLASSES[id_] for id_ in ids}}))
    second = fsl_core.refit(first, other.relabel({"label": {id_: CLASSES[id_] for id_ in other.ids[::5]}}))
    assert (first.info.review.objects, second.info.review.objects) == pytest.approx((30, 60))


@pytest.mark.parametrize("from_app", [True, False])
def test_a_corrected_table_fits_again_without_the_training_folder(fewshot, photos, tmp_path, from_app):
    old, new, table = tmp_path / "old.safetensors", tmp_path / "new.safetensors", tmp_path / "p.csv"
    fewshot("fit", photos, "--encoder", "pixels", "--method", "blend", "--out", old)
    shutil.rmtree(photos)
    shutil.rmtree(tmp_path / "home")
    (folder := tmp_path / "batch").mkdir()
    for number in range(12):
        photo(100 + number, number % 4).save(folder / f"{number}.png")
    fewshot("predict", old, folder, "--out", table)
    assert "nothing new" in fewshot("refit", old, folder, "--table", table, "--out", new, fails=2)
    rows, model = pd.read_csv(table), load_model(old)
    if from_app:
        rows = labelled(ReviewedBatch(model, open_data(folder), model.predict(folder)), {"3.png": "fox"}).corrected
    rows.loc[rows["id"].isin(["3.png", "7.png"]), "prediction"] = "fox"
    table.write_bytes(to_csv(rows))
    assert "checking only some" in fewshot("evaluate", old, folder, "--table", table, "--label", "prediction", fails=2)
    assert "3.png" not in fewshot("audit", old, folder, "--table", table)["to_check"]
    answer = fewshot("refit", old, folder, "--table", table, "--out", new)
    assert (answer["classes"], answer["reviewed"]) == (["cat", "dog", "eel", "fox"], 2)
    assert list(load_model(new).predict(folder / "11.png")["prediction"]) == ["fox"]


def test_a_correction_changes_a_verdict_and_a_model_of_good_parts_learns_its_first_defects(tmp_path, home):
    encoder = f"{random_encoder(tmp_path, 'conv4', 32)}+patches"
    parts = open_data(write_photos(tmp_path / "parts", classes=["good"]))
    model = fsl_core.assess(parts, good="good", encoders=[encoder]).model
    shutil.rmtree(tmp_path / "parts")
    (folder := tmp_path / "batch").mkdir()
    for number in range(6):
        photo(100 + number, number // 3).save(folder / f"{number}.png")
    batch = ReviewedBatch(model, open_data(folder), model.predict(folder))
    assert batch.classes == ["good", "defect"]
    batch = labelled(batch, {"0.png": "dent", "3.png": "dent", "4.png": "dent", "5.png": "good"})
    assert list(batch.corrected["verdict"][[0, 3, 4, 5]]) == ["fail", "fail", "fail", "pass"]
    assert list(batch.to_sort["prediction"][[0, 5]]) == ["dent", "good"]
    again = fsl_core.refit(model, labelled(batch, {"3.png": "dent", "4.png": "dent"}).dataset)
    assert list(again.predict(folder / "5.png")[["verdict", "defect_kind"]].iloc[0]) == ["fail", "dent"]
    shutil.rmtree(home / "cache")
    with pytest.raises(UserError, match="no longer in the cache"):
        fsl_core.refit(model, batch.dataset)


def test_no_figure_rests_on_a_part_of_a_review(batch):
    partly = truthfully(batch, batch.for_review)
    with pytest.raises(UserError, match="checking only some"):
        fsl_core.evaluate(batch.model, partly.dataset)
    assert fsl_core.evaluate(batch.model, truthfully(batch, NEW.ids).dataset).images == len(NEW)
    notes = fsl_core.assess(labelled(replace(batch, dataset=TRAINING), {"v0": "2", "v1": "0"}).dataset).notes
    assert any("the 1 label from your review" in note for note in notes)


def test_a_reviewed_image_of_a_training_patient_is_no_new_object():
    model = fitted(vector_data(VECTORS[TAUGHT], label=TRUTH[TAUGHT], patient=np.arange(60) // 4), group="patient")
    further = NEW.relabel({"label": {"v0": "0", "v1": "0"}, "patient": {"v0": "0", "v1": "new", "v2": "1"}})
    objects = fsl_core.refit(model, further).info.likeness.objects
    assert objects[60] == objects[0] and objects.count(objects[61]) == 1


def test_after_a_test_across_sites_no_ordinary_test_of_the_earlier_images_sets_the_promise():
    training = vector_data(VECTORS[TAUGHT], label=TRUTH[TAUGHT], lab=np.arange(60) % 3)
    model = fsl_core.assess(training, site="lab").model
    for step in (50, 25):
        model = fsl_core.refit(model, NEW.relabel({"label": {id_: CLASSES[id_] for id_ in NEW.ids[::step]}}))
        assert model.info.review.objects == pytest.approx(300 / step)


def test_a_refit_learns_nothing_from_a_test_split(batch):
    data = vector_data(VECTORS[~TAUGHT], label=TRUTH[~TAUGHT], split=np.where(np.arange(300) % 10, "test", "train"))
    model = fsl_core.refit(batch.model, data)
    assert (len(model.info.reviewed), fsl_core.evaluate(model, data).images) == (30, 270)


@pytest.mark.parametrize("defects", [[], ["dent"], ["dent", "hole"]])
def test_a_changed_verdict_is_a_correction(defects):
    names = np.array(["ok", "dent", "hole"])[TRUTH]
    rows = TAUGHT & np.isin(names, ["ok", *defects])
    model = fsl_core.assess(vector_data(VECTORS[rows], label=names[rows]), good="ok").model
    table = model.predict(NEW).set_index("id")
    best, worst = table["defect_score"].idxmin(), table["defect_score"].idxmax()
    table.loc[[best, worst], "verdict"] = "fail", "pass"
    data = with_sources(NEW.relabel(table.astype(str).to_dict()))
    if len(defects) > 1:
        with pytest.raises(UserError, match=f"verdict of {best} may mean dent, hole"):
            corrections(model.info, data, None, model.predict)
    else:
        assert corrections(model.info, data, None, model.predict) == {best: [*defects, "defect"][0], worst: "ok"}


def test_the_audit_in_python_is_that_of_the_app(batch):
    sample = fsl_core.audit(batch.model, NEW, precision=0.9).to_check
    done = fsl_core.audit(batch.model, NEW.relabel({"mine": {id_: CLASSES[id_] for id_ in sample}}), precision=0.9)
    assert sample == batch.audit_sample(30) and done.audit == truthfully(batch, sample).audit(30)
    assert done.to_dict()["accuracy"] == done.audit.right / 30
