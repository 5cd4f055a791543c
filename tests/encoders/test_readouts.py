import shutil

import numpy as np
import pytest
import timm
import torch

from fsl_core import UserError, compare, embed, load_model, open_data
from fsl_core.base.errors import Unavailable
from fsl_core.classifier.fitting import fit_model
from fsl_core.encoders import hub
from fsl_core.encoders.embeddings import encoding
from fsl_core.encoders.embeddings.embed import Embeddings, Part, embed_dataset, uncached
from fsl_core.encoders.encoder import Encoder
from fsl_core.encoders.names import encoder_file, load_encoder, short_name, split_name, with_readout
from fsl_core.encoders.networks.backbones import TimmBackbone
from fsl_core.encoders.readout import Readout, patch_grid, patch_halves, patch_mean
from fsl_core.methods.binding import bind
from fsl_core.methods.method import Method, Needs
from fsl_core.methods.registry import parse_method
from fsl_core.specs.request import TrainingSpec
from fsl_core.studies.compare.explain import query_heat, shifts
from fsl_core.studies.compare.single import run_episode
from fsl_core.training.train import Training
from fsl_core.validation.episodes.building import random_episode
from fsl_core.validation.plan import TrialPlan
from tests.helpers import blob_data, random_encoder, settings, write_photos


@pytest.fixture(autouse=True)
def float32(monkeypatch):
    monkeypatch.setenv("FEWSHOT_PRECISION", "float32")


@pytest.fixture
def conv(tmp_path):
    return random_encoder(tmp_path, "conv4", 32)


@pytest.fixture
def few(tmp_path):
    return open_data(write_photos(tmp_path / "few", each=2))


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def test_names_are_split_and_extended():
    assert split_name("hf:a/b+336px+patches+layers") == ("hf:a/b", Readout(layers=True, patches=True, size=336))
    assert with_readout("resnet18+448px+patches", Readout(layers=True, size=96)) == "resnet18+layers+patches+96px"
    assert short_name("/runs/a+b.safetensors+layers") == "a+b+layers"
    assert (encoder_file("resnet18+layers"), encoder_file("a.pt:arch=conv4+layers")) == (None, "a.pt")


def test_a_file_that_ends_like_a_readout_stays_that_file(trained, tmp_path):
    odd = str(shutil.copy(trained["encoder"], tmp_path / "net+layers"))
    assert load_encoder(odd, settings()).identity == load_encoder(trained["encoder"], settings()).identity
    assert load_encoder(f"{odd}+patches", settings()).readout == Readout(patches=True)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("resnet18+layer", r"'\+layer' is not a read-out"),
        ("hf:a/b+336+layers", r"'\+336' is not a read-out"),
        ("{conv}+Layers", r"'\+Layers' is not a read-out"),
        ("pixels+layers", "pixels has no network"),
        ("resnet18+0px", "outside 16 to 1,024"),
        ("resnet18+2048px", "outside 16 to 1,024"),
        ("resnet18+64px+96px", "two sizes"),
        ("gone+found.safetensors+layers", r"no encoder or file 'gone\+found.safetensors'"),
    ],
)
def test_a_wrong_name_is_explained(conv, name, message):
    with pytest.raises(UserError, match=message):
        load_encoder(name.format(conv=conv), settings())


def test_a_transformer_takes_multiples_of_its_patch_size(few, tmp_path):
    vit = random_encoder(tmp_path, "test_vit", 32)
    assert embed(few, f"{vit}+patches+48px").patches(np.array([0])).shape == (1, 3, 3, 128)
    assert embed(few, f"{vit}+patches").patches(np.array([0])).shape == (1, 2, 2, 128)
    with pytest.raises(UserError, match=r"patches of 16 pixels.*\+48px"):
        embed(few, f"{vit}+50px")


def test_layers_are_the_statistics_of_each_stage(few, conv):
    plain, wide = embed(few, conv, device="cpu"), embed(few, f"{conv}+layers", device="cpu")
    assert [part.name for part in wide.parts] == ["pooled", "layer 1", "layer 2", "layer 3", "layer 4"]
    np.testing.assert_allclose(wide.vectors[:, wide.parts[0].columns], unit(plain.vectors), atol=1e-6)
    steps = plain.encoder.preprocessing
    maps = steps.normalise(torch.tensor(np.stack([steps.resize(few.images.image(row)) for row in range(len(few))])))
    for block, part, length in zip(plain.encoder.build().eval().net, wide.parts[1:], (0.5, 0.7, 1, 1), strict=True):
        maps = block(maps).detach()
        statistics = [unit(f(maps.numpy(), axis=(2, 3)) ** 0.7) for f in (np.mean, np.max, np.std)]
        np.testing.assert_allclose(wide.vectors[:, part.columns], length * unit(np.hstack(statistics)), atol=2e-3)


def test_a_transformers_appearance_adds_earlier_blocks_without_the_final_gain():
    generator, norm = torch.Generator().manual_seed(0), torch.nn.LayerNorm(8).requires_grad_(False)
    norm.weight.uniform_(0.5, 4, generator=generator), norm.bias.normal_(generator=generator)
    blocks = torch.randn(4, 1, 2, 2, 8, generator=generator)
    appearance, content = patch_halves(patch_grid([norm(block).permute(0, 3, 1, 2) for block in blocks], norm))
    first, _, third, _ = (unit(block - block.mean(1, keepdims=True)) for block in blocks.view(4, 4, 8).numpy())
    last = unit(norm(blocks[3]).view(4, 8).numpy())
    np.testing.assert_allclose(content.view(4, 8), last, atol=1e-5)
    np.testing.assert_allclose(appearance.view(4, 8), unit(first + third / 2 + last), atol=1e-5)


@pytest.mark.parametrize("arch", ["test_resnet", "test_convnext", "test_efficientnet", "test_vit3"])
def test_asking_for_stages_leaves_the_vector_as_it_is(arch):
    backbone, images = TimmBackbone(timm.create_model(arch, num_classes=0)).eval(), torch.rand(1, 3, 64, 64)
    backbone.accept_size(64)
    found = backbone.with_stages(images)
    assert [stage.ndim for stage in found.stages] == [4] * 4
    assert torch.equal(found.vectors, backbone(images)[0])


def test_the_patch_mean_leans_towards_the_odd_patch():
    grid = torch.tensor([1.0, 0.0]).repeat(1, 8, 8, 1)
    grid[0, 2, 5] = torch.tensor([0.0, 1.0])
    assert patch_mean(grid)[0, 1] > 0.5


def test_one_pass_serves_the_other_readouts_without_a_network(few, conv, home, monkeypatch):
    first = embed_dataset(few, f"{conv}+layers+patches", settings())
    assert (first.encoding.encoded, list(home.rglob("patch-grids-*"))) == (6, [])
    monkeypatch.delattr(Encoder, "network")
    found = [embed(few, conv + ending) for ending in ("", "+32px", "+layers", "+patches", "+patches+layers")]
    assert [len(one.parts) for one in found] == [1, 1, 5, 2, 6]
    assert len({one.features.identity for one in found}) == len({one.identity for one in found}) == 4
    np.testing.assert_array_equal(found[-1].vectors, first.vectors)
    assert uncached(few, f"{conv}+48px", settings()) == 6


@pytest.mark.parametrize(("most", "again"), [(6, 0), (5, 6)])
def test_a_named_encoder_keeps_the_layers_of_a_small_set(few, conv, monkeypatch, most, again):
    monkeypatch.setitem(hub.ALIASES, load_encoder(conv, settings()).canonical_name, "")
    monkeypatch.setattr(encoding, "_MOST_SPARE_LAYERS", most)
    embed(few, conv)
    assert uncached(few, f"{conv}+layers", settings()) == again


def test_patches_are_kept_only_for_the_rows_that_are_asked_for(few, conv):
    lazy = embed(few, f"{conv}+patches")
    patches = lazy.patches(np.array([4, 2, 4]))
    assert (patches.dtype, len(patches), lazy.encoding.encoded) == (torch.float16, 3, 6 + 2)
    np.testing.assert_allclose(
        unit(patch_mean(patch_halves(patches)[1]).numpy()),
        unit(lazy.vectors[[4, 2, 4], lazy.parts[1].columns]),
        atol=5e-3,
    )
    eager = embed_dataset(few, f"{conv}+patches+48px", settings(), patches=True)
    assert (len(eager.patches(np.arange(6))), eager.encoding.encoded) == (6, 6)


def test_a_method_that_needs_patches_says_how_to_get_them(few, conv):
    class Local(Method):
        name, needs = "local", Needs.PATCHES

    assert bind(Local(), embed(few, f"{conv}+patches"))
    with pytest.raises(Unavailable, match=r"needs patches.*size=32\+patches"):
        bind(Local(), embed(few, conv))


def test_joined_embeddings_keep_the_items_that_all_have(few, conv):
    pixels, local = embed(few, "pixels"), embed(few, f"{conv}+patches")
    joined = Embeddings.join([pixels, local.take(np.array([5, 3, 1]))])
    assert list(joined.dataset.ids) == list(few.ids[1::2])
    np.testing.assert_array_equal(joined.vectors, np.hstack([pixels.vectors, local.vectors])[1::2])
    assert joined.parts[:2] == (Part("pooled", 0, 768, "pixels"), Part("pooled", 768, 832, local.name))
    assert torch.equal(joined.patches(np.array([1])), local.patches(np.array([3])))
    assert joined.features.identity not in (pixels.features.identity, local.features.identity)
    assert embed(blob_data(dim=7)).parts == (Part("pooled", 0, 7, "stored"),)


def test_tfh_keeps_its_checkpoint_where_the_feature_maps_are_the_same(photos, trained):
    name, method = trained["encoder"], f"tfh:checkpoint={trained['tfh']}"
    seen_too = open_data(photos, no_guess="seen")
    found = compare(seen_too, encoders=[name, f"{name}+layers"], methods=[method], episodes=5)
    assert found.results[0].loss == pytest.approx(found.results[1].loss, rel=0.02)
    for text, ending in ((method, "+32px"), (f"vfh:checkpoint={trained['vfh']}", "+layers")):
        with pytest.raises(Unavailable, match="preprocessing or read-out"):
            bind(parse_method(text), embed(open_data(photos), name + ending))


def test_tfh_on_a_transformer_answers_the_same_with_layers(trained, tmp_path):
    vit, out, dataset = random_encoder(tmp_path, "test_vit", 32), str(tmp_path / "tfh"), open_data(trained["data"])
    quick = {"steps": 2, "validations": 1, "validation_episodes": 10, "width": 8, "condition": 8}
    Training(dataset, TrainingSpec("tfh", out, changes=quick, encoder=vit), settings()).run()
    method, episode = f"tfh:checkpoint={out}:m=2", random_episode(TrialPlan.of_labels(dataset, "label"), 2, 2, 2, 0)
    plain, wide = (run_episode(embed(dataset, name), episode, [method]) for name in (vit, f"{vit}+layers"))
    np.testing.assert_allclose(wide.answers[method].distances, plain.answers[method].distances)
    assert shifts(wide, wide.answers[method], 0)[0].after == shifts(plain, plain.answers[method], 0)[0].after
    np.testing.assert_allclose(*(query_heat(run, method, 0).evidence for run in (wide, plain)), atol=1e-4)


def test_a_saved_model_remembers_its_readout(few, trained, tmp_path):
    embeddings = embed(few, f"{trained['encoder']}+layers+32px")
    fit_model(embeddings, few.classes_of("label"), "nearest", "label")[0].save(tmp_path / "model")
    model = load_model(tmp_path / "model")
    assert list(model.predict(few)["nearest_support"]) == list(few.ids)
    with pytest.raises(UserError, match="not the encoder"):
        model.predict(few, encoder=trained["encoder"])
