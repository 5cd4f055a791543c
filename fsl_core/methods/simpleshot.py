"""Wang et al., SimpleShot (2019): subtract a mean, L2-normalise, then take the nearest class mean."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from fsl_core.embeddings.embed import Embeddings, embed
from fsl_core.episodes.splits import given_split
from fsl_core.geometry.products import Products, root
from fsl_core.methods.method import Method, option
from fsl_core.methods.protonet import ProtoNet
from fsl_core.methods.task import Task

_BASE_SAMPLE = 1000


@dataclass(frozen=True)
class SimpleShot(ProtoNet):
    name = "simpleshot"
    summary = "ProtoNet after subtracting a mean and scaling every vector to unit length."
    differentiable = False

    centre: str = option(
        "base", str, "base: the mean of the data's train classes, if it has any.", choices=("base", "support")
    )
    mean: Tensor | None = field(default=None, repr=False)

    def distances(self, task: Task) -> Tensor:
        if self.mean is None:
            centred = task.products.about_mean(task.mask.flatten(1))
        else:
            task.notes.add("Centred on the mean of the base classes.")
            mean = self.mean.to(task.pool.vectors.device, torch.float64)
            centred = Products.of_vectors(task.support.flatten(1, 2) - mean, task.queries - mean, centre=False)
        squares = centred.support.diagonal(dim1=1, dim2=2)
        floor = 1e-12 * squares.amax(-1, keepdim=True) + 1e-100  # a vector on the mean has no direction
        support, query = (squares + floor).rsqrt()[..., None], (centred.query.clamp_min(0) + floor).rsqrt()
        unit = Products(
            centred.support * support * support.mT, centred.cross * support * query[:, None], centred.query * query**2
        )
        return root(unit.to_centroids(task.mask)).mT

    def bind(self, embeddings: Embeddings) -> Method:
        whole = embeddings.dataset.whole or embeddings.dataset
        split = self.centre == "base" and "label" in whole.labels and given_split(whole, "label")
        if not split or not (split["val"] or split["test"]):
            return self
        rows = np.flatnonzero(np.isin(whole.labels["label"], split["train"]))
        rows = np.sort(np.random.default_rng(0).permutation(rows)[:_BASE_SAMPLE])
        base = embed(whole.take(rows), embeddings.name, device=embeddings.device)
        return replace(self, mean=torch.from_numpy(base.vectors.mean(0, dtype=np.float64)))

    def state(self) -> dict[str, Tensor]:
        return {} if self.mean is None else {"mean": self.mean}

    def with_state(self, state: Mapping[str, Tensor]) -> Method:
        return replace(self, mean=state.get("mean"))

    def numbers(self, task: Task) -> tuple[int, int]:
        support, dim = task.rows[0].numel(), task.pool.vectors.shape[1]
        return support * (4 * support + 2 * dim), 4 * support + 2 * dim
