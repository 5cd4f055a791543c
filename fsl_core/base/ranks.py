"""This process's place in a job that torchrun started."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.distributed as dist

from fsl_core.base.device import pick_device
from fsl_core.base.settings import Settings


def rank() -> int:
    """This process's number, from 0."""
    return dist.get_rank() if world() > 1 else 0


def world() -> int:
    """How many processes have joined."""
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def wait_for_all() -> None:
    """Return once every process has come this far."""
    if world() > 1:
        dist.barrier()


@contextmanager
def joined(settings: Settings) -> Iterator[None]:
    """Join the other ranks for the block; outside torchrun, do nothing."""
    if settings.world_size == 1:
        yield
        return
    device = pick_device(settings)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield
    finally:
        dist.destroy_process_group()
