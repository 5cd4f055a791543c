"""What a saved classifier answers about each image by itself. An ONNX file runs the functions that give tensors."""

import math

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fsl_core.classifier.defects import DefectRule, defect_odds
from fsl_core.classifier.info import ModelInfo
from fsl_core.classifier.predictions import (
    CERTAINTY,
    COLUMNS,
    DEFECT_KIND,
    DEFECT_SCORE,
    NEAREST,
    PROBABILITY,
    STRANGERS,
    UNKNOWN,
    UNLIKE,
    UNLIKENESS,
    VERDICT,
    no_class,
    with_decisions,
)
from fsl_core.classifier.predictor import Outputs, Predictor
from fsl_core.classifier.reach import Reach, out_of_reach
from fsl_core.classifier.trust.decisions import Trust, decide, threshold_of
from fsl_core.data.annotations.regions import regions_of
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.methods.episodes import Pool


def answer_table(
    model: ModelInfo, predictor: Predictor, embeddings: Embeddings, unknown: bool, precision: float
) -> pd.DataFrame:
    """A row of predictions for each of the embeddings. The batch as a whole is not checked."""
    queries, ids = Pool.of(embeddings), embeddings.dataset.ids
    outputs = predictor.outputs(queries)
    trust = trust_of(model, predictor, queries.vectors, outputs, precision)
    support, classes = np.array(model.support, dtype=object), np.array(model.classes, dtype=object)
    neighbours = [support[rows] for rows in trust.nearest.T.cpu().numpy()]
    probabilities = outputs.logits.softmax(1).cpu().numpy()
    predicted = classes[outputs.distances.argmin(1).cpu().numpy()]

    columns = dict(zip(COLUMNS, (ids, predicted, probabilities.max(1), neighbours[0]), strict=True))
    if boxes := regions_of(embeddings.dataset):
        columns |= dict(pd.DataFrame([boxes.regions[id_] for id_ in ids]).items())
    if unknown:
        columns[UNKNOWN] = is_unknown(model, predictor, queries.vectors).cpu().numpy()
    if model.defects:
        columns |= _pass_or_fail(model, model.defects, outputs)
    if unknown:
        columns["prediction"] = np.where(columns[UNKNOWN], no_class(UNKNOWN, model), columns["prediction"])
        columns["confidence"] = np.where(columns[UNKNOWN], np.nan, columns["confidence"])
    if len(classes) > 1:
        columns |= {PROBABILITY + name: values for name, values in zip(classes, probabilities.T, strict=True)}
    columns |= {
        **dict.fromkeys(NEAREST[1:], ""),
        **dict(zip(NEAREST[1:], neighbours[1:], strict=False)),
        CERTAINTY: trust.certainty.cpu().numpy(),
        UNLIKE: trust.unlike.cpu().numpy(),
        UNLIKENESS: trust.unlikeness.cpu().numpy() if model.likeness else np.nan,
        STRANGERS: 0,
    }
    return with_decisions(pd.DataFrame(columns), trust.reasons(threshold_of(model, precision) < math.inf))


def trust_of(model: ModelInfo, predictor: Predictor, vectors: Tensor, outputs: Outputs, precision: float) -> Trust:
    """Whether each of `vectors` [query, dim] is unlike the training images, and whether its answer is accepted."""
    support = predictor.fitted.support.pool.vectors
    codes = torch.tensor(predictor.support_codes, device=vectors.device)
    scores = defect_scores(model, outputs) if model.defects else None
    return decide(model, (support, codes), vectors, outputs.logits, scores, precision)


def is_unknown(model: ModelInfo, predictor: Predictor, vectors: Tensor) -> Tensor:
    """Whether each of `vectors` [query, dim] is farther from every class than its held-out objects were."""
    return out_of_reach(vectors, predictor.fitted.support, Reach(model.reach, model.strays))


def defect_scores(model: ModelInfo, outputs: Outputs) -> Tensor:
    """The defect score [query] of each answer, for a model with a good class."""
    rule, anomaly_scores = model.defects, outputs.anomaly_scores
    assert rule and anomaly_scores is not None
    return rule.scores(anomaly_scores.double(), defect_odds(outputs.logits, model.classes, rule.goods))


def _pass_or_fail(model: ModelInfo, rule: DefectRule, outputs: Outputs) -> dict[str, np.ndarray]:
    """The columns that the rule adds. Without classes of defects, its verdict is the prediction too."""
    scores = defect_scores(model, outputs).cpu().numpy()
    fails = scores >= rule.threshold
    columns = {DEFECT_SCORE: scores, VERDICT: np.where(fails, "fail", "pass")}
    if len(model.classes) == 1:
        return columns | {
            "prediction": np.where(fails, rule.failing_class, rule.good),
            "confidence": np.full(len(fails), np.nan),
        }
    classes, logits = np.array(model.classes, dtype=object), outputs.logits.cpu().numpy()
    is_defect = ~np.isin(classes, rule.goods)
    kinds = classes[is_defect][logits[:, is_defect].argmax(1)] if is_defect.any() else rule.failing_class
    return columns | {DEFECT_KIND: np.where(fails, kinds, "")}
