"""Tiny random models of awkward families, against their libraries' own pipelines."""

import json

import huggingface_hub
import numpy as np
import pytest
import safetensors.torch
import timm
import torch
import transformers as hf

from fsl_core import UserError, embed, open_data
from fsl_core.base.device import pick_compute
from fsl_core.base.storage import file_digest, fingerprint
from fsl_core.encoders import names
from fsl_core.encoders.encoder import Preprocessing
from tests.helpers import photo, settings

VIT = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16, "patch_size": 8}
SQUARE = {"size": {"height": 32, "width": 32}}
TEXT = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16, "vocab_size": 9}


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    """Gives the folder of a model in an empty cache."""
    monkeypatch.setenv("FEWSHOT_PRECISION", "float32")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    names._named.cache_clear()
    torch.manual_seed(0)

    def folder(repository="own/model"):
        root, commit = tmp_path / f"models--{repository.replace('/', '--')}", "a" * 40
        for part in ("refs", f"snapshots/{commit}"):
            (root / part).mkdir(parents=True)
        (root / "refs/main").write_text(commit)
        return root / "snapshots" / commit

    yield folder
    names._named.cache_clear()


def livened(model):
    """A random network in evaluation mode may give the same for every image."""
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.reset_parameters()
        if isinstance(module, torch.nn.Conv2d | torch.nn.Linear):
            torch.nn.init.kaiming_normal_(module.weight)
    return model.eval()


def saved(folder, model, processor, **options):
    model.save_pretrained(folder, **options)
    processor.save_pretrained(folder)
    return folder


def vit():
    return livened(hf.ViTModel(hf.ViTConfig(image_size=32, **VIT))), hf.ViTImageProcessor(**SQUARE)


def check(name, images, expected, grid):
    found = embed(open_data(images), name)
    np.testing.assert_allclose(found.vectors, expected, atol=2e-3 * np.abs(expected).max())
    assert np.abs(expected[0] - expected[1]).max() > 0.02 * np.abs(expected).max()
    maps = found.feature_maps(np.arange(2)).float()
    assert maps.shape[2:] == (grid, grid)
    if found.encoder.vector_is_map_mean:
        np.testing.assert_allclose(maps.mean((2, 3)), expected, atol=2e-3 * np.abs(expected).max())
    assert np.isfinite(embed(found.dataset, f"{name}+layers").vectors).all()


def unmasked(model, inputs):
    model.config.mask_ratio = 0.0
    return model(**inputs).last_hidden_state[:, 0]


def pooled(model, inputs):
    return model(**inputs).pooler_output


FAMILIES = {
    "ViT-MAE": (
        lambda: hf.ViTMAEModel(hf.ViTMAEConfig(image_size=32, **VIT)),
        lambda: hf.ViTImageProcessor(**SQUARE),
        unmasked,
        4,
    ),
    "I-JEPA": (
        lambda: hf.IJepaModel(hf.IJepaConfig(image_size=32, **VIT)),
        lambda: hf.ViTImageProcessor(**SQUARE),
        lambda model, inputs: model(**inputs).last_hidden_state.mean(1),
        4,
    ),
    "EfficientNet": (
        lambda: hf.EfficientNetModel(
            hf.EfficientNetConfig(width_coefficient=0.1, depth_coefficient=0.1, hidden_dim=128)
        ),
        lambda: hf.EfficientNetImageProcessor(**SQUARE, rescale_offset=True, image_std=[0.48, 0.47, 0.46]),
        pooled,
        1,
    ),
    "MobileViT": (
        lambda: hf.MobileViTModel(hf.MobileViTConfig(hidden_sizes=[8] * 3, neck_hidden_sizes=[8] * 7)),
        lambda: hf.MobileViTImageProcessor(size={"shortest_edge": 64}, crop_size={"height": 64, "width": 64}),
        pooled,
        2,
    ),
    "NaFlex": (
        lambda: hf.Siglip2Model(hf.Siglip2Config(text_config=TEXT, vision_config=VIT | {"num_patches": 9})),
        lambda: hf.Siglip2ImageProcessor(patch_size=8, max_num_patches=16),
        lambda model, inputs: model.get_image_features(**inputs).pooler_output,
        4,
    ),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_transformers_family(family, hub):
    build, build_processor, vectors, grid = FAMILIES[family]
    model, processor, size = livened(build()), build_processor(), 64 if family == "MobileViT" else 32
    saved(hub(), model, processor)
    images = [photo(0, kind, (size, size)) for kind in range(2)]
    with torch.no_grad():
        check("hf:own/model", images, vectors(model, processor(images, return_tensors="pt")).numpy(), grid)


@pytest.mark.parametrize(
    ("name", "tiny", "grid"),
    [
        ("resnet50_clip.openai", {}, 7),
        ("pit_ti_distilled_224.in1k", {"depth": [1, 1, 1]}, 7),
        ("crossvit_tiny_240.in1k", {"depth": [[1, 1, 0]] * 2}, 7),
        ("efficientvim_m1_dist", {}, 4),
        ("naflexvit_base_patch16_gap.e300_s576_in1k", {"depth": 1, "embed_dim": 24}, 6),
    ],
)
def test_a_timm_family(name, tiny, grid, hub, monkeypatch):
    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda *arguments, **options: create(*arguments, **options, **tiny))
    model = livened(timm.create_model(name))
    folder = hub(model.pretrained_cfg["hf_hub_id"])
    (folder / "config.json").write_text(json.dumps({"pretrained_cfg": model.pretrained_cfg}))
    safetensors.torch.save_file(model.state_dict(), folder / "model.safetensors")
    config = timm.data.resolve_model_data_config(model) | {"crop_pct": 1}
    images = [photo(0, kind, config["input_size"][1:]) for kind in range(2)]
    model.reset_classifier(0)
    with torch.no_grad():
        expected = model(torch.stack(list(map(timm.data.create_transform(**config), images))))
    check(f"timm:{name}", images, expected.numpy(), grid)


def test_shards_give_what_one_file_gives(hub):
    data, parts = open_data([photo()]), vit()
    folder = saved(hub(), *parts)
    assert len(list(saved(hub("own/shards"), *parts, max_shard_size=9000).glob("model-*"))) > 1
    whole = embed(data, "hf:own/model")
    np.testing.assert_array_equal(embed(data, "hf:own/shards").vectors, whole.vectors)
    assert whole.encoder.weights == file_digest(folder / "model.safetensors")
    assert whole.encoder.preprocessing == Preprocessing(32, (0.5,) * 3, (0.5,) * 3)


def test_naming_a_model_does_not_build_it(hub, monkeypatch):
    saved(hub(), *vit())
    monkeypatch.setattr(hf.AutoModel, "from_pretrained", None)
    assert names.load_encoder("hf:own/model", settings()).preprocessing.size == 32


def stored_identity(folder, marked):
    """As the first two releases computed it, for a model with the processor of `vit`."""
    weights = file_digest(folder / "model.safetensors")
    weights = fingerprint(weights, "as its family reads it") if marked else weights
    return fingerprint(weights, {"size": 32, "mean": [0.5] * 3, "std": [0.5] * 3})


@pytest.mark.parametrize(
    ("build", "matching"),
    [
        (lambda: vit()[0], {"first": True}),
        (FAMILIES["ViT-MAE"][0], {"first": False, "second": True}),
        (FAMILIES["I-JEPA"][0], {"first": False, "second": True}),
        (lambda: hf.SiglipVisionModel(hf.SiglipVisionConfig(vision_use_head=False, **VIT)), {"second": True}),
    ],
    ids=["ViT", "ViT-MAE", "I-JEPA", "SigLIP without a head"],
)
def test_a_stored_identity_matches_unless_its_release_misread_the_model(hub, build, matching):
    folder = saved(hub(), build(), hf.ViTImageProcessor(**SQUARE))
    encoder = names.load_encoder("hf:own/model", settings())
    for release, matches in matching.items():
        assert (encoder.migrated(stored_identity(folder, release == "second")) == encoder.identity) == matches
    assert encoder.migrated("another") == "another"


def test_missing_weights_are_refused(hub):
    file = saved(hub(), *vit()) / "model.safetensors"
    tensors = safetensors.torch.load(file.read_bytes())
    safetensors.torch.save_file({key: own for key, own in tensors.items() if ".1." not in key}, file, {"format": "pt"})
    with pytest.raises(UserError, match="lacks 16 of its model's weights"):
        embed(open_data([photo()]), "hf:own/model")


def test_a_model_that_is_not_for_one_image_is_refused_by_name(hub):
    saved(hub(), hf.VideoMAEModel(hf.VideoMAEConfig(image_size=32, **VIT)), hf.ViTImageProcessor(**SQUARE))
    with pytest.raises(UserError, match="own/model cannot be an encoder: a videomae model"):
        embed(open_data([photo()]), "hf:own/model")


DINOV2 = {"hidden_size": 16, "num_hidden_layers": 4, "num_attention_heads": 2, "patch_size": 8, "image_size": 40}


def saved_dinov2(hub, repository, build=hf.Dinov2Model, **options):
    model = build(build.config_class(**DINOV2, **options)).eval()
    for weights in model.parameters():
        torch.nn.init.normal_(weights, std=0.5)
    return model, saved(hub(repository), model, hf.ViTImageProcessor(**SQUARE))


@pytest.mark.parametrize(
    ("repository", "build", "options"),
    [
        ("facebook/dinov2-large", hf.Dinov2Model, {}),
        ("facebook/dinov2-giant", hf.Dinov2Model, {"use_swiglu_ffn": True}),
        ("facebook/dinov2-with-registers-base", hf.Dinov2WithRegistersModel, {"num_register_tokens": 4}),
    ],
)
@pytest.mark.parametrize("size", [32, 40, 64])
def test_the_dinov2_family_gives_what_transformers_does(hub, monkeypatch, repository, build, options, size):
    model, folder = saved_dinov2(hub, repository, build, **options)
    monkeypatch.setattr(hf.AutoModel, "from_pretrained", None)
    assert names.load_encoder(f"hf:{repository}", settings()).identity == stored_identity(folder, marked=False)
    encoder, images = names.load_encoder(f"hf:{repository}+{size}px", settings()), torch.randn(2, 3, size, size)
    found = encoder.activations(images, pick_compute(settings("cpu")), stages=True)
    expected = model(images, output_hidden_states=True)
    torch.testing.assert_close(found.vectors, expected.pooler_output, atol=1e-4, rtol=1e-4)
    for stage, hidden in zip(found.stages, expected.hidden_states[1:], strict=True):
        patches = model.layernorm(hidden)[:, -((size // 8) ** 2) :]
        torch.testing.assert_close(stage.flatten(2).mT, patches, atol=1e-4, rtol=1e-4)


def test_damaged_dinov2_weights_are_named(hub):
    _, folder = saved_dinov2(hub, "facebook/dinov2-large")
    (folder / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(UserError, match=r"damaged.*Delete .*models--facebook--dinov2-large,"):
        embed(open_data([photo()]), "hf:facebook/dinov2-large")
