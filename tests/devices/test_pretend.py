"""All work on a pretend CUDA and MPS device, against the CPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from fsl_core import assess, compare, diagnose, embed, load_model, open_data, plot_energy, plot_map, plot_subspaces
from fsl_core.base.device import DEVICE_LOCK
from fsl_core.classifier.heat.heat_map import model_heat
from fsl_core.methods.registry import _METHODS, WITH_NAMES
from fsl_core.specs.request import TrainingSpec
from fsl_core.studies.compare.explain import query_heat
from fsl_core.studies.compare.single import run_episode
from fsl_core.training.train import Training
from fsl_core.validation.episodes.building import random_episode
from fsl_core.validation.plan import TrialPlan
from tests.devices.pretend import Refused, pretending
from tests.helpers import blob_data, settings

KINDS = pytest.mark.parametrize("kind", ["cuda", "mps"])


@pytest.fixture(autouse=True)
def exact(monkeypatch):
    monkeypatch.setenv("FEWSHOT_PRECISION", "float32")


def train(trained, out, network, method="protonet", **more):
    changes = {"steps": 2, "validations": 1, "validation_episodes": 2}
    changes |= {
        "encoder": {"size": 16} | ({"batch": 8} if method in ("cross-entropy", "distillation") else {"ways": 3}),
        "membership": {"shots": 6, "queries": 3},
    }.get(network, {"width": 4, "condition": 4})
    spec = TrainingSpec(network, str(out), method=method, changes=changes, encoder=trained["encoder"], **more)
    return Training(open_data(trained["data"]), spec, settings()).run().info


@pytest.mark.parametrize(
    ("kind", "mistake"),
    [
        ("cuda", lambda there: there + torch.ones(2)),
        ("cuda", lambda there: torch.ones(3)[there.long()]),
        ("cuda", lambda there: np.asarray(there[:1])),
        ("mps", lambda there: there.double()),
        ("mps", lambda there: there.to("cpu", torch.float64)),
        ("mps", lambda there: torch.ones(2).to(there.device, non_blocking=True)),
    ],
)
def test_it_fails_as_the_real_one_would(kind, mistake):
    with pretending(kind), DEVICE_LOCK, pytest.raises(Refused):
        mistake(2 * torch.ones(2, device=kind))


@pytest.mark.long
@KINDS
def test_encoding_and_every_method(kind, trained, tmp_path, monkeypatch):
    files = dict.fromkeys(["tfh", "tfh-ft"], trained["tfh"]) | {"vfh": trained["vfh"]}
    methods = [
        f"{name}:m=2:checkpoint={files[name]}" if name in files else name for name in _METHODS if name != "fsn-learned"
    ]
    data, encoders = (
        open_data(trained["data"], no_guess="seen"),
        [trained["encoder"], trained["encoder"] + "+layers+patches"],
    )
    asked = {"methods": [*methods, f"fsn-learned:checkpoint={trained['membership']}"], "encoders": encoders}
    with pretending(kind) as device:
        found = compare(data, **asked, ways=3, episodes=2)
    monkeypatch.setenv("FEWSHOT_HOME", str(tmp_path / "another cache"))
    expected = compare(data, **asked, ways=3, episodes=2)
    assert device.calls["conv2d"] and found.about.device != expected.about.device
    assert {skipped.method for skipped in found.skipped} >= set(WITH_NAMES)  # these encoders have no text side
    assert len({result.method for result in found.results}) == len(_METHODS) - len(WITH_NAMES)
    assert [result.loss for result in found.results] == pytest.approx([own.loss for own in expected.results], abs=1e-4)


@KINDS
def test_diagnostics_and_charts(kind):
    data = blob_data(gap=0.4)
    with pretending(kind):
        found, embeddings = diagnose(data), embed(data)
        charts = plot_map(embeddings, kind="pca"), plot_energy(embeddings), plot_subspaces(embeddings)
    assert found.summary.text == diagnose(data).summary.text
    assert all(len(chart.to_frame()) for chart in charts)


@pytest.mark.long
@KINDS
def test_an_assessment_its_model_and_heat_maps(kind, trained, tmp_path):
    data = open_data(trained["data"], no_guess="seen").take(np.arange(42))
    data = data.relabel({"label": dict.fromkeys(data.ids[::2], "")})
    asked = {"good": "a", "encoders": ["pixels", trained["encoder"]]}
    with pretending(kind):
        found = assess(data, **asked)
        found.model.save(tmp_path / "model")
        model = load_model(tmp_path / "model")
        table = model.predict(data, unknown=True)
        assert model_heat(model, model.embed(data, None, settings(), print), 20).evidence.any()
        for encoder in ("pixels", trained["encoder"]):
            run = run_episode(
                embed(data, encoder), random_episode(TrialPlan.of_labels(data, "label"), 2, 2, 2, 0), ["protonet"]
            )
            assert query_heat(run, "protonet", 0).evidence.any()
    assert found.accuracy == assess(data, **asked).accuracy
    np.testing.assert_allclose(table["defect_score"], model.predict(data)["defect_score"], atol=1e-3)


@KINDS
@pytest.mark.parametrize(
    "what", [("encoder", "fsn-learned"), ("encoder", "distillation"), ("tfh",), ("vfh",), ("membership",)]
)
def test_each_kind_of_training(kind, what, trained, tmp_path):
    def losses(folder):
        if "distillation" not in what:
            return train(trained, folder / "out", *what).history.loss
        train(trained, folder / "teacher", "encoder", "cross-entropy")
        return train(trained, folder / "out", *what, teacher=str(folder / "teacher")).history.loss

    with pretending(kind) as device:
        found = losses(tmp_path / kind)
    assert device.calls["linear"] or device.calls["conv2d"]
    np.testing.assert_allclose(found, losses(tmp_path / "cpu"), rtol=1e-3)


@pytest.mark.parametrize("network", ["encoder", "tfh"])
@pytest.mark.parametrize(
    ("precision", "bfloat16", "expected"),
    [("auto", True, torch.bfloat16), ("auto", False, torch.float16), ("float32", False, torch.float32)],
)
def test_cuda_trains_in_float16_only_with_a_scaler(
    network, precision, bfloat16, expected, trained, tmp_path, monkeypatch
):
    scaled, scaler = [], torch.amp.GradScaler
    monkeypatch.setattr(torch.amp, "GradScaler", lambda _, enabled: scaled.append(enabled) or scaler(enabled=False))
    monkeypatch.setenv("FEWSHOT_PRECISION", precision)
    with pretending("cuda", bfloat16=bfloat16) as device:
        train(trained, tmp_path / "out", network)
    assert {dtype for dtype, _ in device.convolutions} | {torch.float32} == {expected, torch.float32}
    assert scaled == [expected == torch.float16]
    if precision == "float32":
        assert device.convolutions == {(torch.float32, False)} and torch.backends.cudnn.allow_tf32


@pytest.mark.long
def test_eigh_stays_within_cusolvers_batch_limit():
    with pretending("cuda") as device:
        compare(blob_data(dim=4), methods="subspace,logistic:strength=100", ways=2, shots=2, queries=1, episodes=33_000)
    assert device.calls["linalg_eigh"] > 2


def test_vectors_that_a_program_changes_are_sent_again():
    data = blob_data()
    with pretending("cuda"):
        embeddings = embed(data)
        before = compare(data, methods="protonet", episodes=5), plot_map(embeddings, kind="pca").to_frame()
        embeddings.vectors[:] = np.random.default_rng(0).permutation(embeddings.vectors)
        assert compare(data, methods="protonet", episodes=5).results[0].accuracy < before[0].results[0].accuracy - 0.3
        assert not plot_map(embeddings, kind="pca").to_frame().equals(before[1])


def test_clicks_send_the_vectors_once():
    with pretending("cuda") as device:
        embeddings = embed(blob_data())
        for seed in range(3):
            again, episode = (
                replace(embeddings),
                random_episode(TrialPlan.of_labels(embeddings.dataset, "label"), 2, 2, 2, seed),
            )
            run_episode(again, episode, ["protonet"])
    assert device.uploads[embeddings.vectors.shape] == 1
