"""The reach of the classes is set on held-out objects, and no single image decides it."""

import numpy as np
import pytest

from benchmarks.unknown import CASES, trial
from fsl_core import embed, load_model, open_data
from fsl_core.base.errors import UserError
from fsl_core.classifier.fitting import fit_model
from tests.helpers import blobs, vector_data

VECTORS, CODES = blobs(classes=6, each=100, gap=1.5)
KNOWN = np.flatnonzero((CODES < 3) & (np.arange(600) % 100 < 12))
MEMBERS, STRANGERS = np.setdiff1d(np.arange(300), KNOWN), np.arange(300, 600)


def fitted(vectors, labels, group=None, **columns):
    data = vector_data(vectors, label=labels, **columns)
    return fit_model(embed(data), data.classes_of("label"), "protonet", "label", group=group)[0]


def unknown_share(model, data):
    return model.predict(data, unknown=True)["unknown"].mean()


def check(model):
    assert unknown_share(model, VECTORS[MEMBERS]) < 0.12
    assert unknown_share(model, VECTORS[STRANGERS]) > 0.97


@pytest.mark.parametrize(("shots", "blur"), [(1, 0), (2, 0), (2, 0.1), (2, 0.4), (5, 0.4)])
@pytest.mark.parametrize("group", [None, "none"])
def test_further_shots_of_the_support_do_not_shrink_the_reach(shots, blur, group):
    rows = np.tile(KNOWN, shots)
    noise = blur * np.random.default_rng(0).normal(size=(len(rows), VECTORS.shape[1]))
    check(fitted(VECTORS[rows] + noise, CODES[rows], group))


def test_named_objects_are_held_out_whole():
    rows = np.tile(KNOWN, 14)
    noise = 0.3 * np.random.default_rng(0).normal(size=(len(rows), VECTORS.shape[1]))
    check(fitted(VECTORS[rows] + noise, CODES[rows], "part", part=rows))


@pytest.mark.parametrize("intruder", [150, 350], ids=["of another class", "of no class"])
def test_one_wrong_label_does_not_let_strangers_in(intruder, tmp_path):
    fitted(VECTORS[[*KNOWN, intruder]], [*CODES[KNOWN], 0]).save(tmp_path / "model")
    check(load_model(tmp_path / "model"))


def test_a_small_varied_class_keeps_its_own_reach():
    generator = np.random.default_rng(0)
    tight, varied = generator.normal(size=(100, 32)), 9 + 4 * generator.normal(size=(104, 32))
    model = fitted(np.r_[tight, varied[:4]], [0] * 100 + [1] * 4)
    assert unknown_share(model, varied[4:]) < 0.3


def test_one_object_of_each_class_sets_no_reach():
    rows = np.repeat([0, 100], 3)
    with pytest.raises(UserError, match="two different objects"):
        fitted(VECTORS[rows], CODES[rows], "part", part=rows).predict(VECTORS[:2], unknown=True)


@pytest.mark.slow
def test_real_photos_taken_twice_or_with_a_wrong_label(real, pretrained):
    pretrained("resnet18")
    dogs = open_data(real / "dogs-sample.zip")
    codes = dogs.codes("label")[1]
    dogs = dogs.take(np.concatenate([np.flatnonzero(codes == code)[:20] for code in range(4)]))
    shares = [
        [unknown_share(model, one) for one in asked]
        for model, *asked in (trial(dogs, "resnet18", case, 0) for case in CASES)
    ]
    (_, caught_if_clean), (_, caught_if_wrong), *_ = shares
    assert max(lost for lost, _ in shares) < 0.2
    assert caught_if_wrong > caught_if_clean - 0.1 > 0
