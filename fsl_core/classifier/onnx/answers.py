"""What an ONNX file answers, as tensors. Each is named after the column of `predict` that it equals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from fsl_core.classifier.answers import defect_scores, is_unknown, trust_of
from fsl_core.classifier.model import Model
from fsl_core.classifier.predictions import (
    ACCEPT,
    CERTAINTY,
    DECISION,
    DEFECT_KIND,
    DEFECT_SCORE,
    REVIEW,
    UNKNOWN,
    UNLIKE,
    UNLIKENESS,
    VERDICT,
    no_class,
)
from fsl_core.classifier.predictor import Outputs
from fsl_core.classifier.trust.shift import Residuals, is_new_source, judged_images
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.encoders.networks.backbones import Activations
from fsl_core.methods.live import live_pool
from fsl_core.specs.request import ExportSpec

PROBABILITIES, PREDICTION, CONFIDENCE = "probabilities", "prediction", "confidence"
SUMMARY, NEW_SOURCE = "summary", "new_source"


@dataclass(frozen=True, eq=False)
class Answers:
    """A model's answers under the options of an export."""

    model: Model
    example: Embeddings
    """Any one image."""
    spec: ExportSpec

    @property
    def classes(self) -> list[str]:
        """The names of the `probabilities`. A model of good images alone has the class of those that fail, too."""
        rule, classes = self.model.info.defects, self.model.classes
        return [*classes, rule.failing_class] if rule and len(classes) == 1 else classes

    @property
    def words(self) -> dict[str, list[str]]:
        """For each output that is text, the words among which its number chooses."""
        words = {PREDICTION: [*self.classes, no_class(UNKNOWN, self.model.info)], DECISION: [REVIEW, ACCEPT]}
        if rule := self.model.info.defects:
            words |= {VERDICT: ["pass", "fail"], DEFECT_KIND: ["", *(self._defects or [rule.failing_class])]}
        return words

    def of(self, batch: Tensor, passes: Sequence[Activations]) -> dict[str, Tensor]:
        """The outputs for one image's `passes`, and for a `batch` of summaries that is padded with rows of -1."""
        model, pool = self.model, live_pool(self.example, 0, passes)
        predictor = model.predictor(self.example.device)
        outputs = predictor.outputs(pool)
        trust = trust_of(model.info, predictor, pool.vectors, outputs, self.spec.precision)
        probabilities = outputs.logits[0].softmax(0).float()
        found = {PROBABILITIES: probabilities}
        if model.info.defects:
            found[DEFECT_SCORE] = defect_scores(model.info, outputs)[0].float()  # second, as in version 1
        found |= {PREDICTION: outputs.distances[0].argmin(0), CONFIDENCE: probabilities.amax(0)}
        if model.info.defects:
            found |= self._pass_or_fail(outputs)

        accept = trust.accept[0]
        if self.spec.unknown:
            found[UNKNOWN] = unknown = is_unknown(model.info, predictor, pool.vectors)[0]
            found[PREDICTION] = found[PREDICTION].masked_fill(unknown, len(self.classes))
            found[CONFIDENCE] = found[CONFIDENCE].masked_fill(unknown, math.nan)
            accept = accept & ~unknown
        return found | {
            DECISION: accept.long(),
            CERTAINTY: trust.certainty[0].float(),
            UNLIKE: trust.unlike[0],
            UNLIKENESS: trust.unlikeness[0].float(),
            SUMMARY: torch.cat([trust.unlikeness.float(), pool.vectors[0].float()]),
            NEW_SOURCE: self._is_new_source(batch[:, 1:], batch[:, 0]),
        }

    @property
    def _defects(self) -> list[str]:
        rule = self.model.info.defects
        return [name for name in self.model.classes if rule and name not in rule.goods]

    def _pass_or_fail(self, outputs: Outputs) -> dict[str, Tensor]:
        assert self.model.info.defects
        fails = (defect_scores(self.model.info, outputs)[0] >= self.model.info.defects.threshold).long()
        if len(self.model.classes) == 1:
            # A program that takes the likeliest class then gets the verdict.
            probabilities = torch.stack([1 - fails, fails]).float()
            return {VERDICT: fails, PREDICTION: fails, PROBABILITIES: probabilities, CONFIDENCE: fails * math.nan}
        ways = [self.model.classes.index(name) for name in self._defects]
        kind = outputs.logits[0, ways].argmax(0) if ways else 0
        return {VERDICT: fails, DEFECT_KIND: fails * (1 + kind)}

    @cached_property
    def _residuals(self) -> Residuals:
        likeness, support = self.model.info.likeness, self.model.tensors["support"].float()
        assert likeness
        return Residuals.fit(support, torch.tensor(likeness.objects), self.example.parts, likeness.shift)

    def _is_new_source(self, vectors: Tensor, unlikeness: Tensor) -> Tensor:
        if not (likeness := self.model.info.likeness):
            return unlikeness[0] < -1  # never: the model cannot tell
        judged = judged_images(unlikeness, unlikeness >= 0, bool(self.model.info.defects), likeness.shift)
        return is_new_source(vectors, unlikeness, judged, self._residuals, likeness)
