"""A fitted and calibrated method: what the estimator, a saved model, a heat map and an ONNX file all run."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from fsl_core.classifier.anomaly import NormalityModel, restore_normality
from fsl_core.classifier.calibration import Calibration
from fsl_core.classifier.trust.review import ReviewRule
from fsl_core.encoders.networks.tensor_files import prefixed, with_prefix
from fsl_core.methods import batching
from fsl_core.methods.episodes import Pool, Queries, Support
from fsl_core.methods.method import Fitted, Method

NORMALITY = "normality."
"""Begins the names of the normality model's tensors."""


class Outputs(NamedTuple):
    distances: Tensor  # [query, way]
    logits: Tensor  # [query, way]: calibrated
    anomaly_scores: Tensor | None  # [query], where there is a normal class


@dataclass(frozen=True, eq=False)
class Predictor:
    method: Method
    fitted: Fitted
    calibration: Calibration
    normality: NormalityModel | None = None
    review: ReviewRule = field(default_factory=ReviewRule)
    """What its fit found on held-out objects. A saved model has it in its description."""

    @cached_property
    def support_codes(self) -> list[int]:
        """The class of each training image, as its position among the classes."""
        support = self.fitted.support
        return support_codes(support.rows[0], len(support.pool.vectors))

    def outputs(self, queries: Pool) -> Outputs:
        """The answers for every row of the pool."""
        anomaly_scores = None
        if self.normality:
            anomaly_scores, spots, _ = self.normality.score(queries)
            queries = replace(queries, spots=spots)
        distances = batching.ask(self.method, self.fitted, Queries.all_of(queries))[0]
        return Outputs(distances, self.calibration.sharpness * self.method.scores(distances), anomaly_scores)

    def state(self) -> dict[str, Tensor]:
        """A saved model's tensors: the `support` [image, dim], its `rows` [way, shot], and all that was learned."""
        support = self.fitted.support
        state = {"support": support.pool.vectors, "rows": support.rows[0]} | self.fitted.saved_state()
        if support.pool.spots is not None:
            state["support.spots"] = support.pool.spots
        if self.normality:
            state |= prefixed(self.normality.state(), NORMALITY)
        return {name: tensor.detach().cpu() for name, tensor in state.items()}

    @classmethod
    @torch.no_grad()
    def restore(cls, method: Method, calibration: Calibration, state: Mapping[str, Tensor]) -> "Predictor":
        """The predictor that gave `state`, on the device that those tensors are on."""
        fitted = method.restore(stored_support(state), state)
        return cls(method, fitted, calibration, restore_normality(with_prefix(state, NORMALITY)))


def support_codes(rows: Tensor, images: int) -> list[int]:
    """The class of each of so many training images, from the `rows` [way, shot] of each class."""
    code_of = {row: code for code, own in enumerate(rows.tolist()) for row in own}
    return [code_of.get(row, 0) for row in range(images)]


def stored_support(state: Mapping[str, Tensor]) -> Support:
    """The support among a saved model's tensors, as one episode."""
    return Support(Pool(state["support"], spots=state.get("support.spots")), state["rows"][None])
