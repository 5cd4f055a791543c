"""The share of labels that look wrong, and whether the classes are distinct enough to trust it."""

import numpy as np

from fsl_core.base.errors import counted
from fsl_core.studies.diagnose.finding import Estimate, Finding, too_little, verdict_of
from fsl_core.studies.diagnose.measurements import Measurements
from fsl_core.validation.intervals import wilson
from fsl_core.validation.mistakes import MAY_BREAK_CONFOUND, voters_for

HYPOTHESIS = "Some images carry the wrong label."
_LEAST_IMAGES = 4  # in most classes: an image, and three neighbours to vote on it
_RARE = 0.005  # of the images: so few suspects are as likely to be hard images
_DISTINCT = 0.8  # where fewer neighbours agree, the classes overlap, and right labels look wrong too


def examine(measured: Measurements) -> Finding:
    """Supported where the classes are distinct, and yet some images lie deep inside another class."""
    sample, mistakes = measured.sample, measured.mistakes
    plan = sample.searched_plan
    if np.median(plan.sizes) < _LEAST_IMAGES:
        return too_little(f"{_LEAST_IMAGES} images in most classes")
    neighbours = sample.neighbours[1][:, : voters_for(plan.sizes)].cpu().numpy()
    others = np.flatnonzero(~np.isin(plan.ids, [suspect.id for suspect in mistakes.suspects]))
    # Each class counts equally: a rare class that is lost among a common one is overlap, not a few wrong labels.
    agreement = float(np.nan_to_num(plan.recalls(others, _agreement(plan.codes, neighbours)[others])).mean())
    shuffled = np.random.default_rng(sample.seed).permutation(plan.codes)
    distinct = agreement >= _DISTINCT

    figure = _share("Suspect images", mistakes.count / mistakes.checked, mistakes.checked)
    control = _share("Neighbours that agree, shuffled labels", _agreement(shuffled, neighbours).mean(), len(plan))
    elsewhere = _share("Neighbours that agree, other images", agreement, len(plan))
    confounded = bool(mistakes.count and sample.plan.confounds)
    verdict = verdict_of(
        supported=distinct and figure.value >= _RARE and not confounded, refuted=distinct and figure.value < _RARE
    )
    reason = (
        f"Clearly more like another class than their own: {counted(mistakes.count, 'image')}, or {figure}. For the "
        f"rest, {agreement:.0%} of the most similar images (nearest neighbours) share their label, where "
        f"{control.value:.0%} would by chance."
    )
    if not distinct:
        reason += " The classes overlap too much to tell wrong labels from hard images."
    if confounded:
        reason += f" {MAY_BREAK_CONFOUND}"
    return Finding(verdict, reason, figure, control, (elsewhere,))


def _agreement(codes: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """The share [image] of each image's `neighbours` [image, neighbour] that are in its class."""
    return (codes[neighbours] == codes[:, None]).mean(1)


def _share(name: str, share: float, count: int) -> Estimate:
    return Estimate(name, float(share), *wilson(float(share), count))
