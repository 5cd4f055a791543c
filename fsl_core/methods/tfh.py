"""Lazarou et al., Few-shot learning via tensor hallucination (2021), https://arxiv.org/abs/2104.09467, section 2.5.

A class's prototype is the mean of its K real and M generated features, after global average pooling.

Two things are not the paper's. Where an encoder's vector is not its map's mean, the map is shifted until it is, so that
M = 0 is ProtoNet. And the checkpoint's M gives way to 0 in an episode whose support the generator cannot reproduce.
"""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor

from fsl_core.base.device import Compute, pick_compute, using
from fsl_core.base.errors import counted
from fsl_core.base.notices import info, warning
from fsl_core.base.storage import file_stamp
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.encoders.networks.checkpoint import Checkpoint, load_strictly
from fsl_core.encoders.networks.hallucinators import Hallucinator, centred_on
from fsl_core.methods.episodes import Pool, Queries, Support
from fsl_core.methods.method import Fitted, Footprint, Method, Needs, option
from fsl_core.methods.protonet import ProtoNet

T = TypeVar("T")

MOST_SAMPLES = 1000  # twice the paper's largest M
_CPU_MAPS = 200  # generated at once: they stay in the cache
_GPU_MAPS = 4096
_LOW_PRECISION_FROM = 20  # samples; with fewer, bfloat16 turns the last bits of a sum into visible differences
_MISFIT_NOTE = warning(
    "generator-unfit",
    "It generates nothing where the support is too unlike its training data, as here, and then equals ProtoNet.",
)
_OTHER_SPACE_NOTE = warning(
    "other-features", "It compares what the network itself pools, and not the vectors that the other methods compare."
)


@lru_cache(maxsize=4)
def noise_bank(size: int) -> Tensor:
    """z [1, sample, size]. One bank serves every class and episode, so results depend on neither order nor batching."""
    return torch.randn(1, MOST_SAMPLES, size, generator=torch.Generator().manual_seed(0))


def pooled(pool: Pool, rows: Tensor, needs: Needs) -> Tensor:
    """The vectors [*rows.shape, dim] that generated features are averaged with."""
    widened = pool.embeddings is not None and len(pool.embeddings.parts) > 1
    if needs == Needs.VECTORS or (needs == Needs.NETWORK_VECTORS and not widened):
        return pool.vectors[rows]
    assert pool.embeddings
    read = pool.embeddings.network_vectors if needs == Needs.NETWORK_VECTORS else pool.embeddings.pooled_feature_maps
    distinct, position = rows.unique(return_inverse=True)
    return read(distinct.cpu().numpy()).to(rows.device)[position]


def _validated(by_shots: Mapping[int, T], shots: int) -> T:
    """What validation chose for the most shots that are not more than these."""
    return by_shots[max(validated for validated in by_shots if validated <= shots)]


@dataclass(frozen=True, eq=False)
class HallucinatedPrototypes(Fitted):
    prototypes: Tensor  # [episode, way, dim]
    needs: Needs
    """What is read of a query."""
    samples: Tensor | None = None  # [episode]: M. A saved model does not keep it

    def distances(self, queries: Queries) -> Tensor:
        asked = pooled(queries.pool, queries.rows, self.needs).double()
        return torch.cdist(asked, self.prototypes, compute_mode="donot_use_mm_for_euclid_dist")

    def saved_state(self) -> dict[str, Tensor]:
        return {"prototypes": self.prototypes[0], "on_vectors": torch.tensor(self.needs == Needs.NETWORK_VECTORS)}


@dataclass(frozen=True)
class TFH(ProtoNet):
    name = "tfh"
    title = "TFH"
    summary = "A trained generator invents more feature maps for each class; ProtoNet then runs on real and invented."
    differentiable = False
    needs = Needs.FEATURE_MAPS
    checkpoint_kind = "tfh"

    m: int | None = option(
        None, int, "Generated features per class; by default the checkpoint's M, or 0 if unfit.", most=MOST_SAMPLES
    )
    checkpoint: str | None = option(None, str, "A hallucinator; by default the shipped or newest one for this encoder.")
    network: Hallucinator | None = field(default=None, repr=False)
    dtype: torch.dtype = field(default=torch.float32, repr=False)

    @property
    def compares(self) -> Needs:
        """What prototypes and queries are: the encoder's vectors, or its pooled feature maps."""
        return Needs.NETWORK_VECTORS if self.network and self.network.centred_on_vector else self.needs

    def fit(self, support: Support) -> Fitted:
        shots = support.mask.sum(-1, keepdim=True)  # [episode, way, 1]
        fewest = shots.amin((1, 2))
        samples, total, notes = torch.zeros_like(fewest), self.real_sums(support), set()
        for least_shots in fewest.unique().tolist():
            if not (count := self.samples(least_shots)):
                continue
            episodes = (fewest == least_shots).nonzero()[:, 0]
            generated = self.generate(support[episodes], count).sum(2)  # [episode, way, dim]
            fits = self._fits(support[episodes], generated / count, least_shots)
            samples[episodes[fits]] = count
            total[episodes[fits]] += generated[fits]
            if self.m is None:
                used = info("samples", f"It adds {counted(count, 'generated example')} to each class (M in the paper).")
                notes |= {used if fitting else _MISFIT_NOTE for fitting in fits.unique().tolist()}
        if total.shape[-1] != support.pool.dim:
            notes.add(_OTHER_SPACE_NOTE)
        prototypes = total / (shots + samples[:, None, None])
        return HallucinatedPrototypes(support, prototypes, self.compares, samples, notes=tuple(sorted(notes, key=str)))

    def reduces_to_protonet(self, support: Support) -> bool:
        # A transformer's pooled maps are not its vectors, so without samples it is still ProtoNet on other features.
        encoder = support.pool.embeddings.encoder if support.pool.embeddings else None
        on_the_vectors = Needs.FEATURE_MAPS not in self.needs or bool(encoder and encoder.vector_is_map_mean)
        return on_the_vectors and not any(map(self.samples, support.mask.sum(-1).amin(-1).unique().tolist()))

    def samples(self, shots: int) -> int:
        """M: the option, or what validation chose."""
        if self.m is not None:
            return self.m
        assert self.loaded
        return _validated(self.loaded.info.samples, shots)

    def _fits(self, support: Support, generated: Tensor, shots: int) -> Tensor:
        """Whether each episode takes its generated features. With the option `m`, all do."""
        limits = self.loaded.info.largest_misfit if self.loaded and self.m is None else {}
        if not limits:
            return torch.ones(len(generated), dtype=torch.bool, device=generated.device)
        return self.misfit(support, generated) <= _validated(limits, shots)

    def real_sums(self, support: Support) -> Tensor:
        """The sum of each class's pooled support, [episode, way, dim]."""
        return (self._real(support) * support.mask[..., None]).sum(2)

    def _real(self, support: Support) -> Tensor:
        """The pooled support, [episode, way, shot, dim]."""
        return pooled(support.pool, support.filled_rows, self.compares).double()

    def misfit(self, support: Support, generated: Tensor) -> Tensor:
        """How far mean generated features [episode, way, dim] lie from their classes' real means, [episode].

        It is the mean squared distance over the variance of the whole support, so it grows both where the generator is
        far from its training data and where the classes are close together.
        """
        real, weights = self._real(support), support.mask[..., None].double()
        class_means = (real * weights).sum(2) / weights.sum(2)
        error = (generated - class_means).square().sum(-1).mean(1)
        images = weights.sum((1, 2))  # [episode, 1]
        centre = (real * weights).sum((1, 2)) / images
        variance = ((real - centre[:, None, None]).square() * weights).sum((1, 2)) / (images - 1)
        return error / variance.sum(-1)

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
        means = means.view(-1, support.ways, *features.shape[1:])
        if self.network and self.network.centred_on_vector:
            return centred_on(means, self.real_sums(support) / support.mask.sum(-1, keepdim=True))
        return means

    def generate(self, support: Support, count: int) -> Tensor:
        """Pooled generated features [episode, way, sample, dim]."""
        assert self.network
        tensors = self.prototype_tensors(support).flatten(0, 1)
        return self._sample(self.network, tensors, count).unflatten(0, (-1, support.ways))

    def _sample(self, network: Hallucinator, tensors: Tensor, count: int) -> Tensor:
        """Pooled samples [class, sample, dim] for prototype tensors [class, *shape]."""
        device = next(network.parameters()).device
        dtype = self.dtype if count >= _LOW_PRECISION_FROM else torch.float32
        at_once = _GPU_MAPS if device.type == "cuda" else _CPU_MAPS
        with using(Compute(device, dtype)):
            noise = noise_bank(network.condition)[:, :count].to(device)
            return network.pooled(tensors.to(device), noise, dtype, at_once).to(tensors.device)

    def bind(self, embeddings: Embeddings, checkpoint: Checkpoint | None) -> Method:
        assert checkpoint
        compute = pick_compute(embeddings.settings)
        with using(compute):
            network = _load(checkpoint.path, file_stamp(checkpoint.path), compute.device)
        return replace(self, network=network, dtype=compute.dtype, loaded=checkpoint)

    def restore(self, support: Support, state: Mapping[str, Tensor]) -> Fitted:
        needs = Needs.NETWORK_VECTORS if state["on_vectors"] else self.needs
        return HallucinatedPrototypes(support, state["prototypes"][None], needs)

    def footprint(self, support: Support) -> Footprint:
        _, ways, shots = support.rows.shape
        if self.network is None:  # a saved model has its prototypes already
            return Footprint(ways * support.pool.dim, support.pool.dim)
        dim, half_precision_map = self.network.shape[0], torch.Size(self.network.shape).numel() // 8
        return Footprint(ways * (shots * half_precision_map + self.samples(shots) * dim), dim)


@dataclass(frozen=True)
class VFH(TFH):
    name = "vfh"
    title = "VFH"
    summary = "As TFH, but the generator works on pooled vectors instead of feature maps."
    needs = Needs.VECTORS
    checkpoint_kind = "vfh"


@dataclass(frozen=True)
class FineTunedTFH(TFH):
    name = "tfh-ft"
    title = "TFH-ft"
    summary = "As TFH, after a few training steps of the generator on this episode's own support."

    steps: int = option(10, int, "Adam steps on the support.", most=1000)
    rate: float | None = option(None, float, "Their learning rate; by default the checkpoint's.", most=1)

    def generate(self, support: Support, count: int) -> Tensor:
        assert self.network
        episodes = self.prototype_tensors(support)
        with using(Compute(next(self.network.parameters()).device, torch.float32)):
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
        network = Hallucinator(checkpoint.info.network)
    load_strictly(network.to_empty(device=device), checkpoint.tensors("hallucinator."), path)
    return network
