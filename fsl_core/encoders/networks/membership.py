"""The network that gives a simplex its membership in `fsn-learned` (Kvinge et al., 2021)."""

from torch import Tensor, nn

from fsl_core.base.device import converted


class Membership(nn.Module):
    """From a simplex's AᵀA, in units of its class's spread, to a logit. Width and depth are this project's choices."""

    def __init__(self, *, dim: int, width: int = 64) -> None:
        super().__init__()
        self.dim = dim
        self.layers = nn.Sequential(
            nn.Linear(dim * dim, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1, bias=False)
        )

    def forward(self, gram: Tensor) -> Tensor:
        """Logits [...] from Gram matrices [..., k, k]. A simplex of lower dimension is padded with zero edges."""
        spare = self.dim - gram.shape[-1]
        padded = nn.functional.pad(gram, (0, spare, 0, spare)).flatten(-2)
        logits = self.layers(converted(padded, next(self.parameters())))[..., 0]
        return converted(logits, gram)
