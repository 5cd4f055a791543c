import numpy as np
import pytest
import safetensors.torch
import timm
import torch

from fsl_core import UserError, embed, open_data
from fsl_core.base.device import pick_compute
from fsl_core.encoders import names
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.encoders.encoder import small_maps
from fsl_core.encoders.hub import fetch
from fsl_core.encoders.networks.backbones import build_backbone
from fsl_core.workspace.library import add_checkpoint
from tests.helpers import photo, settings


def load_encoder(name):
    return names.load_encoder(name, settings())


def pixels_for(encoder):
    return torch.from_numpy(np.stack([encoder.preprocessing.resize(photo(n, n, (60, 40))) for n in range(2)]))


def normalised(pixels):
    return ((pixels / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])).permute(
        0, 3, 1, 2
    )


@pytest.mark.parametrize(("precision", "cosine"), [("float32", 0.99999), ("auto", 0.99)])
def test_resnet18_agrees_with_plain_timm(pretrained, monkeypatch, precision, cosine):
    monkeypatch.setenv("FEWSHOT_PRECISION", precision)
    encoder, plain = pretrained("resnet18"), timm.create_model("resnet18").eval()
    plain.load_state_dict(safetensors.torch.load_file(fetch("timm/resnet18.a1_in1k", "model.safetensors")))
    plain.reset_classifier(0)
    vectors, maps, _ = encoder.read(pixels_for(encoder), pick_compute(settings("cpu")), stages=False)
    maps = small_maps(maps)
    assert maps.shape == (2, 512, 7, 7)
    assert torch.cosine_similarity(vectors, plain(normalised(pixels_for(encoder)))).min() > cosine


@pytest.mark.parametrize(
    ("short", "typed"),
    [
        ("resnet18", "resnet18+layers+patches+128px"),
        ("resnet18", "timm:resnet18"),
        ("resnet18", "timm:resnet18.a1_in1k+layers"),
        ("dinov2-small", "hf:facebook/dinov2-small+patches"),
    ],
)
def test_the_canonical_name_does_not_depend_on_the_spelling(pretrained, short, typed):
    encoder = pretrained(typed)
    assert (encoder.name, encoder.canonical_name, encoder.has_short_name) == (typed, short, True)


def test_joined_embeddings_name_each_network(pretrained):
    pretrained("resnet18")
    data = open_data([photo()])
    joined = Embeddings.join([embed(data, "timm:resnet18+layers"), embed(data, "pixels")])
    assert joined.canonical_names == ("resnet18", "pixels")
    assert not load_encoder("pixels").has_short_name


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("resnet19", "no encoder or file"),
        ("timm:resnet19", "timm has no model"),
        ("timm:resnet18.nope", "timm has no model"),
    ],
)
def test_an_unknown_encoder_is_named(name, message):
    with pytest.raises(UserError, match=message):
        load_encoder(name)


@pytest.mark.parametrize(("arch", "suffix"), [("test_resnet", "pt"), ("test_vit", "safetensors")])
def test_own_weights_load_and_can_join_the_library(photos, tmp_path, monkeypatch, arch, suffix):
    monkeypatch.setenv("FEWSHOT_PRECISION", "float32")
    model, path = timm.create_model(arch).eval(), tmp_path / f"mine.{suffix}"
    if suffix == "pt":
        torch.save(
            {"epoch": 3, "state_dict": {f"module.{key}": value for key, value in model.state_dict().items()}}, path
        )
    else:
        safetensors.torch.save_file(model.state_dict(), path)
    found = embed(open_data(photos), f"{path}:arch={arch}", device="cpu")
    preprocessing = found.encoder.preprocessing
    images = preprocessing.normalise(torch.tensor(preprocessing.resize(found.dataset.images.image(0))[None]))
    np.testing.assert_allclose(
        found.vectors[:1], model.forward_head(model.forward_features(images), pre_logits=True).detach(), atol=1e-4
    )
    assert load_encoder(str(add_checkpoint(path, arch, None, settings()))).identity == found.encoder.identity


def test_mismatched_keys_are_listed(tmp_path):
    state = build_backbone("conv4").net.state_dict()
    state["extra"], state["1.0.weight"] = state.pop("0.0.weight"), torch.zeros(2)
    torch.save(state, tmp_path / "a.pth")
    with pytest.raises(UserError, match=r"Missing: 0\.0\.weight\. Unexpected: extra\. Of another shape: 1\.0\.weight"):
        load_encoder(f"{tmp_path / 'a.pth'}:arch=conv4")
    with pytest.raises(UserError, match="name the architecture"):
        load_encoder(str(tmp_path / "a.pth"))


def test_a_pickled_model_is_never_loaded(tmp_path):
    torch.save(torch.nn.Linear(1, 1), tmp_path / "a.pt")
    with pytest.raises(UserError, match="pickled code is never loaded"):
        load_encoder(f"{tmp_path / 'a.pt'}:arch=conv4")
