"""What every method provides, and how one is run within a memory budget."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch
from torch import Tensor

from fsl_core.device import in_chunks
from fsl_core.embeddings.embed import Embeddings
from fsl_core.methods.task import Task
from fsl_core.networks.checkpoint import Checkpoint

_BUDGET = {"cpu": 2**25, "cuda": 2**31}  # bytes for a chunk of episodes; a CPU is fastest within its cache
_MOST_FOR_ONE_EPISODE = 2**29


def option(
    default: Any, kind: type, help: str, *, least: float = 0, most: float = 1e6, choices: Sequence[str] = ()
) -> Any:
    """A dataclass field that users set as `method:name=value`. A default of None is chosen from the episode."""
    return field(
        default=default, metadata={"kind": kind, "help": help, "least": least, "most": most, "choices": choices}
    )


@dataclass(frozen=True)
class Method:
    """A frozen set of options with a rule from support to distances. One query never changes another's result."""

    name: ClassVar[str]
    summary: ClassVar[str]
    differentiable: ClassVar[bool] = False
    needs_maps: ClassVar[bool] = False
    sharpness: ClassVar[float] = 20.0
    """The factor on `scores` that gives probabilities where there are too few shots to fit one."""

    def distances(self, task: Task) -> Tensor:
        """[episode, query, way]; the nearest class wins."""
        raise NotImplementedError

    def logits(self, distances: Tensor) -> Tensor:
        """What the training loss takes the softmax of."""
        return -distances

    def scores(self, distances: Tensor) -> Tensor:
        """Logits, up to one factor, that do not depend on the features' scale."""
        return -distances / distances.abs().mean(-1, keepdim=True).clamp_min(1e-200)

    def bind(self, embeddings: Embeddings) -> "Method":
        """The method ready for these embeddings, with its checkpoint loaded. Raises Unavailable."""
        return self

    @property
    def source(self) -> Checkpoint | None:
        """The checkpoint that `bind` loaded."""
        return None

    def state(self) -> dict[str, Tensor]:
        """What `bind` added, for a saved model."""
        return {}

    def with_state(self, state: Mapping[str, Tensor]) -> "Method":
        return self

    def numbers(self, task: Task) -> tuple[int, int]:
        """Roughly how many float64 numbers one episode needs: a fixed part, and a part for each query."""
        support = task.rows[0].numel()
        dim = 0 if task.pool.tabulate else task.pool.vectors.shape[1]
        return support * (4 * support + 2 * dim), 4 * support + 2 * dim


def chunks_of_distances(method: Method, task: Task) -> Iterator[Tensor]:
    """`method.distances` for consecutive chunks of episodes. Very many queries are divided as well."""
    fixed, each = method.numbers(task)
    queries = min(task.query_rows.shape[1], max(_MOST_FOR_ONE_EPISODE // (8 * each), 1))

    def work(part: slice) -> Tensor:
        pieces = (
            Task(task.pool, task.rows[part], rows, task.notes) for rows in task.query_rows[part].split(queries, 1)
        )
        with torch.no_grad():
            return torch.cat([method.distances(piece) for piece in pieces], 1)

    budget = _BUDGET.get(task.rows.device.type, _BUDGET["cuda"])
    return in_chunks(work, len(task.rows), max(budget // (8 * (fixed + each * queries)), 1))


def all_distances(method: Method, task: Task) -> Tensor:
    return torch.cat(list(chunks_of_distances(method, task)))
