"""Whether a batch is from a new source. An ONNX file runs the same code, so no branch depends on the batch.

Each image is rebuilt from the training images by ridge regression, and what is left over is its residual. Residuals
of different objects from the training images' own source point in unrelated directions, whatever their classes are.
A new camera, lab or style adds the same thing to every image, so that the residuals agree. Their mean cosine is the
batch's *shift*.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional

from fsl_core.classifier.trust.likeness import Likeness, ShiftRule
from fsl_core.encoders.embeddings.embed import Part
from fsl_core.geometry.ridge import FREE_INTERCEPT, solve_ridge

LEAST_JUDGED = 5
"""Fewer images than this are judged one by one only."""
MOST_JUDGED = 400
"""A larger batch is judged by a sample of so many."""


@dataclass(frozen=True, eq=False)
class Residuals:
    """The ridge regression that rebuilds an image from the training images."""

    centre: Tensor  # [dim]
    scale: Tensor  # [dim]
    support: Tensor  # [support, dim]: centred and scaled
    coefficients: Tensor  # [support, dim + 1]: each training image's weight, from a vector and an intercept
    objects: Tensor  # [support, object]: one-hot

    @classmethod
    def fit(cls, support: Tensor, objects: Tensor, parts: Sequence[Part], rule: ShiftRule) -> "Residuals":
        """From the training images' vectors [support, dim] and the object [support] that each shows."""
        centre, scale = support.mean(0), _scale(support, parts)
        support = (support - centre) * scale
        kernel = support.double() @ support.double().T + FREE_INTERCEPT
        targets = functional.pad(support.double(), (0, 1), value=FREE_INTERCEPT)
        coefficients = solve_ridge(kernel[None], rule.penalty, targets[None]).dual[0].float()
        return cls(centre, scale, support, coefficients, (objects[:, None] == objects.unique()).float())

    def agreement(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """The cosines [image, image] of the residuals beyond what is expected, and what is expected.

        Two images that are rebuilt from the same training objects both inherit those objects' peculiarities.
        """
        vectors = (vectors - self.centre) * self.scale
        weights = functional.pad(vectors, (0, 1), value=1.0) @ self.coefficients.T  # [image, support]
        residuals = functional.normalize(vectors - weights @ self.support, dim=1)
        by_object = weights @ self.objects
        inherited = by_object / (1 + by_object.square().sum(1, keepdim=True)).sqrt()
        expected = inherited @ inherited.T
        return (residuals @ residuals.T - expected) / (1 - expected).clamp_min(1e-3), expected


def judged_images(unlikeness: Tensor, present: Tensor, finds_defects: bool, rule: ShiftRule) -> Tensor:
    """Which [image] of those that are `present` speak for the batch; none if they are too few."""
    count = present.float().sum()
    if finds_defects:
        ranks = unlikeness.where(present, math.inf).argsort().argsort()
        present = present & (ranks < (rule.good_share * count).clamp_min(rule.least_good))
    return present & (count >= LEAST_JUDGED)


def is_new_source(
    vectors: Tensor, unlikeness: Tensor, judged: Tensor, residuals: Residuals, likeness: Likeness
) -> Tensor:
    """Whether most of the `judged` objects are unlike, or their shift is more than so few would show by chance."""
    rule, is_same = likeness.shift, same_objects(vectors - residuals.centre, likeness)
    weights = judged.float() / (is_same & judged).float().sum(1).clamp_min(1)
    objects = weights.sum()
    mostly_unlike = _mean((unlikeness > 1).float(), weights) > rule.mostly + rule.chance_of_share / objects

    pairs = weights[:, None] * weights * (~is_same).float()
    shift, shared = (_mean(values, pairs) for values in residuals.agreement(vectors))
    places = 1 - unlikeness.clamp_min(1e-9).log() / math.log(likeness.typical)
    place = _mean(places.clamp(-2, 2), weights)
    chance = _interpolated(place, *rule.chance_of_batch) / objects + rule.chance_of_support * shared
    return mostly_unlike | (shift > _interpolated(place / rule.far, *rule.needed_shift) + chance)


def same_objects(centred: Tensor, likeness: Likeness) -> Tensor:
    """Whether [image, image] two of the `centred` vectors [image, dim] are so near that they count as one object."""
    products = centred @ centred.T
    norms = products.diagonal()
    radius = likeness.shift.same_object * likeness.typical * min(likeness.limits)
    return norms[:, None] + norms - 2 * products <= radius**2


def _interpolated(place: Tensor, at_0: float, at_1: float) -> Tensor:
    """The line through two values, which is level beyond them."""
    return at_0 + place.clamp(0, 1) * (at_1 - at_0)


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    """The weighted mean, or 0 where nothing has any weight."""
    return (values * weights).sum() / weights.sum().clamp_min(1e-12)


def _scale(support: Tensor, parts: Sequence[Part]) -> Tensor:
    """Factors [dim] that give the `support` [image, dim] a variance of 1, in which every part has the same share.

    Early layers vary little beside the others, and they carry most of a source's style.
    """
    variances = support.var(0)
    for part in parts:
        variances[part.columns] = variances[part.columns].sum() * len(parts)
    return variances.clamp_min(1e-12 * float(variances.max()) + 1e-30).rsqrt()
