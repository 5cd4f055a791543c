"""An encoder: weights, the preprocessing that belongs to them, and the fastest way to run them on a device."""

import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, field, replace

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from fsl_core.base.device import Compute, mixed_precision, sent, using
from fsl_core.base.errors import UserError
from fsl_core.base.storage import fingerprint
from fsl_core.encoders.hub import ALIASES
from fsl_core.encoders.networks.backbones import Activations, Backbone
from fsl_core.encoders.networks.checkpoint import Checkpoint
from fsl_core.encoders.readout import LAYERS_VERSION, PATCHES_VERSION, Readout

_LARGEST_MAP = 8  # a larger feature map is halved: the hallucinator is sized for the 7 × 7 of a ResNet
BUILDING = threading.Lock()
"""Held while a network is built, since the libraries change torch's global state meanwhile."""


@dataclass(frozen=True)
class Preprocessing:
    """The whole image is resized bicubically to a square, with no crop, and normalised."""

    size: int
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)

    @property
    def least_decoded(self) -> int | None:
        """The side down to which a large JPEG may be shrunk as it is decoded."""
        return self.size

    def resize(self, image: Image.Image) -> np.ndarray:
        """The image as pixels [size, size, channel] from 0 to 255."""
        return np.asarray(image.resize((self.size, self.size), Image.Resampling.BICUBIC))

    def normalise(self, pixels: Tensor) -> Tensor:
        """Standardise pixels [image, height, width, channel], and return them as [image, channel, height, width]."""
        mean, std = torch.tensor([self.mean, self.std], device=pixels.device).repeat(1, pixels.shape[2])
        rows = torch.addcmul(-mean / std, pixels.flatten(2).float(), 1 / (255 * std))
        return rows.unflatten(2, (-1, 3)).permute(0, 3, 1, 2)


@dataclass(frozen=True, eq=False)
class Encoder:
    name: str
    """As the user typed it."""
    canonical_name: str = field(kw_only=True)
    """The network's name, however it was typed and whatever its read-out: `resnet18` for `timm:resnet18+layers`."""
    weights: str
    """A digest of the weights."""
    preprocessing: Preprocessing
    build: Callable[[], Backbone] | None = field(default=None, repr=False)
    """Builds the network. Without one, an image's vector is its pixels."""
    vector_is_map_mean: bool = False
    checkpoint: Checkpoint | None = field(default=None, repr=False)
    readout: Readout = field(default_factory=Readout)
    text_side: Callable[[Sequence[str]], Tensor] | None = field(default=None, repr=False)
    """Gives texts vectors [text, dim] that can be compared with the pooled ones. It loads its network when called."""
    _ready: dict[Compute, Backbone] = field(default_factory=dict, repr=False)

    @property
    def identity(self) -> str:
        """What a checkpoint or a model must match: the weights, the preprocessing and the read-out."""
        if not self.readout.widens:
            return self.network_identity
        layers = LAYERS_VERSION if self.readout.layers else None
        patches = PATCHES_VERSION if self.readout.patches else None
        return fingerprint(self.network_identity, layers, patches)

    @property
    def network_identity(self) -> str:
        """A digest of the weights and the preprocessing. Read-outs of one size and pose share it, and their cache."""
        return fingerprint(self.weights, asdict(self.preprocessing), *filter(None, [self.readout.pose]))

    def migrated(self, stored_identity: str) -> str:
        """An identity from a stored model, checkpoint or record, as it is computed today.

        The second release used `corrected_digest` for each transformers model whose vector is its patches' mean.
        """
        former = replace(self, weights=corrected_digest(self.weights))
        today = {former.identity: self.identity, former.network_identity: self.network_identity}
        return today.get(stored_identity, stored_identity)

    @property
    def has_short_name(self) -> bool:
        """Whether it is one of the pretrained networks that this project names and has measured."""
        return self.canonical_name in ALIASES

    @property
    def has_stages(self) -> bool:
        """Whether its network's intermediate layers can be read, as `+layers` and `+patches` need."""
        return self.build is not None

    @property
    def lasting_name(self) -> str:
        """Its name with a checkpoint's path made absolute, so that it loads from any folder."""
        return f"{self.checkpoint.path}{self.readout.suffix}" if self.checkpoint else self.name

    def resized(self, size: int) -> "Encoder":
        """The same weights for another size of input. A size that they cannot take is refused when they are loaded."""
        build_original = self.build
        assert build_original

        def build() -> Backbone:
            backbone = build_original().eval()
            _fit_to_size(backbone, size, self.name)
            return backbone

        return replace(self, preprocessing=replace(self.preprocessing, size=size), build=build, _ready={})

    def precision(self, compute: Compute) -> torch.dtype:
        """The floating-point type that its vectors are computed in."""
        return compute.dtype if self.build else torch.float32

    def running(self, compute: Compute) -> AbstractContextManager[None]:
        """A context to hold while it runs, and until its results are back from the device."""
        return using(Compute(compute.device, self.precision(compute)))

    def network(self, compute: Compute) -> Backbone:
        """The network on the device. It is built on first use, so that a cached dataset never loads it."""
        assert self.build
        with using(compute), BUILDING:
            if compute not in self._ready:
                with torch.random.fork_rng(devices=[]):
                    backbone = self.build().eval().requires_grad_(False)
                backbone.prepare(compute)
                self._ready[compute] = backbone.to(compute.device)
        return self._ready[compute]

    def activations(self, images: Tensor, compute: Compute, stages: bool) -> Activations:
        """One pass over normalised images [image, 3, size, size]. It has a gradient if they ask for one.

        Whatever the pose, the positions of its maps and stages are those of the image as it was given.
        """
        backbone, posed = self.network(compute), self.readout.posed
        images = posed(images)
        if backbone.is_simple_cnn:  # its weights have been converted, so it needs no autocast
            images = images.to(compute.dtype)
        with mixed_precision(compute.device, torch.float32 if backbone.is_simple_cnn else compute.dtype):
            found = backbone.with_stages(images) if stages else Activations(*backbone(images))
        return Activations(found.vectors.float(), posed(found.maps), tuple(map(posed, found.stages)))

    @torch.no_grad()
    def read(self, pixels: Tensor, compute: Compute, stages: bool) -> Activations:
        """One pass over pixels [image, size, size, 3]."""
        if self.build is None:
            return Activations(pixels.flatten(1) / 255, torch.empty(len(pixels), 0))
        images = self.preprocessing.normalise(sent(pixels, compute.device))
        return self.activations(images, compute, stages)


def corrected_digest(weights: str) -> str:
    """Another digest for the same weights, so that vectors and models from before a correction no longer match."""
    return fingerprint(weights, "as its family reads it")


def small_maps(maps: Tensor) -> Tensor:
    """Feature maps [image, channel, height, width] at the size that methods get."""
    while max(maps.shape[2:], default=0) > _LARGEST_MAP:
        maps = torch.nn.functional.avg_pool2d(maps.float(), 2, ceil_mode=True)
    return maps


def _fit_to_size(backbone: Backbone, size: int, name: str) -> None:
    patch = backbone.patch_size
    if size % patch:  # some networks would silently drop the right and lower edges
        nearest = max(round(size / patch), 2) * patch
        raise UserError(f"{name} cuts images into patches of {patch} pixels. Use a multiple, such as +{nearest}px.")
    try:
        backbone.accept_size(size)
        with torch.no_grad():
            backbone(torch.zeros(1, 3, size, size))
    except (AssertionError, RuntimeError, ValueError) as error:
        raise UserError(f"{name} cannot take images of {size} pixels. Try another size, or its own.") from error
