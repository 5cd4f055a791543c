"""A user's own torch module, with its transform, as an encoder. It lives only in the process that was given it."""

import copy
import re
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from fsl_core.base.device import Compute, out_of_memory
from fsl_core.base.errors import UserError
from fsl_core.base.storage import fingerprint
from fsl_core.encoders.encoder import Encoder, Preprocessing
from fsl_core.encoders.networks.backbones import Activations, Backbone
from fsl_core.encoders.stored import weights_digest

Transform = Callable[[Image.Image], Any]

_NAME = re.compile(r"\w+#[0-9a-f]{8}")
_PROBE_SIZES = ((320, 240), (200, 300), (1200, 900), (24, 24))  # a transform may treat large or small images apart
_REPEATS = 12  # of each of two probes, in which a flip of even odds goes unseen once in 16 million times
_ALIVE: WeakValueDictionary[str, Encoder] = WeakValueDictionary()
_RECENT: deque[Encoder] = deque(maxlen=4)  # these stay even if the program keeps none of their vectors


@dataclass(frozen=True)
class _Transformed(Preprocessing):
    """The user's transform does the resizing and the normalising."""

    transform: Transform = field(kw_only=True, repr=False)

    @property
    def least_decoded(self) -> None:
        return None

    def resize(self, image: Image.Image) -> np.ndarray:
        return _applied(self.transform, image).permute(1, 2, 0).numpy()

    def normalise(self, pixels: Tensor) -> Tensor:
        return pixels.permute(0, 3, 1, 2).contiguous()


class _ModuleBackbone(Backbone):
    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        try:
            output = self.net(images)
        except Exception as error:
            if out_of_memory(error):
                raise
            raise UserError(
                f"The module failed on a batch of the shape {list(images.shape)} with {error!r}. Give the transform "
                "that it needs."
            ) from error
        output = getattr(output, "pooler_output", output)  # the vector of a model from transformers
        if not (isinstance(output, Tensor) and output.ndim in (2, 4) and len(output) == len(images)):
            given = list(output.shape) if isinstance(output, Tensor) else f"a {type(output).__name__}"
            raise UserError(
                f"The module must return a tensor [image, dim] or [image, channel, height, width], and it returned "
                f"{given}. Wrap it in a module that pools."
            )
        maps = output.float() if output.ndim == 4 else output.float()[..., None, None]
        return maps.mean((2, 3)), maps


class _ModuleEncoder(Encoder):
    """A user's module, which runs in float32. Its `weights` digest covers the transform and the code too."""

    @property
    def network_identity(self) -> str:
        return self.weights

    @property
    def has_stages(self) -> bool:
        return False

    def precision(self, compute: Compute) -> torch.dtype:
        return torch.float32

    def activations(self, images: Tensor, compute: Compute, stages: bool) -> Activations:
        return super().activations(images, Compute(compute.device, torch.float32), stages)


def module_encoder(module: nn.Module, transform: Transform | None) -> Encoder:
    """An encoder of a frozen copy of the module. `known_module` finds it by its name within this process."""
    try:
        frozen = copy.deepcopy(module).to("cpu", torch.float32).eval().requires_grad_(False)
    except Exception as error:
        raise UserError(f"The module cannot be copied ({error}). Give its vectors to open_data instead.") from error
    probes = [_probe(size) for size in _PROBE_SIZES]
    probes.append(probes[0].convert("L").convert("RGB"))
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        preprocessing = _preprocessing(transform, probes)
        images = preprocessing.normalise(torch.from_numpy(np.stack([preprocessing.resize(probe) for probe in probes])))
        vectors, again = (_ModuleBackbone(frozen)(images)[0] for _ in range(2))
    if not torch.allclose(vectors, again, rtol=1e-3, atol=1e-5, equal_nan=True):
        raise UserError("The module gives other vectors each time, even in evaluation mode. Turn its randomness off.")
    weights = {name: value for name, value in frozen.state_dict().items() if isinstance(value, Tensor)}
    identity = fingerprint(weights_digest(weights), _sketch(images), _sketch(vectors))
    name = f"{type(module).__name__}#{identity[:8]}"

    def build() -> Backbone:
        return _ModuleBackbone(copy.deepcopy(frozen))

    encoder = _ALIVE.setdefault(name, _ModuleEncoder(name, identity, preprocessing, build, canonical_name=name))
    _RECENT.append(encoder)
    return encoder


def is_module_name(name: str) -> bool:
    """Whether the name has the form that `module_encoder` gives."""
    return bool(_NAME.fullmatch(name))


def known_module(name: str) -> Encoder:
    """The encoder that `module_encoder` gave this name."""
    if (encoder := _ALIVE.get(name)) is None:
        raise UserError(
            f"The encoder {name} is a module from Python. In Python, call embed(data, module, transform=...) with "
            "the same weights and transform first."
        )
    return encoder


def _probe(size: tuple[int, int]) -> Image.Image:
    coarse = np.random.default_rng(size).integers(0, 256, (size[1] // 8, size[0] // 8, 3), np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.NEAREST)


def _preprocessing(transform: Transform | None, probes: list[Image.Image]) -> Preprocessing:
    if transform is None:
        return Preprocessing(224)
    firsts = [_applied(transform, probe) for probe in probes]
    for probe, first in zip(probes[:2], firsts[:2], strict=True):
        if not all(torch.equal(_applied(transform, probe), first) for _ in range(_REPEATS)):
            raise UserError("The transform is random, so an image would have no one vector. Give the evaluation one.")
    if len({first.shape for first in firsts}) > 1:
        raise UserError("The transform gives images of several sizes. Resize to (height, width), or add a CenterCrop.")
    return _Transformed(firsts[0].shape[1], transform=transform)


def _applied(transform: Transform, image: Image.Image) -> Tensor:
    """The transformed image [channel, height, width], checked."""
    try:
        values = transform(image)
    except Exception as error:
        raise UserError(f"The transform must take a PIL image, and it failed on one with {error!r}.") from error
    if not (isinstance(values, Tensor) and values.ndim == 3):
        given = list(values.shape) if isinstance(values, Tensor) else f"a {type(values).__name__}"
        raise UserError(f"The transform must return a tensor [channel, height, width], and it returned {given}.")
    return values.as_subclass(Tensor).detach().cpu().float()


def _sketch(values: Tensor) -> list[object]:
    """The shape, and a few digits that change with the values, but seldom with a processor's rounding."""
    flat = values.flatten().double()
    directions = torch.rand(4, len(flat), generator=torch.Generator().manual_seed(0), dtype=torch.float64) - 0.5
    length = float(flat.norm()) or 1.0
    return [list(values.shape), f"{length:.3g}", *(f"{share:z.3f}" for share in (directions @ flat / length).tolist())]
