"""Run one method on episodes."""

from dataclasses import dataclass

import numpy as np
import torch

from fsl_core.embeddings.embed import Embeddings
from fsl_core.episodes.episode import Episodes
from fsl_core.errors import listing
from fsl_core.methods.method import Method, chunks_of_distances
from fsl_core.methods.task import Pool, Task
from fsl_core.progress import Progress, silent


@dataclass(frozen=True, eq=False)
class Outcome:
    predictions: np.ndarray  # [episode, query]: a way
    loss: float
    notes: tuple[str, ...]


def pool_for(embeddings: Embeddings, episodes: Episodes, methods: int = 1) -> Pool:
    support = episodes.support[0].size
    return Pool.of(embeddings, methods * len(episodes) * support * (support + episodes.queries.shape[1]))


def prepare(method: Method, pool: Pool, episodes: Episodes, progress: Progress = silent) -> Task:
    """The task, with the feature maps that it needs encoded in one pass."""
    if method.needs_maps:
        assert pool.embeddings
        assert pool.embeddings.encoder
        sides = (
            [episodes.support] if pool.embeddings.encoder.vector_is_map_mean else [episodes.support, episodes.queries]
        )
        pool.embeddings.encode_maps(np.unique(np.concatenate([rows[rows >= 0] for rows in sides])), progress)
    return Task.on(pool, episodes.support, episodes.queries)


def run_method(method: Method, pool: Pool, episodes: Episodes, progress: Progress = silent) -> Outcome:
    task = prepare(method, pool, episodes, progress)
    truth = torch.tensor(episodes.truth, device=task.rows.device)
    predictions, losses, done = [], [], 0
    for distances in chunks_of_distances(method, task):
        predictions.append(distances.argmin(-1).short())
        logits = method.logits(distances).mT.contiguous()  # [episode, way, query]
        losses.append(
            torch.nn.functional.cross_entropy(
                logits, truth[done : done + len(logits)], ignore_index=-1, reduction="sum"
            )
        )
        done += len(distances)
        progress(f"Running {method.name}", done, len(episodes))
    loss = float(torch.stack(losses).sum()) / max(int((episodes.truth >= 0).sum()), 1)
    return Outcome(torch.cat(predictions).cpu().numpy(), loss, notes_on(method, task, episodes))


def notes_on(method: Method, task: Task, episodes: Episodes) -> tuple[str, ...]:
    """The method's own notes, what its checkpoint was trained on, and a warning for classes that it has seen."""
    notes = sorted(task.notes)
    if method.source:
        notes.append(f"Its checkpoint was {method.source.provenance()}; other kinds of image are outside its domain.")
    encoder = task.pool.embeddings.encoder if task.pool.embeddings else None
    for checkpoint in dict.fromkeys(filter(None, (method.source, encoder.checkpoint if encoder else None))):
        trained = set(checkpoint.about.get("classes", {}).get("train", ()))
        if seen := sorted(trained & {episodes.names[code] for code in np.unique(episodes.classes)}):
            notes.append(
                f"Warning: {checkpoint.path.name} was trained on classes evaluated here, so this is optimistic: "
                f"{listing(seen, 5)}."
            )
    return tuple(dict.fromkeys(notes))
