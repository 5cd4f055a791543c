"""Tell an unknown image: one that is farther from every class than held-out objects of the classes were."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.stats import median_abs_deviation
from torch import Tensor

from fsl_core.base.errors import UserError
from fsl_core.methods.episodes import Support
from fsl_core.validation.plan import TrialPlan

_KEPT = 0.95  # of the held-out objects are within reach
_JUMP = 0.7  # a further shot of an object is nearer than this share of the next classmate; other objects seldom are
_MOST_SHOTS = 10  # of one object that are told by that jump alone
_PRIOR_OBJECTS = 20  # the weight of all classes' spread in that of each
_SHRINKAGE = np.array([0.95, 1.2])  # the bounds on that, as factors: a small class may really be more varied
_STRAY_DEVIATIONS, _STRAY_FACTOR = 3, 1.2  # a stray is past the median by both


class Reach(NamedTuple):
    distances: tuple[float, ...] | None
    """For each class, how far a member may be from its nearest support image. None if no class has two objects."""
    strays: tuple[int, ...] = ()
    """The support's rows that are far from every class, their own too. No image is known by being near them."""


def fit_reach(vectors: Tensor, plan: TrialPlan) -> Reach:
    """Hold out each object of the support `vectors` [item, dim], and see how far it is from the nearest class.

    A class's unit of distance is the median for its own objects. The reach is one quantile, in those units.
    """
    gaps = _held_out_gaps(vectors, plan)
    own = gaps[np.arange(len(plan)), plan.codes]
    is_tested = np.isfinite(own)
    objects = np.unique(np.column_stack([plan.codes, plan.groups]), axis=0, return_index=True)[1]
    objects = objects[is_tested[objects]]  # one image for each
    if not len(objects):
        return Reach(None)
    units = np.array([_unit(own[objects], plan.codes[objects] == code) for code in range(len(plan.classes))])
    scores = (gaps / units).min(1)
    median = np.median(scores[objects])
    deviation = median_abs_deviation(scores[objects], scale="normal")
    is_stray = is_tested & (scores > max(median + _STRAY_DEVIATIONS * deviation, _STRAY_FACTOR * median))
    limit = np.quantile(scores[objects[~is_stray[objects]]], _KEPT, method="weibull")
    return Reach(tuple((limit * units).tolist()), tuple(np.flatnonzero(is_stray).tolist()))


def out_of_reach(queries: Tensor, support: Support, reach: Reach) -> Tensor:
    """Whether each of `queries` [query, dim] is beyond the reach of every class."""
    if reach.distances is None:
        raise UserError("Telling unknown images needs a class with two different objects. Add some, and fit again.")
    vectors = support.pool.vectors
    limits = np.full(len(vectors), -1.0)  # which no image is within
    for rows, distance in zip(support.rows[0].tolist(), reach.distances, strict=True):
        limits[[row for row in rows if row >= 0 and row not in reach.strays]] = distance
    centre = vectors.mean(0)
    distances = torch.cdist(queries - centre, vectors - centre)  # [query, support]
    return (distances > distances.new_tensor(limits.tolist())).all(1)


def _held_out_gaps(vectors: Tensor, plan: TrialPlan) -> np.ndarray:
    """Each item's distance [item, class] from the nearest image of another object, or infinity if there is none."""
    centred = vectors - vectors.mean(0)
    gaps = np.empty((len(plan), len(plan.classes)))
    apart = torch.cdist(centred, centred).cpu().numpy()
    apart[plan.groups[:, None] == plan.groups] = np.inf
    for code, rows in enumerate(plan.members):
        distances = apart[rows].T
        gaps[:, code] = distances.min(1)
        gaps[rows, code] = [_past_further_shots(np.sort(row[np.isfinite(row)])) for row in distances[rows]]
    return gaps


def _past_further_shots(distances: np.ndarray) -> float:
    return float(distances[further_shots(distances)]) if len(distances) else np.inf


def further_shots(distances: np.ndarray) -> int:
    """How many of the ascending distances to classmates come before their last jump, among the nearer half.

    Those are shots of the same object, which a search for leaks passes over if they flatter no accuracy.
    """
    nearer = distances[: min((len(distances) + 1) // 2, _MOST_SHOTS)]
    return int(np.flatnonzero(nearer[:-1] < _JUMP * nearer[1:]).max(initial=-1) + 1)


def _unit(gaps: np.ndarray, is_member: np.ndarray) -> float:
    """A class's median among the objects' `gaps` [object], drawn towards the median of all."""
    overall, count = np.median(gaps), is_member.sum()
    own = np.median(gaps[is_member]) if count else overall
    shrunk = (count * own + _PRIOR_OBJECTS * overall) / (count + _PRIOR_OBJECTS)
    return max(float(np.clip(shrunk, *own * _SHRINKAGE)), 1e-12)
