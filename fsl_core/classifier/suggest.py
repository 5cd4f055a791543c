"""Which images to label next."""

import warnings
from typing import NamedTuple

import numpy as np
import torch

from fsl_core.classifier.fitting import fit_model
from fsl_core.classifier.predictor import support_of
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.methods.auto import Auto
from fsl_core.methods.batching import all_distances
from fsl_core.methods.pool import Pool, Queries
from fsl_core.validation.sample import rows_by_class

_MOST_CANDIDATES = 10_000  # with the next limit, this keeps a suggestion within seconds
_MOST_SHOTS = 100
_SHORTLIST = 5  # doubtful images for each one that is suggested, which leaves k-means room to vary them


class Guess(NamedTuple):
    name: str
    confidence: float


def k_means(vectors: np.ndarray, clusters: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Each vector's cluster [vector], and its distance to every centre [vector, cluster]."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # fewer distinct vectors than clusters
        distances = KMeans(clusters, n_init=3, random_state=seed % 2**32).fit_transform(vectors)
    return distances.argmin(1), distances


def suggest(vectors: np.ndarray, codes: np.ndarray, count: int, seed: int = 0) -> np.ndarray:
    """Rows to label, among those whose code is -1.

    Until two classes have labels they are the images nearest to k-means centres. After that they are the same among
    the images about which the labels so far leave most doubt.
    """
    generator = np.random.default_rng(seed)
    candidates = np.sort(generator.permutation(np.flatnonzero(codes < 0))[:_MOST_CANDIDATES])
    if len(candidates) <= count:
        return candidates
    classes = [generator.permutation(rows)[:_MOST_SHOTS] for rows in rows_by_class(codes, codes.max() + 1) if len(rows)]
    if len(classes) > 1:
        labelled = np.concatenate(classes)
        support = support_of(
            Pool(torch.from_numpy(vectors[labelled])), np.unique(codes[labelled], return_inverse=True)[1]
        )
        queries = Queries.all_of(Pool(torch.from_numpy(vectors[candidates])))
        best, second = Auto().scores(all_distances(Auto(), support, queries)[0]).topk(2).values.T
        candidates = candidates[(best - second).argsort()[: _SHORTLIST * count].numpy()]
    distances, chosen = k_means(vectors[candidates], count, seed)[1], []
    for centre in range(count):
        chosen.append(distances[:, centre].argmin())
        distances[chosen[-1]] = np.inf
    return candidates[chosen]


def guesses(embeddings: Embeddings, label: str) -> dict[str, Guess]:
    """`auto`'s class and confidence for every image without a label, the least confident first."""
    dataset, generator = embeddings.dataset, np.random.default_rng(0)
    names, codes = dataset.codes(label)
    rows = np.concatenate([generator.permutation(rows)[:_MOST_SHOTS] for rows in rows_by_class(codes, len(names))])
    model = fit_model(embeddings, {dataset.ids[row]: names[codes[row]] for row in rows}, "auto", label)
    table = model.predict_embedded(embeddings.take(np.flatnonzero(codes < 0))).sort_values("confidence")
    return {
        id_: Guess(name, confidence) for id_, name, confidence in table[["id", "prediction", "confidence"]].to_numpy()
    }
