"""Which support images decided a query, and why the methods answered it differently."""

from collections import defaultdict

import numpy as np

from fsl_core.methods.batching import all_distances
from fsl_core.methods.episodes import Queries, Support
from fsl_core.methods.registry import marked
from fsl_core.studies.compare.single import EpisodeRun, MethodRun

_MOST_DECIDING = 3  # images of a class: more lines would hide the map
_MOST_TRIED = 20  # of a class's images, the nearest: each costs a fit
_CRITERIA = {
    "protonet": "whose mean is nearest",
    "simpleshot": "whose mean is nearest in direction",
    "nearest": "which has the nearest single image",
    "subspace": "whose main directions of variation pass nearest",
    "simplex": "whose flat through all its images passes nearest",
    "fsn": "whose tight simplices pass nearest",
    "fsn-learned": "whose trusted simplices pass nearest",
    "tfh": "whose mean is nearest once generated examples have moved it",
    "tfh-ft": "whose mean is nearest once generated examples have moved it",
    "vfh": "whose mean is nearest once generated examples have moved it",
}


def deciding_support(run: EpisodeRun, query: int) -> list[str]:
    """For each class that some method gives the query, the support images without which it would win by least.

    The first method that gives a class speaks for it. `query` is a position among the episode's queries.
    """
    first_for: dict[int, MethodRun] = {}
    for answer in run.answers.values():
        first_for.setdefault(int(answer.predictions[query]), answer)
    return [run.batch.ids[row] for way, answer in first_for.items() for row in _deciding(run, answer, query, way)]


def disagreement(run: EpisodeRun, query: int) -> str:
    """One sentence on what each method answered, and by what criterion."""
    by_class: dict[str, list[str]] = defaultdict(list)
    for text, answer in run.answers.items():
        by_class[run.episode.classes[answer.predictions[query]]].append(text)
    if len(by_class) == 1:
        return f"Every method says '{next(iter(by_class))}'."
    sides = []
    for name, (first, *others) in by_class.items():
        joined = f" (as {'do' if len(others) > 1 else 'does'} {', '.join(map(marked, others))})" if others else ""
        sides.append(f"{marked(first)} says '{name}'{joined}, {_criterion(run.answers[first])}")
    return f"They measure nearness differently: {'; '.join(sides)}."


def _criterion(answer: MethodRun) -> str:
    if answer.transductive:
        return "to which the other queries draw it"
    if answer.uses_names:
        return "with the help of its name"
    return _CRITERIA.get(answer.same_as or answer.method.name, "which its fit to the support scores highest")


def _deciding(run: EpisodeRun, answer: MethodRun, query: int, way: int) -> np.ndarray:
    """The rows of the class `way` that add most to its lead over the next class, found by leaving each out."""
    support, vectors = run.batch.support[0], run.embeddings.vectors
    shots = np.flatnonzero(support[way] >= 0)
    if len(shots) == 1:
        return support[way, shots]
    apart = np.linalg.norm(vectors[support[way, shots]] - vectors[run.batch.queries[0, query]], axis=1)
    shots = shots[apart.argsort()[:_MOST_TRIED]]
    variants = np.repeat(support[None], len(shots) + 1, 0)  # the last is whole
    variants[np.arange(len(shots)), way, shots] = -1
    asked, place = (run.batch.queries, query) if answer.transductive else (run.batch.queries[:, [query]], 0)

    pool = answer.fitted.support.pool
    queries = Queries.on(pool, asked.repeat(len(variants), 0))
    distances = all_distances(answer.method, Support.on(pool, variants), queries)[:, place].cpu().numpy()
    leads = np.delete(distances, way, 1).min(1) - distances[:, way]  # [variant]
    weakest = leads[:-1].argsort(kind="stable")[:_MOST_DECIDING]
    return support[way, shots[weakest[leads[weakest] < leads[-1]]]]
