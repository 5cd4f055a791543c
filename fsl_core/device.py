"""Which processor to use, in which precision, and what to do when its memory runs out."""

import os
from collections.abc import Callable, Iterator
from typing import TypeVar

import torch

from fsl_core.errors import UserError

T = TypeVar("T")


def pick_device(name: str | torch.device = "auto") -> torch.device:
    """`auto` is CUDA, then MPS, then the CPU. Under torchrun each rank takes its own GPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    kind, _, index = str(name).partition(":")
    counts = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    if kind == "cuda" and not index:
        index = os.environ.get("LOCAL_RANK", "0")
    if not (index or "0").isdecimal() or int(index or 0) >= counts.get(kind, 0):
        offered = ", ".join(kind for kind, count in counts.items() if count)
        raise UserError(f"This machine has no device '{name}'. Use auto or one of: {offered}.")
    return torch.device(kind, int(index)) if kind == "cuda" else torch.device(kind)


def solver_device(device: torch.device) -> torch.device:
    """Where float64 linear algebra runs: MPS has none."""
    return torch.device("cpu") if device.type == "mps" else device


def fast_dtype(device: torch.device) -> torch.dtype:
    """The precision for networks: bfloat16 where the hardware has it, unless FEWSHOT_PRECISION=float32."""
    asked = os.environ.get("FEWSHOT_PRECISION", "auto")
    if asked not in ("auto", "float32"):
        raise UserError(f"FEWSHOT_PRECISION is '{asked}'. Set it to auto or float32.")
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        features = torch.cpu.get_capabilities()
        native = device.type == "cpu" and bool(features.get("avx512_bf16") or features.get("amx_bf16"))
    return torch.bfloat16 if native and asked == "auto" else torch.float32


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return f"CUDA ({torch.cuda.get_device_name(device)})"
    threads = torch.get_num_threads()
    return "Apple GPU (MPS)" if device.type == "mps" else f"CPU ({threads} thread{'s' * (threads > 1)})"


def out_of_memory(error: BaseException) -> bool:
    """Only CUDA has an exception class for this; the CPU and MPS allocators raise a RuntimeError."""
    text = str(error)
    return (
        isinstance(error, torch.OutOfMemoryError | MemoryError) or "out of memory" in text or "allocate memory" in text
    )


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
