"""Embed a dataset of any size a part at a time, so that memory does not grow with it."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from fsl_core.base.progress import Progress
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import Embeddings, NothingReadable

_ROWS = 1024  # 84 MB in float64 at 10,000 dimensions, and enough that looking through the cache for each costs little


def embedded_chunks(
    dataset: Dataset, embed: Callable[[Dataset, Progress], Embeddings], progress: Progress
) -> Iterator[Embeddings]:
    """Yield the embeddings of consecutive rows. A chunk with no readable image is skipped, unless all are such."""
    if len(dataset) <= _ROWS:
        yield embed(dataset, progress)
        return
    faults, starts = [], range(0, len(dataset), _ROWS)

    def overall(rows: np.ndarray, stage: str, done: int, total: int) -> None:
        progress(stage, int(rows[0]) + len(rows) * done // max(total, 1), len(dataset))

    for start in starts:
        rows = np.arange(start, min(start + _ROWS, len(dataset)))
        try:
            yield embed(dataset.take(rows), partial(overall, rows))
        except NothingReadable as fault:
            faults.append(fault)
    if len(faults) == len(starts):
        raise faults[0]
