"""The few-shot methods and the clustering, in the form that the diagnostics use."""

import numpy as np

from fsl_core.classifier.suggest import k_means
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.methods.pool import Pool
from fsl_core.methods.registry import parse_method
from fsl_core.specs.episode import Episodes
from fsl_core.studies.compare.running import run_method

_MANY_PRODUCTS = 10**9  # thousands of episodes share the images, so a table of their inner products always pays


class EpisodeRunner:
    """Runs methods on episodes of one set of embeddings."""

    def __init__(self, embeddings: Embeddings) -> None:
        self._pool = Pool.of(embeddings, _MANY_PRODUCTS)

    def correct(self, method: str, episodes: Episodes) -> np.ndarray:
        """Whether the method gets each query right, [episode, query]."""
        return run_method(parse_method(method), self._pool, episodes).predictions == episodes.truth


def cluster(vectors: np.ndarray, count: int, seed: int) -> np.ndarray:
    """The k-means cluster [image] of each of the vectors [image, dim]."""
    clusters, _ = k_means(vectors, count, seed)
    return clusters
