"""The review rule: how certain a prediction must be, for the accepted ones to be right as often as is asked.

Held-out answers are accepted from the most certain down, to the last place where (wrong + 1) / (accepted + 1) is
within the error that may be made. The 1 stands for the next image, as in conformal risk control
(https://arxiv.org/abs/2208.02814). Both counts are of objects.

A few objects can all be right by luck, and their margins then lie near 0. So a normal distribution is fitted to the
signed margins too, with less credit the fewer they are, and the promise must hold under that as well.
"""

import math
from itertools import chain
from typing import NamedTuple

import msgspec
import numpy as np
import torch
from scipy.special import expit, log_ndtr
from torch import Tensor

from fsl_core.base.errors import UserError
from fsl_core.base.notices import Remedy
from fsl_core.validation.balancing import strictest_across
from fsl_core.validation.cross_validation import HeldOut
from fsl_core.validation.plan import TrialPlan

_MOST_CUTS = 200  # besides those before a mistake
_ROUNDING = 1e-9
_ROUND_COUNTS = [*range(1, 100), *range(100, 1000, 10), *range(1000, 10_000, 100)]


class Cut(NamedTuple):
    """A threshold, with the held-out objects that are at least so certain and the wrong ones among them."""

    certainty: float
    accepted: float
    wrong: float


class ReviewRule(msgspec.Struct, frozen=True):
    """What held-out objects showed. With none it promises nothing."""

    cuts: tuple[Cut, ...] = ()
    """From the most certain down."""
    objects: float = 0.0
    mean: float = 0.0
    """Of the certainties, where those of wrong answers are negative."""
    spread: float = 1.0
    """Their standard deviation, from those below the mean."""
    least: int = 19
    """The objects that must be accepted, at any precision."""
    ample: int = 100
    """The objects whose mean is taken as it is. That of n is moved by ½ log(n / ample) spreads."""

    def threshold(self, precision: float) -> float:
        """The certainty from which a prediction is accepted; infinity if none is. A precision of 0 asks nothing."""
        cut = self._cut(precision)
        return -math.inf if precision == 0 else cut.certainty if cut else math.inf

    def share(self, precision: float) -> float:
        """The share of the held-out objects that reach the threshold."""
        cut = self._cut(precision)
        return 1.0 if precision == 0 else cut.accepted / self.objects if cut else 0.0

    def objects_needed(self, precision: float) -> int | None:
        """How many held-out objects would keep the promise if they fared as these did. None if thousands would not."""
        more = (count for count in _ROUND_COUNTS if count > self.objects)
        return next((count for count in more if (self._promises(count) >= precision).any()), None)

    def best_precision(self) -> float:
        """The highest precision, in whole percent, at which anything is accepted."""
        return math.floor(100 * self._promises(self.objects).max(initial=0)) / 100

    def _cut(self, precision: float) -> Cut | None:
        check_precision(precision)
        kept = np.flatnonzero(self._promises(self.objects) >= precision)
        return self.cuts[kept[-1]] if len(kept) else None

    def _promises(self, objects: float) -> np.ndarray:
        """The precision [cut] that so many objects would promise, if they fared as these did."""
        if not self.cuts:
            return np.empty(0)
        certainty, accepted, wrong = np.fromiter(chain.from_iterable(self.cuts), float).reshape(-1, 3).T
        accepted, wrong = accepted * objects / self.objects, wrong * objects / self.objects
        counted = 1 - (wrong + 1) / (accepted + 1)
        mean, place = self.mean / self.spread + math.log(objects / self.ample) / 2, certainty / self.spread
        fitted = expit(log_ndtr(mean - place) - log_ndtr(-mean - place))
        return np.where(accepted >= self.least - _ROUNDING, np.minimum(counted, fitted) + _ROUNDING, 0)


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
    is_wrong = held_out.scores[order].argmax(1) != plan.codes[rows]
    weights = _weights(plan, rows, ~is_wrong)

    ends = np.flatnonzero(np.diff(certainty, append=-np.inf) < 0)  # equal certainties cannot be parted
    accepted, wrong = weights.cumsum()[ends], (weights * is_wrong).cumsum()[ends]
    is_kept = np.diff(wrong, append=np.inf) > 0
    is_kept[:: math.ceil(len(ends) / _MOST_CUTS)] = True
    cuts = np.column_stack([certainty[ends], accepted, wrong])[is_kept]

    signed = np.where(is_wrong, -certainty, certainty)
    mean = float(np.average(signed, weights=weights))
    spread = math.sqrt(2 * np.average((signed - mean).clip(max=0) ** 2, weights=weights)) + _ROUNDING
    return ReviewRule(tuple(map(Cut._make, cuts.tolist())), float(accepted[-1]), mean, spread)


def _weights(plan: TrialPlan, rows: np.ndarray, right: np.ndarray) -> np.ndarray:
    """How many objects each answer [row] counts for.

    Across a confound, the few objects that break its pattern count for more, and the total is Kish's effective number.
    """
    if (across := strictest_across(plan, rows, right)) is None:
        return plan.weights(rows)
    weights = across[1]
    return weights * weights.sum() / np.square(np.bincount(plan.groups[rows], weights)).sum()
