"""Lazarou et al., Few-shot learning via tensor hallucination (2021), https://arxiv.org/abs/2104.09467, section 2.5.

A class's prototype is the mean of its K real and M generated features, after global average pooling.
"""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

import torch
from torch import Tensor

from fsl_core.device import pick_compute
from fsl_core.embeddings.embed import Embeddings
from fsl_core.methods.method import Fitted, Footprint, Method, Needs
from fsl_core.methods.options import option
from fsl_core.methods.pool import Pool, Queries
from fsl_core.methods.protonet import ProtoNet
from fsl_core.methods.support import Support
from fsl_core.networks.checkpoint import Checkpoint, load_strictly
from fsl_core.networks.hallucinators import Hallucinator
from fsl_core.storage import file_stamp

MOST_SAMPLES = 1000  # twice the paper's largest M
_CPU_MAPS = 200  # generated at once: they stay in the cache
_GPU_MAPS = 4096
_LOW_PRECISION_FROM = 20  # samples; with fewer, bfloat16 turns the last bits of a sum into visible differences


@lru_cache(maxsize=4)
def noise_bank(size: int) -> Tensor:
    """z [1, sample, size]. One bank serves every class and episode, so results depend on neither order nor batching."""
    return torch.randn(1, MOST_SAMPLES, size, generator=torch.Generator().manual_seed(0))


def pooled(pool: Pool, rows: Tensor, needs: Needs) -> Tensor:
    """The vectors [*rows.shape, dim] that generated features are averaged with."""
    if Needs.FEATURE_MAPS not in needs:
        return pool.vectors[rows]
    assert pool.embeddings
    distinct, position = rows.unique(return_inverse=True)
    return pool.embeddings.pooled_feature_maps(distinct.cpu().numpy()).to(rows.device)[position]


@dataclass(frozen=True, eq=False)
class HallucinatedPrototypes(Fitted):
    prototypes: Tensor  # [episode, way, dim]
    needs: Needs

    def distances(self, queries: Queries) -> Tensor:
        asked = pooled(queries.pool, queries.rows, self.needs).double()
        return torch.cdist(asked, self.prototypes, compute_mode="donot_use_mm_for_euclid_dist")


@dataclass(frozen=True)
class TFH(ProtoNet):
    name = "tfh"
    summary = "A trained generator invents more feature maps for each class; ProtoNet then runs on real and invented."
    differentiable = False
    needs = Needs.FEATURE_MAPS
    checkpoint_kind = "tfh"

    m: int | None = option(
        None, int, "Generated features per class; by default the checkpoint's validated M.", most=MOST_SAMPLES
    )
    checkpoint: str | None = option(None, str, "A hallucinator; by default the shipped or newest one for this encoder.")
    network: Hallucinator | None = field(default=None, repr=False)
    dtype: torch.dtype = field(default=torch.float32, repr=False)

    def fit(self, support: Support) -> Fitted:
        shots = support.mask.sum(-1, keepdim=True)  # [episode, way, 1]
        samples = torch.tensor([self.samples(k) for k in shots.amin((1, 2)).tolist()], device=shots.device)
        counts = [count for count in samples.unique().tolist() if count]
        total = self.real_sums(support)
        for count in counts:
            total[samples == count] += self.generate(support[samples == count], count).sum(2)
        notes = tuple(f"M = {count}." for count in counts if self.m is None)
        return HallucinatedPrototypes(support, total / (shots + samples[:, None, None]), self.needs, notes=notes)

    def samples(self, shots: int) -> int:
        """M: the option, or what validation chose for the most shots that are not more than these."""
        if self.m is not None:
            return self.m
        assert self.loaded
        chosen = self.loaded.info.samples
        return chosen[max(k for k in chosen if k <= shots)]

    def real_sums(self, support: Support) -> Tensor:
        """The sum of each class's pooled support, [episode, way, dim]."""
        return (pooled(support.pool, support.filled_rows, self.needs).double() * support.mask[..., None]).sum(2)

    def prototype_tensors(self, support: Support) -> Tensor:
        """Equation 3: each class's mean feature map, or vector, [episode, way, *shape]."""
        distinct, position = support.filled_rows.unique(return_inverse=True)
        if Needs.FEATURE_MAPS in self.needs:
            assert support.pool.embeddings
            features = support.pool.embeddings.feature_maps(distinct.cpu().numpy()).to(distinct.device)
        else:
            features = support.pool.vectors[distinct]
        weights = (support.mask / support.mask.sum(-1, keepdim=True)).flatten(0, 1)
        means = torch.nn.functional.embedding_bag(
            position.flatten(0, 1), features.flatten(1).float(), per_sample_weights=weights, mode="sum"
        )
        return means.view(-1, support.ways, *features.shape[1:])

    def generate(self, support: Support, count: int) -> Tensor:
        """Pooled generated features [episode, way, sample, dim]."""
        assert self.network
        tensors = self.prototype_tensors(support).flatten(0, 1)
        return self._sample(self.network, tensors, count).unflatten(0, (-1, support.ways))

    def _sample(self, network: Hallucinator, tensors: Tensor, count: int) -> Tensor:
        """Pooled samples [class, sample, dim] for prototype tensors [class, *shape]."""
        device = next(network.parameters()).device
        dtype = self.dtype if count >= _LOW_PRECISION_FROM else torch.float32
        noise = noise_bank(network.condition)[:, :count].to(device)
        at_once = _GPU_MAPS if device.type == "cuda" else _CPU_MAPS
        return network.pooled(tensors.to(device), noise, dtype, at_once).to(tensors.device)

    def bind(self, embeddings: Embeddings, checkpoint: Checkpoint | None) -> Method:
        assert checkpoint
        device, dtype = pick_compute(embeddings.settings)
        network = _load(checkpoint.path, file_stamp(checkpoint.path), device)
        return replace(self, network=network, dtype=dtype, loaded=checkpoint)

    def state(self, fitted: Fitted) -> dict[str, Tensor]:
        assert isinstance(fitted, HallucinatedPrototypes)
        return {"prototypes": fitted.prototypes[0]}

    def restore(self, support: Support, state: Mapping[str, Tensor]) -> Fitted:
        return HallucinatedPrototypes(support, state["prototypes"][None].to(support.rows.device), self.needs)

    def footprint(self, support: Support) -> Footprint:
        _, ways, shots = support.rows.shape
        if self.network is None:  # a saved model has its prototypes already
            return Footprint(ways * support.pool.dim, support.pool.dim)
        dim, half_precision_map = self.network.shape[0], torch.Size(self.network.shape).numel() // 8
        return Footprint(ways * (shots * half_precision_map + self.samples(shots) * dim), dim)


@dataclass(frozen=True)
class VFH(TFH):
    name = "vfh"
    summary = "As TFH, but the generator works on pooled vectors instead of feature maps."
    needs = Needs.VECTORS
    checkpoint_kind = "vfh"


@dataclass(frozen=True)
class FineTunedTFH(TFH):
    name = "tfh-ft"
    summary = "As TFH, after a few training steps of the generator on this episode's own support."

    steps: int = option(10, int, "Adam steps on the support.", most=1000)
    rate: float | None = option(None, float, "Their learning rate; by default the checkpoint's.", most=1)

    def generate(self, support: Support, count: int) -> Tensor:
        episodes = self.prototype_tensors(support)
        return torch.stack([self._sample(self._tuned(tensors), tensors, count) for tensors in episodes])

    @torch.enable_grad()
    def _tuned(self, tensors: Tensor) -> Hallucinator:
        """A copy of the hallucinator, trained on one episode's prototype tensors [way, *shape]."""
        assert self.network
        assert self.loaded
        network, recipe = copy.deepcopy(self.network).requires_grad_(), self.loaded.info.settings
        device = next(network.parameters()).device
        # From the bank's far end, so that it is not tuned on the noise that it will be sampled with.
        noise = noise_bank(network.condition)[:, -int(recipe["samples"]) :].to(device)
        rate = float(recipe["fine_tune_rate"]) if self.rate is None else self.rate
        optimiser = torch.optim.Adam(network.parameters(), rate, fused=True)
        for _ in range(self.steps):
            optimiser.zero_grad()
            network.loss(tensors.to(device), noise).backward()
            optimiser.step()
        return network


@lru_cache(maxsize=4)
def _load(path: Path, stamp: object, device: torch.device) -> Hallucinator:
    checkpoint = Checkpoint.open(path)
    with torch.device("meta"):
        network = Hallucinator.described_by(checkpoint.info.network)
    load_strictly(network.to_empty(device=device), checkpoint.tensors("hallucinator."), path)
    return network
