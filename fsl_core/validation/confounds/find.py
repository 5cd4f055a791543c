"""Find the factors that predict the class far beyond chance."""

import numpy as np
from scipy.stats import entropy

from fsl_core.base.progress import Progress, silent
from fsl_core.base.settings import Settings
from fsl_core.data.dataset import Dataset
from fsl_core.validation.confounds.cells import Cells
from fsl_core.validation.confounds.confound import Association, Confound
from fsl_core.validation.confounds.factors import Factor, factors_of
from fsl_core.validation.sample import MOST_LABELLED, capped_rows, rows_by_class

_STRONG = 0.4  # of what there is to gain over chance: two classes that each have their own value 70% of the time
_GIVEN_AWAY = 0.75  # the same, in one class
_SHUFFLES, _MOST_AS_STRONG = 999, 2  # a level of 0.3%, since several factors are tried
_NESTED = 0.9  # the share of objects that follow a rule, which leaves room for a few stray ones
_LEAST_OBJECTS = 3  # of a class that is judged, and with unusual values for a test across them
_MOST_FOUND, _MOST_ASSOCIATIONS = 3, 10


def find_confounds(
    dataset: Dataset, label: str, groups: np.ndarray, settings: Settings, seed: int, progress: Progress = silent
) -> tuple[Confound, ...]:
    """The confounds of labelled items in `groups` [item]: first those that cannot be tested across, then by accuracy.

    One random image stands for each object. Of factors that say the same, only the first is named.
    """
    generator = np.random.default_rng(seed)
    names, codes = dataset.codes(label)
    if len(names) < 2:
        return ()
    rows = one_of_each_object(codes, groups, generator)
    rows = rows[capped_rows(rows_by_class(codes[rows], len(names)), MOST_LABELLED, generator)]
    sample = dataset.take(rows)

    found: list[tuple[Confound, Factor]] = []
    for factor in sorted(factors_of(sample, label, settings, progress), key=lambda each: not each.is_source):
        is_new = not any(_follows(factor.values, earlier.values) for _, earlier in found)
        if is_new and (confound := _judged(factor, sample.labels[label], np.random.default_rng(seed))):
            found.append((confound, factor))
    confounds = sorted((confound for confound, _ in found), key=lambda each: (each.overlaps, -each.accuracy))
    return tuple(confounds[:_MOST_FOUND])


def values_of(confound: Confound, dataset: Dataset, label: str, settings: Settings) -> np.ndarray:
    """Each labelled item's value [item] of the confound, or "" where it has none."""
    named = (factor for factor in factors_of(dataset, label, settings) if factor.name == confound.name)
    blank = np.full(len(dataset), "", dtype=object)
    return next((factor.values for factor in named if factor.kind == confound.kind), blank)


def one_of_each_object(codes: np.ndarray, groups: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """A random row for each pair of class and group, both [item]."""
    order = generator.permutation(len(codes))
    firsts = np.unique(np.column_stack([codes, groups])[order], axis=0, return_index=True)[1]
    return np.sort(order[firsts])


def _judged(factor: Factor, labels: np.ndarray, generator: np.random.Generator) -> Confound | None:
    """The confound that the factor is, given the classes' names [object]."""
    known = factor.values != ""
    names, sizes = np.unique(labels[known], return_counts=True)
    known &= np.isin(labels, names[sizes >= _LEAST_OBJECTS])
    names, classes = np.unique(labels[known], return_inverse=True)
    texts, values = np.unique(factor.values[known], return_inverse=True)
    if len(names) < 2 or len(texts) < 2:
        return None
    cells = Cells(classes, values)
    if not _is_strong(cells) or (not factor.is_source and _describes_class(cells, texts)):
        return None
    if not _is_significant(cells, generator):
        return None

    telling = (cells.shares - cells.shares.mean(0)).argmax(1)  # [class]
    order = np.argsort(-cells.left_out_probabilities().round(9), kind="stable")[:_MOST_ASSOCIATIONS]
    unusual_objects = (cells.counts * cells.is_unusual).sum()
    return Confound(
        name=factor.name,
        kind=factor.kind,
        accuracy=cells.left_out_accuracy(),
        chance=1 / len(names),
        associations=tuple(
            Association(names[code], texts[telling[code]], float(cells.shares[code, telling[code]])) for code in order
        ),
        overlaps=bool(unusual_objects >= _LEAST_OBJECTS and cells.is_confined.mean() <= 0.5),
        may_restate=not factor.is_source,
    )


def _is_strong(cells: Cells) -> bool:
    """Whether left-out objects show a strong association over all the classes, or one class is given away."""
    probabilities = cells.left_out_probabilities()
    ways = len(probabilities)
    if (ways * probabilities.max() - 1) / (ways - 1) >= _GIVEN_AWAY:
        return True
    separable = np.clip(np.exp(entropy(cells.shares.mean(0))), 2, ways)  # two values can name two classes at best
    return bool((ways * cells.left_out_accuracy() - 1) / (separable - 1) >= _STRONG)


def _is_significant(cells: Cells, generator: np.random.Generator) -> bool:
    """Whether shuffled classes are hardly ever predicted as well."""
    observed, as_strong = cells.left_out_probabilities().mean(), 0
    for _ in range(_SHUFFLES):
        shuffled = Cells(generator.permutation(cells.classes), cells.values)
        as_strong += shuffled.left_out_probabilities().mean() >= observed - 1e-9
        if as_strong > _MOST_AS_STRONG:
            return False
    return True


def _describes_class(cells: Cells, texts: np.ndarray) -> bool:
    """Whether the values are kinds above the classes, kinds or objects within them, or a code for each."""
    ways, count = cells.counts.shape
    follows_class = _share_explained(cells.counts) >= _NESTED
    lies_in_class = _share_explained(cells.counts.T) >= _NESTED
    if count < ways:
        return follows_class
    if count > ways:
        return lies_in_class and not follows_class
    is_exact = (cells.counts > 0).sum() == ways
    return bool(is_exact and all(any(map(str.isdigit, text)) for text in texts))


def _follows(values: np.ndarray, others: np.ndarray) -> bool:
    """Whether `values` [object] say nothing that `others` do not."""
    pairs = set(zip(values, others, strict=True))
    return len(pairs) == len(set(others))


def _share_explained(counts: np.ndarray) -> float:
    """The share of a table's objects that lie in their row's largest cell."""
    return float(counts.max(1).sum() / counts.sum())
