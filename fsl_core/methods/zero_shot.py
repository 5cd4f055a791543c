"""Classify by the classes' names alone: an image's logit for a class is 100 times its cosine to the name's text.

In an episode that is all. A classifier also takes each name's mean over its own images away, without their labels.

Radford et al., Learning transferable visual models from natural language supervision (2021),
https://arxiv.org/abs/2103.00020.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import torch
from torch import Tensor

from fsl_core.base.errors import listing
from fsl_core.base.notices import warning
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.encoders.embeddings.texts import text_aligned
from fsl_core.encoders.networks.checkpoint import Checkpoint
from fsl_core.methods.class_names import class_vectors, name_cosines, name_logits
from fsl_core.methods.episodes import Queries, Support
from fsl_core.methods.method import Discriminative, FitContext, Fitted, Footprint, Method, Needs, distances_from


@dataclass(frozen=True, eq=False)
class NameScores(Fitted):
    texts: Tensor  # [episode, way, dim]: unit vectors, or zeros for a name that says nothing
    columns: slice
    """The part of an image's vector that texts are compared with."""
    mean: Tensor  # [episode, 1, way]: the cosines that count as no evidence

    def logits(self, vectors: Tensor) -> Tensor:
        """[episode, image, way], of whole vectors [episode, image, dim]."""
        return name_logits(name_cosines(vectors[..., self.columns], self.texts), self.mean)

    def distances(self, queries: Queries) -> Tensor:
        return distances_from(self.logits(queries.vectors))

    def saved_state(self) -> dict[str, Tensor]:
        columns = torch.tensor([self.columns.start, self.columns.stop])
        return {"texts": self.texts, "columns": columns, "mean": self.mean}

    @classmethod
    def restore(cls, support: Support, state: Mapping[str, Tensor]) -> Self:
        """The scores that gave `state`. The text side is not needed."""
        return cls(support, state["texts"], slice(*state["columns"].tolist()), state["mean"])


@dataclass(frozen=True)
class ZeroShot(Discriminative):
    name = "zero-shot"
    title = "Zero-shot"
    summary = "The class whose name best describes the image. It ignores the support images."
    needs = Needs.VECTORS | Needs.NAMES | Needs.CONTEXT
    sharpness = 1.0

    descriptions: Mapping[str, str] = field(default_factory=dict, repr=False, kw_only=True, hash=False)
    embeddings: Embeddings | None = field(default=None, repr=False, kw_only=True)
    unlabelled: Tensor | None = field(default=None, repr=False, kw_only=True)  # [image, dim], in a classifier

    def bind(self, embeddings: Embeddings, checkpoint: Checkpoint | None) -> Method:
        return replace(self, embeddings=embeddings)

    def within(self, context: FitContext) -> Method:
        return replace(self, unlabelled=context.unlabelled)

    def fit(self, support: Support) -> Fitted:
        scores = self.name_scores(support)
        return replace(scores, mean=torch.zeros_like(scores.mean)) if self.unlabelled is None else scores

    def name_scores(self, support: Support) -> NameScores:
        """The scores for the support's names, about the mean of the support and any unlabelled images."""
        assert self.embeddings and support.classes is not None
        aligned = text_aligned(self.embeddings)
        assert aligned
        encoder, columns = aligned
        texts = class_vectors(support.names, self.descriptions, encoder, self.embeddings.settings)
        if texts is None:
            texts = torch.zeros(len(support.names), columns.stop - columns.start)
        notes = []
        if silent := [name for name, text in zip(support.names, texts, strict=True) if not text.any()]:
            notes.append(warning("silent-names", f"These names say nothing about their images: {listing(silent)}."))
        texts = texts.to(support.rows.device)[support.classes]
        real = support.joined.mask[..., None]
        total = (name_cosines(support.joined.vectors[..., columns], texts) * real).sum(1, keepdim=True)
        count = real.sum(1, keepdim=True)
        if self.unlabelled is not None:
            total = total + name_cosines(self.unlabelled[:, columns], texts).sum(1, keepdim=True)
            count = count + len(self.unlabelled)
        return NameScores(support, texts, columns, total / count, notes=tuple(notes))

    def restore(self, support: Support, state: Mapping[str, Tensor]) -> Fitted:
        return NameScores.restore(support, state)

    def footprint(self, support: Support) -> Footprint:
        each = 3 * support.pool.dim + 4 * support.size
        return Footprint(support.size * each, each)
