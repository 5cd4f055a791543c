"""Tell an unlike image: one that is farther from its nearest training images than held-out objects of their class."""

import msgspec
import numpy as np
import torch
from scipy.stats import median_abs_deviation
from torch import Tensor

from fsl_core.classifier.reach import further_shots
from fsl_core.geometry.duplicates import components
from fsl_core.validation.plan import TrialPlan
from fsl_core.validation.sample import capped_rows, rows_by_class

NEIGHBOURS = 3
UNLIKE_SHARE = 0.05
"""Of the images from the training images' own source, about so many are unlike them."""
_LEAST_OBJECTS = 5  # fewer do not show how much objects differ
_MOST_HELD_OUT = 1000
_PRIOR_OBJECTS = 2  # the weight of all classes' distance in that of each
_STRAY_DEVIATIONS = 3  # from the median: a stray among the training images counts as no farther
_LIMIT_DEVIATIONS = (1.5, 2.5)  # the bounds on the limit, since the quantile of a few objects is erratic
_LEAST_SPREAD = 0.01  # of the logarithms of distances
_LEAST_DISTANCE = 1e-12


class ShiftRule(msgspec.Struct, frozen=True):
    """What tells a new source. A batch's *place* is 0 if it is as far as a typical object, and 1 at the limit."""

    penalty: float = 0.3
    """Of the ridge regression, in units of the support's variance."""
    same_object: float = 0.7
    """Of the typical distance between objects: images that are nearer count as shots of one."""
    good_share: float = 0.25
    """For pass or fail, only this share of the most alike images is judged, since the rest may be defects."""
    least_good: int = 10
    needed_shift: tuple[float, float] = 0.12, 0.05
    """The least shift of a new source, at the place 0 and from `far` on."""
    far: float = 0.5
    chance_of_batch: tuple[float, float] = 2.0, 0.8
    """What it needs more at the places 0 and 1, divided by the number of objects."""
    chance_of_support: float = 0.25
    """What it needs more, as a share of the expected agreement, which is itself uncertain."""
    mostly: float = 0.5
    """A larger share of unlike objects is a new source whatever the shift."""
    chance_of_share: float = 0.45
    """What that share needs more, divided by the number of objects."""


class Likeness(msgspec.Struct, frozen=True):
    """An image's unlikeness is its mean distance to its nearest training images, over the limit of the first's class.

    Above 1, it is unlike.
    """

    limits: tuple[float, ...]
    typical: float
    """The unlikeness of a typical held-out object."""
    objects: tuple[int, ...]
    """For each training image, a number that all shots of its object share."""
    neighbours: int = NEIGHBOURS
    shift: ShiftRule = ShiftRule()

    def unlikeness(self, distances: Tensor, classes: Tensor) -> Tensor:
        """[query], from the ascending `distances` [query, neighbour] and the nearest image's class [query]."""
        limits = torch.tensor(self.limits, dtype=distances.dtype, device=distances.device)
        return distances[:, : self.neighbours].mean(1) / limits[classes]


def fit_likeness(vectors: Tensor, plan: TrialPlan) -> Likeness | None:
    """Hold out one shot of each object of the support `vectors` [item, dim]. None if there are too few objects."""
    firsts = np.unique(np.column_stack([plan.codes, plan.groups]), axis=0, return_index=True)[1]
    by_class = [firsts[rows] for rows in rows_by_class(plan.codes[firsts], len(plan.classes))]
    rows = capped_rows(by_class, _MOST_HELD_OUT, np.random.default_rng(0), least_each=1)
    centred = vectors - vectors.mean(0)
    distances = torch.cdist(centred[rows.tolist()], centred).double().cpu().numpy()  # [row, item]
    objects = _with_further_shots(distances, rows, plan)
    if objects.max() + 1 < _LEAST_OBJECTS:
        return None

    distances[objects[rows, None] == objects] = np.inf
    nearest = np.sort(distances, 1)[:, :NEIGHBOURS]
    logs = np.log(nearest.mean(1).clip(_LEAST_DISTANCE))
    reach = _STRAY_DEVIATIONS * max(median_abs_deviation(logs, scale="normal"), _LEAST_SPREAD)
    logs = logs.clip(max=np.median(logs) + 2 * reach)  # further, since a whole class may be more varied
    centres, residuals = _class_centres(logs, plan.codes[rows], plan.codes[distances.argmin(1)], len(plan.classes))

    reach = _STRAY_DEVIATIONS * max(median_abs_deviation(residuals, scale="normal"), _LEAST_SPREAD)
    middle = np.median(residuals)
    spread = max(residuals.clip(middle - reach, middle + reach).std(ddof=1), _LEAST_SPREAD)
    quantile = np.quantile(residuals - middle, 1 - UNLIKE_SHARE, method="weibull")
    limit = float(np.clip(quantile, *spread * np.array(_LIMIT_DEVIATIONS)))
    return Likeness(tuple(np.exp(centres + middle + limit).tolist()), float(np.exp(-limit)), tuple(objects.tolist()))


def _with_further_shots(distances: np.ndarray, rows: np.ndarray, plan: TrialPlan) -> np.ndarray:
    """The plan's objects [item], joined where `distances` [row, item] show shots of one that it has kept apart."""
    pairs = [np.empty((0, 2), dtype=np.int64)]
    for row, to_all in zip(rows, distances, strict=True):
        classmates = plan.members[plan.codes[row]]
        others = classmates[plan.groups[classmates] != plan.groups[row]]
        others = others[np.argsort(to_all[others])]
        shots = plan.groups[others[: further_shots(to_all[others])]]
        pairs.append(np.column_stack([np.full_like(shots, plan.groups[row]), shots]))
    return components(plan.groups.max() + 1, np.concatenate(pairs))[plan.groups]


def _class_centres(logs: np.ndarray, own: np.ndarray, nearest: np.ndarray, ways: int) -> tuple[np.ndarray, np.ndarray]:
    """Each class's mean [class] of `logs` [row], and each row's residual from its `nearest` class's, fitted without it.

    The means are drawn towards that of all classes.
    """
    deviations = logs - logs.mean()
    sums, counts = np.bincount(own, deviations, ways), np.bincount(own, minlength=ways) + _PRIOR_OBJECTS
    is_own = own == nearest
    without_row = (sums[nearest] - is_own * deviations) / (counts[nearest] - is_own)
    return logs.mean() + sums / counts, deviations - without_row
