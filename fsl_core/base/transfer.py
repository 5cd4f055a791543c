"""How tensors reach a device, and the rules for working on it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
from torch import Tensor

from fsl_core.base.device import DEVICE_LOCK, Compute


@contextmanager
def using(compute: Compute) -> Iterator[None]:
    """Hold this around all work with a network. It keeps MPS to one thread, and cuDNN's float32 from being TF32."""
    if compute.device.type == "mps":
        with DEVICE_LOCK:
            yield
    elif compute.device.type == "cuda" and compute.dtype == torch.float32:
        with DEVICE_LOCK, _without_tf32():
            yield
    else:
        yield


def mixed_precision(device: torch.device, dtype: torch.dtype) -> AbstractContextManager[object]:
    """Autocast to a half-precision `dtype`. For float32, turn off any autocast of the caller's."""
    is_half = dtype != torch.float32
    return torch.autocast(device.type, dtype if is_half else None, enabled=is_half)


def staged(tensor: Tensor, device: torch.device) -> Tensor:
    """Pin a CPU tensor's memory for CUDA, so that `sent` can copy it while the device is busy."""
    return tensor.pin_memory() if device.type == "cuda" else tensor


def sent(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy a CPU tensor to the device. A copy to MPS that does not block may read memory that has been freed."""
    return tensor.to(device, non_blocking=device.type == "cuda")


def converted(tensor: Tensor, like: Tensor) -> Tensor:
    """Convert to the device and type of `like`, in two steps: MPS gives zeros if one call does both for float64."""
    if like.dtype == torch.float64:
        return tensor.to(like.device).to(like.dtype)
    return tensor.to(like.dtype).to(like.device)


@contextmanager
def _without_tf32() -> Iterator[None]:
    """Turn TF32 off. Of torch's two switches, the older cannot be read once a program has used the newer."""
    cudnn: Any = torch.backends.cudnn
    convolutions, recurrences = cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision
    cudnn.allow_tf32 = False
    cudnn.conv.fp32_precision = cudnn.rnn.fp32_precision = "ieee"
    try:
        yield
    finally:
        cudnn.allow_tf32 = convolutions == "tf32"
        cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision = convolutions, recurrences
