"""Kernel ridge regressions on several views of an image, weighted by their error on left-out support.

A view mixes the blocks of a `Lens`. A few labels cannot pick one winner among many views, so all are kept, each with
a weight from its evidence and its prior. The priors were chosen on validation classes; docs/assess.md says which.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np
import torch
from torch import Tensor

from fsl_core.base.errors import UserError, listing
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.encoders.networks.checkpoint import Checkpoint
from fsl_core.geometry.products import TINY, QueryProducts
from fsl_core.methods.featurizer import Block, Kind, Lens
from fsl_core.methods.kernels import Kernel, regress
from fsl_core.methods.method import Discriminative, FitContext, Fitted, Footprint, Needs, distances_from
from fsl_core.methods.normality import UsualPatches
from fsl_core.methods.options import option
from fsl_core.methods.pool import Queries
from fsl_core.methods.support import Support, SupportView

_STRENGTHS = (0.03, 0.3)  # tasks with a strong nuisance favour the low one, and clean classes the high one
_LEAD = 0.85  # of a view comes from its leading encoder, and the rest from the others
# What is mixed into the encoders' own vectors, its share, and whether the fit is linear.
_RECIPES = (
    (None, 0.0, True),
    (None, 0.0, False),
    (Kind.LATE, 0.45, True),
    (Kind.EARLY, 0.4, True),
    (Kind.EARLY, 0.8, True),
    (Kind.SPOTS, 0.5, True),
    (Kind.SPOTS, 0.9, True),
    (Kind.SPOTS, 0.9, False),
)
_TRUST = 1.4  # over the root of the support's size. Left-out errors share their support, so they say less than n do
_LOG_PRIORS = {Kind.SMOOTHED: 2.0, Kind.LATE: -1.0, Kind.EARLY: -1.0, Kind.RAW: -1.0, Kind.SPOTS: 1.0}
_CURVED_PRIOR = -3.0  # a Gaussian kernel's squared error is often the lower where its accuracy is not
_WEAK_ENCODERS = {"resnet18": -3.0, "resnet50": -2.0, "pixels": -5.0}  # log priors, where others stand beside them
_NEGLIGIBLE = 1e-3  # a fit with less weight is dropped, which spares a classifier most of its work
_LEAST_SPREAD = 1e-9  # of a block's squared length, so that rounding error is never scaled up into a signal


@dataclass(frozen=True)
class View:
    """Each block with its share of the mixed inner products."""

    shares: tuple[tuple[Block, float], ...]
    leader: int
    """The encoder that most of it comes from."""
    linear: bool

    @property
    def kinds(self) -> set[Kind]:
        """Of its blocks."""
        return {block.kind for block, _ in self.shares}


@dataclass(frozen=True, eq=False)
class Blocks:
    """A support in each block."""

    points: dict[Block, SupportView]

    @classmethod
    def of(cls, lens: Lens, support: Support) -> "Blocks":
        """Padding stays as it is in `support.joined`."""
        seen, joined = lens.see(support.pool), support.joined
        return cls({block: SupportView(seen.as_support(block), joined.rows, joined.mask) for block in seen.blocks})

    def factor(self, block: Block, share: float) -> Tensor:
        """[episode, 1, 1]: gives the block this share of a view's spread."""
        points = self.points[block]
        floor = _LEAST_SPREAD * points.pool.vectors[0].double().square().sum() + TINY
        return (share / (points.spread + floor))[:, None, None]

    def gram(self, view: View) -> Tensor:
        """[episode, point, point]"""
        return torch.stack([self.factor(*own) * self.points[own[0]].gram for own in view.shares]).sum(0)

    def products(self, view: View, by_block: Mapping[Block, QueryProducts]) -> QueryProducts:
        """The view's, from each block's."""
        factors = {block: self.factor(block, share) for block, share in view.shares}
        cross = torch.stack([factor * by_block[block].cross for block, factor in factors.items()])
        norms = torch.stack([factor[:, 0] * by_block[block].norms for block, factor in factors.items()])
        return QueryProducts(cross.sum(0), norms.sum(0))


@dataclass(frozen=True, eq=False)
class Blended(Fitted):
    lens: Lens
    blocks: Blocks
    views: tuple[View, ...]
    weights: Tensor  # [view, episode]
    duals: Tensor  # [view, episode, point, way]: summed over the strengths, with their weights
    kernels: dict[int, Kernel]
    """Of the views that have any weight, by their place."""

    def distances(self, queries: Queries) -> Tensor:
        seen = self.lens.see(queries.pool)
        used = {block for place in self.kernels for block, _ in self.views[place].shares}
        by_block = {
            block: self.blocks.points[block].products(Queries(seen.blocks[block], queries.rows)) for block in used
        }
        scores = [
            kernel.with_queries(self.blocks.products(self.views[place], by_block)).mT @ self.duals[place]
            for place, kernel in self.kernels.items()
        ]
        return distances_from(torch.stack(scores).sum(0) + 1 / self.support.ways)

    def heat(self, embeddings: Embeddings, row: int) -> Tensor | None:
        on_spots = [Kind.SPOTS in view.kinds for view in self.views]
        return self.unusual_patches(embeddings, row) if self.weights[on_spots, 0].sum() > 0.5 else None

    def unusual_patches(self, embeddings: Embeddings, row: int) -> Tensor | None:
        """Each patch's distance [height, width] from the good images', if it knows theirs."""
        usual = self.lens.usual
        return usual.bank.look(embeddings, np.array([row])).heat[0] if isinstance(usual, UsualPatches) else None


@dataclass(frozen=True)
class Blend(Discriminative):
    name = "blend"
    summary = (
        "Blends an encoder's layers, its patches and the unlabelled images, by how well each predicts the support."
    )
    needs = Needs.VECTORS | Needs.SURROUNDINGS

    good: str | None = option(None, str, "In a classifier, the class whose patches the others are told from.")
    lens: Lens | None = field(default=None, repr=False, kw_only=True)
    encoder_priors: tuple[float, ...] = field(default=(0.0,), repr=False, kw_only=True)
    groups: Tensor | None = field(default=None, repr=False, kw_only=True)  # [row of the support's pool]

    def bind(self, embeddings: Embeddings, checkpoint: Checkpoint | None) -> "Blend":
        encoders = dict.fromkeys(part.encoder for part in embeddings.parts)
        priors = tuple(_WEAK_ENCODERS.get(name.partition("+")[0], 0.0) for name in encoders)
        return replace(self, lens=Lens.of(embeddings.parts), encoder_priors=priors)

    def within(self, context: FitContext) -> "Blend":
        assert self.lens
        classes, groups = context.classes, context.groups
        if self.good is not None and self.good not in classes:
            raise UserError(f"The support has no class '{self.good}'. Choose the good one from: {listing(classes)}.")
        lens = self.lens.learn(context, None if self.good is None else classes.index(self.good))
        if groups is None or len(set(groups.tolist())) == len(groups):
            return replace(self, lens=lens)
        return replace(self, lens=lens, groups=torch.tensor(groups, device=context.pool.vectors.device))

    def fit(self, support: Support) -> Fitted:
        assert self.lens
        blocks = Blocks.of(self.lens, support)
        views = tuple(_views(self.lens, set(blocks.points)))
        groups = None if self.groups is None else self.groups[support.joined.rows]
        fits = [regress(support, blocks.gram(view), _STRENGTHS, linear=view.linear, groups=groups) for view in views]

        evidence = torch.stack([own.log_evidence for own in fits])  # [view, strength, episode]
        priors = evidence.new_tensor([self._log_prior(view) for view in views])[:, None, None]
        trust = _TRUST / support.joined.mask.sum(-1).double().sqrt()  # [episode]
        weights = (trust * evidence + priors).flatten(0, 1).softmax(0).view_as(evidence)
        weights = weights * (weights > _NEGLIGIBLE)
        weights = weights / weights.sum((0, 1))
        duals = (weights[..., None, None] * torch.stack([own.duals for own in fits])).sum(1)
        kernels = {place: own.kernel for place, own in enumerate(fits) if weights[place].any()}
        notes = () if self.good is None or self.lens.usual else ("blend uses its good class only in a classifier.",)
        return Blended(support, self.lens, blocks, views, weights.sum(1), duals, kernels, notes=notes)

    def state(self, fitted: Fitted) -> dict[str, Tensor]:
        assert isinstance(fitted, Blended)
        return fitted.lens.state(fitted.support.pool) | {
            "weights": fitted.weights,
            "duals": fitted.duals[list(fitted.kernels)],
        }

    def restore(self, support: Support, state: Mapping[str, Tensor]) -> Fitted:
        state = {name: tensor.to(support.rows.device) for name, tensor in state.items()}
        lens = Lens.restore(state, support.pool)
        blocks = Blocks.of(lens, support)
        views, weights = tuple(_views(lens, set(blocks.points))), state["weights"]
        used = weights[:, 0].nonzero()[:, 0]
        duals = state["duals"].new_zeros(len(views), *state["duals"].shape[1:]).index_copy(0, used, state["duals"])
        kernels = {
            place: Kernel.fit(blocks.gram(views[place]), support.joined.mask, linear=views[place].linear)[0]
            for place in used.tolist()
        }
        return Blended(support, lens, blocks, views, weights, duals, kernels)

    def footprint(self, support: Support) -> Footprint:
        vectors = 0 if support.pool.use_gram else 4 * support.pool.dim
        each = 8 * len(self.encoder_priors) * support.size + vectors
        return Footprint(support.size * (2 * each + 40 * len(_STRENGTHS) * support.ways), each)

    def _log_prior(self, view: View) -> float:
        of_kinds = sum(_LOG_PRIORS.get(kind, 0.0) for kind in view.kinds)
        return self.encoder_priors[view.leader] + of_kinds + (0.0 if view.linear else _CURVED_PRIOR)


def _views(lens: Lens, blocks: set[Block]) -> Iterator[View]:
    """A saved model's weights follow this order, so a change to it needs a new version of the model format."""
    kinds = {block.kind for block in blocks}
    for leader, base, (extra, share, linear) in product(lens.encoders, (Kind.OWN, Kind.SMOOTHED), _RECIPES):
        if base in kinds and (extra is None or extra in kinds):
            shares = _among_encoders(base, 1 - share, leader, blocks)
            if extra is not None:
                shares += _among_encoders(extra, share, leader, blocks)
            yield View(shares, leader, linear)
    if Kind.RAW in kinds:
        yield View(((Block(Kind.RAW), 1.0),), 0, linear=False)


def _among_encoders(kind: Kind, share: float, leader: int, blocks: set[Block]) -> tuple[tuple[Block, float], ...]:
    """Divide a share between the blocks of one kind, most of it to the leader's."""
    own = sorted(block for block in blocks if block.kind == kind)
    weights = [_LEAD if block.encoder == leader else (1 - _LEAD) / max(len(own) - 1, 1) for block in own]
    return tuple((block, share * weight / sum(weights)) for block, weight in zip(own, weights, strict=True))
