"""The blend against its description, computed with NumPy and scikit-learn and fitted anew for whatever is left out."""

from itertools import product

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.kernel_ridge import KernelRidge
from sklearn.preprocessing import KernelCenterer, normalize

from fsl_core import embed, open_data
from fsl_core.classifier.fitting import fit_classifier
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.methods.binding import bind
from fsl_core.methods.blend import Blend
from fsl_core.methods.episodes import Pool
from fsl_core.methods.views import Block, Kind
from fsl_core.validation.plan import TrialPlan
from tests.helpers import random_encoder, write_photos

PARTS = {"pooled": ["pooled"], "late": ["layer 3", "layer 4"], "early": ["layer 1", "layer 2", "layer 3"]}
MIXTURES = [(None, 0, True), (None, 0, False), ("late", 0.45, True), ("early", 0.4, True), ("early", 0.8, True)]


def blocks_of(embeddings, known, weights, unlabelled):
    """{(kind, encoder): [image, dim]}, standardised on the rows `known` with their `weights`."""
    blocks, encoders = {}, list(dict.fromkeys(part.encoder for part in embeddings.parts))
    for (encoder, name), (kind, names) in product(enumerate(encoders), PARTS.items()):
        parts = []
        for part in (part for part in embeddings.parts if part.encoder == name and part.name in names):
            values = embeddings.vectors[:, part.columns].astype(float)
            values = normalize(np.sign(values) * np.abs(values) ** 0.7 if part.name == "pooled" else values)
            mean = np.average(values[known], 0, weights)
            variance = np.average(np.square(values[known] - mean), 0, weights)
            parts.append(normalize((values - mean) / np.sqrt(variance + 2 * variance.mean())))
        if parts:
            blocks[kind, encoder] = normalize(np.hstack(parts))
    for encoder in range(len(encoders)):
        pooled, smoothed = blocks["pooled", encoder], []
        beside = pooled[unlabelled].astype(np.float16).astype(float)
        for vector in pooled:
            nearest = np.argsort(-beside @ vector)[:6]
            weights = beside[nearest] @ vector - beside[nearest[-1]] @ vector
            smoothed.append(0.55 * vector + 0.45 * np.average(beside[nearest], 0, weights))
        blocks["smoothed", encoder] = normalize(smoothed)
    return blocks


def kernel_of(blocks, shares, linear, support):
    """[image, support]"""
    scaled = [blocks[block] * np.sqrt(share / blocks[block][support].var(0).sum()) for block, share in shares.items()]
    mixed = np.hstack(scaled)
    squared = cdist(mixed, mixed[support], "sqeuclidean")
    kernel = mixed @ mixed[support].T if linear else np.exp(-squared / (2 * squared[support].mean()))
    centred = KernelCenterer().fit(kernel[support]).transform(kernel)
    return centred / centred[support].diagonal().mean() + 1e3


def reference_scores(blocks, support, labels, groups, encoder_priors):
    objects = len(set(groups))
    targets, balance = np.eye(3)[labels] - 1 / 3, objects / 3 / np.bincount(labels)[labels]
    scores, logits = [], []
    for leader, base, (extra, share, linear) in product((0, 1), ("pooled", "smoothed"), MIXTURES):
        shares = {(base, leader): 0.85 * (1 - share), (base, 1 - leader): 0.15 * (1 - share)}
        if extra:
            shares[extra, 1] = share  # only the network has layers
        kernel = kernel_of(blocks, shares, linear, support)
        prior = encoder_priors[leader] + 2 * (base == "smoothed") - (extra is not None) - 3 * (not linear)
        for penalty in (0.03, 0.3):

            def predict(kept, asked, kernel=kernel, penalty=penalty):
                model = KernelRidge(penalty, kernel="precomputed")
                return model.fit(kernel[support[kept]][:, kept], targets[kept], balance[kept]).predict(
                    kernel[asked][:, kept]
                )

            outs = [groups == group for group in set(groups)]
            error = sum(balance[out] @ np.square(predict(~out, support[out]) - targets[out]).sum(1) for out in outs)
            logits.append(prior - 1.4 / np.sqrt(objects) * len(outs) * np.log(error))
            scores.append(predict(np.ones(len(labels), bool), slice(None)))
    weights = softmax(logits)
    assert (weights > 0.01).sum() > 5  # so that the weighting is tested too
    return np.average(scores, 0, np.where(weights > 1e-3, weights, 0)) + 1 / 3


@pytest.mark.parametrize("shots", [1, 2])
def test_the_blend_of_two_encoders_with_layers_and_unlabelled_images(tmp_path, shots):
    data = open_data(write_photos(tmp_path / "photos", noise=600))
    network = random_encoder(tmp_path, "conv4", 32)
    embeddings = Embeddings.join([embed(data, "pixels"), embed(data, f"{network}+layers")])
    support, unlabelled = np.r_[0:4, 12:18, 24:28], np.r_[6:10, 18:22, 30:34]
    labels, groups = data.codes("label")[1][support], np.arange(len(support)) // shots
    plan = TrialPlan(data.ids[support], ("a", "b", "c"), labels, groups, shots > 1, tuple(data.ids[unlabelled]))

    predictor = fit_classifier(Blend(), embeddings, plan, folds=[]).predictor
    found = -predictor.outputs(Pool.of(embeddings)).distances.log().cpu().numpy()
    weights = np.repeat([1 / shots, 1], [len(support), len(unlabelled)])
    blocks = blocks_of(embeddings, np.r_[support, unlabelled], weights, unlabelled)
    np.testing.assert_allclose(found, reference_scores(blocks, support, labels, groups, (-5, 0)), atol=1e-3)


def test_an_encoders_prior_does_not_depend_on_how_its_name_was_typed(photos, pretrained):
    pretrained("resnet18")
    data = open_data(photos).take(np.arange(2))

    def priors(name):
        embeddings = Embeddings.join([embed(data, name), embed(data, "pixels")])
        return bind(Blend(), embeddings).log_priors({Block(Kind.POOLED, 0), Block(Kind.POOLED, 1)})

    assert priors("resnet18") == priors("timm:resnet18") == priors("timm:resnet18.a1_in1k")
    assert sorted(priors("timm:resnet18").values()) == [-8, -6, -5, -3]
