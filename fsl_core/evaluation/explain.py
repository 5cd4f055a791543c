"""Why a method answered one query as it did, and a picture of the episode."""

from dataclasses import dataclass, field
from itertools import combinations

import numpy as np
import torch
from torch import Tensor

from fsl_core.evaluation.single import EpisodeRun
from fsl_core.geometry.neighbours import nearest
from fsl_core.geometry.spectra import principal_directions
from fsl_core.methods.fsn import FSN
from fsl_core.methods.task import Pool, Task
from fsl_core.methods.tfh import TFH

_SHOWN = 3
_MOST_INVENTED = 50


@dataclass(frozen=True)
class FuzzySimplex:
    name: str
    ids: list[str]
    membership: float
    distance: float


@dataclass(frozen=True, eq=False)
class Shift:
    """What hallucination did to one class's prototype."""

    name: str
    samples: int
    moved: float
    """The length of the move, as a share of the real prototype's norm."""
    spread: float
    """How much the samples differ, as a share of their norm."""
    before: float
    after: float
    """The query's distance to the prototype, before and after the move."""
    nearest: list[str]
    """The real images nearest to the moved prototype."""
    invented: Tensor = field(repr=False)


@dataclass(frozen=True, eq=False)
class Picture:
    """The episode along its support's two principal directions. It is a projection: no method works in it."""

    support: np.ndarray
    queries: np.ndarray
    centroids: np.ndarray
    edges: list[tuple[str, np.ndarray, float]]
    invented: dict[str, np.ndarray]
    variance: float


def _task(run: EpisodeRun, query: int) -> Task:
    return Task.on(Pool.of(run.embeddings), run.batch.support, run.batch.queries[:, query : query + 1])


def nearest_support(run: EpisodeRun, query: int) -> dict[str, dict[str, float]]:
    """For each class, its support images nearest to the query, with their distances."""
    vectors, found = run.embeddings.vectors, {}
    for name, rows in zip(run.episode.classes, run.batch.support[0], strict=True):
        distances = np.linalg.norm(vectors[rows[rows >= 0]] - vectors[run.batch.queries[0, query]], axis=1)
        found[name] = {run.batch.ids[rows[n]]: float(distances[n]) for n in distances.argsort()[:_SHOWN]}
    return found


@torch.no_grad()
def simplices(run: EpisodeRun, method: FSN, query: int) -> list[FuzzySimplex]:
    """Every simplex, class by class, the largest memberships first."""
    found = []
    for part in method.complexes(_task(run, query)):
        for number, way in enumerate(part.members.tolist()):
            rows = run.batch.support[0, way][part.shots[number][part.vertices].cpu().numpy()]
            measures = zip(rows, part.membership[number].tolist(), part.distances[number, :, 0].tolist(), strict=True)
            found += [
                FuzzySimplex(run.episode.classes[way], run.batch.ids[own].tolist(), m, d) for own, m, d in measures
            ]
    return sorted(found, key=lambda simplex: (run.episode.classes.index(simplex.name), -simplex.membership))


@torch.no_grad()
def shifts(run: EpisodeRun, method: TFH, query: int) -> list[Shift]:
    task, count = _task(run, query), method.samples(run.batch.shots)
    mask = task.mask[0, ..., None]
    real = (method.pooled(task, task.support_rows)[0] * mask).sum(1) / mask.sum(1)
    moved, asked = method.prototypes(task)[0].float(), method.pooled(task, task.query_rows)[0, 0]
    invented = method.generate(task, min(max(count, 2), _MOST_INVENTED))[0]
    spread = (invented - invented.mean(1, keepdim=True)).norm(dim=-1).mean(1) / invented.norm(dim=-1).mean(1)
    # A transformer's vectors are not its pooled maps, so there the search is among the episode's images.
    encoder = run.embeddings.encoder
    if method.needs_maps and encoder and not encoder.vector_is_map_mean:
        rows = torch.from_numpy(run.embeddings.dataset.rows([*run.episode.support, *run.episode.queries])).to(
            moved.device
        )
        near = rows[nearest(moved, method.pooled(task, rows), _SHOWN)[1]]
    else:
        near = nearest(moved, task.pool.vectors, _SHOWN)[1]
    return [
        Shift(
            name,
            count,
            float((moved[way] - real[way]).norm() / real[way].norm().clamp_min(1e-30)),
            float(spread[way]),
            float((asked - real[way]).norm()),
            float((asked - moved[way]).norm()),
            run.batch.ids[near[way].cpu().numpy()].tolist(),
            invented[way, :count].cpu(),
        )
        for way, name in enumerate(run.episode.classes)
    ]


def picture(run: EpisodeRun, complexes: list[FuzzySimplex], moves: list[Shift]) -> Picture:
    dataset, vectors, episode = run.embeddings.dataset, torch.from_numpy(run.embeddings.vectors), run.episode
    support = vectors[dataset.rows(episode.support)]
    mean, directions = support.mean(0), principal_directions(support, 2)

    def flat(points: Tensor) -> np.ndarray:
        return ((points - mean) @ directions).numpy()

    place = dict(zip(episode.support, flat(support), strict=True))
    weights: dict[tuple[str, str, str], float] = {}
    for simplex in complexes:  # an edge weighs as much as the simplices that hold it
        for pair in combinations(sorted(simplex.ids), 2):
            weights[simplex.name, *pair] = weights.get((simplex.name, *pair), 0.0) + simplex.membership
    strongest = sorted(weights, key=lambda edge: -weights[edge])[:300]
    return Picture(
        flat(support),
        flat(vectors[dataset.rows(episode.queries)]),
        np.array([np.mean([place[id_] for id_ in episode.members("support", name)], 0) for name in episode.classes]),
        [(name, np.array([place[a], place[b]]), weights[name, a, b]) for name, a, b in strongest],
        {move.name: flat(move.invented) for move in moves if move.invented.shape[1] == len(mean)},
        float((flat(support) ** 2).sum() / max(float((support - mean).square().sum()), 1e-30)),
    )
