"""What the best effort would cost on this machine, what it gained, and how fast a classifier is."""

from dataclasses import replace

import numpy as np

from fsl_core.base.errors import counted, listing
from fsl_core.base.notices import Notice, Remedy, info
from fsl_core.base.settings import Settings
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.pace import seconds_per_image
from fsl_core.encoders.hub import TEXT_ENCODER, TEXT_ENCODER_GB, is_downloaded
from fsl_core.encoders.names import short_name, split_name
from fsl_core.specs.request import BEST
from fsl_core.studies.assess.answer import Answer
from fsl_core.validation.balancing import stratum_weights, weights_across
from fsl_core.validation.confounds.find import values_of
from fsl_core.validation.exact_intervals import Gain, paired_difference
from fsl_core.validation.plan import TrialPlan

_FIXED_SECONDS = 30  # for loading the networks, encoding the names and fitting
_VERDICTS = {"better": "is better than", "worse": "is worse than", "unclear": "is not shown to differ from"}


def can_try_best(dataset: Dataset, answer: Answer) -> bool:
    """Whether the best effort could give another figure: it needs images, and classes to tell apart."""
    return dataset.has_images and answer.accuracy is not None


def recommends_best(dataset: Dataset, answer: Answer) -> bool:
    """Whether to offer the best effort after this answer: it has not been made, and there is something to gain."""
    if answer.settings.effort == BEST or not can_try_best(dataset, answer):
        return False
    return _misses_target(answer) if answer.settings.target else bool(answer.confusions)


def _misses_target(answer: Answer) -> bool:
    """Whether the expected accuracy is below the user's target."""
    target = answer.settings.target
    return answer.accuracy is not None and target is not None and answer.accuracy < target


def best_offer(standard: Answer, settings: Settings) -> Notice:
    """What the best effort adds to a standard answer, with its download and its time here."""
    encoders = standard.settings.encoders
    added = [TEXT_ENCODER] * (TEXT_ENCODER not in encoders) + [encoders[-1]]  # which runs again, on the turned images
    seconds = _FIXED_SECONDS + (standard.labelled + standard.unlabelled) * seconds_per_image(added, settings)
    size = f"Its {TEXT_ENCODER_GB:g} GB are downloaded already, and it"
    if not is_downloaded(TEXT_ENCODER):
        size = f"It downloads {TEXT_ENCODER_GB:g} GB once, and then"
    opening = (
        "The target is not reached, so the best effort is recommended. It"
        if _misses_target(standard)
        else "The best effort"
    )
    text = (
        f"{opening} adds a stronger encoder, the classes' names, and flipped and rotated copies of the images. "
        f"{size} takes about {counted(max(round(seconds / 60), 1), 'minute')} here."
    )
    return info("try-best", text, Remedy("Try it", {"effort": BEST}))


def gain_of_best(dataset: Dataset, standard: Answer, best: Answer, settings: Settings) -> Gain:
    """The paired difference of the two efforts' held-out answers, weighted as the accuracy itself is."""
    assert best.settings.label
    tested = dataset.take(np.flatnonzero([id_ in standard.held_out and id_ in best.held_out for id_ in dataset.ids]))
    plan = TrialPlan.of_labels(tested, best.settings.label, best.leak.codes(tested))
    truth = tested.labels[best.settings.label]
    before, after = (truth == [one.held_out[id_].predicted for id_ in plan.ids] for one in (standard, best))
    weights = _weights_across(tested, plan, best, settings)
    return Gain(*paired_difference(plan, np.arange(len(plan)), after.astype(float) - before, weights))


def _weights_across(tested: Dataset, plan: TrialPlan, answer: Answer, settings: Settings) -> np.ndarray | None:
    """Weights [item] under which the site or the confound that the answer was tested across does not help."""
    name, rows = answer.tested_across, np.arange(len(plan))
    if name is None:
        return None
    if name == answer.settings.site:
        return stratum_weights(plan, rows, tested.labels[name])
    confound = next(each for each in answer.confounds if each.name == name)
    values = values_of(confound, tested, plan.label, settings)
    return weights_across(replace(plan, confound_values={name: values}), rows, name)


def gain_sentence(gain: Gain) -> str:
    """`gain_of_best` in words."""
    text = (
        f"The best effort {_VERDICTS[gain.verdict]} the standard one: on the same held-out objects, the difference is "
        f"{gain.points} points."
    )
    return f"{text} Any gap between their figures may be luck." if gain.verdict == "unclear" else text


def images_per_second(answer: Answer, settings: Settings) -> float:
    """About how many new images the answer's classifier reads in a second here."""
    return 1 / seconds_per_image(answer.runs, settings)


def networks_run(answer: Answer) -> str:
    """The networks that the answer's classifier runs on each image, with their poses."""
    names = (split_name(name) for name in answer.runs)
    return listing(f"{short_name(base)} {readout.pose or ''}".strip() for base, readout in names)
