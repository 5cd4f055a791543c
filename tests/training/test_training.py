import subprocess
import sys
from pathlib import Path

import msgspec
import numpy as np
import pytest
import safetensors.torch
import torch

from fsl_core import UserError, compare, load_model, open_data
from fsl_core.base.settings import Settings
from fsl_core.encoders.networks.checkpoint import Checkpoint, Metrics
from fsl_core.specs.request import TrainingSpec
from fsl_core.training import encoders
from fsl_core.training.advice import held_out_filter
from fsl_core.training.frozen import SAMPLE_COUNTS, SampleSweep, safest
from fsl_core.training.loop import TrainingLoop, resume_path
from fsl_core.training.objective import ValidationResult
from fsl_core.training.recipes import EPISODIC, recipe_for
from fsl_core.training.train import Training
from tests.helpers import blob_data, write_photos

BRIEF = {"steps": 4, "validations": 2, "validation_episodes": 5}
KILLED_AT_STEP_7 = """
import os, signal, sys
from fsl_core.cli import main
from fsl_core.training.loop import TrainingLoop
advance = TrainingLoop.advance
def doomed(loop, *drawn):
    if loop.step == 7 and loop.history.loss:  # the time estimate keeps no history
        os.kill(os.getpid(), signal.SIGKILL)
    return advance(loop, *drawn)
TrainingLoop.advance = doomed
main(sys.argv[1:])
"""


def train(data, out, kind="encoder", settings=None, **request):
    dataset = open_data(data) if isinstance(data, str) else data
    return Training(
        dataset,
        TrainingSpec(kind, str(out), changes=BRIEF | (settings or {}), **request),
        Settings.from_environment("cpu"),
    ).run()


@pytest.mark.long
@pytest.mark.parametrize("method", EPISODIC)
def test_an_encoder_trains_through_each_method(tmp_path, method):
    noisy = open_data(write_photos(tmp_path / "noisy", classes="abcdefgh", noise=200))
    state, settings = torch.get_rng_state(), {"steps": 40, "size": 16, "shots": 4, "augment": "none"}
    losses = [loss for _, loss in train(noisy, tmp_path / "e", method=method, settings=settings).info.history.loss]
    assert np.mean(losses[-5:]) < 0.5 * np.mean(losses[:5])
    assert torch.equal(torch.get_rng_state(), state)
    assert compare(noisy, encoders=str(tmp_path / "e"), methods=method, episodes=5).results[0].accuracy > 0.4


@pytest.mark.slow
@pytest.mark.parametrize("arch", ["conv4", "resnet12", "test_vit"])
def test_cross_entropy_then_distillation(trained, tmp_path, arch):
    settings = {"size": 16 if arch != "test_vit" else 32, "batch": 8, "steps": 2, "validations": 1}
    teacher = train(trained["data"], tmp_path / "t", arch=arch, method="cross-entropy", settings=settings)
    student = train(
        trained["data"], tmp_path / "s", arch=arch, method="distillation", teacher=str(teacher.path), settings=settings
    )
    assert student.tensors("").keys() == teacher.tensors("").keys()
    assert student.info.classes == teacher.info.classes
    with pytest.raises(UserError, match="has no classifier"):
        train(trained["data"], tmp_path / "x", method="distillation", teacher=trained["encoder"])


def test_the_distillation_loss_is_equation_2(trained, tmp_path):
    teacher = train(trained["data"], tmp_path / "t", method="cross-entropy")
    objective = encoders.Distillation(
        Training(
            open_data(trained["data"]),
            TrainingSpec("encoder", method="distillation", teacher=str(teacher.path)),
            Settings.from_environment("cpu"),
        ).setup
    )
    images, logits, truth = torch.randn(3, 3, 32, 32), torch.randn(3, 4), torch.tensor([0, 3, 1])
    backbone, weight, bias = objective.teacher
    soft, own = ((objective.features(backbone, images)[0] @ weight.T + bias) / 4).softmax(1), (logits / 4).softmax(1)
    expected = (
        -0.5 * logits.log_softmax(1)[range(3), truth].mean() + 0.5 * 16 * (soft * (soft / own).log()).sum(1).mean()
    )
    torch.testing.assert_close(objective.loss(logits, truth, images), expected)


@pytest.mark.long
def test_pretrained_weights_are_the_start(trained, tmp_path, pretrained):
    start = pretrained("resnet18").build().net.conv1.weight
    tuned = train(trained["data"], tmp_path / "e", arch="resnet18", pretrained=True, settings={"steps": 1, "size": 32})
    assert 0 < (tuned.tensors("backbone.net.")["conv1.weight"] - start).abs().max() < 1e-3


def test_a_hallucinator_trains_on_a_transformers_signed_patch_grid(trained, tmp_path):
    vit = train(trained["data"], tmp_path / "vit", arch="test_vit", settings={"size": 64})
    checkpoint = train(
        trained["data"], tmp_path / "h", "tfh", {"steps": 40, "width": 16, "condition": 8}, encoder=str(vit.path)
    )
    network, losses = checkpoint.info.network, checkpoint.info.history.loss
    assert network.shape == (64, 4, 4)
    assert network.feature_range[0] < 0 < network.feature_range[1]
    assert losses[-1][1] < losses[0][1]
    for shots, curve in checkpoint.info.accuracy_by_samples.items():
        assert curve[checkpoint.info.samples[shots]] == max(list(curve.values())[1:])
    tfh, data = f"tfh:checkpoint={checkpoint.path}", open_data(trained["data"])
    result, without, protonet = compare(
        data, encoders=str(vit.path), methods=[tfh, f"{tfh}:m=0", "protonet"], episodes=5
    ).results
    assert result.accuracy > 0.6
    assert without.loss == pytest.approx(protonet.loss, rel=1e-4)  # both compare class tokens


def test_a_saved_model_asks_with_what_it_was_fitted_on(trained, tmp_path, fewshot):
    vit = train(trained["data"], tmp_path / "vit", arch="test_vit", settings={"steps": 1, "size": 32})
    checkpoint = train(trained["data"], tmp_path / "h", "tfh", {"width": 4, "condition": 4}, encoder=str(vit.path))
    tables = []
    for name, method in (("tfh", f"tfh:m=0:checkpoint={checkpoint.path}"), ("protonet", "protonet")):
        fewshot("fit", trained["data"], "--encoder", vit.path, "--method", method, "--out", tmp_path / name)
        tables.append(load_model(tmp_path / name).predict(open_data(trained["data"])))
    assert list(tables[0]["confidence"]) == pytest.approx(list(tables[1]["confidence"]), abs=1e-3)


def test_the_choice_of_m_loses_on_no_task():
    def task(misfits, gain_at_1, gain_at_2):
        accuracy = np.full((len(misfits), len(SAMPLE_COUNTS)), 0.2)
        accuracy[:, :3] = 0.5, 0.5 + gain_at_1, 0.5 + gain_at_2
        return SampleSweep(accuracy, np.array(misfits))

    near, wider, far = task([1.0, 1.2], 0.04, 0.09), task([1.1, 1.5], 0.02, -0.01), task([1.4, 3.0], -0.03, -0.1)
    assert safest([near]) == (2, 1.2)
    assert safest([near, wider]) == (1, 1.5)
    assert safest([near, wider, far]) == (1, 1.2)
    assert safest([far]) == (1, 0.0)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["fsn", "cross-entropy"])
def test_a_killed_run_resumes_to_the_same_weights(trained, tmp_path, fewshot, method):
    command = [
        "train",
        "encoder",
        trained["data"],
        "--method",
        method,
        "--device",
        "cpu",
        "--set",
        "steps=12",
        "--set",
        "validations=4",
        "--set",
        "size=16",
        "--out",
    ]
    killed = subprocess.run([sys.executable, "-c", KILLED_AT_STEP_7, *command, tmp_path / "killed"])
    assert killed.returncode == -9
    assert resume_path(tmp_path / "killed").exists()
    assert "Resuming" in fewshot(*command, tmp_path / "killed", text=True)
    assert fewshot(*command, tmp_path / "whole")["metrics"]["step"] > 7
    torch.testing.assert_close(
        *(safetensors.torch.load_file(tmp_path / name) for name in ("killed", "whole")), rtol=0, atol=0
    )
    assert not resume_path(tmp_path / "killed").exists()
    assert "--overwrite" in fewshot(*command, tmp_path / "whole", fails=2)


def test_the_best_on_validation_is_kept(tmp_path, monkeypatch):
    scores = iter([0.5, 0.9, 0.7, 0.6])
    monkeypatch.setattr(TrainingLoop, "validate", lambda _: ValidationResult(next(scores)))
    checkpoint = train(blob_data(classes=8), tmp_path / "m", "membership", {"validations": 4})
    assert checkpoint.info.metrics == Metrics(0.9, step=2)


@pytest.mark.parametrize("fault", ["NaN", "Memory ran out"])
def test_a_failure_names_the_last_good_checkpoint(trained, tmp_path, monkeypatch, fault):
    forward, calls = encoders.Episodic.forward, iter(range(99))

    def failing(self, *batch):
        late = next(calls) >= 2
        if late and fault != "NaN":
            raise torch.OutOfMemoryError
        return forward(self, *batch) * (torch.nan if late else 1)

    monkeypatch.setattr(encoders.Episodic, "forward", failing)
    with pytest.raises(UserError, match=f"{fault}.*last good checkpoint is"):
        train(trained["data"], tmp_path / "e")
    assert all(tensor.isfinite().all() for tensor in safetensors.torch.load_file(tmp_path / "e").values())


def test_recipes_say_which_settings_are_published():
    recipe, published = recipe_for(TrainingSpec("tfh", preset="paper", changes={"shots": "5"}))
    assert (recipe.steps, recipe.rate, recipe.samples, recipe.condition, recipe.shots) == (50 * 600, 1e-5, 50, 1024, 5)
    assert "rate" in published
    assert "shots" not in published
    assert "rate" not in recipe_for(TrainingSpec("encoder", preset="paper", method="fsn"))[1]
    for settings, message in (
        ({"size": 3}, "no setting 'size'"),
        ({"steps": "many"}, "whole number"),
        ({"schedule": "x"}, "Use one of"),
    ):
        with pytest.raises(UserError, match=message):
            recipe_for(TrainingSpec("tfh", changes=settings))


def test_an_estimate_trains_nothing(trained, fewshot, home):
    assert (
        fewshot("train", "hallucinator", trained["data"], "--encoder", trained["encoder"], "--estimate")[
            "estimated_seconds"
        ]
        > 0
    )
    assert not (home / "work").exists()


def test_seeds_join_the_library_and_pool(trained, fewshot):
    paths = [
        fewshot("train", "encoder", trained["data"], "--set", "steps=2", "--set", "size=16", "--seed", seed)[
            "checkpoint"
        ]
        for seed in range(2)
    ]
    assert {Path(path).parent.name for path in paths} == {"checkpoints"}
    answer = fewshot(
        "compare",
        trained["data"],
        "--encoder",
        ",".join(paths),
        "--methods",
        "protonet",
        "--shots",
        1,
        "--episodes",
        20,
        "--pool",
    )
    (pooled,) = answer["pooled"]
    assert (pooled["trainings"], pooled["accuracy"]) == (
        2,
        pytest.approx(np.mean([r["accuracy"] for r in answer["results"]])),
    )


def test_augmentation_shifts_flips_and_jitters():
    pixels, neutral = (
        torch.randint(0, 128, (1, 16, 16, 3), dtype=torch.uint8),
        torch.tensor([[0.5, 0.5, 0.9, 0.5, 0.5, 0.5]]),
    )

    def changed(position, value):
        return encoders.augment(pixels, neutral.index_fill(1, torch.tensor(position), value))

    torch.testing.assert_close(changed(0, 0.5), pixels.float(), atol=1e-3, rtol=0)
    torch.testing.assert_close(changed(0, 0.99)[:, :14], pixels[:, 2:].float(), atol=1e-3, rtol=0)
    torch.testing.assert_close(changed(2, 0.1), pixels.flip(2).float(), atol=1e-3, rtol=0)
    torch.testing.assert_close(changed(3, 1.0), 1.4 * pixels, atol=1e-3, rtol=0)


def test_the_held_out_classes_are_filtered_by_the_names_in_the_files(trained):
    info, dataset = Checkpoint.open(Path(trained["encoder"])).info, open_data(trained["data"])
    first, second = info.classes.test
    renamed = msgspec.structs.replace(info, classes=msgspec.structs.replace(info.classes, test=("new", second)))
    edits = {"label": dict.fromkeys(dataset.ids[dataset.labels["label"] == first], "new")}
    assert held_out_filter(renamed, dataset, edits) == (f"label={first}", f"label={second}")
