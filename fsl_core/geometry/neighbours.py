"""Exact nearest neighbours, in blocks of bounded memory on the vectors' device."""

import torch
from torch import Tensor

from fsl_core.encoders.embeddings.embed import Embeddings

_BLOCK = 2**24


def nearest(points: Tensor, among: Tensor, count: int, excluded: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Distances and rows [point, count] of the nearest of `among`. `excluded[i]` is not point i's neighbour."""
    count = min(count, len(among) - (excluded is not None))
    centre = among.mean(0)
    distances = points.new_full((len(points), count), torch.inf)
    rows = torch.zeros_like(distances, dtype=torch.int64)
    for first in range(0, len(among), 2**15):
        block = among[first : first + 2**15] - centre
        norms, step = block.square().sum(1), max(_BLOCK // len(block), 1)
        for start in range(0, len(points), step):
            part = slice(start, start + step)
            scores = torch.addmm(norms, points[part] - centre, block.T, alpha=-2)
            if excluded is not None:
                column = excluded[part] - first
                inside = ((column >= 0) & (column < len(block))).nonzero()[:, 0]
                scores[inside, column[inside]] = torch.inf
            best = scores.topk(min(count, len(block)), largest=False)
            merged = torch.cat([distances[part], best.values], 1).topk(count, largest=False)
            distances[part] = merged.values
            rows[part] = torch.cat([rows[part], best.indices + first], 1).gather(1, merged.indices)
    # The expanded square loses the small distances that tell duplicates apart, so they are measured again.
    step = max(_BLOCK // (max(count, 1) * points.shape[1]), 1)
    for start in range(0, len(points), step):
        part = slice(start, start + step)
        distances[part] = (among[rows[part]] - points[part, None]).norm(dim=-1)
    distances, order = distances.sort(stable=True)
    return distances, rows.gather(1, order)


def neighbours(vectors: Tensor, count: int, rows: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The nearest other vectors of every vector, or of those in `rows`."""
    if rows is None:
        return nearest(vectors, vectors, count, torch.arange(len(vectors), device=vectors.device))
    rows = rows.to(vectors.device)
    return nearest(vectors[rows], vectors, count, rows)


def most_similar(embeddings: Embeddings, id_: str, count: int) -> dict[str, float]:
    """An image's nearest neighbours by id, with their distances."""
    distances, rows = neighbours(embeddings.tensor(), count, torch.from_numpy(embeddings.dataset.rows([id_])))
    return dict(zip(embeddings.dataset.ids[rows[0].cpu().numpy()], distances[0].tolist(), strict=True))
