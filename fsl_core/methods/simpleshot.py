"""Wang et al., SimpleShot (2019), https://arxiv.org/abs/1911.04623.

Subtract a mean, scale to unit length, then take the nearest class mean: the paper's CL2N.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from fsl_core.base.notices import info
from fsl_core.data.selection import given_split
from fsl_core.encoders.embeddings.embed import Embeddings, embed_dataset
from fsl_core.encoders.networks.checkpoint import Checkpoint
from fsl_core.geometry.products import Points, diagonal, root
from fsl_core.methods.episodes import Queries, Support
from fsl_core.methods.method import Fitted, Footprint, Method, option
from fsl_core.methods.protonet import ProtoNet

_BASE_SAMPLE = 1000  # images: enough for a mean, and under a minute to encode
_NO_DIRECTION = 1e-12  # of the largest squared norm: a vector this near the mean is scaled to nothing, not to noise


@dataclass(frozen=True, eq=False)
class UnitPrototypes(Fitted):
    about_base: Points | None
    """The support about the base classes' mean, if that is the centre."""
    floor: Tensor  # [episode, 1]: added to a squared norm before dividing by it
    prototypes: Tensor  # [episode, way, point]: each is a combination of the centred support
    prototype_norms: Tensor  # [episode, way]

    def distances(self, queries: Queries) -> Tensor:
        if self.about_base:
            centred = self.about_base.products(queries.vectors)
        else:
            centred = self.support.joined.centred_products(queries)
        to_unit = (centred.norms.clamp_min(0) + self.floor).rsqrt()[..., None]  # [episode, query, 1]
        with_prototypes = (self.prototypes @ centred.cross).mT * to_unit
        return root(centred.norms[..., None] * to_unit**2 - 2 * with_prototypes + self.prototype_norms[:, None])

    def saved_state(self) -> dict[str, Tensor]:
        return {"method.mean": self.about_base.origin[0, 0]} if self.about_base else {}


@dataclass(frozen=True)
class SimpleShot(ProtoNet):
    name = "simpleshot"
    title = "SimpleShot"
    summary = "ProtoNet after subtracting a mean and scaling every vector to unit length."
    differentiable = False

    centre: str = option(
        "base", str, "base: the mean of the data's train classes, if it has any.", choices=("base", "support")
    )
    base_mean: Tensor | None = field(default=None, repr=False)

    def fit(self, support: Support) -> Fitted:
        about_base, notes = None, []
        if self.base_mean is not None:
            about_base = Points.of(support.joined.vectors, self.base_mean.to(support.rows.device))
            notes.append(info("base-mean", "Centred on the mean of the base classes."))
        gram = about_base.gram() if about_base else support.joined.centred_gram
        floor = _NO_DIRECTION * diagonal(gram).amax(-1, keepdim=True) + 1e-100
        to_unit = (diagonal(gram) + floor).rsqrt()  # [episode, point]
        class_means = (support.one_hot / support.one_hot.sum(1, keepdim=True)).mT  # [episode, way, point]
        prototypes = class_means * to_unit[:, None]
        norms = (prototypes @ gram * prototypes).sum(-1)
        return UnitPrototypes(support, about_base, floor, prototypes, norms, notes=tuple(notes))

    def reduces_to_protonet(self, support: Support) -> bool:
        return support.is_two_points and self.base_mean is None

    def bind(self, embeddings: Embeddings, checkpoint: Checkpoint | None) -> Method:
        whole = embeddings.dataset.whole
        split = given_split(whole, "label") if self.centre == "base" and "label" in whole.labels else None
        if not split or not (split["val"] or split["test"]):
            return self
        rows = np.flatnonzero(np.isin(whole.labels["label"], split["train"]))
        rows = np.sort(np.random.default_rng(0).permutation(rows)[:_BASE_SAMPLE])
        base = embed_dataset(whole.take(rows), embeddings.name, embeddings.settings)
        return replace(self, base_mean=torch.from_numpy(base.vectors.mean(0, dtype=np.float64)))

    def restore(self, support: Support, state: Mapping[str, Tensor]) -> Fitted:
        return replace(self, base_mean=state.get("method.mean")).fit(support)

    def footprint(self, support: Support) -> Footprint:
        each = 4 * support.size + 2 * support.pool.dim
        return Footprint(support.size * each, each)
