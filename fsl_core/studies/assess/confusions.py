"""The pairs of classes that the held-out answers confuse."""

import msgspec
import numpy as np
from scipy.special import softmax

from fsl_core.validation.cross_validation import HeldOut
from fsl_core.validation.plan import TrialPlan

_MOST_PAIRS = 5
_MOST_IMAGES = 8  # of a pair: one line on a page


class Confusion(msgspec.Struct, frozen=True):
    """Images of the class `actual` that were taken for `predicted`."""

    actual: str
    predicted: str
    share: float
    """Of the held-out answers about `actual`."""
    ids: tuple[str, ...]
    """The surest mistakes first."""


def confusions(plan: TrialPlan, held_out: HeldOut, sharpness: float) -> tuple[Confusion, ...]:
    """The confusions that cost the balanced accuracy most. `sharpness` is the calibration's."""
    truth, predictions = plan.codes[held_out.rows], held_out.scores.argmax(1)
    probabilities = softmax(sharpness * held_out.scores, 1)
    pairs, counts = np.unique(np.stack([truth, predictions], 1)[truth != predictions], axis=0, return_counts=True)
    shares = counts / np.bincount(truth)[pairs[:, 0]]
    found = []
    for index in np.argsort(-shares, kind="stable")[:_MOST_PAIRS]:
        actual, predicted = pairs[index]
        wrong = np.flatnonzero((truth == actual) & (predictions == predicted))
        surest = held_out.rows[wrong[np.argsort(-probabilities[wrong, predicted])]]
        ids = tuple(dict.fromkeys(plan.ids[surest].tolist()))[:_MOST_IMAGES]
        found.append(Confusion(plan.classes[actual], plan.classes[predicted], float(shares[index]), ids))
    return tuple(found)
