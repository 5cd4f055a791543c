"""Images whose neighbours carry another label."""

from dataclasses import dataclass

import numpy as np

from fsl_core.base.errors import counted
from fsl_core.studies.diagnose.finding import MOST_LISTED, Details, Estimate, Finding, Suspect, too_little, verdict_of
from fsl_core.studies.diagnose.measurements import Measurements
from fsl_core.studies.diagnose.sample import Sample
from fsl_core.validation.intervals import wilson

HYPOTHESIS = "Some images carry the wrong label."
_MOST_NEIGHBOURS = 10  # enough for a vote, and still local
_LEAST_NEIGHBOURS = 3  # the fewest that can outvote one stray
_CONSENSUS = 0.9  # of the neighbours: all but one, who may be mislabelled too
_RARE = 0.005  # of the images: so few suspects are as likely to be hard images
_DISTINCT = 0.8  # where fewer neighbours agree, the classes overlap, and right labels get outvoted too


@dataclass(frozen=True, eq=False)
class _Votes:
    """What each image's neighbours say of it. All are [image]."""

    agreement: np.ndarray  # the share of them in its own class
    rival: np.ndarray  # the commonest other class among them
    rival_share: np.ndarray


def examine(measured: Measurements) -> Finding:
    """Supported where the classes are distinct, and yet some images lie deep inside another class."""
    sample = measured.sample
    _, codes = sample.searched.dataset.codes(sample.label)
    sizes = np.bincount(codes)
    if np.median(sizes) <= _LEAST_NEIGHBOURS:
        return too_little(f"{_LEAST_NEIGHBOURS + 1} images in most classes")
    # No more voters than half a typical class, which can then supply them all.
    voters = int(np.clip(np.median(sizes) // 2, _LEAST_NEIGHBOURS, _MOST_NEIGHBOURS))
    _, nearest_first = sample.neighbours
    neighbours = nearest_first[:, :voters].cpu().numpy()

    votes = _votes(codes, neighbours)
    shuffled = _votes(np.random.default_rng(sample.seed).permutation(codes), neighbours)
    suspect = (votes.rival_share >= _CONSENSUS) & (sizes[codes] > voters)
    # Each class counts equally: a rare class that is lost among a common one is overlap, not a few wrong labels.
    agreement = _mean_over_classes(votes.agreement[~suspect], codes[~suspect], len(sizes))
    most_suspect_class = float((np.bincount(codes, suspect) / sizes).max())
    distinct = agreement >= _DISTINCT and most_suspect_class < 0.5

    figure = _share("Suspect images", float(suspect.mean()), len(codes))
    control = _share("Neighbours that agree, shuffled labels", float(shuffled.agreement.mean()), len(codes))
    elsewhere = _share("Neighbours that agree, other images", agreement, len(codes))
    verdict = verdict_of(supported=distinct and figure.value >= _RARE, refuted=distinct and figure.value < _RARE)
    reason = (
        f"Among neighbours of one other class: {counted(int(suspect.sum()), 'image')}, {figure}. "
        f"Elsewhere {agreement:.0%} of neighbours share an image's label, and {control.value:.0%} would by chance."
    )
    if not distinct:
        reason += " The classes overlap too much to tell wrong labels from hard images."
    return Finding(verdict, reason, figure, control, (elsewhere,), Details(suspects=_most_doubtful(sample, votes)))


def _votes(codes: np.ndarray, neighbours: np.ndarray) -> _Votes:
    """`codes` is [image], and `neighbours` holds rows, [image, neighbour]."""
    theirs = codes[neighbours]
    agrees = theirs == codes[:, None]
    alike = (theirs[:, :, None] == theirs[:, None, :]).sum(-1)  # how many neighbours share each one's class
    shares = np.where(agrees, 0, alike) / neighbours.shape[1]
    rival = theirs[np.arange(len(codes)), shares.argmax(1)]
    return _Votes(agrees.mean(1), rival, shares.max(1))


def _most_doubtful(sample: Sample, votes: _Votes) -> list[Suspect]:
    """The images most of whose neighbours are of one other class: the largest majority first, then least agreement."""
    dataset = sample.searched.dataset
    names, codes = dataset.codes(sample.label)
    ranked = np.lexsort((votes.agreement, -votes.rival_share))[:MOST_LISTED]
    return [
        Suspect(dataset.ids[row], names[codes[row]], names[votes.rival[row]], float(votes.rival_share[row]))
        for row in ranked
        if votes.rival_share[row] > 0.5
    ]


def _mean_over_classes(values: np.ndarray, codes: np.ndarray, classes: int) -> float:
    """A class without values counts as 0."""
    return float(np.mean([values[codes == code].mean() if code in codes else 0.0 for code in range(classes)]))


def _share(name: str, share: float, count: int) -> Estimate:
    return Estimate(name, share, *wilson(share, count))
