"""Accuracy against the labels of a class, and how many more would reach a target."""

from typing import Literal

import msgspec
import numpy as np

from fsl_core.studies.assess.accuracy import Accuracy

_HORIZON = 10  # times today's labels: the curve's shape says little about more
_LEAST_HORIZON = 50  # objects of a class
_ALL_BUT_WHOLE = 0.05  # of a count: a few repeat shots make 4 labels of each class 4.1


def two_digits(count: float) -> float:
    """The count to two significant digits, which is all that a mean of classes or an extrapolation is worth."""
    return float(f"{count:.2g}")


class Point(msgspec.Struct, frozen=True):
    labels: float
    """For each class. Where classes differ it is their geometric mean."""
    accuracy: float
    ci95: tuple[float, float]
    extrapolated: bool

    @property
    def shown_labels(self) -> float:
        """`labels` to two digits, and as a whole number where it is all but one."""
        whole = round(self.labels)
        return two_digits(whole if abs(self.labels - whole) < _ALL_BUT_WHOLE * whole else self.labels)


class Forecast(msgspec.Struct, frozen=True):
    target: float | None
    verdict: Literal["reached", "reachable", "uncertain", "unlikely"] | None
    """Reached: today's whole interval is at or above the target. Unlikely: the last point's is below it.
    Reachable: it is shown to beat guessing, and is expected to rise to the target. Uncertain: none of these.
    None without a target."""
    labels_now: float
    points: tuple[Point, ...]
    """The last is as far as the forecast looks."""
    labels_needed: int | None = None
    """For each class, if the target is reachable."""
    more_labels: int | None = None
    """In all, which bring each smaller class up to `labels_needed`."""


def forecast(accuracy: Accuracy, target: float | None) -> Forecast:
    """Extrapolate the curve. New labels are taken to be of new objects, with as many images each as today's."""
    plan, anchor = accuracy.plan, accuracy.curves.anchor
    objects = plan.objects
    each_object = _geometric_mean(plan.sizes / objects)
    horizon = max(round(_HORIZON * _geometric_mean(objects)), _LEAST_HORIZON)

    def future(count: int) -> Point:
        more = np.maximum(objects, count)
        return Point(each_object * _geometric_mean(more), *accuracy.at(more), extrapolated=True)

    points = []
    for seen in (*accuracy.measured, anchor):
        low, high = accuracy.curves.interval(seen.log_objects)
        interval = min(low, seen.accuracy), max(high, seen.accuracy)
        points.append(Point(each_object * float(np.exp(seen.log_objects)), seen.accuracy, interval, False))
    now = future(1)
    doublings = objects.min() * 2 ** np.arange(1, int(np.log2(horizon / objects.min())))
    points += [now, *(future(int(count)) for count in (*doublings, horizon))]

    last = points[-1]
    if target is None:
        return Forecast(None, None, now.labels, tuple(points))
    if now.ci95[0] >= target:
        return Forecast(target, "reached", now.labels, tuple(points))
    if last.ci95[1] < target:
        return Forecast(target, "unlikely", now.labels, tuple(points))
    if now.ci95[0] <= accuracy.curves.chance or not now.accuracy < target <= last.accuracy:
        return Forecast(target, "uncertain", now.labels, tuple(points))
    counts = np.unique(np.geomspace(objects.min() + 1, horizon, 64).round().astype(int)).tolist()
    needed = next(count for count in counts if future(count).accuracy >= target)
    more_labels = round(float((np.maximum(needed - objects, 0) * plan.sizes / objects).sum()))
    return Forecast(target, "reachable", now.labels, tuple(points), round(needed * each_object), more_labels)


def _geometric_mean(values: np.ndarray) -> float:
    return round(float(np.exp(np.log(values).mean())), 9)  # without the rounding, five of each would not be 5
