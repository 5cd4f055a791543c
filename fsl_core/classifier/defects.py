"""Pass or fail: a defect score from how unusual an image is and from the odds against its being good."""

from typing import TypeVar

import msgspec
import numpy as np
import torch
from torch import Tensor

Values = TypeVar("Values", np.ndarray, Tensor)

DEFECT = "defect"
"""What a classifier of good images alone calls one that fails."""


class DefectRule(msgspec.Struct, frozen=True):
    good: str
    unusual_weight: float
    odds_weight: float
    offset: float
    threshold: float = 0.0
    """An image fails from this score on."""

    def scores(self, unusual: Values, odds: Values) -> Values:
        """The defect scores, from anomaly scores and `defect_odds`. All three are [image]."""
        return self.unusual_weight * unusual + self.odds_weight * odds + self.offset


def log_odds(logits: Tensor, way: int) -> Tensor:
    """The log-odds [...] of one class against all others, from logits [..., way]; 0 where it is the only one."""
    if logits.shape[-1] == 1:
        return torch.zeros_like(logits[..., 0])
    rivals = torch.cat([logits[..., :way], logits[..., way + 1 :]], -1)
    return logits[..., way] - rivals.logsumexp(-1)


def defect_odds(logits: Tensor, good: int) -> Tensor:
    """The log-odds [image] against the class `good`, from logits [image, way]."""
    return -log_odds(logits, good)
