"""Mutual information between the task and the other labelling, against shuffled labels."""

import numpy as np
from scipy.special import entr

from fsl_core.studies.diagnose.finding import Estimate, Finding, too_little, verdict_of
from fsl_core.studies.diagnose.measurements import Measurements
from fsl_core.studies.diagnose.sample import Grouping

HYPOTHESIS = "The task is independent of the other labelling."
_REPEATS = 200  # leaves five draws in each tail of a 95% interval
_NEGLIGIBLE = 0.05  # of the task's entropy: knowing so little of it helps no classifier
_MOST_BY_CHANCE = 0.25  # of the task's entropy: where shuffles tell more, the pairs of class and group are too sparse


def examine(measured: Measurements, grouping: Grouping) -> Finding:
    """Supported where the groups clearly tell next to nothing more of the task than of shuffled labels."""
    known = grouping.codes >= 0
    labels, groups = measured.sample.plan.codes[known], grouping.codes[known]
    if len(np.unique(groups)) < 2 or len(np.unique(labels)) < 2:
        return too_little("two groups and two classes")
    generator = np.random.default_rng(measured.sample.seed)
    control = _shuffled(labels, groups, generator)
    figure = _bootstrapped(labels, groups, generator)

    entropy = _entropy(labels)
    dependent = figure.value > control.high and figure.value - control.value > _NEGLIGIBLE * entropy
    if not dependent and control.value > _MOST_BY_CHANCE * entropy:
        return too_little("more images for each pair of class and group; even shuffled labels look dependent")
    negligible = figure.high - control.value <= _NEGLIGIBLE * entropy
    reason = (
        f"Knowing an image's group of {grouping.name} reveals {figure} of the {entropy:.3g} bits that it takes to name "
        f"its class (mutual information). Shuffled labels give {control}."
    )
    return Finding(verdict_of(supported=negligible and not dependent, refuted=dependent), reason, figure, control)


def mutual_information(first: np.ndarray, second: np.ndarray) -> float:
    """The mutual information in bits of two labellings, given as codes [image]."""
    # This runs 400 times for each grouping, and scikit-learn's mutual_info_score takes over ten times as long.
    joint = first * (second.max() + 1) + second
    bits = _entropy(first) + _entropy(second) - _entropy(joint)
    return max(round(bits, 12), 0.0)  # so that exact independence gives 0, not a rounding error


def _entropy(codes: np.ndarray) -> float:
    _, counts = np.unique(codes, return_counts=True)
    return float(entr(counts / len(codes)).sum() / np.log(2))


def _shuffled(labels: np.ndarray, groups: np.ndarray, generator: np.random.Generator) -> Estimate:
    draws = np.array([mutual_information(generator.permutation(labels), groups) for _ in range(_REPEATS)])
    low, high = np.quantile(draws, [0.025, 0.975]).tolist()
    return Estimate("With shuffled labels", float(draws.mean()), low, high, share=False)


def _bootstrapped(labels: np.ndarray, groups: np.ndarray, generator: np.random.Generator) -> Estimate:
    bits = mutual_information(labels, groups)
    resamples = generator.integers(len(labels), size=(_REPEATS, len(labels)))
    draws = np.array([mutual_information(labels[rows], groups[rows]) for rows in resamples])
    # Resampling inflates mutual information, so only the draws' spread is used.
    low, high = (bits + np.quantile(draws - draws.mean(), [0.025, 0.975])).clip(0).tolist()
    return Estimate("Mutual information (bits)", bits, low, high, share=False)
