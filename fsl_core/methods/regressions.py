"""The ridge regressions of the kernel ensemble, and their weights. ensemble.py gives the equations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fsl_core.geometry.ridge import FREE_INTERCEPT, RidgeSolution, solve_ridge, solve_ridge_on_classes
from fsl_core.methods.episodes import Support, SupportView
from fsl_core.methods.views import Block, Expansion, Kernel, View

NEGLIGIBLE = 1e-3
"""A weight below which a regression can be dropped, which spares a classifier most of its work."""
_LEAST_ERROR = 1e-12  # keeps the logarithm of a perfect fit finite
_MANY_CLASSES = 64  # from here on, and with at most `_FEW_SHOTS` each, one inverse costs less than a solve for each
_FEW_SHOTS = 4
_MOST_KEPT = 2**27  # duals, 1 GiB of them. Past it, those that get any weight are solved for again


@dataclass(frozen=True)
class Hyperparameters:
    penalties: tuple[float, ...]
    """The values of λ. Tasks with a strong nuisance favour a low one, and clean classes a high one."""
    trust: float = 1.0
    trust_decay: float = 0.0
    """τ is `trust` over the support's number of objects to this power."""
    least_weight: float = 0.0
    bandwidth: float = 2.0
    """A Gaussian kernel's width, in mean squared distances within the support."""
    intercept: float = FREE_INTERCEPT
    most_weighed: float = float("inf")
    """A support of more objects gets one regression: the best on a sample of at most so many images."""


class Objects(NamedTuple):
    """What the points of a batch of supports show. Each field is [episode, point]."""

    groups: np.ndarray | None
    shots: Tensor
    """How many points of its class show its object."""
    counts: Tensor
    """Its share of its object, or 0 for padding."""

    @classmethod
    def of(cls, support: Support, objects: np.ndarray | None = None) -> "Objects":
        """Without `objects` [pool row], each point is one of its own."""
        rows, mask = support.joined.rows, support.joined.mask
        if objects is None:
            return cls(None, torch.ones_like(rows, dtype=torch.float64), mask.double())
        alone = -1 - np.arange(rows.shape[1])
        groups = np.where(mask.cpu().numpy(), objects[rows.cpu().numpy()], alone)
        together = torch.from_numpy(groups[..., None] == groups[:, None]).to(support.one_hot)
        shots = (together @ support.one_hot * support.one_hot).sum(-1).clamp_min(1)
        return cls(groups, shots, mask / shots)

    def in_classes(self, support: Support) -> Tensor:
        """How many objects [episode, way] each class of the support has."""
        return (self.counts[..., None] * support.one_hot).sum(1).round()


class PriorMeans(NamedTuple):
    """What the regressions may start from. Each mean is a weighted sum of guesses at the centred labels."""

    guesses: Tensor  # [episode, point, guess, way]
    strengths: Tensor  # [mean, guess]
    log_priors: Tensor  # [mean, episode]

    @classmethod
    def zero(cls, support: Support) -> "PriorMeans":
        """The one mean of 0."""
        episodes, points, ways = support.one_hot.shape
        zeros = support.one_hot.new_zeros
        return cls(zeros(episodes, points, 0, ways), zeros(1, 0), zeros(1, episodes))


class Regressions:
    """The ridge regressions of one batch of supports, in which objects count once, and are left out whole.

    Ridge is linear in its targets, so one solution for the labels and each guess serves every prior mean.
    """

    def __init__(
        self,
        support: Support,
        blocks: Mapping[Block, SupportView],
        settings: Hyperparameters,
        objects: Objects,
        means: PriorMeans | None = None,
    ) -> None:
        self._blocks, self._settings, self._means = blocks, settings, means or PriorMeans.zero(support)
        self._groups, shots, self._counts = objects
        mask = support.joined.mask
        class_objects = objects.in_classes(support)  # [episode, way]
        objects_of_class = class_objects.gather(1, support.labels)  # [episode, point]
        self._balance = shots * objects_of_class / class_objects.mean(1, keepdim=True)
        self._testable = mask & (objects_of_class > 1)
        labels = (support.one_hot - 1 / support.ways)[:, :, None]
        self._targets = torch.cat([labels, self._means.guesses], 2) * mask[..., None, None]
        strengths = self._means.strengths
        self._factors = torch.cat([strengths.new_ones(len(strengths), 1), -strengths], 1)  # [mean, target]
        has_many = support.ways >= max(_MANY_CLASSES, support.size / _FEW_SHOTS)
        self._classes = support.labels.where(mask, -1) if has_many and not means else None
        self._kept: dict[View, tuple[Kernel, Tensor]] = {}

    def weighted_by_error(self, log_priors: Mapping[View, float]) -> Tensor:
        """The weights [view, penalty, mean, episode]."""
        penalties, errors = self._settings.penalties, []
        if not self._testable.any():
            unknown = self._targets.new_zeros(len(log_priors), len(penalties), *self._means.log_priors.shape)
            return self._weights(unknown, list(log_priors.values()))
        for view in log_priors:
            kernel, matrix = self._kernel(view)
            duals = []
            for penalty in penalties:
                solution = self._solve(matrix, penalty)
                errors.append(self._left_out_errors(solution))
                duals.append(solution.dual)
            if len(log_priors) * len(penalties) * self._targets.numel() <= _MOST_KEPT:
                self._kept[view] = kernel, torch.stack(duals)
        return self._weights(torch.stack(errors).unflatten(0, (len(log_priors), -1)), list(log_priors.values()))

    def expansions(self, views: Sequence[View], weights: Tensor) -> dict[int, Expansion]:
        """By its position, the sum of each view's regressions under `weights`, if they give it any."""
        expansions = {}
        for index in weights.flatten(1).any(1).nonzero()[:, 0].tolist():
            kernel, duals = self._kept.get(views[index]) or self._solved(views[index], weights[index])
            factors = torch.einsum("pme,mt->pet", weights[index], self._factors)  # [penalty, episode, target]
            by_target = duals.unflatten(-1, self._targets.shape[2:])  # [penalty, episode, point, target, way]
            expansions[index] = kernel.expansion((factors[:, :, None, :, None] * by_target).sum((0, 3)))
        return expansions

    def _solved(self, view: View, weights: Tensor) -> tuple[Kernel, Tensor]:
        """The kernel, and the duals [penalty, episode, point, target × way] of the penalties that have any weight."""
        kernel, matrix = self._kernel(view)
        unused = torch.zeros_like(self._targets).flatten(2)
        pairs = zip(self._settings.penalties, weights, strict=True)
        duals = [self._solve(matrix, penalty).dual if weight.any() else unused for penalty, weight in pairs]
        return kernel, torch.stack(duals)

    def _kernel(self, view: View) -> tuple[Kernel, Tensor]:
        return Kernel.fit(view, self._blocks, self._counts, self._settings.bandwidth, self._settings.intercept)

    def _solve(self, matrix: Tensor, penalty: float) -> RidgeSolution:
        if self._classes is not None:
            return solve_ridge_on_classes(matrix, penalty * self._balance, self._classes, self._targets.shape[-1])
        return solve_ridge(matrix, penalty * self._balance, self._targets.flatten(2))

    def _left_out_errors(self, solution: RidgeSolution) -> Tensor:
        """E [mean, episode]."""
        residuals = solution.left_out_residuals(self._groups).view_as(self._targets)
        weighted = residuals * (self._testable / self._balance)[..., None, None]
        products = torch.einsum("epsw,eptw->est", weighted, residuals)  # [episode, target, target]
        return torch.einsum("ms,est,mt->me", self._factors, products, self._factors).clamp_min(0)

    def _weights(self, errors: Tensor, log_priors: list[float]) -> Tensor:
        """w from E, both [view, penalty, mean, episode]."""
        settings = self._settings
        trust = settings.trust / self._counts.sum(-1) ** settings.trust_decay
        count = (self._counts * self._testable).sum(-1)
        priors = errors.new_tensor(log_priors)[:, None, None, None] + self._means.log_priors
        logits = priors - trust * count * (errors + _LEAST_ERROR).log()
        weights = logits.flatten(0, 2).softmax(0).view_as(errors)
        weights = weights * (weights.sum(2, keepdim=True) > settings.least_weight)
        return weights / weights.sum((0, 1, 2))
