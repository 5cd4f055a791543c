"""How tensors reach a device, and the rules for working on it."""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from fsl_core.device import TURN, Compute

_RESIDENT: dict[tuple[int, torch.device], Tensor] = {}


@contextmanager
def using(compute: Compute) -> Iterator[None]:
    """Around all work with a network. Two threads on MPS at once can crash it, and cuDNN's float32 is really TF32."""
    if compute.device.type == "mps":
        with TURN:
            yield
    elif compute.device.type == "cuda" and compute.dtype == torch.float32:
        with TURN:
            allowed, torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.allow_tf32, False
            try:
                yield
            finally:
                torch.backends.cudnn.allow_tf32 = allowed
    else:
        yield


def staged(tensor: Tensor, device: torch.device) -> Tensor:
    """A CPU tensor that `sent` can copy while the device is busy."""
    return tensor.pin_memory() if device.type == "cuda" else tensor


def sent(tensor: Tensor, device: torch.device) -> Tensor:
    """A CPU tensor on the device. A copy to MPS that does not block may read memory that has been freed."""
    return tensor.to(device, non_blocking=device.type == "cuda")


def converted(tensor: Tensor, like: Tensor) -> Tensor:
    """With the device and type of `like`. MPS gives zeros if one call moves a tensor and makes it float64."""
    if like.dtype == torch.float64:
        return tensor.to(like.device).to(like.dtype)
    return tensor.to(like.dtype).to(like.device)


def resident(array: np.ndarray, device: torch.device) -> Tensor:
    """The array on the device, where it stays for as long as the array lives. Neither may be changed."""
    if device.type == "cpu":
        return torch.from_numpy(array)
    key = id(array), device
    if key not in _RESIDENT:
        _RESIDENT[key] = torch.from_numpy(array).to(device)
        weakref.finalize(array, _RESIDENT.pop, key, None)
    return _RESIDENT[key]
