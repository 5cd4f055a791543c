"""The processors that work runs on: which one, in which precision, and within how much memory."""

import logging
import re
import shutil
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from fsl_core.base.errors import UserError, counted, first_line, install_command
from fsl_core.base.notices import Notice, Remedy, warning
from fsl_core.base.settings import Settings

T = TypeVar("T")
DEVICE_LOCK = threading.RLock()
"""Held by the one thread that may use MPS, or change cuDNN's precision."""
_USE_CPU = Remedy("Use the CPU", {"device": "cpu"})
_OUT_OF_MEMORY = re.compile(
    r"out of memory|allocate memory"  # CUDA, MPS, and the CPU on Linux and macOS
    r"|not enough memory|bad[_ ]alloc"  # the CPU on Windows, and C++
    r"|ALLOC(ATION)?_FAILED|MemoryAllocation"  # cuBLAS, cuDNN, cuSOLVER and the CUDA runtime
    r"|invalid buffer size|insufficient memory|failed to allocate",  # Metal
    re.IGNORECASE,
)
_MOST_DECODERS = 16  # enough to feed a GPU
_CUDA_BUILDS = "https://download.pytorch.org/whl/cu130"  # the one CUDA that every torch from 2.11 to 2.15 is built for


class Compute(NamedTuple):
    """Where networks run, and in which precision."""

    device: torch.device
    dtype: torch.dtype


def pick_device(settings: Settings) -> torch.device:
    """The device to run on. `auto` is CUDA, then MPS, then the CPU. Under torchrun each rank takes its own GPU."""
    device = _asked_for(settings)
    fault = _fault_of(device)
    if fault and (settings.device != "auto" or settings.world_size > 1):  # a rank on the CPU would hang those on GPUs
        raise UserError(f"The device {device} cannot be used: {fault}", _USE_CPU)
    if settings.rank == 0 and (notice := fallback_notice(settings)):
        _log_once(notice)
    return torch.device("cpu") if fault else device


def fallback_notice(settings: Settings) -> Notice | None:
    """Why `auto` has passed over a GPU, if it has."""
    if fault := _fault_of(_asked_for(settings)):
        return warning("gpu-unusable", f"A GPU is visible but cannot be used, so this runs on the CPU: {fault}")
    if settings.device == "auto" and (advice := _cuda_build_advice()):
        return warning("cpu-only-torch", f"This runs on the CPU. {advice}")
    return None


@cache
def _cuda_build_advice() -> str:
    """How to get a torch with CUDA, if this one is for the CPU alone and NVIDIA's driver lists a card."""
    if torch.version.cuda or torch.version.hip or not (program := shutil.which("nvidia-smi")):
        return ""
    try:
        cards = subprocess.run([program, "-L"], stdin=subprocess.DEVNULL, capture_output=True, timeout=5).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""
    if not cards.startswith(b"GPU "):
        return ""
    command = install_command(f"-U torch torchvision -i {_CUDA_BUILDS}")
    return f"The machine has an NVIDIA GPU, but the installed PyTorch has no CUDA. To use it, stop and run: {command}"


def _asked_for(settings: Settings) -> torch.device:
    name = settings.device
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    kind, _, index = name.partition(":")
    counts = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    if not (index or "0").isdecimal() or int(index or 0) >= counts.get(kind, 0):
        if kind == "cuda" and (advice := _cuda_build_advice()):
            raise UserError(advice)
        offered = ", ".join(kind for kind, count in counts.items() if count)
        raise UserError(f"This machine has no device '{name}'. Use auto or one of: {offered}.")
    if kind == "mps" and settings.world_size > 1:
        raise UserError("Several processes cannot share a Mac's GPU. Run without torchrun.", _USE_CPU)
    if kind != "cuda":
        return torch.device(kind)
    if index:
        return torch.device(kind, int(index))
    processes, gpus = max(settings.local_world_size, settings.local_rank + 1), counts[kind]
    if processes > gpus:
        raise UserError(
            f"torchrun started {processes} processes here, each of which needs its own GPU, and there are {gpus}. "
            f"Give torchrun --nproc-per-node {gpus}.",
            _USE_CPU,
        )
    return torch.device(kind, settings.local_rank)


@cache
def _fault_of(device: torch.device) -> str:
    """What stops a first small computation: an old driver, a build for other GPUs, or a GPU that is full or taken."""
    if device.type == "cpu":
        return ""
    try:
        with DEVICE_LOCK:
            square = torch.ones(2, 2, device=device)
            (square @ square).cpu()
    except (RuntimeError, AssertionError) as error:  # a build without CUDA asserts
        return first_line(error).rstrip(".") + "."
    return ""


@cache
def _log_once(notice: Notice) -> None:
    logging.getLogger(__name__).warning(str(notice))


def pick_compute(settings: Settings) -> Compute:
    """The device, with bfloat16 where the hardware has it, unless the settings ask for float32."""
    device = pick_device(settings)
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        features = torch.cpu.get_capabilities()
        native = device.type == "cpu" and bool(features.get("avx512_bf16") or features.get("amx_bf16"))
    return Compute(device, torch.bfloat16 if native and not settings.float32 else torch.float32)


def solver_device(device: torch.device) -> torch.device:
    """The device for float64 linear algebra: the same one, or the CPU for MPS, which has no float64."""
    return torch.device("cpu") if device.type == "mps" else device


def describe_device(device: torch.device) -> str:
    """The device as a user reads it, such as "CPU (4 threads)"."""
    if device.type == "cuda":
        return f"CUDA ({torch.cuda.get_device_name(device)})"
    threads = torch.get_num_threads()
    return "Apple GPU (MPS)" if device.type == "mps" else f"CPU ({counted(threads, 'thread')})"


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


@cache
def cores() -> int:
    """The number of cores that this process may use, within its affinity and a container's quota."""
    import joblib

    return int(joblib.cpu_count())


def decoders() -> int:
    """The number of threads that decode images."""
    return min(cores(), _MOST_DECODERS)


def out_of_memory(error: BaseException) -> bool:
    """Whether memory ran out. Only CUDA's allocator has a class for that; other libraries raise RuntimeError."""
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or bool(_OUT_OF_MEMORY.search(str(error)))


@contextmanager
def on_out_of_memory(refusal: Callable[[], UserError]) -> Iterator[None]:
    """Raise `refusal()` if memory runs out within the block."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if out_of_memory(error):
            raise refusal() from error
        raise


def in_chunks(work: Callable[[slice], T], total: int, size: int) -> Iterator[T]:
    """Run `work` over consecutive slices of range(total), halving their size whenever memory runs out."""
    start = 0
    while start < total:
        stop = min(start + size, total)
        try:
            done = work(slice(start, stop))
        except (RuntimeError, MemoryError) as error:
            if not out_of_memory(error):
                raise
            if stop - start == 1:
                raise UserError("Memory ran out on a single item. Use a smaller encoder or episode.") from error
            size = (stop - start) // 2
            continue
        yield done
        start = stop
