"""What is read from a network, as the end of an encoder's name says it: `dinov2-small+layers+patches+336px`.

Each part of a vector is computed from the network's stages. Every step has a gradient, which heat maps follow.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from fsl_core.base.errors import UserError
from fsl_core.encoders.networks.backbones import Activations

SMALLEST, LARGEST = 16, 1024
"""The limits of an input's side, in pixels."""
SUFFIX = re.compile(r"\+(?:layers|patches|(?P<pose>flipped|turned)|(?P<size>[0-9]{1,9})px)\Z")

POOLED, PATCHES = "pooled", "patches"
FLIPPED, TURNED = "flipped", "turned"
"""The poses of an image: mirrored from left to right, or mirrored and given a quarter turn."""
LAYERS = ("layer 1", "layer 2", "layer 3", "layer 4")

LAYERS_VERSION = 1
"""Raise it with any change to `layer_statistics` or `assemble`. It names their cache, and is in the identity."""
PATCHES_VERSION = 1
"""The same as `LAYERS_VERSION`, for `patch_grid` and `patch_mean`."""

# Each part's length in a vector of several. Early layers help textures and harm objects, so they count for less.
_LENGTHS = {POOLED: 1.0, **dict(zip(LAYERS, (0.5, 0.7, 1.0, 1.0), strict=True)), PATCHES: 0.7}
_THIRD_STAGE = 0.5  # its weight in a patch's appearance: more finds more defects, and places them less well
_POWER = 0.7  # below 1, so that a few loud channels do not drown the rest
_SMALL = 1e-6  # keeps the gradients of roots finite at a channel that is always 0


@dataclass(frozen=True)
class Readout:
    """Which parts a vector has, and the input's size. The default is the network's vector, at its usual size."""

    layers: bool = False
    """Whether the vector goes on with statistics of four stages."""
    patches: bool = False
    """Whether there is a grid of patches, whose weighted mean ends the vector."""
    size: int | None = None
    """The side of the input in pixels, if it is not the network's own."""
    pose: str | None = None
    """`FLIPPED` or `TURNED`, if the network is not shown the image as it is."""

    def __post_init__(self) -> None:
        if self.size is not None and not SMALLEST <= self.size <= LARGEST:
            raise UserError(
                f"An image size of {self.size} is outside {SMALLEST} to {LARGEST:,} pixels. Choose one inside."
            )

    def __or__(self, other: "Readout") -> "Readout":
        """The union of two read-outs, at the second one's size and pose if it names them."""
        layers, patches = self.layers or other.layers, self.patches or other.patches
        return Readout(layers, patches, other.size or self.size, other.pose or self.pose)

    @property
    def suffix(self) -> str:
        """The read-out as the end of a name, such as `+layers+336px`. It is empty for the plain one."""
        words: dict[str, object] = {"+layers": self.layers, "+patches": self.patches, f"+{self.size}px": self.size}
        words[f"+{self.pose}"] = self.pose
        return "".join(word for word, wanted in words.items() if wanted)

    @property
    def widens(self) -> bool:
        """Whether the vector has more parts than the network's own."""
        return self.layers or self.patches

    def posed(self, grid: Tensor) -> Tensor:
        """[..., height, width] in the read-out's pose. Doing it twice gives the grid back."""
        if self.pose is None:
            return grid
        return grid.flip(-1) if self.pose == FLIPPED else grid.mT


def layer_statistics(stage: Tensor) -> Tensor:
    """The mean, max and spread over the positions of [image, channel, height, width], as [image, 3 × channel].

    Each of the three has a signed power and unit length.
    """
    positions = stage.flatten(2).mT.float()  # [image, position, channel]
    mean = positions.mean(1)
    variance = (positions - mean[:, None]).square().mean(1)
    statistics = torch.stack([mean, positions.amax(1), (variance + _SMALL**2).sqrt()], 1)  # [image, 3, channel]
    powered = statistics * (statistics.abs() + _SMALL) ** (_POWER - 1)
    return functional.normalize(powered, dim=2).flatten(1)


def patch_grid(stages: Sequence[Tensor], final_norm: nn.LayerNorm | None = None) -> Tensor:
    """Patches [image, height, width, 2 × dim] from four stages [image, channel, height, width].

    The first half of each is its appearance, by which it is found unusual, and the second its `patch_content`, which
    tells what it is. `final_norm` is the one that a transformer's stages have passed.
    """
    first, _, third, last = stages
    content = functional.normalize(patch_content(stages), dim=3)
    if first.shape != last.shape:
        return torch.cat([content, content], 3)
    texture, shapes = (_unscaled(stage.float().permute(0, 2, 3, 1), final_norm) for stage in (first, third))
    appearance = functional.normalize(texture + _THIRD_STAGE * shapes + content, dim=3)
    return torch.cat([appearance, content], 3)


def patch_halves(patches: Tensor) -> tuple[Tensor, Tensor]:
    """The appearance and the content [..., dim] of patches [..., 2 × dim], each with unit length."""
    appearance, content = patches.float().chunk(2, -1)
    return functional.normalize(appearance, dim=-1), functional.normalize(content, dim=-1)


def _unscaled(tokens: Tensor, norm: nn.LayerNorm | None) -> Tensor:
    """Unit vectors [..., dim] without the norm's gain and bias, which suit the last block and distort the others."""
    if norm is not None and norm.elementwise_affine:
        gain = norm.weight.where(norm.weight != 0, 1)
        tokens = (tokens if norm.bias is None else tokens - norm.bias) / gain
    return functional.normalize(tokens, dim=-1)


def patch_content(stages: Sequence[Tensor]) -> Tensor:
    """What each patch shows, [image, height, width, dim], from four stages [image, channel, height, width].

    A transformer's is its last token. A CNN's last stage is too coarse, so it is a local mean of stages 2 and 3, as in
    Roth et al., https://arxiv.org/abs/2106.08265, section 3.1.
    """
    first, second, third, last = stages
    if first.shape == last.shape:
        return last.float().permute(0, 2, 3, 1)
    fine = functional.interpolate(second.float(), third.shape[2:], mode="bilinear", antialias=True)
    both = torch.cat([fine, third.float()], 1)
    return functional.avg_pool2d(both, 3, stride=1, padding=1, count_include_pad=False).permute(0, 2, 3, 1)


def patch_mean(grid: Tensor) -> Tensor:
    """The mean [image, dim] of patches [image, height, width, dim], weighted towards those unusual in their image."""
    patches = functional.normalize(grid.flatten(1, 2), dim=2)  # [image, patch, dim]
    unusual = (patches - patches.mean(1, keepdim=True)).square().sum(2)  # [image, patch]
    weights = functional.layer_norm(unusual, unusual.shape[1:], eps=_SMALL).softmax(1)  # e times more for each SD
    return (weights[..., None] * patches).sum(1)


def parts_of(found: Activations, readout: Readout) -> dict[str, Tensor]:
    """The parts [image, part's dim] of a read-out's vector, by name."""
    parts = {POOLED: found.vectors}
    if readout.layers:
        parts |= {name: layer_statistics(stage) for name, stage in zip(LAYERS, found.stages, strict=True)}
    if readout.patches:
        parts[PATCHES] = patch_mean(patch_content(found.stages))
    return parts


def assemble(parts: Mapping[str, Tensor]) -> Tensor:
    """Vectors [image, dim] from their parts [image, part's dim], by name.

    The network's own vector alone stays as it is. Beside other parts it has unit length and they have fixed lengths,
    because the scale of a network's vector is arbitrary.
    """
    if len(parts) == 1:
        return parts[POOLED]
    return torch.cat([_LENGTHS[name] * functional.normalize(part.float(), dim=1) for name, part in parts.items()], 1)
