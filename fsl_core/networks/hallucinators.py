"""The conditioner h and generator g of Lazarou et al., Few-shot learning via tensor hallucination (2021), A.2."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class Hallucinator(nn.Module):
    """Generates features of a class from its prototype.

    `shape` is (channel, height, width) for the tensor hallucinator, or (dim,) for the vector one. The generator's
    sigmoid spans `feature_range`; the paper's is (0, 1).
    """

    def __init__(
        self, *, shape: Sequence[int], width: int, condition: int, feature_range: Sequence[float] = (0.0, 1.0)
    ) -> None:
        super().__init__()
        self.shape, self.condition = tuple(shape), condition
        self.low, self.high = feature_range
        channels, *sides = shape
        if not sides:
            self.conditioner = nn.Sequential(nn.Linear(channels, width), nn.ReLU(), nn.Linear(width, condition))
            self.generator = nn.Sequential(nn.Linear(2 * condition, width), nn.ReLU(), nn.Linear(width, channels))
            return
        shrink = 2 if min(sides) >= 3 else 0
        self.conditioner = nn.Sequential(
            nn.Conv2d(channels, width, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(width, width // 2, 3, padding=0 if shrink else 1),
            nn.Flatten(),
            nn.Linear(width // 2 * (sides[0] - shrink) * (sides[1] - shrink), condition),
        )
        # Three transposed convolutions grow 1 × 1 to the map's size: 3, 5, 7 for the paper's 7 × 7.
        kernels = [((sides[0] + 1 - layer) // 3 + 1, (sides[1] + 1 - layer) // 3 + 1) for layer in range(3)]
        self.generator = nn.Sequential(
            nn.ConvTranspose2d(2 * condition, width, kernels[0]),
            nn.ReLU(),
            nn.ConvTranspose2d(width, width, kernels[1]),
            nn.ReLU(),
            nn.ConvTranspose2d(width, channels, kernels[2]),
        )

    def forward(self, prototypes: Tensor, noise: Tensor) -> Tensor:
        """g(z; h(p)) for prototypes [class, *shape] and noise [class or 1, sample, condition]."""
        conditions = self.conditioner((prototypes - self.low) / (self.high - self.low))
        # The first layer is linear in (z; s), so it sees each z and each s once instead of every pair.
        first = self.generator[0]
        weight, bias = first.get_parameter("weight"), first.get_parameter("bias")
        spatial = len(self.shape) == 3
        from_noise, from_condition = (weight.flatten(1) if spatial else weight.T).chunk(2)
        hidden = (noise @ from_noise + (conditions @ from_condition)[:, None]).flatten(0, 1)  # [class × sample, ...]
        if spatial:
            hidden = hidden.unflatten(1, weight.shape[1:]) + bias[:, None, None]
            hidden = hidden.contiguous(memory_format=torch.channels_last)
        else:
            hidden = hidden + bias
        unit = self.generator[1:](hidden).sigmoid().unflatten(0, (len(prototypes), -1))
        return unit if (self.low, self.high) == (0, 1) else unit.float() * (self.high - self.low) + self.low

    def loss(self, prototypes: Tensor, noise: Tensor) -> Tensor:
        """Equation 4, divided by the number of features and the squared range."""
        return ((self(prototypes, noise) - prototypes[:, None]) / (self.high - self.low)).square().mean()

    def start_at(self, mean: float) -> None:
        """Set the last bias so that an untrained generator gives features of this mean."""
        unit = torch.tensor((mean - self.low) / (self.high - self.low))
        nn.init.constant_(self.generator[-1].get_parameter("bias"), float(unit.logit(1e-3)))
