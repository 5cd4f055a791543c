"""Test across a confound: count the answers as if its values came equally often in every class.

A class's unusual values, which are rarer in it than in the others, are pooled, as each may have a single object.
"""

from dataclasses import replace

import numpy as np

from fsl_core.base.errors import listing
from fsl_core.base.notices import Notice, Remedy, info
from fsl_core.specs.episode import Episodes
from fsl_core.specs.request import NO_GROUP
from fsl_core.validation.confounds.cells import Cells
from fsl_core.validation.confounds.find import one_of_each_object
from fsl_core.validation.plan import TrialPlan

ORDINARY = Remedy("Score every query, as papers do", {"group": NO_GROUP})


def weights_across(plan: TrialPlan, rows: np.ndarray, name: str) -> np.ndarray | None:
    """Weights [row] that sum to 1 in each class, and under which the confound `name` says nothing of the class.

    They are 0 for a class that has no unusual value. None if fewer than two classes have one.
    """
    is_unusual, shares = _strata(plan, rows, name)
    return shares * stratum_weights(plan, rows, np.where(shares > 0, is_unusual, -1)) if shares.any() else None


def strictest_across(plan: TrialPlan, rows: np.ndarray, right: np.ndarray) -> tuple[str, np.ndarray] | None:
    """The confound across which the answers `right` [row] do worst, with its weights. None if there is none to test."""
    weightings = {name: weights_across(plan, rows, name) for name in plan.tested_across}
    testable = [(name, weights) for name, weights in weightings.items() if weights is not None]
    return min(testable, key=lambda pair: np.average(right, weights=pair[1]), default=None)


def stratum_weights(plan: TrialPlan, rows: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Weights [row] that sum to 1 for each class in each of `strata` [row], and count each object there once."""
    weights = np.zeros(len(rows))
    for stratum in np.unique(strata):
        within = strata == stratum
        codes, shots = plan.codes[rows[within]], plan.weights(rows[within])
        weights[within] = shots / np.bincount(codes, shots)[codes]
    return weights


def scored_across(episodes: Episodes, plan: TrialPlan) -> tuple[Episodes, tuple[Notice, ...]]:
    """The episodes, on the plan's items, with only so many queries scored that its confounds no longer help.

    Each class keeps the same share of its queries. Where there is nothing to test across, they are returned unchanged.
    """
    notices: tuple[Notice, ...] = ()
    for name in plan.tested_across:
        episodes, said = _scored_across_one(episodes, plan, name)
        notices += said
    return episodes, notices


def _scored_across_one(episodes: Episodes, plan: TrialPlan, name: str) -> tuple[Episodes, tuple[Notice, ...]]:
    places = np.flatnonzero(episodes.truth >= 0)
    rows, positions = np.unique(episodes.queries.ravel()[places], return_inverse=True)
    is_unusual, shares = _strata(plan, rows, name)
    if not shares.any():
        return episodes, ()

    codes = plan.codes[rows[positions]]
    kept = _thinned(codes, is_unusual[positions], shares[positions], np.random.default_rng(plan.seed))
    truth = episodes.truth.copy()
    truth.ravel()[places[~kept]] = -1
    subject = next(confound.subject for confound in plan.confounds if confound.name == name)
    text = f"Only so many queries are scored that the values of {subject} come equally often in every class."
    if untested := [f"'{plan.classes[code]}'" for code in np.setdiff1d(codes, codes[kept])]:
        text += f" That leaves no query of {listing(untested, 3)}."
    return replace(episodes, truth=truth), (info("tested-across", text, ORDINARY),)


def _strata(plan: TrialPlan, rows: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Whether [row] its value is unusual for its class, and the share [row] of the class that such values should have.

    The share is 0 where a row cannot be tested across the confound.
    """
    is_unusual, shares = np.zeros(len(rows), dtype=bool), np.zeros(len(rows))
    values = plan.confound_values[name][rows]
    known = values != ""
    classes = np.unique(plan.codes[rows[known]], return_inverse=True)[1]
    columns = np.unique(values[known], return_inverse=True)[1]
    if not classes.any():
        return is_unusual, shares
    objects = one_of_each_object(classes * len(rows) + columns, plan.groups[rows[known]], np.random.default_rng(0))
    cells = Cells(classes[objects], columns[objects])
    if (~cells.is_confined).sum() >= 2:
        is_unusual[known], unusual_share = cells.is_unusual[classes, columns], cells.unusual_weights[classes]
        shares[known] = np.where(is_unusual[known], unusual_share, 1 - unusual_share) * ~cells.is_confined[classes]
    return is_unusual, shares


def _thinned(
    codes: np.ndarray, is_unusual: np.ndarray, shares: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """The largest random choice [query] in which the usual and the unusual values have their `shares` of each class."""
    candidates = generator.permutation(np.flatnonzero(shares > 0))
    cells = 2 * codes[candidates] + is_unusual[candidates]
    members = [candidates[cells == cell] for cell in np.unique(cells)]
    class_sizes = np.bincount(codes[candidates])
    wanted = np.array([shares[queries[0]] * class_sizes[codes[queries[0]]] for queries in members])
    fraction = min(len(queries) / count for queries, count in zip(members, wanted, strict=True))
    kept = np.zeros(len(codes), dtype=bool)
    for queries, count in zip(members, wanted, strict=True):
        kept[queries[: max(round(fraction * count), 1)]] = True
    return kept
