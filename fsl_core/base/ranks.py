"""This process's place in a job that torchrun started, and the ways in which its ranks share work."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import timedelta
from typing import Any, TypeVar

from fsl_core.base.errors import UserError
from fsl_core.base.settings import Settings

T = TypeVar("T")
R = TypeVar("R")
_LONGEST_WAIT = timedelta(hours=12)  # for the first rank, which lists the files; torchrun ends all if one dies
_place = (0, 1)
"""The rank and the number of ranks, for all threads. Only several ranks import torch, as opening data needs none."""


def rank() -> int:
    """This process's number, from 0."""
    return _place[0]


def world() -> int:
    """How many processes work together."""
    return _place[1]


@contextmanager
def joined(settings: Settings) -> Iterator[None]:
    """Join the other ranks for the block; outside torchrun, do nothing."""
    if settings.world_size == 1:
        yield
        return
    import torch
    import torch.distributed as dist

    from fsl_core.base.device import pick_device

    device = pick_device(settings)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=_LONGEST_WAIT)
    try:
        with _placed(dist.get_rank(), dist.get_world_size()):
            yield
    finally:
        dist.destroy_process_group()


def alone() -> AbstractContextManager[None]:
    """Work as a single process within the block, whatever the other ranks do."""
    return _placed(0, 1)


def wait_for_all() -> None:
    """Return once every process has come this far."""
    if world() > 1:
        import torch.distributed as dist

        dist.barrier()


def from_first(work: Callable[[], R]) -> R:
    """Do the work on the first rank, and give its result to all."""
    return next(shared(lambda _: work(), [None]))


def shared(work: Callable[[T], R], tasks: Sequence[T]) -> Iterator[R]:
    """The result of each task, in order, on every rank. The tasks are dealt in rounds of one for each rank.

    Every rank must ask for all the results. A task runs as in a single process, and its UserError is raised on all.
    """
    if world() == 1:
        yield from map(work, tasks)
        return
    import torch.distributed as dist

    for start in range(0, len(tasks), world()):
        outcome: list[R] | UserError
        own = tasks[start + rank() : start + rank() + 1]
        try:
            with alone():
                outcome = list(map(work, own))
        except UserError as error:
            outcome = UserError(error.notice.text, *error.notice.remedies, code=error.notice.code)
        outcomes: list[Any] = [None] * world()
        dist.all_gather_object(outcomes, outcome)
        for outcome in outcomes:
            if isinstance(outcome, UserError):
                raise outcome
            yield from outcome


@contextmanager
def _placed(rank: int, world: int) -> Iterator[None]:
    global _place
    before, _place = _place, (rank, world)
    try:
        yield
    finally:
        _place = before
