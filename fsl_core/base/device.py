"""Which processor to use, in which precision, and what to do when its memory runs out."""

import logging
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple, TypeVar

import torch

from fsl_core.base.errors import UserError, counted, first_line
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


class Compute(NamedTuple):
    """Where networks run, and in which precision."""

    device: torch.device
    dtype: torch.dtype


def pick_device(settings: Settings) -> torch.device:
    """The device to run on. `auto` is CUDA, then MPS, then the CPU. Under torchrun each rank takes its own GPU."""
    device = _asked_for(settings)
    if not (fault := _fault_of(device)):
        return device
    if settings.device != "auto" or settings.world_size > 1:  # a rank on the CPU would hang those on GPUs
        raise UserError(f"The device {device} cannot be used: {fault}", _USE_CPU)
    _log_once(fallback_notice(settings))
    return torch.device("cpu")


def fallback_notice(settings: Settings) -> Notice | None:
    """Why `auto` has passed over a GPU, if it has."""
    if fault := _fault_of(_asked_for(settings)):
        return warning("gpu-unusable", f"A GPU is visible but cannot be used, so this runs on the CPU: {fault}")
    return None


def _asked_for(settings: Settings) -> torch.device:
    name = settings.device
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    kind, _, index = name.partition(":")
    counts = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    if not (index or "0").isdecimal() or int(index or 0) >= counts.get(kind, 0):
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
