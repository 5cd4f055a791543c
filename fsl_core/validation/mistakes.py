"""Labels that look wrong. Every command names the same images for the same data, task and encoder."""

from dataclasses import dataclass

import msgspec
import numpy as np
import torch
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from fsl_core.base.progress import Progress, silent
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.validation.plan import TrialPlan
from fsl_core.validation.probe import Probe
from fsl_core.validation.sample import sampled

MAY_BREAK_CONFOUND = (
    "Labels that look wrong may be right, on images that break the confound's pattern. "
    "Those are the most valuable ones, so look before you change a label."
)
_MOST_LISTED = 200  # as many as a person would look through
_LEAST_OBJECTS = 4  # of a class: with fewer, any unusual member looks like a wrong label
_LEAST_VOTERS, _MOST_VOTERS = 3, 10  # the fewest that can outvote one stray, and the most that are still local
_LEARNED = 0.6  # the recall below which a class's mistakes say more about the encoder than about the labels
_UNLIKELY = 0.075  # the probability of its own label below which an image is suspect
_LOG_SHARPNESS = (-2, 5)  # from all but uniform to all but certain


class Suspect(msgspec.Struct, frozen=True):
    """An image with the class `label` that looks like one of the class `predicted`."""

    id: str
    label: str
    predicted: str
    probability: float


@dataclass(frozen=True)
class Mistakes:
    """The most doubtful `suspects` first. `count` of the `checked` images are suspect, which may be more."""

    suspects: tuple[Suspect, ...]
    count: int
    checked: int


def find_mistakes(dataset: Dataset, embeddings: Embeddings, plan: TrialPlan, progress: Progress = silent) -> Mistakes:
    """Check the labels of `dataset`, as it was before any image was decoded. `plan` was made from `embeddings`.

    Only the labelled images that an assessment uses are checked, and objects are sought among those alone. So a
    command's own sample does not change the answer.
    """
    sample, _ = sampled(dataset.labelled(plan.label), plan.label, plan.seed)
    rows = np.flatnonzero([id_ in sample.row_of for id_ in embeddings.dataset.ids])
    if len(rows) < len(embeddings.dataset):
        embeddings = embeddings.take(rows)
        plan = plan.planned_for(embeddings, progress)
    return _mistakes(embeddings.vectors, plan)


def _mistakes(vectors: np.ndarray, plan: TrialPlan) -> Mistakes:
    """The images whose label is unlikely, and another class likelier than all the rest, where both are well learned.

    Each is judged without itself, which finds one wrong shot of an object, and without its whole object, which finds
    an object whose shots are all wrong.
    """
    if (plan.sizes >= _LEAST_OBJECTS).sum() < 2:
        return Mistakes((), 0, len(plan))
    probe, items = Probe(torch.from_numpy(vectors), plan.codes, robust=True), np.arange(len(plan))
    found: dict[int, Suspect] = {}
    for grouping in [plan, plan.regrouped(None)] if plan.has_repeats else [plan]:
        probabilities = _held_out_probabilities(probe, grouping)
        predicted, highest = probabilities.argmax(1), probabilities.max(1)
        is_learned = (plan.recalls(items, predicted == plan.codes) >= _LEARNED) & (grouping.objects >= _LEAST_OBJECTS)
        is_contradicted = (probabilities[items, plan.codes] <= _UNLIKELY) & (highest >= 0.5)
        for row in np.flatnonzero(is_contradicted & is_learned[plan.codes] & is_learned[predicted]).tolist():
            label, other = plan.classes[plan.codes[row]], plan.classes[predicted[row]]
            found[row] = Suspect(plan.ids[row], label, other, float(highest[row]))
    ranked = sorted(found.values(), key=lambda suspect: -suspect.probability)
    return Mistakes(tuple(ranked[:_MOST_LISTED]), len(ranked), len(plan))


def voters_for(sizes: np.ndarray) -> int:
    """How many neighbours vote, for classes of `sizes` [class]: no more than half of a typical one."""
    return int(np.clip(np.median(sizes) // 2, _LEAST_VOTERS, _MOST_VOTERS))


def _held_out_probabilities(probe: Probe, plan: TrialPlan) -> np.ndarray:
    """[item, class] without the item's group: the mean of the probe's probabilities and its neighbours' votes.

    The two err on different images, so together they raise far fewer false alarms than either. An object votes once
    for a class, and not with an image whose label the probe contradicts.
    """
    scores = probe.scores(plan.groups)
    trusted = np.flatnonzero(scores.argmax(1) == plan.codes)
    voters, voter_of = np.unique(np.column_stack([plan.groups, plan.codes])[trusted], axis=0, return_inverse=True)
    similarity = np.full((len(voters), len(plan)), -np.inf)  # [voter, item], by the voter's nearest image
    np.maximum.at(similarity, voter_of, (probe.features[trusted] @ probe.features.T).numpy())
    similarity[voters[:, :1] == plan.groups] = -np.inf
    nearest = np.argsort(-similarity, 0)[: voters_for(plan.objects)]  # [rank, item]
    votes = np.eye(len(plan.classes), dtype=bool)[voters[nearest, 1]].sum(0) / max(len(nearest), 1)
    return (_calibrated(scores, plan.codes) + votes) / 2


def _calibrated(scores: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Probabilities from `scores` [item, class], at the temperature under which the labels `codes` are likeliest."""

    def loss(log_sharpness: float) -> float:
        return -log_softmax(np.exp(log_sharpness) * scores, 1)[np.arange(len(codes)), codes].sum()

    return softmax(np.exp(minimize_scalar(loss, bounds=_LOG_SHARPNESS, method="bounded").x) * scores, 1)
