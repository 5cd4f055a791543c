"""Clusters of vectors, and the vectors that stand for them."""

import warnings

import numpy as np


def k_means(vectors: np.ndarray, clusters: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Each vector's cluster [vector], and its distance to every centre [vector, cluster]."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # fewer distinct vectors than clusters
        distances = KMeans(clusters, n_init=3, random_state=seed % 2**32).fit_transform(vectors)
    return distances.argmin(1), distances


def representatives(vectors: np.ndarray, count: int, seed: int) -> list[int]:
    """The rows of `count` different `vectors` [vector, dim], each the nearest to a k-means centre."""
    distances, chosen = k_means(vectors, count, seed)[1], []
    for centre in range(count):
        chosen.append(int(distances[:, centre].argmin()))
        distances[chosen[-1]] = np.inf
    return chosen
