"""A user's Method class can do whatever a built-in one can."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch

import fsl_core
from fsl_core import Fitted, Method, Needs, UserError, compare, embed, load_model, open_data, option, register_method
from fsl_core.classifier.fitting import fit_model
from fsl_core.methods import registry
from tests.helpers import blob_data, blobs


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_METHODS", dict(registry._METHODS))


@dataclass(frozen=True)
class Means(Fitted):
    means: torch.Tensor
    read: object

    def distances(self, queries):
        return torch.cdist(self.read(queries), self.means)


class Mean(Method):
    """The class mean."""

    differentiable = True
    scale: float = option(1.0, float, "Multiplies the means.")

    def read(self, images):
        return images.vectors

    def fit(self, support):
        weights = support.mask / support.mask.sum(-1, keepdim=True)
        return Means(support, self.scale * (self.read(support) * weights[..., None]).sum(2), self.read)


class MapMean(Mean):
    needs = Needs.FEATURE_MAPS

    def read(self, images):
        return images.feature_maps.mean((-2, -1))


def test_options_batching_and_unequal_shots():
    register_method("mean", Mean)
    results = compare(blob_data(gap=0.4), methods="protonet,mean,mean:scale=0", episodes=50).results
    assert [result.accuracy for result in results] == pytest.approx([results[0].accuracy] * 2 + [1 / 3])
    vectors, labels = (values[5:] for values in blobs(each=8))
    own, built_in = (fsl_core.FewShotClassifier(name).fit(vectors, labels) for name in ("mean", "protonet"))
    np.testing.assert_allclose(own.distances(vectors + 1), built_in.distances(vectors + 1), rtol=1e-4)
    assert (own.get_params()["method__scale"], registry.methods()["mean"].summary) == (1.0, "The class mean.")


def test_feature_maps_in_episodes_and_in_a_saved_model(trained, tmp_path):
    register_method("maps", MapMean)
    data = open_data(trained["data"])
    plain, own = compare(data, methods="protonet,maps", encoders=trained["encoder"], episodes=10).results
    assert (plain.predictions == own.predictions).mean() > 0.99
    fit_model(embed(data, trained["encoder"]), data.classes_of("label"), "maps", "label")[0].save(tmp_path / "model")
    assert (load_model(tmp_path / "model").predict(data)["prediction"] == data.labels["label"]).mean() > 0.9
    assert "needs feature maps" in compare(blob_data(), methods="protonet,maps", episodes=2).skipped[0].reason


@pytest.mark.parametrize("kind", [Mean, MapMean])
def test_an_encoder_is_trained_through_it(kind, trained):
    register_method("mine", kind)
    settings = {"steps": 8, "validations": 1, "validation_episodes": 5, "ways": 3, "size": 16}
    losses = fsl_core.train_encoder(open_data(trained["data"]), method="mine", settings=settings).to_frame()["loss"]
    assert losses.iloc[-1] < losses.iloc[0] / 2


def test_a_transductive_one_is_marked_and_makes_no_classifier():
    register_method("together", type("Together", (Mean,), {"transductive": True}))
    comparison = compare(blob_data(), methods="protonet,together", episodes=3)
    assert list(comparison.to_frame()["transductive"]) == [False, True] and "transductive" in comparison.to_latex()
    assert registry.marked("together:scale=2") == "together (scale=2) (transductive)"
    with pytest.raises(UserError, match="transductive"):
        fsl_core.FewShotClassifier("together").fit(*blobs())


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"fit": Method.fit}, "has no fit"),
        ({"fit": lambda self, support: None}, "must return a Fitted"),
        ({"fit": lambda self, support: 1 / 0}, "failed with ZeroDivisionError"),
        ({"fit": lambda self, support: Means(support, support.vectors[:, 0], self.read)}, r"\[episode, query, way\]"),
        ({"read": lambda self, images: images.vectors * torch.nan}, "NaN"),
        ({"read": lambda self, images: images.feature_maps}, "Needs.FEATURE_MAPS"),
    ],
)
def test_its_mistakes_are_named(members, message):
    with pytest.raises(UserError, match=message):
        register_method("wrong", type("Wrong", (Mean,), members))
        compare(blob_data(), methods="wrong", shots=2, episodes=2)
