"""An ensemble of kernel ridge regressions, weighted by their error on left-out support. `auto` and `blend` set it up.

There is one regression for each view v and penalty λ. With the support's centred one-hot labels Y, a query q scores

    f(q) = 1 / ways + Σ w(v, λ) · k_v(q)ᵀ (K_v + λ P)⁻¹ Y,        w(v, λ) ∝ prior(v) · E(v, λ)^(−τ n).

K_v and k_v(q) are the view's kernel within the support and with q. The diagonal P holds each image's number of shots
of its object, times its class's objects over the mean class's, so that an object counts once and all classes weigh the
same. E is the squared error, weighted by P⁻¹, on the n objects that can be left out in turn. A few labels cannot pick
one winner among many regressions, so all are kept.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from fsl_core.encoders.networks.tensor_files import prefixed, with_prefix
from fsl_core.geometry.ridge import FREE_INTERCEPT, solve_ridge
from fsl_core.methods.episodes import Queries, Support, SupportView
from fsl_core.methods.featurizer import Featurizer
from fsl_core.methods.method import Discriminative, FitContext, Fitted, Footprint, Method, distances_from
from fsl_core.methods.views import Block, Expansion, Kernel, Kind, View

NEGLIGIBLE = 1e-3
"""A weight below which a regression can be dropped, which spares a classifier most of its work."""
_LEAST_ERROR = 1e-12  # keeps the logarithm of a perfect fit finite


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


@dataclass(frozen=True, eq=False)
class FittedEnsemble(Fitted):
    featurizer: Featurizer
    blocks: dict[Block, SupportView]
    views: tuple[View, ...]
    weights: Tensor  # [view, penalty, episode]
    expansions: dict[int, Expansion]
    """For each view that has any weight, by its position: the weighted sum of its regressions."""

    def distances(self, queries: Queries) -> Tensor:
        pools, rows = self.featurizer.transform(queries.pool, queries.rows)
        used = {block for index in self.expansions for block in self.views[index].blocks}
        products = {block: self.blocks[block].products(Queries(pools[block], rows)) for block in used}
        scores = [expansion.scores(self.views[index], products) for index, expansion in self.expansions.items()]
        return distances_from(torch.stack(scores).sum(0) + 1 / self.support.ways)

    def view_weights(self) -> list[tuple[View, float]]:
        return list(zip(self.views, self.weights[..., 0].sum(1).tolist(), strict=True))

    def saved_state(self) -> dict[str, Tensor]:
        """All that its answers depend on besides the support, as tensors for a saved model."""
        state = prefixed(self.featurizer.state(), "featurizer.") | {"weights": self.weights}
        for index, view in enumerate(self.views):
            shares = [(*block, share) for block, share in view.shares]
            state[f"view.{index}.shares"] = torch.tensor(shares, dtype=torch.float64)
            state[f"view.{index}.kernel"] = torch.tensor([int(view.linear), view.leader])
        for index, expansion in self.expansions.items():
            state |= prefixed(expansion._asdict(), f"expansion.{index}.")
        return state

    @classmethod
    def restore(cls, support: Support, state: Mapping[str, Tensor]) -> "FittedEnsemble":
        """The ensemble that gave `state`. Nothing is fitted."""
        featurizer = Featurizer.restore(with_prefix(state, "featurizer."))
        views, expansions = [], {}
        for index in range(len(state["weights"])):
            rows = state[f"view.{index}.shares"].tolist()
            shares = tuple((Block(Kind(int(kind)), int(encoder)), share) for kind, encoder, share in rows)
            linear, leader = state[f"view.{index}.kernel"].tolist()
            views.append(View(shares, bool(linear), leader))
            if tensors := with_prefix(state, f"expansion.{index}."):
                expansions[index] = Expansion(**tensors)
        return cls(support, featurizer, support_blocks(support, featurizer), tuple(views), state["weights"], expansions)


@dataclass(frozen=True)
class KernelEnsemble(Discriminative):
    """A subclass gives the hyperparameters and the views, and its `bind` gives the featurizer."""

    hyperparameters: ClassVar[Hyperparameters]
    featurizer: Featurizer | None = field(default=None, repr=False, kw_only=True)
    objects: np.ndarray | None = field(default=None, repr=False, kw_only=True)  # [row of the support's pool]
    unlabelled: Tensor | None = field(default=None, repr=False, kw_only=True)  # [image, dim]
    """Unless it is None, the featurizer learns from these and from each support."""
    weights: Tensor | None = field(default=None, repr=False, kw_only=True)
    """The weights of an earlier fit, if they are not to be chosen again."""

    def log_priors(self, blocks: set[Block]) -> dict[View, float]:
        """The views of these blocks, each with the logarithm of its prior."""
        raise NotImplementedError

    def within(self, context: FitContext) -> Method:
        return replace(self, objects=context.objects)

    def fit(self, support: Support) -> FittedEnsemble:
        assert self.featurizer
        featurizer, objects = self.featurizer, Objects.of(support, self.objects)
        if self.unlabelled is not None:
            featurizer = featurizer.learn(support.joined.vectors, objects.counts, self.unlabelled, support.ways)
        blocks = support_blocks(support, featurizer)
        priors = self.log_priors(set(blocks))
        regressions = Regressions(support, blocks, self.hyperparameters, objects)
        if self.weights is None:
            weights, expansions = regressions.weighted_by_error(priors)
        else:
            weights, expansions = self.weights, regressions.weighted_by(dict(zip(priors, self.weights, strict=True)))
        return FittedEnsemble(support, featurizer, blocks, tuple(priors), weights, expansions)

    def restore(self, support: Support, state: Mapping[str, Tensor]) -> Fitted:
        return FittedEnsemble.restore(support, state)

    def footprint(self, support: Support) -> Footprint:
        blocks = 2 * len(self.featurizer.members) if self.featurizer else 2
        shares_gram = support.pool.use_gram and self.unlabelled is None
        unlabelled = 0 if self.unlabelled is None else len(self.unlabelled)
        each = 4 * blocks * support.size + (0 if shares_gram else 4 * support.pool.dim) + 2 * unlabelled
        return Footprint(support.size * (each + 80 * support.ways) + unlabelled * support.pool.dim, each)


def support_blocks(support: Support, featurizer: Featurizer) -> dict[Block, SupportView]:
    """`support.joined` in each of the featurizer's blocks."""
    pools, rows = featurizer.transform(support.pool, support.joined.rows)
    return {block: SupportView(pool, rows, support.joined.mask) for block, pool in pools.items()}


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


class Regressions:
    """The ridge regressions of one batch of supports, in which objects count once, and are left out whole."""

    def __init__(
        self, support: Support, blocks: Mapping[Block, SupportView], settings: Hyperparameters, objects: Objects
    ) -> None:
        self._blocks, self._settings = blocks, settings
        self._groups, shots, self._counts = objects
        mask = support.joined.mask
        class_objects = (self._counts[..., None] * support.one_hot).sum(1).round()  # [episode, way]
        objects_of_class = class_objects.gather(1, support.labels)  # [episode, point]
        self._balance = shots * objects_of_class / class_objects.mean(1, keepdim=True)
        self._testable = mask & (objects_of_class > 1)
        self._targets = (support.one_hot - 1 / support.ways) * mask[..., None]

    def weighted_by_error(self, log_priors: Mapping[View, float]) -> tuple[Tensor, dict[int, Expansion]]:
        """The weights [view, penalty, episode] and the expansions."""
        kernels, duals, errors = [], [], []
        for view in log_priors:
            kernel, matrix = self._kernel(view)
            kernels.append(kernel)
            for penalty in self._settings.penalties:
                solution = solve_ridge(matrix, penalty * self._balance, self._targets)
                squared = solution.left_out_residuals(self._groups).square().sum(-1)  # [episode, point]
                errors.append((squared * self._testable / self._balance).sum(-1))
                duals.append(solution.dual)

        by_view = len(kernels), -1
        weights = self._weights(torch.stack(errors).unflatten(0, by_view), list(log_priors.values()))
        summed = (weights[..., None, None] * torch.stack(duals).unflatten(0, by_view)).sum(1)
        used = weights.flatten(1).any(1).nonzero()[:, 0].tolist()
        return weights, {index: kernels[index].expansion(summed[index]) for index in used}

    def weighted_by(self, weights: Mapping[View, Tensor]) -> dict[int, Expansion]:
        """The expansions under given weights [penalty, 1], without the regressions that count for next to nothing."""
        expansions = {}
        for index, (view, by_penalty) in enumerate(weights.items()):
            pairs = zip(by_penalty[:, 0].tolist(), self._settings.penalties, strict=True)
            if counted := [(weight, penalty) for weight, penalty in pairs if weight > NEGLIGIBLE]:
                kernel, matrix = self._kernel(view)
                dual = torch.zeros_like(self._targets)
                for weight, penalty in counted:
                    dual += weight * solve_ridge(matrix, penalty * self._balance, self._targets).dual
                expansions[index] = kernel.expansion(dual)
        return expansions

    def _kernel(self, view: View) -> tuple[Kernel, Tensor]:
        return Kernel.fit(view, self._blocks, self._counts, self._settings.bandwidth, self._settings.intercept)

    def _weights(self, errors: Tensor, log_priors: list[float]) -> Tensor:
        """w from E, both [view, penalty, episode]."""
        settings = self._settings
        trust = settings.trust / self._counts.sum(-1) ** settings.trust_decay
        count = (self._counts * self._testable).sum(-1)
        logits = errors.new_tensor(log_priors)[:, None, None] - trust * count * (errors + _LEAST_ERROR).log()
        weights = logits.flatten(0, 1).softmax(0).view_as(errors)
        weights = weights * (weights > settings.least_weight)
        return weights / weights.sum((0, 1))
