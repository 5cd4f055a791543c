"""The kernel ensemble on all that a classifier has: several encoders, their layers, patches and unlabelled images.

Its views and priors were chosen on validation classes; docs/assess.md says which.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

import torch
from torch import Tensor

from fsl_core.base.notices import info
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.encoders.embeddings.texts import text_aligned
from fsl_core.encoders.networks.checkpoint import Checkpoint
from fsl_core.methods.class_names import class_vectors
from fsl_core.methods.ensemble import FittedEnsemble, KernelEnsemble
from fsl_core.methods.episodes import Support
from fsl_core.methods.featurizer import Featurizer
from fsl_core.methods.method import FitContext, Method, Needs, option
from fsl_core.methods.name_prior import Wordings
from fsl_core.methods.regressions import NEGLIGIBLE, Hyperparameters
from fsl_core.methods.views import EVEN, Block, Kind, View
from fsl_core.specs.request import BEST, EFFORTS, STANDARD

Mixture = tuple[Kind | None, float, bool]
"""What is mixed into the pooled vectors, its share, and whether the kernel is linear."""

_MIXTURES: tuple[Mixture, ...] = (
    (None, 0.0, True),
    (None, 0.0, False),
    (Kind.LATE, 0.45, True),
    (Kind.EARLY, 0.4, True),
    (Kind.EARLY, 0.8, True),
    (Kind.SPOTS, 0.5, True),
    (Kind.SPOTS, 0.9, True),
    (Kind.SPOTS, 0.9, False),
)
_LEAD = 0.85  # of a view comes from its leading encoder, and the rest from the others
# The priors are logarithms.
_KIND_PRIORS = {Kind.SMOOTHED: 2.0, Kind.LATE: -1.0, Kind.EARLY: -1.0, Kind.RAW: -1.0, Kind.SPOTS: 1.0}
_GAUSSIAN_PRIOR = -3.0  # its squared error is often the lower where its accuracy is not
_ENCODER_PRIORS = {"resnet18": -3.0, "resnet50": -2.0, "pixels": -5.0}  # by canonical name; any other has 0
_LEAST_USE = 0.1  # of the weight: an encoder with less is not worth running
_CAUTION = 16.0  # over the support's objects, against views of the text encoder: a handful cannot show that it is safe


@dataclass(frozen=True)
class Blend(KernelEnsemble):
    name = "blend"
    title = "Blend"
    summary = (
        "Blends an encoder's layers, its patches and the unlabelled images, by how well each predicts the support."
    )
    needs = Needs.VECTORS | Needs.CONTEXT
    # Left-out errors share their support, so they say less than as many independent ones would.
    hyperparameters = Hyperparameters(penalties=(0.03, 0.3), trust=1.4, trust_decay=0.5, least_weight=NEGLIGIBLE)

    good: str | None = option(None, str, "In a classifier, the class whose patches the others are told from.")
    also_good: tuple[str, ...] = field(default=(), repr=False, kw_only=True)
    effort: str = option(STANDARD, str, "With best, it also tries its encoders alone and as equals.", choices=EFFORTS)
    descriptions: Mapping[str, str] = field(default_factory=dict, repr=False, kw_only=True, hash=False)
    """A few words on some of a classifier's classes."""
    embeddings: Embeddings | None = field(default=None, repr=False, kw_only=True)
    encoders: tuple[str, ...] = field(default=(), repr=False, kw_only=True)

    @classmethod
    def with_goods(cls, goods: Sequence[str]) -> "Blend":
        """The blend that tells the other classes from these, which may be none."""
        return cls(good=next(iter(goods), None), also_good=tuple(goods[1:]))

    @property
    def normal_classes(self) -> tuple[str, ...]:
        return () if self.good is None else (self.good, *self.also_good)

    def bind(self, embeddings: Embeddings, checkpoint: Checkpoint | None) -> Method:
        featurizer = Featurizer.of(embeddings.parts, embeddings.unposed)
        return replace(self, featurizer=featurizer, embeddings=embeddings, encoders=embeddings.canonical_names)

    def within(self, context: FitContext) -> Method:
        assert self.featurizer
        unlabelled = self.featurizer.normalised(context.unlabelled)
        return replace(self, unlabelled=unlabelled, objects=context.objects, wordings=self._wordings(context))

    def _wordings(self, context: FitContext) -> Wordings | None:
        """The names alone, and then with the descriptions. Names that say nothing are not encoded."""
        assert self.embeddings
        if len(context.classes) < 2 or not (aligned := text_aligned(self.embeddings)):
            return None
        encoder, columns = aligned
        variants = [{}, self.descriptions] if self.descriptions.keys() & context.classes else [{}]
        vectors = [class_vectors(context.classes, words, encoder, self.embeddings.settings) for words in variants]
        if not (texts := [each for each in vectors if each is not None]):
            return None
        device = context.unlabelled.device
        positions = torch.arange(columns.start, columns.stop, device=device)
        return Wordings(positions, torch.stack(texts).to(device), context.unlabelled[:, columns])

    def fit(self, support: Support) -> FittedEnsemble:
        fitted = super().fit(support)
        if self.good is None or fitted.featurizer.standard is not None:
            return fitted
        return replace(fitted, notes=(info("good-unused", "Blend uses its good class only in a classifier."),))

    def log_priors(self, blocks: set[Block]) -> dict[View, float]:
        if self.effort == BEST:
            views = [view for team in self._teams() for view in _even_views(blocks, team)]
        else:
            views = mixed_views(blocks, _MIXTURES, _LEAD)
        return {view: self._log_prior(view) for view in views}

    def reweighted(self, views: Sequence[View], weights: Tensor, objects: Tensor) -> Tensor:
        """At the best effort, an encoder with little weight gets none, and so does a pose that fits no better."""
        assert self.embeddings
        if self.effort != BEST:
            return weights
        unposed, encoders = self.embeddings.unposed, range(len(self.encoders))
        leads = weights.new_tensor([[number in view.leaders for view in views] for number in encoders]).bool()
        leads = leads[..., None, None, None]  # [encoder, view, penalty, mean, episode]
        needs = leads.repeat(1, 1, 1, weights.shape[2], 1)
        for posed, plain in unposed.items():
            needs[plain] |= leads[posed]
        for reader in [number for number, one in enumerate(self.embeddings.encodings) if one.encoder.text_side][:1]:
            needs[reader, :, :, 1:] = True  # every mean but the first comes from the names
            weights = _normalised(weights * (-_CAUTION / objects * leads[reader]).exp())
        for number in reversed(encoders):  # the pose first, and then the dearer encoders
            use = (weights * needs[number]).sum((0, 1, 2))
            is_idle = use < _LEAST_USE
            if number in unposed:
                is_idle |= use < (weights * leads[unposed[number]]).sum((0, 1, 2))
            weights = _normalised(weights * ~(needs[number] & is_idle))
        return weights

    def _teams(self) -> list[tuple[int, ...]]:
        """Each encoder alone, the strong ones together with each pose, and all of them."""
        assert self.embeddings
        unposed, everyone = self.embeddings.unposed, range(len(self.encoders))
        networks = [number for number in everyone if number not in unposed]
        strong = [number for number in networks if self.encoders[number] not in _ENCODER_PRIORS]
        posed = [{*strong, number} - {other} for number, other in unposed.items()]
        teams = [*({number} for number in everyone), strong, *posed, networks]
        return list(dict.fromkeys(tuple(sorted(team)) for team in teams if team))

    def _log_prior(self, view: View) -> float:
        leaders = view.leaders
        of_encoder = sum(_ENCODER_PRIORS.get(self.encoders[leader], 0.0) for leader in leaders) / len(leaders)
        of_kinds = sum(_KIND_PRIORS.get(kind, 0.0) for kind in view.kinds)
        return of_encoder + of_kinds + (0.0 if view.linear else _GAUSSIAN_PRIOR)


def _normalised(weights: Tensor) -> Tensor:
    return weights / weights.sum((0, 1, 2))


def _even_views(blocks: set[Block], team: tuple[int, ...]) -> list[View]:
    """Each mixture of the team's blocks alone, in equal shares."""
    own = {block for block in blocks if block.encoder in team or block.kind == Kind.SPOTS}
    return [view._replace(leader=EVEN) for view in mixed_views(own, _MIXTURES, 1 / len(team)) if view.leader == team[0]]


def mixed_views(blocks: set[Block], mixtures: Sequence[Mixture], lead: float) -> list[View]:
    """Each mixture that the blocks allow, with each encoder in the lead, on the pooled and the smoothed vectors."""
    kinds = {block.kind for block in blocks}
    encoders = sorted({block.encoder for block in blocks})

    def divided(kind: Kind, share: float, leader: int) -> tuple[tuple[Block, float], ...]:
        chosen = sorted(block for block in blocks if block.kind == kind)
        others = (1 - lead) / (len(chosen) - 1) if len(chosen) > 1 else 1.0
        weights = [lead if block.encoder == leader else others for block in chosen]
        return tuple((block, share * weight / sum(weights)) for block, weight in zip(chosen, weights, strict=True))

    views = []
    for leader, base, (extra, share, linear) in product(encoders, (Kind.POOLED, Kind.SMOOTHED), mixtures):
        if base in kinds and extra is None:
            views.append(View(divided(base, 1.0, leader), linear, leader))
        elif base in kinds and extra in kinds:
            views.append(View(divided(base, 1 - share, leader) + divided(extra, share, leader), linear, leader))
    if Kind.RAW in kinds:
        views.append(View(((Block(Kind.RAW), 1.0),), linear=False))
    return views
