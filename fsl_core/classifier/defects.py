"""Pass or fail: a defect score from how unusual an image is and from the odds against its being good."""

import msgspec
import numpy as np
from scipy.special import logsumexp

DEFECT = "defect"
"""What a classifier of good images alone calls one that fails."""


class DefectRule(msgspec.Struct, frozen=True):
    good: str
    unusual_weight: float
    odds_weight: float
    offset: float
    threshold: float = 0.0
    """An image fails from this score on."""

    def scores(self, unusual: np.ndarray, odds: np.ndarray) -> np.ndarray:
        """All three are [image]."""
        return self.unusual_weight * unusual + self.odds_weight * odds + self.offset


def defect_odds(logits: np.ndarray, good: int) -> np.ndarray:
    """The log-odds [image] against the class `good`, from logits [image, way]. They are 0 where it is the only one."""
    if logits.shape[1] == 1:
        return np.zeros(len(logits))
    return logsumexp(np.delete(logits, good, 1), 1) - logits[:, good]
