"""On data in which no image shows its class, no entry point claims skill, whatever else is mixed in."""

import json

import numpy as np
import pandas as pd
import pytest

from fsl_core import assess, compare, diagnose, embed, open_data
from fsl_core.reports import report
from fsl_core.studies.compare.single import run_episode
from fsl_core.studies.diagnose import measurements, summary
from fsl_core.workspace.jobs import Job
from tests.leaks.planting import picture, scene

SLACK = 0.2  # over chance: two and a half standard errors of a share of 40 objects


def draw_noise(folder, seed):
    """Write random scenes with random classes, and return the accuracy of guessing and each file's object.

    Objects are shot in uneven bursts, and files are copied. The test split is drawn by image, so it cuts through
    both. Further images bear the guess of a model that has seen every label.
    """
    generator = np.random.default_rng(seed)
    classes = 2 + seed % 2
    owners = np.arange(24 * classes).repeat(generator.choice([1, 2, 3, 8], 24 * classes, p=[0.3, 0.3, 0.3, 0.1]))
    scenes = np.array([scene([seed, number], 48) for number in range(owners[-1] + 61)])
    shots = scenes[owners] + generator.normal(0, 0.01, scenes[owners].shape)
    rows = np.concatenate([np.arange(len(shots)), generator.choice(len(shots), 10)])
    labels = owners[rows] % classes

    centres = np.array([shots[owners % classes == code].mean(0) for code in range(classes)])
    guesses = np.einsum("ixy,cxy->ic", scenes[-60:] - 0.5, centres - centres.mean(0)).argmax(1)
    images = [*shots[rows], *scenes[-60:]]
    table = {
        "file_name": [f"{generator.bytes(4).hex()}.png" for _ in images],
        "label": np.array(["ant", "bee", "cow"])[[*labels, *guesses]],
        "label_source": ["person"] * len(labels) + ["model"] * len(guesses),
        "split": generator.choice(["train", "test"], len(images), p=[0.7, 0.3]),
    }
    folder.mkdir()
    pd.DataFrame(table).to_csv(folder / "metadata.csv", index=False)
    for name, values in zip(table["file_name"], images, strict=True):
        picture(values).save(folder / name)
    return 1 / classes, dict(zip(table["file_name"], [*owners[rows], *range(-60, 0)], strict=True))


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(measurements, "_EPISODES", 60)
    monkeypatch.setattr(measurements, "_EPISODES_IN_GROUP", 20)
    monkeypatch.setattr(report, "export_chart", lambda chart, kind: b"")
    monkeypatch.setattr("fsl_app.pages.experiment.compare_form.EPISODES", 60)
    try_nearest = summary.Suggestion("methods", "nearest", "Try nearest.")  # in place of a network to download
    monkeypatch.setattr(summary, "_other_encoder", lambda embeddings: try_nearest)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(2))
def test_no_entry_point_claims_skill(seed, tmp_path, fewshot, open_tab):
    chance, owner_of = draw_noise(folder := tmp_path / "noise", seed)
    data, dataset = [folder, "--encoder", "pixels"], open_data(folder)
    episodes = ["--methods", "nearest,ridge", "--episodes", 60]

    def check(accuracy, ci95=(0, 1)):
        assert accuracy < chance + SLACK
        assert ci95[0] <= chance

    def check_assessment(answer):
        check(answer["accuracy"], answer["ci95"])
        assert answer["test"]["ci95"][0] <= chance < answer["test"]["ci95"][1]

    def check_comparison(comparison):
        for result in comparison["results"]:
            check(result["accuracy"], result["ci95_data"])

    def check_diagnosis(diagnosis):
        assert diagnosis["summary"]["cause"] == "no-signal"
        for method in diagnosis["summary"]["methods"]:
            check(method["value"], (method["low"], method["high"]))

    pooled = ["--group", "none", "--no-guess", "test,sources", "--leave-one-out", "--methods", "nearest"]
    assert fewshot("compare", *data, *pooled)["results"][0]["accuracy"] > chance + SLACK  # the data does flatter

    check_assessment(fewshot("assess", *data))
    check_assessment(assess(dataset, encoders="pixels").to_dict())
    check_comparison(fewshot("compare", *data, *episodes))
    check_comparison(compare(dataset, encoders="pixels", methods="nearest", leave_one_out=True).to_dict())
    check_diagnosis(fewshot("diagnose", *data))
    check_diagnosis(diagnose(dataset, encoder="pixels").to_dict())
    fit = ["fit", *data, "--out", tmp_path / "model.safetensors"]
    assert fewshot(*fit)["calibration"]["accuracy"] is None  # it has learned from the guesses
    check(fewshot(*fit, "--where", "label_source=person")["calibration"]["accuracy"])

    fewshot("report", *data, *episodes, "--out", tmp_path / "report")
    record = json.loads((tmp_path / "report" / "record.json").read_text())
    check_assessment(record["assessment"])
    check_comparison(record["comparison"])
    check_diagnosis(record["diagnosis"])

    user = open_tab(folder).visit("Diagnose")
    user.app.button(key="try-1").click()
    (name,) = user.run().tab.work.compare.runs
    check_comparison(Job.named(name, user.tab.settings).result().to_dict())

    embeddings, accuracies = embed(dataset, "pixels"), []
    user.tab.work.episode.methods = ["nearest"]
    user.visit("Episode")
    for button in ("Random episode", "Use all remaining images as queries") * 3:
        episode = user.press(button).tab.episode(dataset)
        accuracies.append(run_episode(embeddings, episode, ["nearest"]).answers["nearest"].accuracy)
        assert not {owner_of[id_] for id_ in episode.support} & {owner_of[id_] for id_ in episode.queries}
    check(np.mean(accuracies))
