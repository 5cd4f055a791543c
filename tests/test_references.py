"""Real images and pretrained weights, against figures from an independent implementation."""

import numpy as np
import pytest

from fsl_core import assess, compare, diagnose, embed, open_data
from fsl_core.geometry.neighbours import neighbours

GEOMETRIC = ["protonet", "nearest", "subspace", "simplex", "fsn", "ridge"]
FRUITS = {"resnet18": [71.5, 75.2, 77.3, 78.8, 78.5, 84.2], "resnet50": [72.5, 77.1, 79.2, 80.5, 80.2, 85.0]}


def accuracies(comparison):
    return [100 * result.accuracy for result in comparison.results]


@pytest.mark.slow
@pytest.mark.parametrize("encoder", ["resnet18", pytest.param("resnet50", marks=pytest.mark.slow)])
def test_fruits_stem(real, pretrained, encoder):
    pretrained(encoder)
    settings = {"label": "stem", "ways": 2, "shots": 10, "episodes": 2000, "encoders": encoder, "group": "none"}
    *found, auto = accuracies(compare(open_data(real / "fruits-stem.zip"), methods=[*GEOMETRIC, "auto"], **settings))
    assert found == pytest.approx(FRUITS[encoder], abs=1.5)
    assert auto >= found[4] + (5 if encoder == "resnet18" else 0)
    assert compare(open_data(real / "fruits-stem.zip"), methods="protonet", **settings).about.encoded == 0


@pytest.mark.slow
def test_unseen_fruit(real, pretrained):
    pretrained("resnet18")
    comparison = compare(
        open_data(real / "fruits-stem.zip"), label="stem", group="fruit", episodes=1000, methods=GEOMETRIC
    )
    assert accuracies(comparison) == pytest.approx([69.7, 70.9, 75.1, 75.7, 75.4, 79.5], abs=1.5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("encoder", "inside", "centred", "margins", "dimensions", "grassmann"),
    [
        ("resnet18", 95.4, 87.1, (0.24, None), (26, 291), (1.70, 1.90, 1.94)),
        pytest.param("resnet50", 95.2, 90.2, (0.22, 0.005), (41, 475), (1.80, 1.96, 2.03), marks=pytest.mark.slow),
    ],
)
def test_the_diagnostics_of_fruits_stem(real, pretrained, encoder, inside, centred, margins, dimensions, grassmann):
    pretrained(encoder)
    diagnosis = diagnose(
        open_data(real / "fruits-stem.zip"), label="stem", against="fruit", encoder=encoder, group="none"
    )
    independence, missing, local, bias, dimension, subspaces, *_ = diagnosis.diagnostics.values()
    assert [f.verdict for f in (independence, bias, dimension, subspaces, missing, local)] == ["supported"] * 4 + [
        "refuted"
    ] * 2
    assert (diagnosis.summary.cause, independence.figure.value) == ("bias", 0)
    assert (100 * missing.figure.value, 100 * bias.figure.value) == pytest.approx((inside, centred), abs=1.5)
    assert local.details.margin == pytest.approx(margins[0], abs=0.02)
    assert local.details.control_margin == pytest.approx(margins[1], abs=0.003)
    assert (dimension.details.dimensions["no-stem"], dimension.details.gaussian_dimensions) == pytest.approx(
        dimensions, abs=3
    )
    assert [e.value for e in (subspaces.figure, subspaces.control, *subspaces.others)] == pytest.approx(
        grassmann, abs=0.03
    )


@pytest.mark.slow
def test_the_shipped_hallucinator_helps_at_one_shot(real, pretrained):
    pretrained("resnet18")
    dataset = open_data(real / "cifar-fs.zip", where={"split": "test"})
    protonet, tfh = accuracies(
        compare(dataset.take(np.arange(0, 2000, 6)), shots=1, queries=10, methods="protonet,tfh", group="none")
    )
    assert tfh >= protonet + 2.5


@pytest.mark.slow
def test_cifar_fs(real, pretrained):
    pretrained("resnet18")
    dataset = open_data(real / "cifar-fs.zip", where={"split": "test"})
    for shots, reference, gain in ((1, 68.7, 2.5), (5, 87.2, -0.3), (10, 90.0, -0.3)):
        protonet, tfh, *others, auto = accuracies(
            compare(dataset, shots=shots, episodes=1000, methods="protonet,tfh,subspace,simplex,fsn,auto", group="none")
        )
        assert protonet == pytest.approx(reference, abs=1.5)
        assert tfh >= protonet + gain
        assert auto >= max(protonet, tfh, *others)


@pytest.mark.slow
def test_the_demo_shows_the_real_effect(pretrained, lasting_home, monkeypatch):
    pretrained("resnet18")
    monkeypatch.setenv("FEWSHOT_HOME", str(lasting_home))
    demo = open_data("demo")
    assert (len(demo), list(demo.labels), "synthetic" in demo.layout) == (600, ["stem", "fruit"], True)
    fruit = demo.labels["fruit"]
    assert (fruit[neighbours(embed(demo).tensor(), 10)[1].cpu()] == fruit[:, None]).mean() > 0.9
    protonet, fsn = accuracies(compare(demo, methods="protonet,fsn", group="none"))
    assert protonet < min(fsn - 3, 80)


@pytest.mark.slow
def test_the_assessment_of_real_photos(real, pretrained):
    """With ten labels of each of six classes, the saved classifier is 78% accurate on the other images."""
    pretrained("resnet18"), pretrained("dinov2-small")
    trash = open_data(real / "trash.zip")
    codes = trash.codes("label")[1]
    members = np.array([np.flatnonzero(codes == code)[::2] for code in range(6)])
    claims, truths = [], []
    for first in range(4):
        given, new = (
            trash.take(members[:, first::4].ravel()),
            trash.take(np.delete(members, np.s_[first::4], 1).ravel()),
        )
        answer = assess(given)
        claims.append(answer.accuracy)
        truths.append((answer.model.predict(new)["prediction"] == new.labels["label"]).mean())
        assert answer.ci95[0] <= truths[-1] <= answer.ci95[1] <= answer.ci95[0] + 0.35
    assert np.mean(truths) > 0.76
    assert np.mean(claims) == pytest.approx(np.mean(truths), abs=0.05)
