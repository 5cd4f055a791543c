"""How many independent trials a weighted mean over images is worth, when images of one object are alike."""

import numpy as np

_PRIOR_CORRELATION = 0.5  # between answers about one object, until the data says otherwise
_PRIOR_OBJECTS = 5  # what that guess counts for


def effective_count(weights: np.ndarray, groups: np.ndarray, correlation: float) -> float:
    """Kish's effective sample size, where images [image] of one group have this correlation."""
    shares = weights / weights.sum()
    group_shares = np.bincount(groups, shares)
    return float(1 / ((1 - correlation) * np.square(shares).sum() + correlation * np.square(group_shares).sum()))


def correlation_within(values: np.ndarray, codes: np.ndarray, groups: np.ndarray) -> float:
    """Between `values` [image] of one group, about their class's mean. Each object with repeats counts once."""
    means = np.bincount(codes, values) / np.maximum(np.bincount(codes), 1)
    residuals = values - means[codes]
    sizes, sums, squares = (np.bincount(groups, weights) for weights in (None, residuals, residuals**2))
    repeated = sizes > 1
    if not repeated.any() or not residuals.any():
        return 1.0
    products = (sums**2 - squares)[repeated] / (sizes * (sizes - 1))[repeated]
    seen = np.clip(products.mean() / residuals.var(), 0, 1)
    return float((repeated.sum() * seen + _PRIOR_OBJECTS * _PRIOR_CORRELATION) / (repeated.sum() + _PRIOR_OBJECTS))
