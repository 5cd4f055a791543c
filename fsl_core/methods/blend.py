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
from fsl_core.methods.name_prior import ClassTexts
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
_TEXT_ENCODER_PENALTY = 16.0  # over the support's objects: a handful cannot show that its views suit the task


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

    good: str | None = option(None, str, "In a classifier, the class whose patches the others are compared with.")
    also_good: tuple[str, ...] = field(default=(), repr=False, kw_only=True)
    effort: str = option(STANDARD, str, "With best, it also reads the classes' names.", choices=EFFORTS)
    descriptions: Mapping[str, str] = field(default_factory=dict, repr=False, kw_only=True, hash=False)
    """By class, words that the best effort tries beside the name."""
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
        return replace(self, unlabelled=unlabelled, objects=context.objects, class_texts=self._class_texts(context))

    def _class_texts(self, context: FitContext) -> ClassTexts | None:
        """The names alone, and then with the descriptions. Names that say nothing are not encoded."""
        assert self.embeddings
        if self.effort != BEST or len(context.classes) < 2 or not (aligned := text_aligned(self.embeddings)):
            return None
        encoder, columns = aligned
        variants = [{}, self.descriptions] if self.descriptions.keys() & context.classes else [{}]
        vectors = [class_vectors(context.classes, words, encoder, self.embeddings.settings) for words in variants]
        if not (texts := [each for each in vectors if each is not None]):
            return None
        device = context.unlabelled.device
        positions = torch.arange(columns.start, columns.stop, device=device)
        return ClassTexts(positions, torch.stack(texts).to(device), context.unlabelled[:, columns])

    def fit(self, support: Support) -> FittedEnsemble:
        fitted = super().fit(support)
        if self.good is None or fitted.featurizer.standard is not None:
            return fitted
        return replace(fitted, notes=(info("good-unused", "Blend uses its good class only in a classifier."),))

    def log_priors(self, blocks: set[Block]) -> dict[View, float]:
        if self.effort == BEST:
            views = [view for subset in self._encoder_subsets() for view in _even_views(blocks, subset)]
        else:
            views = mixed_views(blocks, _MIXTURES, _LEAD)
        return {view: self._log_prior(view) for view in views}

    def reweighted(self, views: Sequence[View], weights: Tensor, objects: Tensor) -> Tensor:
        """At the best effort, the text encoder's views are penalised, and idle encoders are dropped."""
        assert self.embeddings
        if self.effort != BEST:
            return weights
        leaders = [[number in view.leaders for view in views] for number in range(len(self.encoders))]
        is_leader = weights.new_tensor(leaders).bool()[..., None, None, None]  # [encoder, view, 1, 1, 1]
        encodings = enumerate(self.embeddings.encodings)
        text_encoder = next((number for number, one in encodings if one.encoder.text_side), None)
        if text_encoder is not None:
            weights = _normalised(weights * (-_TEXT_ENCODER_PENALTY / objects * is_leader[text_encoder]).exp())
        is_run = _encoders_run(is_leader, weights.shape[2], self.embeddings.unposed, text_encoder)
        return _without_idle(weights, is_leader, is_run, self.embeddings.unposed)

    def _encoder_subsets(self) -> list[tuple[int, ...]]:
        """Each encoder alone, those whose prior has no penalty together and with each pose, and all of them."""
        assert self.embeddings
        unposed, everyone = self.embeddings.unposed, range(len(self.encoders))
        networks = [number for number in everyone if number not in unposed]
        unpenalised = [number for number in networks if self.encoders[number] not in _ENCODER_PRIORS]
        posed = [{*unpenalised, number} - {other} for number, other in unposed.items()]
        subsets = [*({number} for number in everyone), unpenalised, *posed, networks]
        return list(dict.fromkeys(tuple(sorted(one)) for one in subsets if one))

    def _log_prior(self, view: View) -> float:
        leaders = view.leaders
        of_encoder = sum(_ENCODER_PRIORS.get(self.encoders[leader], 0.0) for leader in leaders) / len(leaders)
        of_kinds = sum(_KIND_PRIORS.get(kind, 0.0) for kind in view.kinds)
        return of_encoder + of_kinds + (0.0 if view.linear else _GAUSSIAN_PRIOR)


def _encoders_run(is_leader: Tensor, means: int, unposed: Mapping[int, int], text_encoder: int | None) -> Tensor:
    """Whether [encoder, view, 1, mean, 1] a regression has to run the encoder."""
    is_run = is_leader.repeat(1, 1, 1, means, 1)
    for posed, plain in unposed.items():
        is_run[plain] |= is_leader[posed]
    if text_encoder is not None:
        is_run[text_encoder, :, :, 1:] = True  # every mean but the first comes from the names
    return is_run


def _without_idle(weights: Tensor, is_leader: Tensor, is_run: Tensor, unposed: Mapping[int, int]) -> Tensor:
    """The weights, with none for an encoder that has little, or for a pose that fits no better than the plain image."""
    for number in reversed(range(len(is_run))):  # the pose first, and then the dearer encoders
        share = (weights * is_run[number]).sum((0, 1, 2))
        is_idle = share < _LEAST_USE
        if number in unposed:
            is_idle |= share < (weights * is_leader[unposed[number]]).sum((0, 1, 2))
        weights = _normalised(weights * ~(is_run[number] & is_idle))
    return weights


def _normalised(weights: Tensor) -> Tensor:
    return weights / weights.sum((0, 1, 2))


def _even_views(blocks: set[Block], subset: tuple[int, ...]) -> list[View]:
    """Each mixture of these encoders' blocks alone, in equal shares."""
    own = {block for block in blocks if block.encoder in subset or block.kind == Kind.SPOTS}
    views = mixed_views(own, _MIXTURES, 1 / len(subset))
    return [view._replace(leader=EVEN) for view in views if view.leader == subset[0]]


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
