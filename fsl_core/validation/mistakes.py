"""The classes that held-out answers confuse, and the labels that they contradict."""

import msgspec
import numpy as np

from fsl_core.studies.assess.held_out import HeldOut, Labelled

_MOST_PAIRS = 5
_MOST_IMAGES = 8  # of a pair: one line on a page
_MOST_SUSPECTS = 50
_LEAST_OBJECTS = 4  # of a class: with fewer, any unusual member looks like a wrong label
_ODDS = 4.0  # by which the other class must beat the label
_TYPICAL = 0.25  # the quantile of the other class's own images that a suspect must reach
_LEARNED = 0.75  # the recall below which a class's mistakes say more about the classifier than about the labels


class Confusion(msgspec.Struct, frozen=True):
    """Images of the class `actual` that were taken for `predicted`."""

    actual: str
    predicted: str
    share: float
    """Of the held-out answers about `actual`."""
    ids: tuple[str, ...]
    """The surest mistakes first."""


class Suspect(msgspec.Struct, frozen=True):
    id: str
    label: str
    predicted: str
    probability: float


def confusions(
    labelled: Labelled, answers: HeldOut, probabilities: np.ndarray, names: tuple[str, ...], ids: np.ndarray
) -> tuple[Confusion, ...]:
    """Those that cost the balanced accuracy most. `probabilities` is [answer, way], and `ids` [image]."""
    truth, said = labelled.codes[answers.rows], answers.scores.argmax(1)
    pairs, counts = np.unique(np.stack([truth, said], 1)[truth != said], axis=0, return_counts=True)
    shares = counts / np.bincount(truth)[pairs[:, 0]]
    found = []
    for place in np.argsort(-shares, kind="stable")[:_MOST_PAIRS]:
        actual, predicted = pairs[place]
        wrong = np.flatnonzero((truth == actual) & (said == predicted))
        surest = answers.rows[wrong[np.argsort(-probabilities[wrong, predicted])]]
        shown = tuple(dict.fromkeys(ids[surest].tolist()))[:_MOST_IMAGES]
        found.append(Confusion(names[actual], names[predicted], float(shares[place]), shown))
    return tuple(found)


def suspects(
    labelled: Labelled, answers: HeldOut, probabilities: np.ndarray, names: tuple[str, ...], ids: np.ndarray
) -> tuple[Suspect, ...]:
    """Images that look as much like another class as its own members do, where both classes are well learned.

    This follows confident learning (Northcutt et al., https://arxiv.org/abs/1911.00068), with a quantile for its mean.
    """
    rows, mean = answers.by_image(probabilities)
    truth, said, sureness = labelled.codes[rows], mean.argmax(1), mean.max(1)
    own = mean[np.arange(len(rows)), truth]
    learned = (labelled.recalls(rows, said == truth) >= _LEARNED) & (labelled.objects >= _LEAST_OBJECTS)
    typical = np.array([np.quantile(own[truth == code], _TYPICAL) if ok else np.inf for code, ok in enumerate(learned)])
    doubted = np.flatnonzero(learned[truth] & (sureness >= np.maximum(typical[said], 0.5)) & (sureness > _ODDS * own))
    return tuple(
        Suspect(ids[rows[place]], names[truth[place]], names[said[place]], float(sureness[place]))
        for place in doubted[np.argsort(-sureness[doubted])][:_MOST_SUSPECTS]
    )
