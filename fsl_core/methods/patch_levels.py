"""What a classifier learns from an inspection: what the unusual patches show, and how unusual they are."""

import torch
from torch import Tensor

from fsl_core.methods.patch_bank import Inspection

_SCORE_RANGE = 2.0  # from the support's lowest defect score to its highest: as far as two unit vectors can be apart
_LEAST_SCORE = 1e-4  # below it, a patch is a usual one but for the rounding of half precision


def score_range(support: Inspection) -> Tensor:
    """[2]: the logarithms of the lowest and the highest defect score."""
    return torch.stack(support.scores.clamp_min(_LEAST_SCORE).log().aminmax())


def spot_features(seen: Inspection, log_scores: Tensor) -> Tensor:
    """[image, dim + 1], on the device of `log_scores`, which is a `score_range`. Equal ends take the score out."""
    low, high = log_scores
    within = seen.scores.to(low.device).clamp_min(_LEAST_SCORE).log().clamp(low, high)
    level = _SCORE_RANGE * (within - low) / (high - low).clamp_min(_LEAST_SCORE)
    return torch.cat([seen.vectors.to(low.device), level[:, None]], 1)
