"""Score every item of a collection by marked hits and misses.

What all items share, such as a fixed camera's background, is no evidence. So the vectors are centred, the directions
in which most of them vary together are damped, and each is scaled to unit length. On those features φ, the score is
a prior p plus a ridge fit to what the prior leaves of the marks y, which are 1 for a hit and 0 for a miss:

    s(x) = p(x) + φ(x) Φᵀ (Φ Φᵀ + λI)⁻¹ (y − p)

For one example and no prior, that is the cosine to it. docs/methods.md says how the constants were chosen.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from fsl_core.geometry.products import TINY
from fsl_core.geometry.ridge import solve_ridge

Prior = Callable[[np.ndarray], np.ndarray]
"""Scores [item] of vectors [item, dim] before anything is marked."""

_PENALTY = 0.5  # λ
_DIRECTIONS = 32  # that may be damped
_HALVED_AT = 10.0  # times the mean variance: a direction of this variance counts half
_LEAST_GAIN = 0.15  # what is sought may itself be the largest direction
_SAMPLE = 2000  # items from which the directions are found
_MOST_MARKS = 500  # hits, and misses, that are fitted
_BLOCK = 2**20  # values at a time, which stay in the processor's cache


@dataclass(frozen=True, eq=False)
class Whitening:
    """The features φ of one collection."""

    mean: np.ndarray  # [dim]
    directions: np.ndarray  # [dim, direction], orthonormal
    gains: np.ndarray  # [direction]: the share of its variance that each keeps

    @classmethod
    def of(cls, vectors: np.ndarray) -> "Whitening":
        """The whitening of `vectors` [item, dim]."""
        from sklearn.utils.extmath import randomized_svd

        sample = vectors[_some_rows(len(vectors), _SAMPLE)].astype(np.float64)
        mean = sample.mean(0)
        centred, rank = sample - mean, min(sample.shape)
        _, singular, directions = randomized_svd(centred, min(_DIRECTIONS, rank), n_iter=3, random_state=0)
        halved = _HALVED_AT * np.square(centred).sum() / rank + TINY
        gains = np.maximum(1 / (1 + singular**2 / halved), _LEAST_GAIN)
        return cls(mean.astype(vectors.dtype), directions.T.astype(vectors.dtype), gains)

    def features(self, vectors: np.ndarray) -> np.ndarray:
        """φ [item, dim] of a few vectors."""
        damped = self._damped((vectors - self.mean).astype(np.float64))
        return damped / np.sqrt(np.square(damped).sum(1, keepdims=True) + TINY)

    def products(self, vectors: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """`features(vectors) @ weights` [item], in one pass and without a copy of the vectors."""
        axes = np.column_stack([self._damped(weights), self.directions]).astype(vectors.dtype)
        products, step = np.empty(len(vectors)), _BLOCK // vectors.shape[1] + 1
        for start in range(0, len(vectors), step):
            centred = vectors[start : start + step] - self.mean
            along = centred @ axes
            squares = np.einsum("nd,nd->n", centred, centred) - np.square(along[:, 1:]) @ (1 - self.gains)
            products[start : start + step] = along[:, 0] / np.sqrt(squares + TINY)
        return products

    def _damped(self, centred: np.ndarray) -> np.ndarray:
        return centred - (centred @ self.directions * (1 - np.sqrt(self.gains))) @ self.directions.T


def relevance(vectors: np.ndarray, hits: np.ndarray, misses: np.ndarray, prior: Prior | None = None) -> np.ndarray:
    """The score [item] of `vectors` [item, dim], given the marked vectors `hits` and `misses`, each [mark, dim]."""
    hits, misses = (marks[_some_rows(len(marks), _MOST_MARKS)] for marks in (hits, misses))
    marked = np.concatenate([hits, misses])
    targets = np.concatenate([np.ones(len(hits)), np.zeros(len(misses))])
    scores = np.zeros(len(vectors))
    if prior:
        scores += prior(vectors)
        targets -= prior(marked) - scores.mean()
        scores -= scores.mean()
    if len(marked):
        whitening = Whitening.of(vectors)
        features = whitening.features(marked)
        kernel = torch.from_numpy(features @ features.T)[None]
        dual = solve_ridge(kernel, _PENALTY, torch.from_numpy(targets)[None, :, None]).dual.numpy().ravel()
        scores += whitening.products(vectors, dual @ features)
    return scores


def _some_rows(count: int, most: int) -> np.ndarray:
    """All rows, or a seeded sample of `most`."""
    return np.arange(count) if count <= most else np.random.default_rng(0).choice(count, most, replace=False)
