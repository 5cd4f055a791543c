"""Pass or fail: a defect score from how unusual an image is and from the odds against its being good."""

import math
from collections.abc import Sequence
from typing import TypeVar

import msgspec
import numpy as np
import torch
from torch import Tensor

Values = TypeVar("Values", np.ndarray, Tensor)

DEFECT = "defect"
"""What a classifier of good images alone calls one that fails."""
MISS_RATE = 0.05
"""The share of defects that may pass, unless another is asked for."""
CONFIDENCE = 0.95


class Rate(msgspec.Struct, frozen=True):
    value: float
    ci95: tuple[float, float]


class DefectRule(msgspec.Struct, frozen=True):
    good: str
    unusual_weight: float
    odds_weight: float
    offset: float
    threshold: float = 0.0
    """An image fails from this score on."""
    also_good: tuple[str, ...] = ()
    miss_rate: float = MISS_RATE
    """The share of defects that the threshold was asked to let pass."""

    @property
    def goods(self) -> tuple[str, ...]:
        """All the classes that pass."""
        return self.good, *self.also_good

    @property
    def failing_class(self) -> str:
        """What an image that fails is called, where no class of defects was learned."""
        return DEFECT if DEFECT not in self.goods else "other"

    def scores(self, unusual: Values, odds: Values) -> Values:
        """The defect scores, from anomaly scores and `defect_odds`. All three are [image]."""
        return self.unusual_weight * unusual + self.odds_weight * odds + self.offset


def log_odds(logits: Tensor, way: int) -> Tensor:
    """The log-odds [...] of one class against all others, from logits [..., way]; 0 where it is the only one."""
    if logits.shape[-1] == 1:
        return torch.zeros_like(logits[..., 0])
    rivals = torch.cat([logits[..., :way], logits[..., way + 1 :]], -1)
    return logits[..., way] - rivals.logsumexp(-1)


def defect_odds(logits: Tensor, classes: Sequence[str], goods: Sequence[str]) -> Tensor:
    """The log-odds [image] against all the classes `goods`, from logits [image, way]; 0 where there is no other."""
    good_ways = [way for way, name in enumerate(classes) if name in goods]
    if not (defect_ways := [way for way, name in enumerate(classes) if name not in goods]):
        return torch.zeros_like(logits[..., 0])
    return logits[..., defect_ways].logsumexp(-1) - logits[..., good_ways].logsumexp(-1)


def defects_needed(miss_rate: float) -> int:
    """How many different defects must all fail, for a miss rate to hold with 95% confidence: (1 − rate)ⁿ ≤ 5%."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log1p(-miss_rate))


def quoted(goods: Sequence[str]) -> str:
    """The good classes as a sentence names them."""
    return " or ".join(f"'{name}'" for name in goods)
