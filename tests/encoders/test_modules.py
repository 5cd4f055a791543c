"""A user's own module as an encoder, against running it by hand."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from torchvision import transforms

from fsl_core import UserError, assess, compare, diagnose, embed, load_model, open_data
from fsl_core.encoders import modules
from tests.helpers import photo

TRANSFORM = transforms.Compose([transforms.Resize(20), transforms.CenterCrop(16), transforms.ToTensor()])


class Net(nn.Sequential):
    def __init__(self):
        torch.manual_seed(0)
        super().__init__(nn.Conv2d(3, 6, 5, 4), nn.BatchNorm2d(6), nn.Dropout(0.5), nn.Flatten())
        self.power = 1

    def forward(self, images):
        return super().forward(images) ** self.power


def test_its_vectors_are_those_of_the_users_own_loop_and_the_module_is_untouched(tmp_path):
    paths = [tmp_path / f"{seed}.jpg" for seed in range(3)]
    for seed, path in enumerate(paths):
        photo(seed, size=(300, 200)).save(path)
    net = Net()
    found = embed(open_data(paths), net, transform=TRANSFORM).vectors
    assert net.training and net[0].weight.requires_grad and not net[1].running_mean.any()
    expected = net.eval()(torch.stack([TRANSFORM(Image.open(path)) for path in paths])).detach()
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_other_weights_code_or_transform_never_get_cached_vectors(photos):
    data, net = open_data(photos), Net()
    first, again = (embed(data, net, transform=TRANSFORM) for _ in range(2))
    assert (first.encoding.encoded, again.encoding.encoded) == (36, 0)
    doubled = embed(data, net, transform=lambda image: 2 * TRANSFORM(image))
    on_large = embed(data, net, transform=lambda image: TRANSFORM(image) * (1 + (image.width > 1000)))
    assert on_large.name != first.name
    net.power = 2
    squared = embed(data, net, transform=TRANSFORM)
    net[0].bias.data += 1e-4
    assert len({own.name for own in (first, doubled, squared, embed(data, net, transform=TRANSFORM))}) == 4
    np.testing.assert_allclose(squared.vectors, first.vectors**2, atol=1e-5)


def test_its_embeddings_serve_every_function_and_a_saved_model(photos, tmp_path):
    data = open_data(photos)
    embeddings = embed(data, Net(), transform=TRANSFORM)
    assert compare(embeddings, methods="protonet", episodes=5).results[0].encoder == embeddings.name
    assert diagnose(embeddings).settings.encoder == embeddings.name
    assess(embeddings, good="cat", group="none").model.save(tmp_path / "model")
    assert load_model(tmp_path / "model").predict(photo(77, 2))["prediction"][0] == "eel"
    modules._ALIVE.clear()
    with pytest.raises(UserError, match="module from Python"):
        load_model(tmp_path / "model").predict(photo())
    embed(data, Net(), transform=TRANSFORM).vectors[:] = 0
    assert load_model(tmp_path / "model").predict(photo(77, 1))["prediction"][0] == "dog"


def test_vectors_that_were_changed_are_not_passed_over_in_silence(photos):
    embeddings = embed(open_data(photos), "pixels")
    embeddings.vectors[:] /= 2
    with pytest.raises(UserError, match="have been changed"):
        compare(embeddings)


@pytest.mark.parametrize(
    ("encoder", "transform", "message"),
    [
        (Net(), transforms.Compose([transforms.RandomHorizontalFlip(), TRANSFORM]), "transform is random"),
        (Net(), transforms.ToTensor(), "several sizes"),
        (Net(), transforms.Resize(8), "must return a tensor"),
        (Net(), transforms.Normalize(0, 1), "must take a PIL image"),
        (nn.Linear(5, 5), TRANSFORM, r"failed on a batch of the shape \[5, 3, 16, 16\]"),
        (nn.Flatten(2), TRANSFORM, r"returned \[5, 3, 256\]"),
        ("pixels", TRANSFORM, "leave it out"),
        (len, None, "not a builtin_function"),
    ],
)
def test_mistakes_are_named(encoder, transform, message):
    with pytest.raises(UserError, match=message):
        embed(open_data([photo()]), encoder, transform=transform)
