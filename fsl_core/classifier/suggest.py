"""Which images to label next."""

from typing import NamedTuple

import numpy as np

from fsl_core.classifier.fitting import fit_classifier, fit_model
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.geometry.clusters import representatives
from fsl_core.methods.auto import Auto
from fsl_core.methods.episodes import Pool
from fsl_core.validation.leaks.leak import KINDS
from fsl_core.validation.plan import TrialPlan
from fsl_core.validation.sample import capped_rows

_MOST_CANDIDATES = 10_000  # with the next limit, this keeps a suggestion within seconds
_MOST_SHOTS = 100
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
        plan = _few_of_each(TrialPlan.of_labels(dataset, label), generator)
        predictor = fit_classifier(Auto(), embeddings, plan, folds=[]).predictor
        best, second = predictor.outputs(Pool.of(embeddings.take(candidates))).logits.topk(2).values.T
        candidates = candidates[(best - second).argsort()[: _SHORTLIST * count].cpu().numpy()]
    return candidates[representatives(embeddings.vectors[candidates], count, seed)]


def guesses(embeddings: Embeddings, label: str) -> dict[str, Guess]:
    """`auto`'s class and confidence for every image without a label, the least confident first."""
    dataset = embeddings.dataset
    plan = _few_of_each(TrialPlan.of_labels(dataset, label), np.random.default_rng(0))
    support = {id_: plan.classes[code] for id_, code in zip(plan.ids, plan.codes, strict=True)}
    model, _ = fit_model(embeddings, support, Auto.name, label, ignore=KINDS)  # a search would hold up each click
    table = model.predict_embedded(embeddings.take(np.flatnonzero(dataset.codes(label)[1] < 0)))
    rows = table.sort_values("confidence")[["id", "prediction", "confidence"]].to_numpy()
    return {id_: Guess(name, confidence) for id_, name, confidence in rows}


def _few_of_each(plan: TrialPlan, generator: np.random.Generator) -> TrialPlan:
    return plan.take(np.concatenate([capped_rows([rows], _MOST_SHOTS, generator) for rows in plan.members]))
