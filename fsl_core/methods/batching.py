"""Fit and ask a method without gradients, within a memory budget."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from fsl_core.base.device import in_chunks
from fsl_core.base.notices import Notice
from fsl_core.methods.episodes import Queries, Support
from fsl_core.methods.method import Fitted, Method

_CPU_BYTES = 2**25  # for a chunk of episodes: a CPU is fastest within its cache
_GPU_BYTES = 2**31  # a GPU is fastest with few, large kernels
_QUERY_BYTES = 2**29  # one episode's queries are divided past this


class ChunkResult(NamedTuple):
    distances: Tensor  # [episode, query, way]
    notes: tuple[Notice, ...]
    is_protonet: bool


@torch.no_grad()
def fit(method: Method, support: Support) -> Fitted:
    """`method.fit`, for prediction."""
    return method.fit(support)


def ask(method: Method, fitted: Fitted, queries: Queries) -> Tensor:
    """`fitted.distances`, [episode, query, way], with very many queries divided, and gradients only if they ask."""
    with torch.set_grad_enabled(torch.is_grad_enabled() and queries.pool.vectors.requires_grad):
        if method.transductive:
            return fitted.distances(queries)
        parts = queries.rows.split(_queries_at_once(method, fitted.support, queries), 1)
        return torch.cat([fitted.distances(Queries(queries.pool, rows)) for rows in parts], 1)


def answers_in_chunks(method: Method, support: Support, queries: Queries) -> Iterator[ChunkResult]:
    """Fit and ask consecutive chunks of episodes."""

    def work(episodes: slice) -> ChunkResult:
        fitted = fit(method, support[episodes])
        distances = ask(method, fitted, queries[episodes])
        return ChunkResult(distances, fitted.notes, method.reduces_to_protonet(fitted.support))

    footprint = method.footprint(support)
    one_episode = 8 * (footprint.fit + footprint.each_query * _queries_at_once(method, support, queries))
    budget = _CPU_BYTES if support.rows.device.type == "cpu" else _GPU_BYTES
    return in_chunks(work, len(support.rows), max(budget // one_episode, 1))


def all_distances(method: Method, support: Support, queries: Queries) -> Tensor:
    """The distances [episode, query, way] of all the episodes."""
    return torch.cat([chunk.distances for chunk in answers_in_chunks(method, support, queries)])


def _queries_at_once(method: Method, support: Support, queries: Queries) -> int:
    count = max(queries.rows.shape[1], 1)
    if method.transductive:
        return count
    return min(count, max(_QUERY_BYTES // (8 * method.footprint(support).each_query), 1))
