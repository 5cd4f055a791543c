"""The figures across a partial confound and at a new site, against the truth on pacs-sample."""

import numpy as np

from benchmarks.labelled_sets import predicted
from benchmarks.measuring import Rows, real
from fsl_core import assess, open_data
from fsl_core.data.dataset import Dataset
from fsl_core.reports.notebook.functions import Assessed

_TRIALS = 24


def confounds() -> Rows:
    for encoders in ("resnet18", "resnet18,dinov2-small"):
        yield from _rows(encoders)


def _rows(encoders: str) -> Rows:
    pacs, generator = open_data(real("pacs-sample.zip")), np.random.default_rng(0)
    labels, styles = pacs.labels["label"], pacs.labels["style"]

    def cell(name: str, style: str) -> np.ndarray:
        return generator.permutation(np.flatnonzero((labels == name) & (styles == style)))

    partial, new_site = [], []
    for _ in range(_TRIALS):
        names, (*own, unseen) = generator.permutation(np.unique(labels))[:3], generator.permutation(np.unique(styles))
        cells = {(code, place): cell(names[code], own[place]) for code in range(3) for place in range(3)}
        confounded = [rows[: 22 if code == place else 2] for (code, place), rows in cells.items()]
        partial.append(_trial(_assess(pacs, confounded, encoders), pacs, [rows[22:] for rows in cells.values()]))
        answer = _assess(pacs, [rows[:8] for rows in cells.values()], encoders, "style")
        new_site.append(_trial(answer, pacs, [cell(name, unseen) for name in names]))

    for work, trials in (("85% of each class in its own style", partial), ("A new style, from three", new_site)):
        ordinary, claim, truth, held, width = np.mean(trials, 0)
        result = f"truth {truth:.1%}; {held:.0%} of {_TRIALS} intervals held, {100 * width:.0f} points wide"
        yield f"{work}, {encoders}: an ordinary test, and the claim", f"{ordinary:.1%}", f"{claim:.1%}", result


def _assess(pacs: Dataset, parts: list[np.ndarray], encoders: str, site: str | None = None) -> Assessed:
    return assess(pacs.take(np.sort(np.concatenate(parts))), label="label", site=site, encoders=encoders.split(","))


def _trial(answer: Assessed, pacs: Dataset, parts: list[np.ndarray]) -> tuple[float, ...]:
    """The ordinary figure, the claim, the accuracy on `parts`, whether the interval holds that, and its width."""
    fresh = pacs.take(np.sort(np.concatenate(parts)))
    truth = float((predicted(answer.model, fresh)["prediction"] == fresh.labels["label"]).mean())
    low, high = answer.ci95
    return answer.ordinary_accuracy or answer.accuracy, answer.accuracy, truth, low <= truth <= high, high - low
