"""The command on images: repeat shots, small defects, the saved model, the report, and no network."""

import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fsl_core import assess, load_model, open_data
from fsl_core.base.errors import Offline
from fsl_core.base.progress import silent
from fsl_core.classifier.heat.heat_map import model_heat
from fsl_core.encoders import hub, names
from fsl_core.reports.registry import resolve
from fsl_core.specs.request import AssessmentSpec, ComparisonSpec
from fsl_core.studies.assess import planning
from fsl_core.studies.assess.run import run_assessment
from tests.helpers import random_encoder, settings, write_photos
from tests.parts import CELL, SIDE, write_parts


@pytest.fixture
def conv4(tmp_path, monkeypatch):
    monkeypatch.setenv("FEWSHOT_PRECISION", "float32")
    return random_encoder(tmp_path, "conv4", SIDE)


def test_the_command_saves_the_classifier_that_it_describes(fewshot, photos, tmp_path):
    (photos / "cat/broken.png").write_bytes((photos / "cat/cat00.png").read_bytes()[:200])
    answer = fewshot("assess", photos, "--encoder", "pixels", "--out", tmp_path / "model")
    assert (answer["accuracy"], answer["leak"]["found"], answer["pass_fail"]) == (1, False, None)
    assert [own["images"] for own in answer["classes"].values()] == [12] * 3
    assert load_model(tmp_path / "model").info.expected.ci95 == tuple(answer["ci95"])
    fewshot("predict", tmp_path / "model", photos, "--out", tmp_path / "p.csv")
    assert list(pd.read_csv(tmp_path / "p.csv").columns[4:8]) == ["p_cat", "p_dog", "p_eel", "nearest_support_2"]
    assert answer["sentences"][0]["text"][:50] in fewshot("assess", photos, "--encoder", "pixels", text=True)


def test_defects_are_found_named_and_shown(conv4, tmp_path):
    answer = assess(open_data(write_parts(tmp_path / "parts")), good="good", encoders=conv4)
    answer.model.save(tmp_path / "model")
    fresh, model = open_data(write_parts(tmp_path / "new", seed=1)), load_model(tmp_path / "model")
    table, truth = model.predict(fresh), fresh.labels["label"]
    assert (table["defect_kind"] == truth)[truth != "good"].all()
    assert (table["verdict"] == "pass")[truth == "good"].mean() >= 0.8
    alone = model.predict(fresh.take(np.array([25])))
    np.testing.assert_allclose(alone[["defect_score", "p_ink"]], table[["defect_score", "p_ink"]][25:26], atol=1e-4)

    heat = model_heat(model, model.embed(fresh, None, settings(), silent), 25)
    colours = np.asarray(heat.image.resize((SIDE, SIDE)), float).std(2).reshape(8, CELL, 8, CELL).mean((1, 3))
    assert heat.evidence.argmax() == colours.argmax()


def test_a_flat_folder_of_good_parts_is_enough(conv4, fewshot, tmp_path):
    parts = write_parts(tmp_path / "parts")
    flat = shutil.copytree(parts / "good", tmp_path / "flat", ignore=shutil.ignore_patterns("*_mask.png"))
    answer = fewshot("assess", flat, "--good", "ok", "--group", "none", "--encoder", conv4, "--out", tmp_path / "model")
    assert (answer["accuracy"], answer["pass_fail"]["false_alarm_rate"]["value"]) == (None, pytest.approx(1 / 11))
    fresh = open_data(write_parts(tmp_path / "new", seed=1))
    said = load_model(tmp_path / "model").predict(fresh)["prediction"]
    assert set(said[fresh.labels["label"] != "good"]) == {"defect"}
    assert (said[fresh.labels["label"] == "good"] == "ok").mean() >= 0.7


def test_a_first_answer_comes_before_the_last_encoder_and_the_model_reads_all(conv4, photos, tmp_path):
    dataset, firsts = open_data(photos), []
    hidden = dataset.relabel({"label": dict.fromkeys(dataset.ids[::2], "")})
    spec = AssessmentSpec(encoders=("pixels", f"{conv4}+layers"))
    answer = run_assessment(hidden, spec, settings(), first=firsts.append)
    assert [[own.name for own in one.model.info.encoders] for one in firsts] == [["pixels"]]
    assert (len(answer.model.info.encoders), answer.labelled, answer.unlabelled) == (2, 18, 18)
    answer.model.save(tmp_path / "model")
    together = load_model(tmp_path / "model").predict(dataset)
    alone = answer.model.predict(dataset.take(np.array([4])))
    assert together["prediction"].tolist() == dataset.labels["label"].tolist()
    assert alone["p_dog"][0] == pytest.approx(together["p_dog"][4], abs=1e-5)


def test_without_a_network_it_falls_back_and_says_so(photos, monkeypatch):
    def unreachable(repository, file):
        raise Offline(f"The weights of {repository} are not cached. Connect.")

    monkeypatch.setattr(hub, "_fetch_once", unreachable)
    names._named.cache_clear()
    monkeypatch.setattr(planning, "_why_unavailable", planning._why_unavailable.__wrapped__)
    answer = assess(open_data(photos))
    assert (answer.encoder, answer.settings.encoders) == ("pixels", ("pixels",))
    assert "Without resnet18 and dinov2-small" in answer.notes[0]


@pytest.mark.long
def test_the_report_opens_with_the_answer_and_replays(fewshot, tmp_path):
    photos = write_photos(tmp_path / "photos", noise=900)
    answer = assess(open_data(photos), encoders="pixels")
    fewshot("report", photos, "--encoder", "pixels", "--methods", "protonet", "--episodes", 5, "--out", tmp_path / "r")
    page = (tmp_path / "r/report.html").read_text(encoding="utf-8")
    assert page.index(answer.sentences[0].text) < page.index("ProtoNet")
    assert fewshot("replay", tmp_path / "r")["reproduced"]


def test_a_changed_mask_is_another_request(conv4, tmp_path):
    def key(spec):
        return resolve(open_data(tmp_path / "parts"), spec, settings()).key

    write_parts(tmp_path / "parts")
    guided = [AssessmentSpec(encoders=(conv4,)), ComparisonSpec(methods=("patches",), encoders=(conv4,))]
    specs = [*guided, ComparisonSpec(methods=("protonet",), encoders=(conv4,))]
    before = [key(spec) for spec in specs]
    shutil.copy(tmp_path / "parts/ink/1_mask.png", tmp_path / "parts/ink/0_mask.png")
    assert [key(spec) == old for spec, old in zip(specs, before, strict=True)] == [False, False, True]


def test_like_parts_in_one_fixture_are_not_taken_for_one_part(tmp_path):
    generator = np.random.default_rng(0)
    scene = np.kron(generator.uniform(40, 200, (24, 24, 1)), np.ones((4, 4, 3)))
    for name in "abcdefghij":
        Image.fromarray(generator.normal(scene, 12).clip(0, 255).astype(np.uint8)).save(tmp_path / f"{name}.png")
    answer = assess(open_data(tmp_path), good="ok", encoders="pixels")
    assert not answer.leak.groups and "one fixture" in answer.leak.sentence
