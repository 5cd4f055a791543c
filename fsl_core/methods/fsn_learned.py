"""FSN Learned (Kvinge et al., 2021): a small network gives each simplex's membership from AᵀA."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar

import torch
from torch import Tensor

from fsl_core.device import solver_device
from fsl_core.embeddings.embed import Embeddings
from fsl_core.geometry.simplices import Simplices
from fsl_core.methods.fsn import FSN
from fsl_core.methods.learned import find_checkpoint
from fsl_core.methods.method import Method, option
from fsl_core.networks.checkpoint import Checkpoint
from fsl_core.networks.membership import Membership


@dataclass(frozen=True)
class LearnedFSN(FSN):
    name = "fsn-learned"
    summary = "As FSN, but a trained network decides how much each flat counts."
    by_volume = False
    kind: ClassVar[str] = "membership"

    checkpoint: str | None = option(None, str, "A membership checkpoint; by default the newest for this encoder.")
    network: Membership | None = field(default=None, repr=False)
    loaded: Checkpoint | None = field(default=None, repr=False)

    def dims(self, shots: Tensor) -> Tensor:
        assert self.network
        return super().dims(shots).clamp_max(self.network.dim)

    def membership_logits(self, simplices: Simplices, spread: Tensor) -> Tensor:
        assert self.network
        assert simplices.gram is not None
        return self.network(simplices.gram / spread[:, None, None, None])

    def bind(self, embeddings: Embeddings) -> Method:
        own = embeddings.encoder.checkpoint if embeddings.encoder and self.checkpoint is None else None
        found = own if own and own.tensors("membership.") else find_checkpoint(self.kind, self.checkpoint, embeddings)
        state = {key: t.to(solver_device(embeddings.device)) for key, t in found.tensors("membership.").items()}
        return replace(self.with_state(state), loaded=found)

    @property
    def source(self) -> Checkpoint | None:
        return self.loaded

    def state(self) -> dict[str, Tensor]:
        assert self.network
        return self.network.state_dict()

    def with_state(self, state: Mapping[str, Tensor]) -> "LearnedFSN":
        width, entries = state["layers.0.weight"].shape
        with torch.device("meta"):
            network = Membership(dim=round(entries**0.5), width=width)
        network.load_state_dict({key: tensor.double() for key, tensor in state.items()}, assign=True)
        return replace(self, network=network)
