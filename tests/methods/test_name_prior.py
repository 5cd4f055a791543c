"""The ensemble with the classes' names and posed views, against refitting by hand."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import softmax

from fsl_core import embed, open_data
from fsl_core.classifier.fitting import fit_classifier
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.methods import name_prior, regressions
from fsl_core.methods.auto import Auto
from fsl_core.methods.blend import Blend
from fsl_core.methods.episodes import Pool, Queries, Support
from fsl_core.methods.featurizer import Featurizer
from fsl_core.methods.views import Block, Kind, View
from fsl_core.validation.plan import TrialPlan
from tests.colours import write_colours


class OneView(Auto):
    def log_priors(self, blocks):
        return {View(((Block(Kind.RAW), 1.0),), linear=True): 0.0}


@pytest.mark.parametrize("most_kept", [regressions._MOST_KEPT, 0])
def test_the_scores_are_those_of_refitting_without_each_image(monkeypatch, most_kept):
    monkeypatch.setattr(regressions, "_MOST_KEPT", most_kept)
    generator, labels = np.random.default_rng(0), np.arange(9) // 3
    points = generator.normal(size=(14, 6)) + 8
    points[:9, :3] += np.eye(3)[labels]
    texts = 0.3 * np.stack([np.eye(3, 4), generator.normal(size=(3, 4)) / 2])
    wordings = name_prior.ClassTexts(torch.arange(4), torch.tensor(texts), torch.empty(0, 4))
    pool = Pool(torch.tensor(points))
    method = OneView(featurizer=Featurizer.plain(6, 1.0), class_texts=wordings)
    found = -method.fit(Support.on(pool, np.arange(9).reshape(1, 3, 3))).distances(Queries.all_of(pool))[0].log()

    cosines = points[:, :4] / np.linalg.norm(points[:, :4], axis=1, keepdims=True) @ texts.transpose(0, 2, 1)
    logits = 50 * (cosines - cosines[:, :9].mean(1, keepdims=True))
    ratios = (0.2 + 0.8 * 3 * softmax(logits, 2)[:, np.arange(9), labels]).reshape(2, 3, 3).prod(2)
    share_true = 0.5
    for _ in range(6):
        truth = share_true * ratios / (share_true * ratios + 1 - share_true)
        share_true = (truth.sum(1, keepdims=True) + 0.5) / 4
    assert truth[0].min() > truth[1].min()
    guesses = softmax(truth[:, None] * logits, 2) - 1 / 3
    centred = points - points[:9].mean(0)
    kernel = centred @ centred.T / (centred[:9] ** 2).sum(1).mean() + 1e3
    means = [strength * guess for strength in name_prior._STRENGTHS for guess in guesses]
    priors = [1.0, *np.tile(truth.mean(1), 3) / len(means)]
    scores, weights = [], []
    for mean, prior in zip([0 * guesses[0], *means], priors, strict=True):
        left = np.eye(3)[labels] - 1 / 3 - mean[:9]
        for penalty in method.hyperparameters.penalties:

            def predict(train, test, left=left, penalty=penalty):
                inverse = np.linalg.inv(kernel[np.ix_(train, train)] + penalty * np.eye(len(train)))
                return kernel[np.ix_(test, train)] @ inverse @ left[train]

            error = sum(((predict(np.delete(np.arange(9), n), [n]) - left[n]) ** 2).sum() for n in range(9))
            scores.append(mean + predict(np.arange(9), np.arange(14)))
            weights.append(prior * error**-9.0)
    np.testing.assert_allclose(found, np.average(scores, axis=0, weights=weights) + 1 / 3, atol=1e-6)


def test_a_posed_encoder_is_averaged_with_the_one_that_sees_the_image_as_it_is(tmp_path, tiny_encoders):
    data = open_data(write_colours(tmp_path / "data", each=2))
    plain, turned = (embed(data, name) for name in ("resnet18", "resnet18+turned"))
    joined = Embeddings.join([plain, turned])
    assert joined.unposed == {1: 0}
    blocks, _ = Featurizer.of(joined.parts, joined.unposed).transform(Pool.of(joined), torch.arange(6)[None])
    powered = [np.sign(one.vectors) * np.abs(one.vectors) ** 0.7 for one in (plain, turned)]
    mean = sum(vectors / np.linalg.norm(vectors, axis=1, keepdims=True) for vectors in powered)
    expected = mean / np.linalg.norm(mean, axis=1, keepdims=True)
    np.testing.assert_allclose(blocks[Block(Kind.POOLED, 1)].vectors, expected, atol=1e-5)


def test_a_held_out_answer_does_not_depend_on_its_own_label(tmp_path, tiny_encoders):
    data = open_data(write_colours(tmp_path / "data", each=4, blur=0.2))
    joined = Embeddings.join([embed(data, name) for name in ("dinov2-small", "dinov2-small+turned", "siglip2")])
    plan = TrialPlan.of_labels(data, data.column(None))
    fold = np.arange(12) % 4 == 0
    other = replace(plan, codes=np.where(fold, (plan.codes + 1) % 3, plan.codes))
    first, second = (fit_classifier(Blend(effort="best"), joined, each, [fold]) for each in (plan, other))
    assert first.predictor.fitted.names.strengths.item() > 0.1
    np.testing.assert_allclose(first.held_out.scores, second.held_out.scores, atol=1e-9)
