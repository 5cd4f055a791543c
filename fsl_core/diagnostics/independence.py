"""Mutual information between the task and the other labelling, against shuffled labels."""

import numpy as np
from scipy.special import entr

from fsl_core.diagnostics.finding import Estimate, Finding, too_little, verdict_of
from fsl_core.diagnostics.subject import Grouping

HYPOTHESIS = "The task is independent of the other labelling."
_REPEATS = 200
_NEGLIGIBLE = 0.05  # of the task's entropy


def _bits(codes: np.ndarray) -> float:
    return float(entr(np.unique(codes, return_counts=True)[1] / len(codes)).sum() / np.log(2))


def mutual_information(first: np.ndarray, second: np.ndarray) -> float:
    return max(round(_bits(first) + _bits(second) - _bits(first * (second.max() + 1) + second), 12), 0.0)


def examine(grouping: Grouping) -> Finding:
    known = grouping.codes >= 0
    labels, groups = grouping.subject.codes[known], grouping.codes[known]
    if len(set(groups.tolist())) < 2 or not (entropy := _bits(labels)):
        return too_little("two groups and two classes")
    generator = np.random.default_rng(grouping.subject.seed)
    bits = mutual_information(labels, groups)
    shuffled = np.array([mutual_information(generator.permutation(labels), groups) for _ in range(_REPEATS)])
    again = np.array(
        [
            mutual_information(labels[rows], groups[rows])
            for rows in generator.integers(len(labels), size=(_REPEATS, len(labels)))
        ]
    )
    low, high = (bits + np.quantile(again - again.mean(), [0.025, 0.975])).clip(0).tolist()
    figure = Estimate("Mutual information (bits)", bits, low, high, share=False)
    least, most = np.quantile(shuffled, [0.025, 0.975]).tolist()
    control = Estimate("With shuffled labels", float(shuffled.mean()), least, most, share=False)
    dependent = bits > control.high and bits - control.value > _NEGLIGIBLE * entropy
    if not dependent and control.value > 0.25 * entropy:
        return too_little("more images for each pair of class and group; even shuffled labels look dependent")
    reason = f"{grouping.name} tells {figure} bits of the task's {entropy:.3g}; shuffled labels give {control}."
    return Finding(
        verdict_of(high - control.value <= _NEGLIGIBLE * entropy and not dependent, dependent), reason, figure, control
    )
