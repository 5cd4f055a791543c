"""The kernel ensemble on all that a classifier has: several encoders, their layers, patches and unlabelled images.

Its views and priors were chosen on validation classes; docs/assess.md says which.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product

from fsl_core.base.notices import info
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.encoders.networks.checkpoint import Checkpoint
from fsl_core.methods.ensemble import NEGLIGIBLE, FittedEnsemble, Hyperparameters, KernelEnsemble
from fsl_core.methods.episodes import Support
from fsl_core.methods.featurizer import Featurizer
from fsl_core.methods.method import FitContext, Method, Needs, option
from fsl_core.methods.views import Block, Kind, View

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


@dataclass(frozen=True)
class Blend(KernelEnsemble):
    name = "blend"
    summary = (
        "Blends an encoder's layers, its patches and the unlabelled images, by how well each predicts the support."
    )
    needs = Needs.VECTORS | Needs.CONTEXT
    # Left-out errors share their support, so they say less than as many independent ones would.
    hyperparameters = Hyperparameters(penalties=(0.03, 0.3), trust=1.4, trust_decay=0.5, least_weight=NEGLIGIBLE)

    good: str | None = option(None, str, "In a classifier, the class whose patches the others are told from.")
    also_good: tuple[str, ...] = field(default=(), repr=False, kw_only=True)
    encoders: tuple[str, ...] = field(default=(), repr=False, kw_only=True)

    @classmethod
    def with_goods(cls, goods: Sequence[str]) -> "Blend":
        """The blend that tells the other classes from these, which may be none."""
        return cls(good=next(iter(goods), None), also_good=tuple(goods[1:]))

    @property
    def normal_classes(self) -> tuple[str, ...]:
        return () if self.good is None else (self.good, *self.also_good)

    def bind(self, embeddings: Embeddings, checkpoint: Checkpoint | None) -> Method:
        return replace(self, featurizer=Featurizer.of(embeddings.parts), encoders=embeddings.canonical_names)

    def within(self, context: FitContext) -> Method:
        assert self.featurizer
        return replace(self, unlabelled=self.featurizer.normalised(context.unlabelled), objects=context.objects)

    def fit(self, support: Support) -> FittedEnsemble:
        fitted = super().fit(support)
        if self.good is None or fitted.featurizer.standard is not None:
            return fitted
        return replace(fitted, notes=(info("good-unused", "blend uses its good class only in a classifier."),))

    def log_priors(self, blocks: set[Block]) -> dict[View, float]:
        return {view: self._log_prior(view) for view in mixed_views(blocks, _MIXTURES, _LEAD)}

    def _log_prior(self, view: View) -> float:
        of_encoder = _ENCODER_PRIORS.get(self.encoders[view.leader], 0.0)
        of_kinds = sum(_KIND_PRIORS.get(kind, 0.0) for kind in view.kinds)
        return of_encoder + of_kinds + (0.0 if view.linear else _GAUSSIAN_PRIOR)


def mixed_views(blocks: set[Block], mixtures: Sequence[Mixture], lead: float) -> list[View]:
    """Each mixture that the blocks allow, with each encoder in the lead, on the pooled and the smoothed vectors."""
    kinds = {block.kind for block in blocks}
    encoders = sorted({block.encoder for block in blocks})

    def divided(kind: Kind, share: float, leader: int) -> tuple[tuple[Block, float], ...]:
        chosen = sorted(block for block in blocks if block.kind == kind)
        weights = [lead if block.encoder == leader else (1 - lead) / max(len(chosen) - 1, 1) for block in chosen]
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
