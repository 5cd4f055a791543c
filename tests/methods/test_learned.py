from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pytest
import torch

from fsl_core import UserError, compare, embed, open_data
from fsl_core.data.selection import filtered
from fsl_core.encoders.embeddings.features import Features
from fsl_core.encoders.networks.checkpoint import Checkpoint, CheckpointRef, Network, library_dir, recorded_checkpoint
from fsl_core.encoders.networks.hallucinators import Hallucinator
from fsl_core.methods.binding import bind, checkpoints_for
from fsl_core.methods.episodes import Pool, Queries, Support
from fsl_core.methods.registry import parse_method
from fsl_core.methods.tfh import noise_bank
from fsl_core.validation.episodes.sampling import sample_episodes
from fsl_core.validation.plan import TrialPlan
from tests.helpers import blobs, settings, vector_data
from tests.methods import references


def plain_generation(network, prototype, noise):
    """Section 2.3 as written: concatenate z and s, and run the generator on each sample."""
    span = network.high - network.low
    joined = torch.cat([noise, network.conditioner((prototype[None] - network.low) / span).expand(len(noise), -1)], 1)
    return network.generator(joined[..., None, None] if prototype.ndim == 3 else joined).sigmoid() * span + network.low


@pytest.mark.parametrize("shape", [(6, 7, 7), (6, 8, 8), (6, 5, 3), (6, 2, 2), (6, 1, 1), (6,)])
def test_the_factored_generator_is_the_plain_one(shape):
    network = Hallucinator(Network(shape=shape, width=8, condition=4, feature_range=(-2, 3)))
    prototypes, noise = torch.randn(2, *shape), torch.randn(2, 3, 4)
    found = network(prototypes, noise)
    assert found.shape == (2, 3, *shape)
    torch.testing.assert_close(found[1], plain_generation(network, prototypes[1], noise[1]))
    shared = network(prototypes, noise[:1]).detach()
    pooled = shared.mean((3, 4)) if len(shape) == 3 else shared
    torch.testing.assert_close(network.pooled(prototypes, noise[:1], torch.float32, 3), pooled)
    torch.testing.assert_close(network.pooled(prototypes, noise[:1], torch.bfloat16, 9), pooled, atol=0.02, rtol=0)


def test_the_papers_size_has_the_papers_tensors():
    with torch.device("meta"):
        network = Hallucinator(Network(shape=(512, 7, 7), width=512, condition=1024, feature_range=(0, 1)))
        shapes = [tuple(network.conditioner[:n](torch.empty(1, 512, 7, 7)).shape[1:]) for n in (1, 3, 4, 5)]
        shapes += [tuple(network.generator[:n](torch.empty(1, 2048, 1, 1)).shape[1:]) for n in (1, 3, 5)]
    assert shapes == [(512, 7, 7), (256, 5, 5), (6400,), (1024,), (512, 3, 3), (512, 5, 5), (512, 7, 7)]


def one_episode(trained, shots=3):
    embeddings = embed(open_data(trained["data"]), trained["encoder"], device="cpu")
    episodes = sample_episodes(
        TrialPlan.of_labels(embeddings.dataset, "label"), ways=2, shots=shots, queries=2, episodes=1, seed=0
    )
    pool = Pool.of(embeddings)
    return embeddings, Support.on(pool, episodes.support), Queries.on(pool, episodes.queries)


def bound(text, embeddings):
    return bind(parse_method(text), embeddings)


@torch.no_grad()
def test_the_prototype_is_the_mean_of_real_and_generated(trained):
    embeddings, support, asked = one_episode(trained)
    tfh = bound(f"tfh:m=4:checkpoint={trained['tfh']}", embeddings)
    real = embeddings.feature_maps(support.rows[0, 1].numpy()).float()
    prototype = torch.cat([real, plain_generation(tfh.network, real.mean(0), noise_bank(8)[0, :4])]).mean((0, 2, 3))
    np.testing.assert_allclose(
        tfh.fit(support).distances(asked)[0, :, 1], (asked.vectors[0] - prototype).norm(dim=1), rtol=2e-3
    )
    without = bound(f"tfh:m=0:checkpoint={trained['tfh']}", embeddings)
    torch.testing.assert_close(
        without.fit(support).distances(asked), parse_method("protonet").fit(support).distances(asked)
    )


def with_limit(method, limit):
    info = msgspec.structs.replace(method.loaded.info, samples={1: 2}, largest_misfit={1: limit})
    return replace(method, loaded=replace(method.loaded, info=info))


@torch.no_grad()
def test_episodes_that_the_generator_does_not_fit_are_protonets(trained):
    embeddings = embed(open_data(trained["data"]), trained["encoder"], device="cpu")
    episodes = sample_episodes(
        TrialPlan.of_labels(embeddings.dataset, "label"), ways=3, shots=3, queries=2, episodes=6, seed=0
    )
    rows, pool = episodes.support.copy(), Pool.of(embeddings)
    rows[:, 0, 2] = -1
    support, asked = Support.on(pool, rows), Queries.on(pool, episodes.queries)
    tfh = bound(f"tfh:checkpoint={trained['tfh']}", embeddings)
    misfits = []
    for ways, generated in zip(rows, tfh.generate(support, 2).mean(2).numpy(), strict=True):
        classes = [embeddings.vectors[own[own >= 0]] for own in ways]
        errors = [((mean - own.mean(0)) ** 2).sum() for mean, own in zip(generated, classes, strict=True)]
        misfits.append(np.mean(errors) / np.trace(np.cov(np.concatenate(classes).T)))

    limited = with_limit(tfh, np.median(misfits))
    fitted, forced = limited.fit(support), replace(limited, m=2).fit(support)
    fits = torch.tensor(misfits < np.median(misfits))
    protonet = parse_method("protonet").fit(support).distances(asked)
    torch.testing.assert_close(fitted.distances(asked), forced.distances(asked).where(fits[:, None, None], protonet))
    assert (fitted.samples.tolist(), forced.samples.tolist()) == ((2 * fits).tolist(), [2] * 6)
    assert sorted(note.text[:20] for note in fitted.notes) == ["It adds 2 generated ", "It generates nothing"]


def test_fine_tuning_moves_a_copy_towards_the_support(trained):
    embeddings, support, _ = one_episode(trained)
    plain, tuned = (bound(f"{name}:checkpoint={trained['tfh']}", embeddings) for name in ("tfh", "tfh-ft:rate=0.01"))
    before, real = plain.generate(support, 2), support.by_class.vectors.mean(2, keepdim=True)
    assert (tuned.generate(support, 2) - real).norm() < (before - real).norm()
    assert torch.equal(plain.generate(support, 2), before)


@torch.no_grad()
def test_learned_membership_mixes_the_simplices_distances(trained):
    embeddings, support, asked = one_episode(trained, shots=6)
    method = bound(f"fsn-learned:checkpoint={trained['membership']}", embeddings)
    (part,) = method.fit(support).complexes
    points, queries = support.by_class.vectors[0, 0, part.shots[0]].double(), asked.vectors[0].double().numpy()
    edges = points[part.simplices.vertices][:, 1:] - points[part.simplices.vertices][:, :1]
    membership = method.network(edges @ edges.mT / points.var(0, correction=0).sum()).softmax(0).numpy()
    expected = membership @ [references.d_sub(points[face].numpy(), queries) for face in part.simplices.vertices]
    np.testing.assert_allclose(method.fit(support).distances(asked)[0, :, 0], expected, rtol=1e-6)


def test_a_method_that_cannot_run_says_why_and_the_others_run(photos, trained):
    dataset = open_data(photos, no_guess="seen")
    result = compare(dataset, encoders=["pixels", trained["encoder"]], methods="protonet,tfh", episodes=5)
    assert [r.method for r in result.results] == ["protonet"] * 2
    assert "needs feature maps" in result.skipped[0].reason
    assert "fewshot train hallucinator" in result.skipped[1].reason
    with pytest.raises(UserError, match="was trained for the encoder"):
        compare(dataset, encoders="pixels", methods=f"vfh:checkpoint={trained['vfh']}")


def test_evaluating_on_training_classes_warns(trained):
    asked = {"encoders": trained["encoder"], "methods": f"vfh:checkpoint={trained['vfh']}", "episodes": 5, "ways": 2}
    (seen,) = compare(open_data(trained["data"], no_guess="seen"), **asked).results
    assert sum(notice.code == "seen-classes" for notice in seen.notices) == 2
    held_out = Checkpoint.open(Path(trained["vfh"])).info.classes.test
    (unseen,) = compare(open_data(trained["data"], where=[f"label={name}" for name in held_out]), **asked).results
    assert not any(notice.code == "seen-classes" for notice in unseen.notices)


def test_simpleshot_centres_on_the_base_classes():
    vectors, labels = blobs(classes=4)
    dataset = filtered(vector_data(vectors, label=labels, split=np.where(labels < 2, "train", "test")), ["split=test"])
    method = bound("simpleshot", embeddings := embed(dataset, device="cpu"))
    pool = Pool.of(embeddings)
    found = method.fit(Support.on(pool, np.array([[[0, 1], [40, 41]]]))).distances(
        Queries.on(pool, np.array([[5, 50]]))
    )
    expected = references.simpleshot([vectors[80:82], vectors[120:122]], vectors[[85, 130]], vectors[:80].mean(0))
    np.testing.assert_allclose(found[0], expected, rtol=1e-5)


@pytest.mark.parametrize("encoder", ["resnet18", "resnet50", "dinov2-small"])
def test_a_small_hallucinator_is_shipped_for_each_named_encoder(pretrained, encoder):
    (shipped,) = checkpoints_for("tfh", Features(pretrained(encoder)), settings())
    assert Path(shipped.path).stat().st_size <= 6e6
    assert {tensor.dtype for tensor in shipped.tensors("").values()} == {torch.float16}
    assert len(shipped.info.classes.train) == 64
    assert shipped.info.largest_misfit[1] > 0
    assert shipped.info.network.centred_on_vector == (encoder == "dinov2-small")


def test_a_users_own_hallucinator_for_resnet50_stays_the_default(pretrained):
    features = Features(pretrained("resnet50"))
    (shipped,) = checkpoints_for("tfh", features, settings())
    Checkpoint.write(own := library_dir(settings()) / "own.safetensors", shipped.info, {})
    assert [found.path for found in checkpoints_for("tfh", features, settings())] == [own, shipped.path]


@pytest.mark.parametrize("digest", [None, "ecff49a072b86248b0dfe2b9cdc36721"])
def test_earlier_records_find_the_hallucinator_that_they_used(digest):
    found = recorded_checkpoint(CheckpointRef("tfh-resnet18-cifar-fs.safetensors", digest), settings())
    assert (found.info.samples, found.info.largest_misfit) == ({1: 1, 5: 2}, {})
