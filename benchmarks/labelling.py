"""Help with labelling: the images that are suggested, and the labels that are suspected."""

from dataclasses import replace

import numpy as np

from benchmarks.measuring import Rows, real
from fsl_core import FewShotClassifier, embed, open_data
from fsl_core.classifier.suggest import suggest
from fsl_core.validation.mistakes import find_mistakes
from fsl_core.validation.plan import plan_trial


def suggestions() -> Rows:
    """`auto`'s accuracy on the rest, from the suggested images and from as many random ones."""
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


def wrong_labels() -> Rows:
    """How well the search for wrong labels finds the 5% that were changed at random, with `resnet18`."""
    for name in ("dogs-sample", "pacs-sample", "trash"):
        embeddings, generator = embed(open_data(real(f"{name}.zip"))), np.random.default_rng(0)
        dataset = embeddings.dataset
        classes, codes = dataset.codes("label")
        rows = generator.permutation(len(dataset))[: len(dataset) // 20]
        others = (codes[rows] + generator.integers(1, len(classes), len(rows))) % len(classes)
        changed = {dataset.ids[row]: classes[code] for row, code in zip(rows, others, strict=True)}
        embeddings = replace(embeddings, dataset=dataset.relabel({"label": changed}))
        found = find_mistakes(embeddings.dataset, embeddings, plan_trial(embeddings, "label")).suspects
        hits = sum(suspect.id in changed for suspect in found)
        yield name, f"{len(changed)} changed", f"{len(found)} suspected", f"{hits} of those were changed"
