"""CUDA against the CPU. These need neither the network nor the app's libraries."""

import numpy as np
import pytest
import torch

from fsl_core import assess, compare, diagnose, embed, load_model, open_data
from fsl_core.geometry.neighbours import neighbours
from fsl_core.geometry.projection import ProjectionSpec, project
from fsl_core.geometry.spectra import cumulative_energy
from fsl_core.specs.request import TrainingSpec
from fsl_core.training.train import Training
from tests.helpers import blob_data, blobs, settings

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")]


@pytest.mark.parametrize("episodes", [2, 300])
def test_methods(episodes):
    methods = "protonet,nearest,subspace,simplex,fsn,fsn:dim=2,simpleshot,ridge,logistic,auto,blend"
    on_cpu, on_gpu = (
        compare(blob_data(gap=0.4, each=100), methods=methods, episodes=episodes, device=device)
        for device in ("cpu", "cuda")
    )
    for expected, found in zip(on_cpu.results, on_gpu.results, strict=True):
        assert (found.accuracy, found.loss) == pytest.approx((expected.accuracy, expected.loss), rel=1e-4)


def test_transductive_methods():
    request = {"methods": "pt-map,laplacianshot,tim,alpha-tim", "episodes": 20}
    on_cpu, on_gpu = (compare(blob_data(gap=0.4), **request, device=device) for device in ("cpu", "cuda"))
    assert [r.accuracy for r in on_gpu.results] == pytest.approx([r.accuracy for r in on_cpu.results], abs=0.005)


def test_an_assessment_of_vectors():
    on_cpu, on_gpu = (assess(blob_data(gap=0.4), device=device) for device in ("cpu", "cuda"))
    assert (on_gpu.accuracy, *on_gpu.ci95) == pytest.approx((on_cpu.accuracy, *on_cpu.ci95), abs=0.005)


def test_a_pass_or_fail_model_from_the_gpu_answers_the_same_on_the_cpu(trained, tmp_path, monkeypatch):
    monkeypatch.setenv("FEWSHOT_PRECISION", "float32")
    dataset = open_data(trained["data"], no_guess="seen")
    hidden = dataset.relabel({"label": dict.fromkeys(dataset.ids[::2], "")})
    assess(hidden, good="a", encoders=trained["encoder"] + "+layers", device="cuda").model.save(tmp_path / "model")
    on_cpu, on_gpu = (load_model(tmp_path / "model").predict(dataset, device=device) for device in ("cpu", "cuda"))
    assert on_gpu["prediction"].tolist() == on_cpu["prediction"].tolist()
    np.testing.assert_allclose(on_gpu["defect_score"], on_cpu["defect_score"], atol=0.05)


def test_encoding_and_learned_methods(trained):
    dataset = open_data(trained["data"], no_guess="seen")
    on_cpu, on_gpu = (
        torch.from_numpy(embed(dataset, trained["encoder"], device=device).vectors) for device in ("cpu", "cuda")
    )
    assert torch.cosine_similarity(on_cpu, on_gpu).min() > 0.99
    methods = (
        "tfh:checkpoint={tfh},tfh-ft:checkpoint={tfh},vfh:checkpoint={vfh},fsn-learned:checkpoint={membership}".format(
            **trained
        )
    )
    on_cpu, on_gpu = (
        compare(dataset, encoders=trained["encoder"], methods=methods, episodes=10, device=device)
        for device in ("cpu", "cuda")
    )
    assert [r.accuracy for r in on_gpu.results] == pytest.approx([r.accuracy for r in on_cpu.results], abs=0.02)


def test_geometry_and_diagnostics():
    points = torch.from_numpy(blobs(each=100)[0]).float()
    torch.testing.assert_close(neighbours(points.to("cuda"), 5)[0].cpu(), neighbours(points, 5)[0])
    np.testing.assert_allclose(cumulative_energy(points.to("cuda")), cumulative_energy(points), atol=1e-9)
    assert project(points.to("cuda"), ProjectionSpec("pca")).kept == pytest.approx(
        project(points, ProjectionSpec("pca")).kept, abs=0.05
    )
    assert diagnose(blob_data(gap=2), device="cuda").summary.cause == "none"


@pytest.mark.parametrize(
    ("kind", "method"),
    [("encoder", "fsn"), ("encoder", "cross-entropy"), ("tfh", "protonet"), ("membership", "protonet")],
)
def test_training(trained, tmp_path, kind, method):
    changes = {"steps": 20, "validations": 1} | ({"shots": 6, "queries": 3} if kind == "membership" else {})
    spec = TrainingSpec(kind, str(tmp_path / "c"), method=method, changes=changes, encoder=trained["encoder"])
    assert Training(open_data(trained["data"]), spec, settings("cuda")).run().info.metrics.validation_accuracy > 0.8
