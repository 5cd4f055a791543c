"""Which processor to use, in which precision, and what to do when its memory runs out."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import torch

from fsl_core.errors import UserError
from fsl_core.settings import Settings

T = TypeVar("T")


class Compute(NamedTuple):
    """Where networks run, and in which precision."""

    device: torch.device
    dtype: torch.dtype


def pick_device(settings: Settings) -> torch.device:
    """`auto` is CUDA, then MPS, then the CPU. Under torchrun each rank takes its own GPU."""
    name = settings.device
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    kind, _, index = name.partition(":")
    counts = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    if kind == "cuda" and not index:
        index = str(settings.local_rank)
    if not (index or "0").isdecimal() or int(index or 0) >= counts.get(kind, 0):
        offered = ", ".join(kind for kind, count in counts.items() if count)
        raise UserError(f"This machine has no device '{name}'. Use auto or one of: {offered}.")
    return torch.device(kind, int(index)) if kind == "cuda" else torch.device(kind)


def pick_compute(settings: Settings) -> Compute:
    """Networks run in bfloat16 where the hardware has it, unless the settings ask for float32."""
    device = pick_device(settings)
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        features = torch.cpu.get_capabilities()
        native = device.type == "cpu" and bool(features.get("avx512_bf16") or features.get("amx_bf16"))
    return Compute(device, torch.bfloat16 if native and not settings.float32 else torch.float32)


def solver_device(device: torch.device) -> torch.device:
    """Where float64 linear algebra runs: MPS has none."""
    return torch.device("cpu") if device.type == "mps" else device


def describe_device(device: torch.device) -> str:
    """Its name for a reader."""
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
