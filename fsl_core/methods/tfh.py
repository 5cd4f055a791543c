"""Lazarou et al., Few-shot learning via tensor hallucination (2021), section 2.5.

A class's prototype is the mean of its K real and M generated features, after global average pooling.
"""

import copy
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import ClassVar

import torch
from torch import Tensor

from fsl_core.device import fast_dtype
from fsl_core.embeddings.embed import Embeddings
from fsl_core.errors import Unavailable
from fsl_core.methods.learned import find_checkpoint
from fsl_core.methods.method import Method, option
from fsl_core.methods.protonet import ProtoNet
from fsl_core.methods.task import Task
from fsl_core.networks.checkpoint import Checkpoint, load_strictly
from fsl_core.networks.hallucinators import Hallucinator

MOST_SAMPLES = 1000
_AT_ONCE = {"cpu": 200, "cuda": 4096}  # generated maps


@lru_cache(maxsize=4)
def noise_bank(size: int) -> Tensor:
    """One bank of z serves every class and episode, so results depend on neither order nor batching."""
    return torch.randn(1, MOST_SAMPLES, size, generator=torch.Generator().manual_seed(0))


@lru_cache(maxsize=4)
def _load(path: Path, modified: int, device: torch.device) -> Hallucinator:
    checkpoint = Checkpoint.open(path)
    with torch.device("meta"):
        network = Hallucinator(**checkpoint.about["network"])
    load_strictly(network.to_empty(device=device), checkpoint.tensors("hallucinator."), path)
    return network


@dataclass(frozen=True)
class TFH(ProtoNet):
    name = "tfh"
    summary = "A trained generator invents more feature maps for each class; ProtoNet then runs on real and invented."
    differentiable = False
    needs_maps = True
    kind: ClassVar[str] = "tfh"

    m: int | None = option(
        None, int, "Generated features per class; by default the checkpoint's validated M.", most=MOST_SAMPLES
    )
    checkpoint: str | None = option(None, str, "A hallucinator; by default the shipped or newest one for this encoder.")
    network: Hallucinator | None = field(default=None, repr=False)
    loaded: Checkpoint | None = field(default=None, repr=False)

    def distances(self, task: Task) -> Tensor:
        return self.to_prototypes(self.pooled(task, task.query_rows), self.prototypes(task))

    @staticmethod
    def to_prototypes(queries: Tensor, prototypes: Tensor) -> Tensor:
        return torch.cdist(queries.double(), prototypes.double(), compute_mode="donot_use_mm_for_euclid_dist")

    def prototypes(self, task: Task) -> Tensor:
        """[episode, way, dim]"""
        total = (self.pooled(task, task.support_rows).double() * task.mask[..., None]).sum(2)
        shots = task.mask.sum(-1, keepdim=True)
        samples = torch.tensor([self.samples(k) for k in shots.amin((1, 2)).tolist()], device=shots.device)
        for count in filter(None, samples.unique().tolist()):
            chosen = samples == count
            total[chosen] += self.generate(Task(task.pool, task.rows[chosen], task.query_rows[chosen]), count).sum(2)
            if self.m is None:
                task.notes.add(f"M = {count}.")
        return total / (shots + samples[:, None, None])

    def samples(self, shots: int) -> int:
        """M: the option, or what validation chose for the most shots that are not more than these."""
        if self.m is not None:
            return self.m
        assert self.loaded
        chosen = {int(k): m for k, m in self.loaded.about["samples"].items()}
        return int(chosen[max(k for k in chosen if k <= shots)])

    def pooled(self, task: Task, rows: Tensor) -> Tensor:
        """The vectors that generated features are averaged with."""
        if not self.needs_maps:
            return task.pool.vectors[rows]
        assert task.pool.embeddings
        distinct, position = rows.unique(return_inverse=True)
        return task.pool.embeddings.map_means(distinct.cpu().numpy()).to(rows.device)[position]

    def conditions(self, task: Task) -> Tensor:
        """Equation 3: the prototype tensors [episode, way, *shape]."""
        distinct, position = task.support_rows.unique(return_inverse=True)
        if self.needs_maps:
            assert task.pool.embeddings
            features = task.pool.embeddings.maps(distinct.cpu().numpy()).to(distinct.device)
        else:
            features = task.pool.vectors[distinct]
        weights = (task.mask / task.mask.sum(-1, keepdim=True)).flatten(0, 1)
        means = torch.nn.functional.embedding_bag(
            position.flatten(0, 1), features.flatten(1).float(), per_sample_weights=weights, mode="sum"
        )
        return means.view(*task.mask.shape[:2], *features.shape[1:])

    def generate(self, task: Task, count: int) -> Tensor:
        """Pooled generated features [episode, way, sample, dim]."""
        assert self.network
        return generated(self.network, self.conditions(task).flatten(0, 1), count).unflatten(0, task.mask.shape[:2])

    def bind(self, embeddings: Embeddings) -> Method:
        if self.needs_maps and not embeddings.has_maps:
            raise Unavailable(
                f"{self.name} needs feature maps, and {embeddings.name} vectors have none. Open the images with an "
                "encoder such as resnet18, or train `vfh`, which works on vectors."
            )
        found = find_checkpoint(self.kind, self.checkpoint, embeddings)
        return replace(self, network=_load(found.path, found.path.stat().st_mtime_ns, embeddings.device), loaded=found)

    @property
    def source(self) -> Checkpoint | None:
        return self.loaded

    def numbers(self, task: Task) -> tuple[int, int]:
        assert self.network
        _, ways, shots = task.rows.shape
        dim = self.network.shape[0]
        return ways * (shots * torch.Size(self.network.shape).numel() // 8 + self.samples(shots) * dim), dim


def generated(network: Hallucinator, prototypes: Tensor, count: int) -> Tensor:
    """Pooled samples [class, sample, dim] for prototype tensors [class, *shape]."""
    device = next(network.parameters()).device
    # Rounding to bfloat16 turns the last bits of a sum into visible differences, so only many samples get it.
    dtype = fast_dtype(device) if count >= 20 else torch.float32
    noise = noise_bank(network.condition)[:, :count].to(device)
    return network.pooled(prototypes.to(device), noise, dtype, _AT_ONCE.get(device.type, 200)).to(prototypes.device)


@dataclass(frozen=True)
class VFH(TFH):
    name = "vfh"
    summary = "As TFH, but the generator works on pooled vectors instead of feature maps."
    needs_maps = False
    kind = "vfh"


@dataclass(frozen=True)
class FineTunedTFH(TFH):
    name = "tfh-ft"
    summary = "As TFH, after a few training steps of the generator on this episode's own support."

    steps: int = option(10, int, "Adam steps on the support.", most=1000)
    rate: float | None = option(None, float, "Their learning rate; by default the checkpoint's.", most=1)

    def generate(self, task: Task, count: int) -> Tensor:
        assert self.network
        assert self.loaded
        device = next(self.network.parameters()).device
        settings = self.loaded.about["settings"]
        noise = noise_bank(self.network.condition)[:, -settings["samples"] :].to(device)
        results = []
        for prototypes in self.conditions(task):  # each episode tunes a copy of its own
            network = copy.deepcopy(self.network).requires_grad_()
            rate = settings["fine_tune_rate"] if self.rate is None else self.rate
            optimiser = torch.optim.Adam(network.parameters(), rate, fused=True)
            with torch.enable_grad():
                for _ in range(self.steps):
                    optimiser.zero_grad()
                    network.loss(prototypes.to(device), noise).backward()
                    optimiser.step()
            results.append(generated(network, prototypes, count))
        return torch.stack(results)
