"""The review rule: how certain a prediction must be, for the accepted ones to be right as often as is asked.

Held-out answers are accepted from the most certain down, to the last place where (wrong + 1) / (accepted + 1) is
within the error that may be made. The 1 stands for the next image, as in conformal risk control
(https://arxiv.org/abs/2208.02814). Both counts are of objects.
"""

import math
from typing import NamedTuple

import msgspec
import numpy as np
import torch
from torch import Tensor

from fsl_core.base.errors import UserError
from fsl_core.base.notices import Remedy
from fsl_core.validation.balancing import weights_across
from fsl_core.validation.cross_validation import HeldOut
from fsl_core.validation.plan import TrialPlan

_LEAST_ACCEPTED = 19  # objects, at any precision: fewer are too often all right by luck
_ROUNDING = 1e-9


class Cut(NamedTuple):
    """A threshold, with the held-out objects that are at least so certain and the wrong ones among them."""

    certainty: float
    accepted: float
    wrong: float


class ReviewRule(msgspec.Struct, frozen=True):
    """What held-out objects showed. With none it promises nothing."""

    cuts: tuple[Cut, ...] = ()
    """From the most certain down. Each lies just before a mistake, or at the end."""
    objects: float = 0.0
    least: int = _LEAST_ACCEPTED

    def threshold(self, precision: float) -> float:
        """The certainty from which a prediction is accepted; infinity if none is. A precision of 0 asks nothing."""
        cut = self._cut(precision)
        return -math.inf if precision == 0 else cut.certainty if cut else math.inf

    def share(self, precision: float) -> float:
        """The share of the held-out objects that reach the threshold."""
        cut = self._cut(precision)
        return 1.0 if precision == 0 else cut.accepted / self.objects if cut else 0.0

    def objects_needed(self, precision: float) -> int | None:
        """How many held-out objects would keep the promise if they fared as these did. None if no number would."""
        error = 1 - precision
        factors = [
            max(precision / (error * cut.accepted - cut.wrong), self.least / cut.accepted)
            for cut in self.cuts
            if cut.wrong < error * cut.accepted - _ROUNDING
        ]
        return math.ceil(min(factors) * self.objects - 1e-6) if factors else None

    def best_precision(self) -> float | None:
        """The highest precision, in whole percent, at which anything is accepted."""
        bounds = [_promised(cut) for cut in self._large_cuts()]
        return math.floor(100 * max(bounds)) / 100 if bounds else None

    def _cut(self, precision: float) -> Cut | None:
        check_precision(precision)
        return next((cut for cut in reversed(self._large_cuts()) if _promised(cut) >= precision), None)

    def _large_cuts(self) -> list[Cut]:
        return [cut for cut in self.cuts if cut.accepted >= self.least - _ROUNDING]


def _promised(cut: Cut) -> float:
    return 1 - (cut.wrong + 1) / (cut.accepted + 1) + _ROUNDING


def check_precision(precision: float) -> None:
    """Refuse what is no share, and 1, which no number of labels could show."""
    if not 0 <= precision < 1:
        remedy = Remedy("Give a share, such as 0.95", {"precision": None})
        raise UserError(f"The precision is {precision:g}, and must be at least 0 and below 1.", remedy)


def certainties(logits: Tensor) -> Tensor:
    """The margin [query] of the likeliest class over the next, from logits [query, way]; 0 if there is no other."""
    if logits.shape[1] == 1:
        return torch.zeros_like(logits[:, 0])
    best = logits.topk(2).values
    return best[:, 0] - best[:, 1]


def fit_review(held_out: HeldOut | None, plan: TrialPlan, sharpness: float) -> ReviewRule:
    """The rule from the held-out answers. An object counts once, however many shots and folds gave it answers."""
    if held_out is None or len(np.unique(plan.codes[held_out.rows])) < 2:
        return ReviewRule()
    certainty = certainties(torch.from_numpy(sharpness * held_out.scores)).numpy()
    order = np.argsort(-certainty)
    certainty, rows = certainty[order], held_out.rows[order]
    weights = _weights(plan, rows)
    is_wrong = held_out.scores[order].argmax(1) != plan.codes[rows]

    ends = np.flatnonzero(np.diff(certainty, append=-np.inf) < 0)  # equal certainties cannot be parted
    accepted, wrong = weights.cumsum()[ends], (weights * is_wrong).cumsum()[ends]
    before_mistake = np.diff(wrong, append=np.inf) > 0
    cuts = np.column_stack([certainty[ends], accepted, wrong])[before_mistake]
    return ReviewRule(tuple(map(Cut._make, cuts.tolist())), float(accepted[-1]))


def _weights(plan: TrialPlan, rows: np.ndarray) -> np.ndarray:
    """How many objects each answer [row] counts for.

    Across a confound, the few objects that break its pattern count for more, and the total is Kish's effective number.
    """
    if not plan.tested_across or (weights := weights_across(plan, rows, plan.tested_across)) is None:
        return plan.weights(rows)
    return weights * weights.sum() / np.square(np.bincount(plan.groups[rows], weights)).sum()
