import re

import numpy as np
import pytest

from fsl_core import UserError, compare
from fsl_core.specs.request import TrainingSpec
from fsl_core.training.train import Training
from tests.helpers import blobs, settings, vector_data

BRIEF = {"steps": 2, "validations": 1, "validation_episodes": 3, "width": 4}


def classes_of_sizes(*sizes, **labels):
    codes = np.arange(len(sizes)).repeat(sizes)
    noise = np.random.default_rng(0).normal(size=(len(codes), 12))
    return vector_data(noise + 9 * np.eye(12)[codes], label=codes, **labels)


def training(dataset, network, **changes):
    return Training(dataset, TrainingSpec(network, changes=BRIEF | changes), settings("cpu"))


@pytest.mark.parametrize(
    ("network", "method", "sizes"),
    [
        ("vfh", "vfh", (2, 2)),
        ("vfh", "vfh", (3, 3, 3)),
        ("vfh", "vfh", (1, 1, 1, 1, 1, 1, 4, 5)),
        ("vfh", "vfh", (2,) * 6),
        ("membership", "fsn-learned", (4, 4)),
        ("membership", "fsn-learned", (9, 2, 7)),
        ("membership", "fsn-learned", (5,) * 6),
    ],
    ids=str,
)
def test_a_few_small_classes_give_a_checkpoint_that_runs(network, method, sizes):
    dataset = classes_of_sizes(*sizes)
    training(dataset, network).run()
    other_images = vector_data(dataset.items.vectors + 0.01, label=dataset.labels["label"])
    (result,) = compare(other_images, methods=method, device="cpu").results
    assert result.accuracy > 0.6
    assert any("trained on classes evaluated here" in note for note in result.notes)


def test_too_few_classes_are_validated_on_other_images():
    asked = training(classes_of_sizes(9, 2, 3), "vfh")
    train, val = asked.setup.train, asked.setup.val
    assert (train.counts("label"), val.counts("label")) == ({"0": 6, "1": 2, "2": 1}, {"0": 3, "2": 2})
    assert set(train.ids).isdisjoint(val.ids)
    assert "validation is on other images of the base classes" in asked.classes_text()
    assert "validation is on the training images" in training(classes_of_sizes(2, 2), "vfh").classes_text()


def test_the_datas_own_test_classes_stay_unseen():
    dataset = classes_of_sizes(4, 4, 4, 4, split=["train"] * 8 + ["test"] * 8)
    asked = training(dataset, "vfh")
    assert (asked.split.train, asked.split.val, asked.split.test) == (("0", "1"), ("0", "1"), ("2", "3"))


def test_shrunken_shots_are_not_called_the_papers():
    spec = TrainingSpec("membership", preset="paper")
    assert ("shots", "4", "our choice") in Training(classes_of_sizes(*[6] * 6), spec, settings("cpu")).settings_table()


@pytest.mark.parametrize(("network", "sizes", "need"), [("vfh", (1, 9), 2), ("membership", (3, 3, 9), 4)])
def test_classes_too_small_for_any_training_are_refused_at_once(network, sizes, need):
    with pytest.raises(UserError, match=f"needs two classes of {need} images each, and 'label' has 1"):
        training(classes_of_sizes(*sizes), network)


def test_the_settings_that_an_error_suggests_work(fewshot, tmp_path):
    vectors, labels = blobs(classes=6, each=8)
    np.savez(tmp_path / "v.npz", embeddings=vectors, label=labels)
    command = ["train", "membership", tmp_path / "v.npz", *(f"--set={name}={value}" for name, value in BRIEF.items())]
    suggested = re.findall(r"\(--set\s(\S+)\)", fewshot(*command, "--set=shots=9", fails=2))
    assert fewshot(*command, "--set=shots=9", *(f"--set={setting}" for setting in suggested))["finished"]


def test_a_test_split_of_the_training_classes_is_not_learned_from(tmp_path):
    vectors = np.random.default_rng(0).normal(size=(240, 8))
    data = vector_data(vectors, label=np.arange(8).repeat(30), split=["train", "train", "test"] * 80)
    training = Training(data, TrainingSpec("vfh", str(tmp_path / "out")), settings())
    assert set(training.setup.train.labels["split"]) | set(training.setup.val.labels["split"]) == {"train"}
