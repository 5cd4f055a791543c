"""The data's own test split."""

from dataclasses import replace

import numpy as np
import pytest

from fsl_core import UserError, assess, compare, load_model, open_data
from fsl_core.specs.data import DataSpec
from fsl_core.validation.split import in_test_split, without_test
from tests.helpers import blobs, vector_data


def split_data(**sides):
    """One item for each letter, which is its class. A dot has none."""
    labels = [letter.strip(".") for letters in sides.values() for letter in letters]
    split = [side for side, letters in sides.items() for _ in letters]
    return vector_data(np.eye(len(labels)), label=np.array(labels), split=np.array(split))


@pytest.mark.parametrize(
    ("sides", "held_out", "notice"),
    [
        ({"train": "aabb", "val": "ab", "Testing": "ab."}, 3, "test-left-out"),
        ({"train": "aabb", "test": "abc"}, 3, "test-left-out"),
        ({"train": "aabb", "test": "..."}, 3, "test-left-out"),
        ({"train": "aabb", "val": "ab"}, 0, None),
        ({"train": "aabb", "test": "ccdd"}, 0, None),
        ({"train": "aaaa", "test": "aabb"}, 0, "test-pooled"),
        ({"test": "aabb"}, 0, None),
    ],
)
def test_only_a_test_split_of_the_same_classes_is_held_out(sides, held_out, notice):
    dataset = split_data(**sides)
    training, notices = without_test(dataset, "label")
    assert (len(dataset) - len(training), [one.code for one in notices]) == (held_out, [notice] if notice else [])
    assert not in_test_split(replace(dataset, spec=DataSpec(no_guess=("test",))), "label").any()


def test_a_split_of_the_classes_is_no_test_of_another_task():
    dataset = split_data(train="aabb", test="ccdd").relabel({"back": {}})
    dataset = dataset.relabel({"back": dict(zip(dataset.ids, "xyxyxyxy", strict=True))})
    assert not in_test_split(dataset, "back").any()


def test_nothing_is_learned_from_the_test_split_and_its_figure_is_on_new_objects(tmp_path, fewshot):
    vectors, labels = blobs(classes=2, each=30)
    labels, is_test = np.array(labels, dtype="U9"), np.arange(60) % 3 == 0
    wrong = np.where(is_test, np.where(labels == labels[0], labels[-1], labels[0]), labels)
    copied = np.flatnonzero(~is_test)[[0, -1]]
    np.savez(
        path := tmp_path / "split.npz",
        embeddings=np.concatenate([vectors, vectors[copied], np.random.default_rng(1).normal(size=vectors[:2].shape)]),
        label=[*wrong, *labels[copied], "", "new"],
        split=[*np.where(is_test, "test", "train"), *["test"] * 4],
    )
    answer = assess(open_data(path))
    alone = assess(open_data(path, where="split=train"))
    assert (answer.accuracy, answer.ci95, answer.labelled, answer.unlabelled) == (alone.accuracy, alone.ci95, 40, 0)
    assert answer.model.predict(open_data(path)).equals(alone.model.predict(open_data(path)))
    test = answer.to_dict()["test"]
    assert (test["images"], test["objects"], test["left_out"], alone.test) == (20, 20, 3, None)
    assert test["accuracy"] < test["ci95"][1] < 0.4 < answer.ci95[0]
    assert {"test-left-out", "test-repeats", "test-only-classes"} <= {note.code for note in answer.value.notes}
    assert answer.sentences[0].text.startswith("It holds only for images like the training images")

    fewshot("fit", path, "--out", out := tmp_path / "model.safetensors")
    assert load_model(out).info.support == answer.model.info.support
    quick = ["--methods", "protonet", "--episodes", "5", "--ways", "2"]
    assert fewshot("compare", path, *quick)["about"]["images"] == 40
    assert fewshot("compare", path, *quick, "--no-guess", "test")["about"]["images"] == 63


def test_too_few_training_images_name_the_split_and_how_to_pool_it():
    for study in (assess, compare):
        with pytest.raises(UserError, match=r"without the data's test split.*--no-guess test"):
            study(split_data(train="ab", test="aaabbb"))
