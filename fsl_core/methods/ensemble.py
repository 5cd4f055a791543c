"""An ensemble of kernel ridge regressions, weighted by their error on left-out support. `auto` and `blend` set it up.

There is one regression for each view v and penalty λ. With the support's centred one-hot labels Y, a query q scores

    f(q) = 1 / ways + Σ w(v, λ) · k_v(q)ᵀ (K_v + λ P)⁻¹ Y,        w(v, λ) ∝ prior(v) · E(v, λ)^(−τ n).

K_v and k_v(q) are the view's kernel within the support and with q. The diagonal P holds each image's class size over
the mean class size, so that all classes weigh the same. E is the squared error, weighted by P⁻¹, on the n objects that
can be left out in turn. A few labels cannot pick one winner among many regressions, so all are kept.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from fsl_core.encoders.networks.tensor_files import prefixed, with_prefix
from fsl_core.geometry.ridge import FREE_INTERCEPT, solve_ridge
from fsl_core.methods.episodes import Queries, Support, SupportView
from fsl_core.methods.featurizer import Featurizer
from fsl_core.methods.method import Discriminative, Fitted, Footprint, distances_from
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
    """τ is `trust` over the support's size to this power."""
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
    weights: Tensor | None = field(default=None, repr=False, kw_only=True)
    """The weights of an earlier fit, if they are not to be chosen again."""

    def log_priors(self, blocks: set[Block]) -> dict[View, float]:
        """The views of these blocks, each with the logarithm of its prior."""
        raise NotImplementedError

    def fit(self, support: Support) -> FittedEnsemble:
        assert self.featurizer
        blocks = support_blocks(support, self.featurizer)
        priors = self.log_priors(set(blocks))
        regressions = Regressions(support, blocks, self.hyperparameters)
        if self.weights is None:
            weights, expansions = regressions.weighted_by_error(priors, self.objects)
        else:
            weights, expansions = self.weights, regressions.weighted_by(dict(zip(priors, self.weights, strict=True)))
        return FittedEnsemble(support, self.featurizer, blocks, tuple(priors), weights, expansions)

    def restore(self, support: Support, state: Mapping[str, Tensor]) -> Fitted:
        return FittedEnsemble.restore(support, state)

    def footprint(self, support: Support) -> Footprint:
        blocks = 2 * len(self.featurizer.members) if self.featurizer else 2
        each = 4 * blocks * support.size + (0 if support.pool.use_gram else 4 * support.pool.dim)
        return Footprint(support.size * (each + 80 * support.ways), each)


def support_blocks(support: Support, featurizer: Featurizer) -> dict[Block, SupportView]:
    """`support.joined` in each of the featurizer's blocks."""
    pools, rows = featurizer.transform(support.pool, support.joined.rows)
    return {block: SupportView(pool, rows, support.joined.mask) for block, pool in pools.items()}


class Regressions:
    """The ridge regressions of one batch of supports."""

    def __init__(self, support: Support, blocks: Mapping[Block, SupportView], settings: Hyperparameters) -> None:
        self._support, self._blocks, self._settings = support, blocks, settings
        shots = support.mask.sum(-1).double()  # [episode, way]
        self._class_sizes = shots.gather(1, support.labels)  # [episode, point]
        self._balance = self._class_sizes / shots.mean(1, keepdim=True)
        self._targets = (support.one_hot - 1 / support.ways) * support.joined.mask[..., None]

    def weighted_by_error(
        self, log_priors: Mapping[View, float], objects: np.ndarray | None = None
    ) -> tuple[Tensor, dict[int, Expansion]]:
        """The weights [view, penalty, episode] and the expansions. `objects` [pool row] are left out whole."""
        groups, testable, count = self._left_out(objects)
        kernels, duals, errors = [], [], []
        for view in log_priors:
            kernel, matrix = self._kernel(view)
            kernels.append(kernel)
            for penalty in self._settings.penalties:
                solution = solve_ridge(matrix, penalty * self._balance, self._targets)
                squared = solution.left_out_residuals(groups).square().sum(-1)  # [episode, point]
                errors.append((squared * testable / self._balance).sum(-1))
                duals.append(solution.dual)

        by_view = len(kernels), -1
        weights = self._weights(torch.stack(errors).unflatten(0, by_view), list(log_priors.values()), count)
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
        return Kernel.fit(view, self._blocks, self._settings.bandwidth, self._settings.intercept)

    def _left_out(self, objects: np.ndarray | None) -> tuple[np.ndarray | None, Tensor, Tensor]:
        """Each point's group, and whether its class keeps support without that, both [episode, point]; and n."""
        joined, groups = self._support.joined, None
        fellows = torch.ones_like(self._class_sizes)  # the points of its class and its group
        if objects is not None:
            alone = -1 - np.arange(joined.rows.shape[1])
            groups = np.where(joined.mask.cpu().numpy(), objects[joined.rows.cpu().numpy()], alone)
            together = torch.from_numpy(groups[..., None] == groups[:, None]).to(fellows)
            fellows = (together @ self._support.one_hot * self._support.one_hot).sum(-1).clamp_min(1)
        testable = joined.mask & (self._class_sizes > fellows)
        return groups, testable, (testable / fellows).sum(-1)

    def _weights(self, errors: Tensor, log_priors: list[float], count: Tensor) -> Tensor:
        """w from E, both [view, penalty, episode]."""
        settings = self._settings
        trust = settings.trust / self._support.joined.mask.sum(-1).double() ** settings.trust_decay
        logits = errors.new_tensor(log_priors)[:, None, None] - trust * count * (errors + _LEAST_ERROR).log()
        weights = logits.flatten(0, 1).softmax(0).view_as(errors)
        weights = weights * (weights > settings.least_weight)
        return weights / weights.sum((0, 1))
