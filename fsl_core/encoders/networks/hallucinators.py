"""The conditioner h and generator g of Lazarou et al., Few-shot learning via tensor hallucination (2021), A.2."""

from itertools import product

import torch
from torch import Tensor, nn

from fsl_core.encoders.networks.checkpoint import Network


class Hallucinator(nn.Module):
    """Generates features of a class from its prototype.

    The network's `shape` is (channel, height, width), or (dim,) for the vector hallucinator. The generator's sigmoid
    spans `feature_range`; the paper's is (0, 1). With `centred_on_vector`, its maps are those of `centred_on`.
    """

    def __init__(self, network: Network) -> None:
        super().__init__()
        shape, width, condition = network.shape, network.width, network.condition
        self.shape, self.condition, self.centred_on_vector = shape, condition, network.centred_on_vector
        self.low, self.high = network.feature_range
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
        from_noise, from_condition = self._first_layer(prototypes, noise)
        hidden = (from_noise + from_condition[:, None]).flatten(0, 1)  # [class × sample, ...]
        if hidden.ndim == 4:
            hidden = hidden.contiguous(memory_format=torch.channels_last)
        return self._to_features(self.generator[1:](hidden).sigmoid()).unflatten(0, (len(prototypes), -1))

    @torch.no_grad()
    def pooled(self, prototypes: Tensor, noise: Tensor, dtype: torch.dtype, at_once: int) -> Tensor:
        """`forward` with one noise for all classes, then global average pooling: [class, sample, channel].

        The generator's later layers run in `dtype`, on about `at_once` maps at a time.
        """
        if len(self.shape) == 1:
            return self(prototypes, noise)
        # [height, width, sample or class, channel]
        from_noise, from_condition = (
            part.permute(2, 3, 0, 1).contiguous() for part in self._first_layer(prototypes, noise[0])
        )
        second, third = (
            [
                layer.get_parameter("weight").to(dtype).permute(2, 3, 0, 1).contiguous(),
                layer.get_parameter("bias").to(dtype),
            ]
            for layer in (self.generator[2], self.generator[4])
        )
        means = []
        for some in from_condition.split(max(at_once // noise.shape[1], 1), 2):
            hidden = (some[:, :, :, None] + from_noise[:, :, None]).flatten(2, 3).to(dtype).relu_()
            maps = _transposed_convolution(_transposed_convolution(hidden, *second).relu_(), *third).sigmoid_()
            means.append(maps.sum(0, dtype=torch.float32).sum(0) / (maps.shape[0] * maps.shape[1]))
        return self._to_features(torch.cat(means)).unflatten(0, (len(prototypes), -1))

    def _first_layer(self, prototypes: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The first layer's terms for the noise z and the condition s. It is linear, so no pair need be formed."""
        conditions = self.conditioner((prototypes - self.low) / (self.high - self.low))
        weight: Tensor
        bias: Tensor
        weight, bias = (self.generator[0].get_parameter(name) for name in ("weight", "bias"))
        if len(self.shape) == 1:
            weight = weight.T
        else:
            bias = bias[:, None, None]
        for_noise, for_condition = weight.chunk(2)
        return torch.tensordot(noise, for_noise, 1), torch.tensordot(conditions, for_condition, 1) + bias

    def _to_features(self, unit: Tensor) -> Tensor:
        return unit.float() * (self.high - self.low) + self.low

    def loss(self, prototypes: Tensor, noise: Tensor) -> Tensor:
        """Equation 4, divided by the number of features and the squared range."""
        return ((self(prototypes, noise) - prototypes[:, None]) / (self.high - self.low)).square().mean()

    def start_at(self, mean: float) -> None:
        """Set the last bias so that an untrained generator gives features of this mean."""
        unit = torch.tensor((mean - self.low) / (self.high - self.low))
        nn.init.constant_(self.generator[-1].get_parameter("bias"), float(unit.logit(1e-3)))


def centred_on(maps: Tensor, vectors: Tensor) -> Tensor:
    """Maps [..., channel, height, width], shifted so that global average pooling gives `vectors` [..., channel].

    A transformer's vector is its class token, which tells classes apart better than the mean of its patches does.
    """
    return maps + (vectors.to(maps) - maps.mean((-2, -1)))[..., None, None]


def _transposed_convolution(maps: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
    """A transposed convolution of [height, width, map, channel] by matrix products: faster than torch's here."""
    height, width, count, _ = maps.shape
    result = bias.expand(height + len(kernel) - 1, width + kernel.shape[1] - 1, count, -1).clone()
    for down, across, row in product(range(len(kernel)), range(kernel.shape[1]), range(height)):
        result[row + down, across : across + width].flatten(0, 1).addmm_(maps[row].flatten(0, 1), kernel[down, across])
    return result
