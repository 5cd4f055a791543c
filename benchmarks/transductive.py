"""The transductive methods against easyfsl's, on the same episodes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from benchmarks.measuring import Rows, real
from fsl_core import compare, embed, open_data
from fsl_core.data.dataset import Dataset
from fsl_core.methods.episodes import Pool, Queries, Support
from fsl_core.methods.laplacianshot import LaplacianShot
from fsl_core.methods.pt_map import PTMAP
from fsl_core.methods.tim import TIM
from fsl_core.methods.transductive import EpisodeVectors
from fsl_core.specs.episode import Episodes

_EPISODES = 20
_SHOTS = [1]  # where the other queries matter most
_MATCHED = 5  # of them, on which answers are compared one by one
_TEXTURES = 20


@dataclass(frozen=True)
class Rival:
    """One method of ours, and how to make easyfsl's for an episode."""

    ours: PTMAP | LaplacianShot | TIM
    as_shipped: Callable[[], torch.nn.Module]
    """With its own constants, on vectors of unit length."""
    matched: Callable[[], torch.nn.Module]
    """With our constants, for our preprocessed vectors: its answers should then be ours."""


def _rivals() -> Iterator[Rival]:
    from easyfsl import methods as easyfsl

    class WithoutPower(easyfsl.PTMAP):
        def compute_features(self, images: Tensor) -> Tensor:
            return images

    class WithPapersLogits(easyfsl.TIM):
        def cosine_distance_to_prototypes(self, samples: Tensor) -> Tensor:
            return -torch.cdist(samples, self.prototypes).square() / 2

    pt_map, laplacian, tim = PTMAP(), LaplacianShot(), TIM()
    yield Rival(
        pt_map,
        lambda: easyfsl.PTMAP(feature_normalization=2),
        lambda: WithoutPower(
            fine_tuning_steps=pt_map.steps, fine_tuning_lr=pt_map.rate, lambda_regularization=pt_map.strength
        ),
    )
    yield Rival(
        laplacian,
        lambda: easyfsl.LaplacianShot(feature_normalization=2),
        # Its `knn` counts the query itself.
        lambda: easyfsl.LaplacianShot(
            inference_steps=laplacian.steps, knn=laplacian.neighbours + 1, lambda_regularization=laplacian.strength
        ),
    )
    yield Rival(
        tim,
        lambda: easyfsl.TIM(feature_normalization=2),
        lambda: WithPapersLogits(
            fine_tuning_steps=tim.steps,
            fine_tuning_lr=tim.rate,
            cross_entropy_weight=tim.support_weight,
            conditional_entropy_weight=tim.confidence_weight,
            temperature=tim.temperature,
        ),
    )


@torch.no_grad()
def _answers(make: Callable[[], torch.nn.Module], vectors: EpisodeVectors) -> np.ndarray:
    """easyfsl's, [episode, query]. It takes one episode at a time."""
    answers = []
    for support, one_hot, queries in zip(vectors.support, vectors.one_hot, vectors.queries, strict=True):
        classifier = make()
        classifier.process_support_set(support.float(), one_hot.argmax(-1))
        answers.append(classifier(queries.float()).argmax(-1))
    return torch.stack(answers).cpu().numpy()


def _vectors(pool: Pool, episodes: Episodes, most: int | None = None) -> EpisodeVectors:
    return EpisodeVectors.of(Support.on(pool, episodes.support[:most]), Queries.on(pool, episodes.queries[:most]))


def _rows(dataset: Dataset, label: str, encoder: str) -> Rows:
    """easyfsl's accuracy as it ships, ours, and how many of our answers it gives once the settings are the same."""
    pool, rivals = Pool.of(embed(dataset, encoder)), {rival.ours.name: rival for rival in _rivals()}
    names = ["protonet", "simpleshot:centre=support", *rivals, "alpha-tim"]
    for dirichlet in (False, True):
        asked = {"label": label, "shots": _SHOTS, "queries": 10, "episodes": _EPISODES, "dirichlet": dirichlet}
        for result in compare(dataset, methods=names, encoders=encoder, group="none", **asked).results:
            shipped = agreement = ""
            if rival := rivals.get(result.method):
                vectors = _vectors(pool, result.episodes)
                shipped = f"{(_answers(rival.as_shipped, vectors) == result.episodes.truth).mean():.1%}"
                prepared = rival.ours.prepared(_vectors(pool, result.episodes, _MATCHED))
                same = _answers(rival.matched, prepared) == result.predictions[:_MATCHED]
                agreement = f"{same.sum()} of {same.size} answers agree"
            work = f"`{result.method}`, `{encoder}`, {result.shots}-shot, {'Dirichlet' if dirichlet else 'balanced'}"
            yield work, shipped, f"{result.accuracy:.1%}", agreement


def on_fruits() -> Rows:
    return _rows(open_data(real("fruits-stem.zip")), "fruit", "resnet18")


def on_textures() -> Rows:
    """With a transformer's signed features."""
    dataset = open_data(real("dtd-sample.zip"))
    return _rows(dataset.take(np.flatnonzero(dataset.codes("label")[1] < _TEXTURES)), "label", "dinov2-small")


def against_easyfsl() -> Rows:
    yield from on_fruits()
    yield from on_textures()
