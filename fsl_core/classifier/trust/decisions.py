"""Each image's own decision, which no other image of its batch changes. An ONNX file runs the same code."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fsl_core.classifier.info import ModelInfo
from fsl_core.classifier.trust.likeness import NEIGHBOURS
from fsl_core.classifier.trust.review import ReviewRule, certainties
from fsl_core.geometry.neighbours import nearest

NO_PROMISE = "the model cannot promise this precision"


class Trust(NamedTuple):
    """All but `nearest` are [query]."""

    certainty: Tensor
    unlikeness: Tensor
    """0 where the model cannot tell."""
    unlike: Tensor
    accept: Tensor
    overruled: Tensor
    """Whether the pass or fail verdict contradicts the likeliest class."""
    nearest: Tensor  # [query, neighbour]: rows of the support

    def reasons(self, can_promise: bool) -> np.ndarray:
        """Why [query] each is not accepted, or the empty text."""
        conditions = [flags.cpu().numpy() for flags in (self.accept, self.unlike, self.overruled & can_promise)]
        texts = ["", "unlike the training images", "the verdict and the likeliest class disagree"]
        return np.select(conditions, texts, "not certain enough" if can_promise else NO_PROMISE)


def threshold_of(model: ModelInfo, precision: float) -> float:
    """The certainty from which the model accepts a prediction."""
    return (model.review or ReviewRule()).threshold(precision)


def decide(
    model: ModelInfo,
    support: tuple[Tensor, Tensor],
    vectors: Tensor,
    logits: Tensor,
    defect_scores: Tensor | None,
    precision: float,
) -> Trust:
    """Judge `vectors` [query, dim] with their `logits` [query, way] and any `defect_scores` [query].

    `support` is the training images' vectors [image, dim] and classes [image].
    """
    distances, rows = nearest(vectors, support[0], model.likeness.neighbours if model.likeness else NEIGHBOURS)
    unlikeness = torch.zeros_like(distances[:, 0])
    if model.likeness:
        unlikeness = model.likeness.unlikeness(distances, support[1][rows[:, 0]])
    unlike, certainty = unlikeness > 1, certainties(logits)

    overruled = torch.zeros_like(unlike)
    if model.defects and defect_scores is not None:
        if len(model.classes) == 1:
            certainty = (defect_scores - model.defects.threshold).abs()
        elif precision:
            is_good = torch.tensor([name in model.defects.goods for name in model.classes], device=logits.device)
            overruled = is_good[logits.argmax(1)] == (defect_scores >= model.defects.threshold)
    accept = (certainty >= threshold_of(model, precision)) & ~unlike & ~overruled
    return Trust(certainty, unlikeness, unlike, accept, overruled, rows)
