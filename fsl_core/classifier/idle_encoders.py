"""Drop from a classifier the encoders that its answers do not depend on, so that it never runs them."""

from dataclasses import replace

import torch

from fsl_core.classifier.anomaly import NormalPatches, NormalVectors
from fsl_core.classifier.predictor import Predictor
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.methods.ensemble import FittedEnsemble
from fsl_core.methods.episodes import Pool, Support


def without_idle_encoders(predictor: Predictor, support: Embeddings) -> tuple[Predictor, Embeddings]:
    """A predictor that gives the same answers from fewer encoders, and its support in those."""
    fitted = predictor.fitted
    if not isinstance(fitted, FittedEnsemble) or isinstance(predictor.normality, NormalVectors):
        return predictor, support
    used = fitted.used_columns()
    needed = {part.encoder for part in support.parts if used[part.columns].any()}
    if isinstance(predictor.normality, NormalPatches) and support.encoder:
        needed.add(support.encoder.name)
    if needed >= {part.encoder for part in support.parts}:
        return predictor, support
    columns = torch.zeros_like(used)
    for part in support.parts:
        columns[part.columns] = part.encoder in needed
    fewer = support.of_encoders([encoding for encoding in support.encodings if encoding.encoder.name in needed])
    pool = replace(Pool.of(fewer), spots=fitted.support.pool.spots)
    return replace(predictor, fitted=fitted.on_columns(columns, Support(pool, fitted.support.rows))), fewer
