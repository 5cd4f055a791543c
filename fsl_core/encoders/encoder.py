"""An encoder: weights, the preprocessing that belongs to them, and the fastest way to run them on a device."""

import threading
from collections.abc import Callable
from dataclasses import asdict, dataclass, field

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from fsl_core.device import Compute
from fsl_core.networks.backbones import Backbone
from fsl_core.networks.checkpoint import Checkpoint
from fsl_core.storage import fingerprint

_LARGEST_MAP = 8  # a larger feature map is halved: the hallucinator is sized for the 7 × 7 of a ResNet
_BUILDING = threading.Lock()


@dataclass(frozen=True)
class Preprocessing:
    """The whole image is resized bicubically to a square, with no crop, and normalised."""

    size: int
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)

    def resize(self, image: Image.Image) -> np.ndarray:
        """0–255 [size, size, channel]"""
        return np.asarray(image.resize((self.size, self.size), Image.Resampling.BICUBIC))

    def normalise(self, pixels: Tensor) -> Tensor:
        """0–255 [image, height, width, channel] -> [image, channel, height, width], stored channels last."""
        mean, std = torch.tensor([self.mean, self.std], device=pixels.device).repeat(1, pixels.shape[2])
        rows = torch.addcmul(-mean / std, pixels.flatten(2).float(), 1 / (255 * std))
        return rows.unflatten(2, (-1, 3)).permute(0, 3, 1, 2)


@dataclass(frozen=True, eq=False)
class Encoder:
    name: str
    weights: str
    """A digest of the weights."""
    preprocessing: Preprocessing
    build: Callable[[], Backbone] | None = field(default=None, repr=False)
    """Without a network, an image's vector is its pixels."""
    vector_is_map_mean: bool = False
    checkpoint: Checkpoint | None = field(default=None, repr=False)
    _ready: dict[Compute, Backbone] = field(default_factory=dict, repr=False)

    @property
    def identity(self) -> str:
        """What a checkpoint or a model must match: the weights and the preprocessing."""
        return fingerprint(self.weights, asdict(self.preprocessing))

    def precision(self, compute: Compute) -> torch.dtype:
        """What its vectors are computed in."""
        return compute.dtype if self.build else torch.float32

    def network(self, compute: Compute) -> Backbone:
        """Built on first use, so that a cached dataset never loads it."""
        assert self.build
        with _BUILDING:
            if compute not in self._ready:
                with torch.random.fork_rng(devices=[]):
                    backbone = self.build().eval().requires_grad_(False)
                if backbone.plain:
                    backbone.fold_batch_norm()
                    backbone.to(compute.dtype).to(memory_format=torch.channels_last)
                self._ready[compute] = backbone.to(compute.device)
        return self._ready[compute]

    @torch.no_grad()
    def run(self, pixels: Tensor, compute: Compute) -> tuple[Tensor, Tensor]:
        """Vectors [image, dim] and feature maps [image, channel, height, width] of pixels [image, size, size, 3]."""
        if self.build is None:
            return pixels.flatten(1) / 255, torch.empty(len(pixels), 0)
        backbone, (device, dtype) = self.network(compute), compute
        images = self.preprocessing.normalise(pixels.to(device, non_blocking=True))
        with torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16 and not backbone.plain):
            vectors, maps = backbone(images.to(dtype) if backbone.plain else images)
        while max(maps.shape[2:]) > _LARGEST_MAP:
            maps = torch.nn.functional.avg_pool2d(maps.float(), 2, ceil_mode=True)
        return vectors.float(), maps
