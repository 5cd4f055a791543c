"""Why a method answered one query as it did: nearest images, simplices, moved prototypes, a picture or a heat map."""

from dataclasses import dataclass, field
from itertools import combinations

import numpy as np
import torch
from torch import Tensor

from fsl_core.base.errors import Unavailable
from fsl_core.classifier.calibration import Calibration
from fsl_core.classifier.heat.evidence import Decision
from fsl_core.classifier.heat.heat_map import HeatMap, check_images, decision_heat
from fsl_core.classifier.predictor import Predictor
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.geometry.neighbours import nearest
from fsl_core.geometry.spectra import principal_directions
from fsl_core.methods.episodes import Queries
from fsl_core.methods.fsn import FuzzyComplexes
from fsl_core.methods.method import Needs
from fsl_core.methods.tfh import TFH, HallucinatedPrototypes, pooled
from fsl_core.specs.episode import Episode
from fsl_core.studies.compare.single import EpisodeRun, MethodRun, run_episode
from fsl_core.validation.sample import capped_rows, rows_by_class

_SHOWN = 3  # images for each class: one row on the page
_MOST_INVENTED = 50  # the samples barely differ, so more would only be drawn over each other
_MOST_EDGES = 300  # more would hide the points
LEFT_OUT_METHOD = "auto"
_MOST_SHOTS = 20  # of each class, for a prediction from the labels; more would barely change it
_MOST_SUPPORT = 1000  # keeps that prediction within a second or two


@dataclass(frozen=True)
class FuzzySimplex:
    """One simplex of the class `name`, with its vertices' ids and its distance from the query."""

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


def _one_query(run: EpisodeRun, answer: MethodRun, query: int) -> Queries:
    return Queries.on(answer.fitted.support.pool, run.batch.queries[:, query : query + 1])


def nearest_support(run: EpisodeRun, query: int) -> dict[str, dict[str, float]]:
    """For each class, its support images nearest to the query, with their distances."""
    vectors, found = run.embeddings.vectors, {}
    for name, rows in zip(run.episode.classes, run.batch.support[0], strict=True):
        distances = np.linalg.norm(vectors[rows[rows >= 0]] - vectors[run.batch.queries[0, query]], axis=1)
        found[name] = {run.batch.ids[rows[n]]: float(distances[n]) for n in distances.argsort()[:_SHOWN]}
    return found


@torch.no_grad()
def simplices(run: EpisodeRun, answer: MethodRun, query: int) -> list[FuzzySimplex]:
    """Every simplex of an FSN's answer, class by class, the largest memberships first."""
    fitted = answer.fitted
    assert isinstance(fitted, FuzzyComplexes)
    centred = fitted.support.by_class.centred_products(_one_query(run, answer, query))
    found = []
    for part in fitted.complexes:
        distances = part.simplex_distances(centred)[..., 0].tolist()  # [class, simplex]
        for number, way in enumerate(part.classes.tolist()):
            shots = part.shots[number][part.simplices.vertices].cpu().numpy()  # [simplex, dim + 1]
            ids = run.batch.ids[run.batch.support[0, way][shots]].tolist()
            measures = zip(ids, part.membership[number].tolist(), distances[number], strict=True)
            found += [FuzzySimplex(run.episode.classes[way], *measure) for measure in measures]
    return sorted(found, key=lambda simplex: (run.episode.classes.index(simplex.name), -simplex.membership))


@torch.no_grad()
def shifts(run: EpisodeRun, answer: MethodRun, query: int) -> list[Shift]:
    """What hallucination did to each class of a TFH's answer."""
    method, fitted = answer.method, answer.fitted
    assert isinstance(method, TFH)
    assert isinstance(fitted, HallucinatedPrototypes)
    assert fitted.samples is not None
    support, count = fitted.support, int(fitted.samples[0])
    real = (method.real_sums(support) / support.mask.sum(-1, keepdim=True))[0].float()  # [way, dim]
    moved = fitted.prototypes[0].float()
    asked = pooled(support.pool, _one_query(run, answer, query).rows, fitted.needs)[0, 0]
    invented = method.generate(support, min(max(count, 2), _MOST_INVENTED))[0]  # [way, sample, dim]
    scatter = (invented - invented.mean(1, keepdim=True)).norm(dim=-1).mean(1)
    near = _nearest_real(run, fitted, moved)
    return [
        Shift(
            name,
            samples=count,
            moved=float((moved[way] - real[way]).norm() / real[way].norm().clamp_min(1e-30)),
            spread=float(scatter[way] / invented[way].norm(dim=-1).mean()),
            before=float((asked - real[way]).norm()),
            after=float((asked - moved[way]).norm()),
            nearest=run.batch.ids[near[way].cpu().numpy()].tolist(),
            invented=invented[way, :count].cpu(),
        )
        for way, name in enumerate(run.episode.classes)
    ]


def _nearest_real(run: EpisodeRun, fitted: HallucinatedPrototypes, prototypes: Tensor) -> Tensor:
    """The nearest rows [way, _SHOWN]. Where vectors are not pooled maps, the episode alone is searched."""
    pool, encoder = fitted.support.pool, run.embeddings.encoder
    on_vectors = Needs.FEATURE_MAPS not in fitted.needs or (encoder and encoder.vector_is_map_mean)
    if on_vectors and prototypes.shape[1] == pool.dim:
        return nearest(prototypes, pool.vectors, _SHOWN)[1]
    in_episode = run.embeddings.dataset.rows([*run.episode.support, *run.episode.queries])
    rows = torch.from_numpy(in_episode).to(prototypes.device)
    return rows[nearest(prototypes, pooled(pool, rows, fitted.needs), _SHOWN)[1]]


def picture(run: EpisodeRun, complexes: list[FuzzySimplex], moves: list[Shift]) -> Picture:
    """The episode, with FSN's edges and TFH's samples where they are given."""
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
    strongest = sorted(weights, key=lambda edge: -weights[edge])[:_MOST_EDGES]
    return Picture(
        flat(support),
        flat(vectors[dataset.rows(episode.queries)]),
        np.array([np.mean([place[id_] for id_ in episode.members("support", name)], 0) for name in episode.classes]),
        [(name, np.array([place[a], place[b]]), weights[name, a, b]) for name, a, b in strongest],
        {move.name: flat(move.invented) for move in moves if move.invented.shape[1] == len(mean)},
        float((flat(support) ** 2).sum() / max(float((support - mean).square().sum()), 1e-30)),
    )


def query_heat(run: EpisodeRun, method: str, query: int) -> HeatMap:
    """The heat map of one method's answer. `query` is a position among the episode's queries."""
    check_images(run.embeddings.dataset)
    answer, rows = run.answers[method], run.batch.queries[0]
    way = int(answer.predictions[query])
    if not answer.method.transductive:  # no other query bears on this one
        rows, query = rows[[query]], 0
    predictor = Predictor(answer.method, answer.fitted, Calibration(answer.method.sharpness))
    return decision_heat(Decision(predictor, run.embeddings.take(rows), query, way), run.episode.classes[way])


def left_out_heat(embeddings: Embeddings, column: str | None, id_: str) -> HeatMap:
    """The heat map of what a sample of the other labelled images says of this one."""
    dataset = embeddings.dataset
    check_images(dataset)
    names, codes = dataset.codes(column) if column else ((), np.full(len(dataset), -1))
    others = rows_by_class(np.where(dataset.ids == id_, -1, codes), len(names))
    most = min(_MOST_SUPPORT, _MOST_SHOTS * len(names))
    rows = capped_rows(others, max(most, len(names)), np.random.default_rng(0), least_each=1)
    support = {dataset.ids[row]: names[codes[row]] for row in rows}
    if len(set(support.values())) < 2:
        raise Unavailable("A heat map explains a prediction, which needs two classes. Label some other images first.")
    episode = Episode().adding("support", support).adding("query", {id_: ""})
    return query_heat(run_episode(embeddings, episode, [LEFT_OUT_METHOD]), LEFT_OUT_METHOD, 0)
