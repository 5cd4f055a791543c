"""How good the suggested images are: `auto`'s accuracy on the rest, against as many random ones."""

from dataclasses import replace

import numpy as np

from benchmarks.measuring import Rows, real
from fsl_core import FewShotClassifier, embed, open_data
from fsl_core.classifier.suggest import suggest


def suggestions() -> Rows:
    embeddings = embed(open_data(real("fruits-stem.zip")))
    vectors, truth = embeddings.vectors, embeddings.dataset.codes("stem")[1]

    def accuracy(rows: np.ndarray) -> float:
        return (
            FewShotClassifier()
            .fit(vectors[rows], truth[rows])
            .score(np.delete(vectors, rows, 0), np.delete(truth, rows))
        )

    scores = np.zeros((20, 2, 2))
    for seed in range(20):
        codes, random = np.full(len(truth), -1), np.random.default_rng(seed).permutation(len(truth))
        for batch in range(2):
            known = {embeddings.dataset.ids[row]: str(truth[row]) for row in np.flatnonzero(codes >= 0)}
            so_far = replace(embeddings, dataset=embeddings.dataset.relabel({"known": known}))
            chosen = suggest(so_far, "known", 20, seed)
            codes[chosen] = truth[chosen]
            scores[seed, batch] = accuracy(random[: 20 * (batch + 1)]), accuracy(np.flatnonzero(codes >= 0))
    for batch, (plain, ours) in enumerate(100 * scores.mean(0), 1):
        yield (
            f"Accuracy on fruits-stem after {20 * batch} labels, 20 seeds",
            f"{plain:.1f}%",
            f"{ours:.1f}%",
            f"{ours - plain:+.1f} points",
        )
