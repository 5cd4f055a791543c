"""An encoder: weights, the preprocessing that belongs to them, and the fastest way to run them on a device."""

import threading
from collections.abc import Callable
from dataclasses import asdict, dataclass, field

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from fsl_core.device import fast_dtype
from fsl_core.networks.backbones import Backbone
from fsl_core.networks.checkpoint import Checkpoint
from fsl_core.storage import fingerprint

_LARGEST_MAP = 8
_BUILDING = threading.Lock()


@dataclass(frozen=True)
class Preprocessing:
    """The whole image is resized bicubically to a square, with no crop, and normalised."""

    size: int
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)

    def resize(self, image: Image.Image) -> np.ndarray:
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
    _ready: dict[tuple[torch.device, torch.dtype], Backbone] = field(default_factory=dict, repr=False)

    @property
    def identity(self) -> str:
        """What a checkpoint or a model must match: the weights and the preprocessing."""
        return fingerprint(self.weights, asdict(self.preprocessing))

    def precision(self, device: torch.device) -> torch.dtype:
        return fast_dtype(device) if self.build else torch.float32

    def network(self, device: torch.device) -> Backbone:
        """Built on first use, so that a cached dataset never loads it."""
        assert self.build
        dtype = self.precision(device)
        with _BUILDING:
            if (device, dtype) not in self._ready:
                with torch.random.fork_rng(devices=[]):
                    backbone = self.build().eval().requires_grad_(False)
                if backbone.plain:
                    backbone.fold_batch_norm()
                    backbone.to(dtype).to(memory_format=torch.channels_last)
                self._ready[device, dtype] = backbone.to(device)
        return self._ready[device, dtype]

    @torch.no_grad()
    def run(self, pixels: Tensor, device: torch.device) -> tuple[Tensor, Tensor]:
        """Vectors and feature maps of resized images. A map is halved until it is at most 8 × 8."""
        if self.build is None:
            return pixels.flatten(1) / 255, torch.empty(len(pixels), 0)
        backbone, dtype = self.network(device), self.precision(device)
        images = self.preprocessing.normalise(pixels.to(device, non_blocking=True))
        with torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16 and not backbone.plain):
            vectors, maps = backbone(images.to(dtype) if backbone.plain else images)
        while max(maps.shape[2:]) > _LARGEST_MAP:
            maps = torch.nn.functional.avg_pool2d(maps.float(), 2, ceil_mode=True)
        return vectors.float(), maps
