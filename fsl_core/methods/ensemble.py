"""An ensemble of kernel ridge regressions, weighted by their error on left-out support. `auto` and `blend` set it up.

There is one regression for each view v and penalty λ. With the support's centred one-hot labels Y, a query q scores

    f(q) = 1 / ways + Σ w(v, λ) · k_v(q)ᵀ (K_v + λ P)⁻¹ Y,        w(v, λ) ∝ prior(v) · E(v, λ)^(−τ n).

K_v and k_v(q) are the view's kernel within the support and with q. The diagonal P holds each image's number of shots
of its object, times its class's objects over the mean class's, so that an object counts once and all classes weigh the
same. E is the squared error, weighted by P⁻¹, on the n objects that can be left out in turn. A few labels cannot pick
one winner among many regressions, so all are kept. Thousands can, so there a sample picks the one that is fitted.

Where the classes' names give guesses g, each regression is also fitted to Y − s · g for several strengths s, and then
adds s · g(q) to its score. These are weighted with the others, so names that do not help get a strength of 0.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from fsl_core.encoders.networks.tensor_files import prefixed, with_prefix
from fsl_core.methods.episodes import Queries, Support, SupportView
from fsl_core.methods.featurizer import Featurizer
from fsl_core.methods.method import Discriminative, FitContext, Fitted, Footprint, Method, distances_from
from fsl_core.methods.name_prior import ClassTexts, NamePrior
from fsl_core.methods.regressions import NEGLIGIBLE, Hyperparameters, Objects, Regressions
from fsl_core.methods.views import Block, Expansion, Kind, View


@dataclass(frozen=True, eq=False)
class FittedEnsemble(Fitted):
    featurizer: Featurizer
    blocks: dict[Block, SupportView]
    views: tuple[View, ...]
    weights: Tensor  # [view, penalty, episode]
    expansions: dict[int, Expansion]
    """For each view that has any weight, by its position: the weighted sum of its regressions."""
    names: NamePrior | None = None

    def distances(self, queries: Queries) -> Tensor:
        pools, rows = self.featurizer.transform(queries.pool, queries.rows)
        products = {block: self.blocks[block].products(Queries(pools[block], rows)) for block in self._used_blocks}
        scores = [expansion.scores(self.views[index], products) for index, expansion in self.expansions.items()]
        if self.names:
            scores.append(self.names.scores(queries.pool, queries.rows))
        return distances_from(torch.stack(scores).sum(0) + 1 / self.support.ways)

    def view_weights(self) -> list[tuple[View, float]]:
        return list(zip(self.views, self.weights[..., 0].sum(1).tolist(), strict=True))

    def used_columns(self) -> Tensor:
        """Whether [dim] its answers depend on each column of a vector."""
        used = self.featurizer.columns_of(self._used_blocks).to(self.weights.device)
        return used.index_fill(0, self.names.columns, True) if self.names else used

    def on_columns(self, kept: Tensor, support: Support) -> "FittedEnsemble":
        """The same function of vectors that have only the columns `kept` [dim], as those of `support` do."""
        featurizer = self.featurizer.on_columns(kept)
        names = self.names and replace(self.names, columns=(kept.cumsum(0) - 1)[self.names.columns])
        blocks = support_blocks(support, featurizer)
        return replace(self, support=support, featurizer=featurizer, blocks=blocks, names=names)

    @property
    def _used_blocks(self) -> set[Block]:
        return {block for index in self.expansions for block in self.views[index].blocks}

    def saved_state(self) -> dict[str, Tensor]:
        """All that its answers depend on besides the support, as tensors for a saved model."""
        state = prefixed(self.featurizer.state(), "featurizer.") | {"weights": self.weights}
        for index, view in enumerate(self.views):
            shares = [(*block, share) for block, share in view.shares]
            state[f"view.{index}.shares"] = torch.tensor(shares, dtype=torch.float64)
            state[f"view.{index}.kernel"] = torch.tensor([int(view.linear), view.leader])
        for index, expansion in self.expansions.items():
            state |= prefixed(expansion._asdict(), f"expansion.{index}.")
        return state | prefixed(vars(self.names) if self.names else {}, "names.")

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
        names = NamePrior(**tensors) if (tensors := with_prefix(state, "names.")) else None
        blocks = support_blocks(support, featurizer)
        return cls(support, featurizer, blocks, tuple(views), state["weights"], expansions, names)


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
    class_texts: ClassTexts | None = field(default=None, repr=False, kw_only=True)

    def log_priors(self, blocks: set[Block]) -> dict[View, float]:
        """The views of these blocks, each with the logarithm of its prior."""
        raise NotImplementedError

    def reweighted(self, views: Sequence[View], weights: Tensor, objects: Tensor) -> Tensor:
        """The final weights [view, penalty, mean, episode], from those by error and the `objects` [episode]."""
        return weights

    def within(self, context: FitContext) -> Method:
        return replace(self, objects=context.objects)

    def fit(self, support: Support) -> FittedEnsemble:
        assert self.featurizer
        featurizer, objects = self.featurizer, Objects.of(support, self.objects)
        if self.weights is None and self._can_weigh_on_sample(support, objects):
            return replace(self, weights=self._best_on_sample(support)).fit(support)
        if self.unlabelled is not None:
            featurizer = featurizer.learn(support.joined.vectors, objects.counts, self.unlabelled, support.ways)
        blocks = support_blocks(support, featurizer)
        priors = self.log_priors(set(blocks))
        views = tuple(priors)
        names = self.class_texts.prior(support, objects.counts) if self.class_texts else None
        means = names.means(support) if names else None
        regressions = Regressions(support, blocks, self.hyperparameters, objects, means)
        if self.weights is None:
            weights = self.reweighted(views, regressions.weighted_by_error(priors), objects.counts.sum(1))
        else:
            weights = (self.weights * (self.weights > NEGLIGIBLE))[:, :, None]
        names = names.weighted(means, weights.sum((0, 1))) if names and means and weights[:, :, 1:].any() else None
        expansions = regressions.expansions(views, weights)
        return FittedEnsemble(support, featurizer, blocks, views, weights.sum(2), expansions, names)

    def _can_weigh_on_sample(self, support: Support, objects: Objects) -> bool:
        """Whether every episode has more objects to leave out than a sample holds. Repeat shots do not count."""
        most = self.hyperparameters.most_weighed
        if support.size <= most:
            return False
        in_classes = objects.in_classes(support)
        return bool(((in_classes * (in_classes > 1)).sum(1) > most).all())

    def _best_on_sample(self, support: Support) -> Tensor:
        """Weights [view, penalty, episode] that are all on one regression, as so many labels would leave them."""
        weights = self.fit(support.sample(int(self.hyperparameters.most_weighed))).weights
        best = weights.flatten(0, 1).argmax(0, keepdim=True)
        return torch.zeros_like(weights).flatten(0, 1).scatter(0, best, 1.0).view_as(weights)

    def restore(self, support: Support, state: Mapping[str, Tensor]) -> Fitted:
        return FittedEnsemble.restore(support, state)

    def footprint(self, support: Support) -> Footprint:
        blocks = 2 * len(self.featurizer.members) if self.featurizer else 2
        shares_gram = support.pool.use_gram and self.unlabelled is None
        unlabelled = 0 if self.unlabelled is None else len(self.unlabelled)
        each = 4 * blocks * support.size + (0 if shares_gram else 4 * support.pool.dim) + 2 * unlabelled
        duals = 80 if self.class_texts is None else 800
        return Footprint(support.size * (each + duals * support.ways) + unlabelled * support.pool.dim, each)


def support_blocks(support: Support, featurizer: Featurizer) -> dict[Block, SupportView]:
    """`support.joined` in each of the featurizer's blocks."""
    pools, rows = featurizer.transform(support.pool, support.joined.rows)
    return {block: SupportView(pool, rows, support.joined.mask) for block, pool in pools.items()}
