"""Images whose neighbours carry another label."""

import numpy as np

from fsl_core.diagnostics.finding import Estimate, Finding, verdict_of
from fsl_core.diagnostics.subject import Subject
from fsl_core.evaluation.intervals import wilson

HYPOTHESIS = "Some images carry the wrong label."
_NEIGHBOURS = 10
_CONSENSUS = 0.9
_RARE = 0.005
_LISTED = 200


def _dissent(codes: np.ndarray, near: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each image: the share of its neighbours in its own class, the commonest other class, and that one's share."""
    theirs = codes[near]
    own = theirs == codes[:, None]
    votes = ((theirs[:, :, None] == theirs[:, None]).sum(-1) * ~own) / near.shape[1]
    return own.mean(1), theirs[np.arange(len(codes)), votes.argmax(1)], votes.max(1)


def examine(subject: Subject) -> Finding:
    dataset = subject.searched.dataset
    names, codes = dataset.codes(subject.label)
    sizes = np.bincount(codes)
    near = subject.neighbours[1][:, : min(_NEIGHBOURS, max(int(np.median(sizes)) // 2, 3))].cpu().numpy()
    agreement, other, share = _dissent(codes, near)
    suspect = (share >= _CONSENSUS) & (sizes[codes] > near.shape[1])
    by_chance = _dissent(np.random.default_rng(subject.seed).permutation(codes), near)[0].mean()
    ranked = [row for row in np.lexsort((agreement, -share))[:_LISTED] if share[row] > 0.5]
    listed = [
        {
            "id": dataset.ids[row],
            "label": names[codes[row]],
            "neighbours": names[other[row]],
            "share": float(share[row]),
        }
        for row in ranked
    ]
    # Each class counts equally: a rare class that is lost among a common one is overlap, not a few wrong labels.
    rest = float(
        np.mean(
            [
                agreement[(codes == code) & ~suspect].sum() / max(((codes == code) & ~suspect).sum(), 1)
                for code in range(len(names))
            ]
        )
    )
    rate, count = float(suspect.mean()), len(codes)
    figure = Estimate("Suspect images", rate, *wilson(rate, count))
    control = Estimate("Neighbours that agree, shuffled labels", float(by_chance), *wilson(float(by_chance), count))
    others = (Estimate("Neighbours that agree, other images", rest, *wilson(rest, count)),)
    clean = rest >= 0.8 and bool((np.bincount(codes, suspect) / sizes).max() < 0.5)
    reason = (
        f"{suspect.sum():,} images, {figure}, lie among neighbours of one other class. Elsewhere {rest:.0%} of "
        "neighbours share "
        f"an image's label, and {by_chance:.0%} would by chance."
        + ("" if clean else " The classes overlap too much to tell wrong labels from hard images.")
    )
    return Finding(
        verdict_of(clean and rate >= _RARE, rate < _RARE and clean),
        reason,
        figure,
        control,
        others,
        {"suspects": listed},
    )
