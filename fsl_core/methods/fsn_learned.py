"""FSN Learned (Kvinge et al., 2021, https://arxiv.org/abs/2009.11253): a small network gives m(S) from AᵀA."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from fsl_core.base.device import solver_device
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.encoders.networks.checkpoint import Checkpoint
from fsl_core.encoders.networks.membership import Membership
from fsl_core.encoders.networks.tensor_files import with_prefix
from fsl_core.geometry.simplices import Simplices
from fsl_core.methods.episodes import Support
from fsl_core.methods.fsn import FSN
from fsl_core.methods.method import Fitted, Method, option


@dataclass(frozen=True)
class LearnedFSN(FSN):
    name = "fsn-learned"
    title = "FSN-learned"
    summary = "As FSN, but a trained network decides how much each flat counts."
    checkpoint_kind = "membership"

    checkpoint: str | None = option(None, str, "A membership checkpoint; by default the newest for this encoder.")

    def dims(self, shots: Tensor) -> Tensor:
        # A saved model's network is in its Fitted; the method itself is then asked only for its footprint.
        return super().dims(shots).clamp_max(self.network.dim) if self.network else super().dims(shots)

    def weigh(self, gram: Tensor, tolerance: Tensor, spread: Tensor, dim: int) -> tuple[Simplices, Tensor]:
        assert self.network
        simplices = self.simplices(gram, tolerance, dim)
        return simplices, self.network(simplices.gram / spread[:, None, None, None])

    def bind(self, embeddings: Embeddings, checkpoint: Checkpoint | None) -> Method:
        assert checkpoint
        network = _network(checkpoint.tensors("membership."), solver_device(embeddings.device))
        return replace(self, network=network, loaded=checkpoint)

    def restore(self, support: Support, state: Mapping[str, Tensor]) -> Fitted:
        network = _network(with_prefix(state, "method."), support.rows.device)
        return FSN.restore(replace(self, network=network), support, state)


def _network(weights: Mapping[str, Tensor], device: torch.device) -> Membership:
    width, entries = weights["layers.0.weight"].shape
    with torch.device("meta"):
        network = Membership(dim=round(entries**0.5), width=width)
    network.load_state_dict({key: tensor.to(device).double() for key, tensor in weights.items()}, assign=True)
    return network
