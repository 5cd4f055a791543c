"""The classes that held-out answers confuse, and the labels that they contradict."""

import msgspec
import numpy as np

from fsl_core.validation.cross_validation import HeldOut
from fsl_core.validation.plan import TrialPlan

_MOST_SUSPECTS = 50
_LEAST_OBJECTS = 4  # of a class: with fewer, any unusual member looks like a wrong label
_ODDS = 4.0  # by which the other class must beat the label
_TYPICAL = 0.25  # the quantile of the other class's own images that a suspect must reach
_LEARNED = 0.75  # the recall below which a class's mistakes say more about the classifier than about the labels


class Suspect(msgspec.Struct, frozen=True):
    id: str
    label: str
    predicted: str
    probability: float


def suspects(plan: TrialPlan, answers: HeldOut, probabilities: np.ndarray) -> tuple[Suspect, ...]:
    """Images that look as much like another class as its own members do, where both classes are well learned.

    This follows confident learning (Northcutt et al., https://arxiv.org/abs/1911.00068), with a quantile for its mean.
    """
    rows, mean = answers.by_image(probabilities)
    truth, said, sureness = plan.codes[rows], mean.argmax(1), mean.max(1)
    own = mean[np.arange(len(rows)), truth]
    learned = (plan.recalls(rows, said == truth) >= _LEARNED) & (plan.objects >= _LEAST_OBJECTS)
    typical = np.array([np.quantile(own[truth == code], _TYPICAL) if ok else np.inf for code, ok in enumerate(learned)])
    doubted = np.flatnonzero(learned[truth] & (sureness >= np.maximum(typical[said], 0.5)) & (sureness > _ODDS * own))
    return tuple(
        Suspect(plan.ids[rows[place]], plan.classes[truth[place]], plan.classes[said[place]], float(sureness[place]))
        for place in doubted[np.argsort(-sureness[doubted])][:_MOST_SUSPECTS]
    )
