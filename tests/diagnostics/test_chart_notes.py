"""A chart that shows part of the data names the rest, and says why it is left out."""

import json
from pathlib import Path

import numpy as np

from fsl_core import diagnose
from fsl_core.encoders.embeddings.given import embed
from fsl_core.figures.diagnostic_charts import energy_chart, finding_charts, grassmann_chart
from fsl_core.figures.palette import class_styles
from fsl_core.studies.diagnose import sample
from fsl_core.studies.diagnose.dimension import energy_curves
from fsl_core.studies.diagnose.run import DIAGNOSIS
from fsl_core.studies.diagnose.sample import Sample, grouping_to_show
from fsl_core.studies.diagnose.subspaces import fit_subspaces
from tests.helpers import vector_data

VERSION_1 = Path(__file__).parents[1] / "formats/v1/diagnosis.json"


def noise(**labels):
    return vector_data(np.random.default_rng(0).normal(size=(len(labels["label"]), 8)), **labels)


def classes_of(sizes):
    return noise(label=np.repeat(list(sizes), list(sizes.values())))


def energy(dataset):
    return energy_chart(energy_curves(Sample(embed(dataset), "label", 0)), class_styles(dataset, "label"))


def subspaces(dataset, dim=2):
    images = Sample(embed(dataset), "label", 0)
    found = fit_subspaces(images, grouping_to_show(images, "group"), dim)
    return grassmann_chart(found.in_plane(), class_styles(dataset, "group"))


def test_the_energy_chart_names_small_and_surplus_classes():
    chart = energy(classes_of({"ant": 9, "bee": 10, "cat": 11} | {f"k{n:02}": 12 + n for n in range(12)}))
    assert [curve.name for curve in chart.series] == [*(f"k{n:02}" for n in range(12)), "Gaussian control"]
    assert "each uses 12 images" in chart.note
    assert "Left out, past the 12 largest classes: cat (11), bee (10)." in chart.note
    assert "Left out, with fewer than 10 images: ant (9)." in chart.note


def test_the_energy_chart_names_classes_that_the_sample_lacks(monkeypatch):
    monkeypatch.setattr(sample, "MOST_IMAGES", 40)
    chart = energy(classes_of({"ant": 30, "bee": 30, "cat": 30}))
    (absent,) = {"ant", "bee", "cat"} - {curve.name for curve in chart.series}
    assert f"a sample of 40 of 90 images. Left out, as not in the sample: {absent}." in chart.note


def test_the_subspace_chart_names_small_pairs_and_images_without_a_group():
    dataset = noise(label=np.repeat(list("xyxyx"), [6, 6, 6, 5, 3]), group=np.repeat(["a", "b", ""], [12, 11, 3]))
    assert "fewer than" not in subspaces(dataset).note
    assert "Left out, with fewer than 6 images: y in b (5)." in subspaces(dataset, dim=3).note
    assert "Left out, with no group: 3 of the images." in subspaces(dataset).note


def test_the_subspace_chart_names_pairs_past_the_limit():
    pairs = np.arange(202).repeat([5, 5] + [6] * 200)
    chart = subspaces(noise(label=np.array(["x", "y"])[pairs % 2], group=pairs // 2))
    assert sum(len(series.xy) for series in chart.series) == 200
    assert "Left out, past the 200 largest pairs: x in 0 (5), y in 0 (5)." in chart.note


def test_a_stored_diagnosis_names_what_its_charts_leave_out():
    labels = ["x", "y"] * 90 + ["rare"] * 2
    groups = [f"g{row // 12:02}" for row in range(180)] + ["g00"] * 2
    dataset = noise(label=labels, group=groups)
    diagnosis = DIAGNOSIS.loads(DIAGNOSIS.dumps(diagnose(dataset, against="group").value), "it")
    bars = finding_charts(diagnosis, "missing-features", dataset)["missing-features"]
    assert (len(bars.bars), bars.bars[-1].name) == (16, "g12")
    assert "Left out, past the 16 bars that fit: g13, g14." in bars.note
    assert "rare (2)" in finding_charts(diagnosis, "dimension", dataset)["dimension"].note
    assert "rare in g00 (2)" in finding_charts(diagnosis, "subspaces", dataset)["grassmannian"].note


def test_charts_of_all_the_data_leave_nothing_out():
    dataset = noise(label=np.arange(48) % 2, group=np.arange(48) // 12)
    diagnosis = diagnose(dataset, against="group")
    charts = [chart for name in diagnosis.diagnostics for chart in finding_charts(diagnosis, name, dataset).values()]
    assert len(charts) == 9
    assert not [chart.note for chart in charts if "Left out" in chart.note]
    assert "left_out" not in json.dumps(diagnosis.to_dict())


def test_a_version_1_diagnosis_is_read_whole_and_its_chart_gives_the_rule():
    body = json.loads(VERSION_1.read_bytes())
    diagnosis = DIAGNOSIS.load(VERSION_1)
    stored = {key: body[key] for key in body.keys() - {"format", "version"}}
    assert diagnosis.to_dict() == stored | {"settings": body["settings"] | {"group": None, "ignore": []}}
    chart = finding_charts(diagnosis, "dimension", noise(label=np.arange(8)))["dimension"]
    assert "up to 12 of the largest classes with at least 10 images" in chart.note
