"""Which images to label next."""

from typing import NamedTuple

import numpy as np

from fsl_core.classifier.fitting import fit_classifier
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.geometry.clusters import representatives
from fsl_core.methods.auto import Auto
from fsl_core.methods.episodes import Pool
from fsl_core.validation.plan import TrialPlan
from fsl_core.validation.sample import capped_rows

_MOST_CANDIDATES = 10_000  # with the next limit, this keeps a suggestion within seconds
_MOST_SHOTS = 100
_LEAST_SHOTS = 5  # up to which a model's guesses fill a class
_SHORTLIST = 5  # doubtful images for each one that is suggested, which leaves k-means room to vary them


class Guess(NamedTuple):
    name: str
    confidence: float


def suggest(embeddings: Embeddings, label: str | None, count: int, seed: int = 0) -> np.ndarray:
    """Rows to label, among those that have no class in `label`.

    Until two classes have labels they are the images nearest to k-means centres. After that they are the same among
    the images about which the labels so far leave most doubt.
    """
    dataset, generator = embeddings.dataset, np.random.default_rng(seed)
    names, codes = dataset.codes(label) if label else ((), np.full(len(dataset), -1))
    candidates = capped_rows([np.flatnonzero(codes < 0)], _MOST_CANDIDATES, generator)
    if len(candidates) <= count:
        return candidates
    if label and len(names) > 1:
        plan = quick_plan(dataset, label, generator)
        predictor = fit_classifier(Auto(), embeddings, plan, folds=[]).predictor
        best, second = predictor.outputs(Pool.of(embeddings.take(candidates))).logits.topk(2).values.T
        candidates = candidates[(best - second).argsort()[: _SHORTLIST * count].cpu().numpy()]
    return candidates[representatives(embeddings.vectors[candidates], count, seed)]


def quick_plan(dataset: Dataset, label: str, generator: np.random.Generator) -> TrialPlan:
    """A plan with few enough items of each class to be fitted within a click.

    Guesses would teach a model its own mistakes, so they only fill up a class that has very few other labels.
    """
    plan = TrialPlan.of_labels(dataset, label)
    is_guess, chosen = dataset.guessed(label)[dataset.rows(plan.ids)], []
    for rows in plan.members:
        checked = generator.permutation(rows[~is_guess[rows]])[:_MOST_SHOTS]
        guessed = generator.permutation(rows[is_guess[rows]])[: max(_LEAST_SHOTS - len(checked), 0)]
        chosen.append(np.sort(np.concatenate([checked, guessed])))
    return plan.take(np.concatenate(chosen))
