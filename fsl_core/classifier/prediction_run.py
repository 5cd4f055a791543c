"""Classify a batch of any size, a chunk at a time. Commands, jobs and `Model.predict` all run this.

The borders of the chunks depend only on the data and the kind of device, and each chunk is computed by itself. So
neither the number of ranks nor an interruption changes an answer.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.metadata import version
from typing import Protocol

import msgspec
import numpy as np
import pandas as pd
from torch import Tensor

from fsl_core.base import ranks, scratch
from fsl_core.base.device import pick_compute, pick_device
from fsl_core.base.progress import Progress, silent
from fsl_core.base.settings import Settings
from fsl_core.base.storage import content_digest, fingerprint
from fsl_core.classifier.finished_chunks import Chunk, FinishedChunks
from fsl_core.classifier.info import ModelInfo
from fsl_core.classifier.predictions import PROBABILITY, UNLIKENESS, places_of_unreadable, with_every_input, with_source
from fsl_core.classifier.trust.review import check_precision
from fsl_core.classifier.trust.source import Batch, Source, check_source, sample_rows, stranger_rows
from fsl_core.data.dataset import Dataset
from fsl_core.data.items import BadImage, Vectors
from fsl_core.encoders.embeddings.embed import Embed, Embeddings, Part, after_faults, chunk_rows, embedded_chunk
from fsl_core.methods.registry import load_plugins

_STAGE = "Classifying"


class Classifier(Protocol):
    """What a run needs of a `Model`."""

    @property
    def info(self) -> ModelInfo: ...

    @property
    def tensors(self) -> Mapping[str, Tensor]: ...

    @property
    def identity(self) -> str: ...

    def embedder(self, encoder: str | None, settings: Settings) -> Embed: ...

    def predict_embedded(self, embeddings: Embeddings, unknown: bool, precision: float) -> pd.DataFrame: ...


@dataclass(eq=False)
class PredictionRun:
    """One classifier on one batch. `classify` does the work, and then `tables` gives its rows.

    With the settings of `scratch.resumable`, no vector joins the cache and finished chunks outlast a kill.
    """

    model: Classifier
    dataset: Dataset
    encoder: str | None
    unknown: bool
    precision: float
    settings: Settings
    progress: Progress = silent
    resumed: int = field(default=0, init=False)
    """How many items an interrupted run had classified."""

    def __post_init__(self) -> None:
        check_precision(self.precision)
        self._finished = FinishedChunks(self.settings.scratch_dir)
        self._chunks = chunk_rows(self.dataset, pick_device(self.settings))
        self._unlikeness = np.full(len(self.dataset), np.nan)  # [item]: NaN without an answer
        self._done = 0

    def classify(self, kept: np.ndarray | None = None) -> None:
        """Answer each chunk that is not finished. The ranks share them, and the first keeps the answers.

        Of the vectors it keeps those that the check of the source needs, and those in the rows `kept`, for `embed`.
        """
        numbers = range(len(self._chunks))
        missing = ranks.from_first(lambda: [number for number in numbers if not self._is_finished(number)])
        answered = ranks.shared(self._answer, missing)
        if ranks.rank() != 0:
            for _ in answered:
                pass
            return

        self.resumed = self._done = len(self.dataset) - sum(len(self._chunks[number]) for number in missing)
        is_kept = np.zeros(len(self.dataset), dtype=bool)
        is_kept[sample_rows(len(self.dataset))] = True
        if kept is not None:
            is_kept[kept] = True
        strangers, is_missing = np.empty(0, dtype=np.int64), np.isin(numbers, missing)
        for number, rows in enumerate(self._chunks):
            chunk = next(answered) if is_missing[number] else self._chunk(number)
            decoded = rows[[id_ not in chunk.faults for id_ in self.dataset.ids[rows]]]
            self._unlikeness[decoded] = chunk.columns.get(UNLIKENESS, [])
            candidates = np.union1d(strangers, decoded)
            strangers = candidates[stranger_rows(self._unlikeness[candidates])]
            if is_missing[number]:
                self._save(number, chunk, rows[is_kept[rows] | np.isin(rows, strangers)])
                self._done += len(rows)
                self.progress(_STAGE, self._done, len(self.dataset))

    def tables(self) -> Iterator[pd.DataFrame]:
        """The predictions in pieces, with a row for every input, in the data's order."""
        source, groups = self._source
        size = len(self._chunks[0]) if self._chunks else 1
        unreadable = defaultdict(list)
        for item, place in places_of_unreadable(self.dataset):
            unreadable[min(place, max(len(self.dataset) - 1, 0)) // size].append((item, place))
        for number, rows in enumerate(self._chunks or [np.empty(0, dtype=np.int64)]):
            chunk = self._chunk(number) if len(rows) else Chunk({})
            answers = pd.DataFrame(chunk.columns) if chunk.columns else None
            table = with_every_input(
                answers, chunk.faults, unreadable[number], self.dataset, rows, self.model.info, self.unknown
            )
            yield with_source(table, source, groups)

    def table(self, probabilities: bool = True) -> pd.DataFrame:
        """All of `tables` as one. Without `probabilities`, its size does not depend on the number of classes."""
        pieces = self.tables()
        if not probabilities:
            names = {PROBABILITY + name for name in self.model.info.classes}
            pieces = (piece.drop(columns=names.intersection(piece)) for piece in pieces)
        return pd.concat(pieces, ignore_index=True)

    def embed(self, dataset: Dataset, progress: Progress) -> Embeddings:
        """The vectors of some of the batch's items. They are encoded again only if `classify` has not kept them."""
        return self._embed_rows(self.dataset.rows(dataset.ids), progress)

    def _embed_rows(self, rows: np.ndarray, progress: Progress = silent) -> Embeddings:
        dataset = replace(self.dataset.take(rows), skipped=())
        wanted = set(dataset.ids) if dataset.has_images else set()
        vectors: dict[str, bytes] = {}
        faults: dict[str, str] = {}
        parts: tuple[Part, ...] = ()
        for number in np.unique(rows // len(self._chunks[0])) if wanted else ():
            chunk = self._chunk(number)
            vectors |= {id_: vector for id_, vector in chunk.vectors.items() if id_ in wanted}
            faults |= chunk.faults
            parts = chunk.parts or parts
        dataset = after_faults(
            dataset, {row: BadImage(faults[id_]) for row, id_ in enumerate(dataset.ids) if id_ in faults}
        )
        if len(vectors) < len(dataset):
            with scratch.temporary(self.settings) as settings:
                return self.model.embedder(self.encoder, settings)(dataset, progress)
        stacked = np.stack([np.frombuffer(vectors[id_], np.float32) for id_ in dataset.ids])
        return Embeddings(dataset, stacked, self.settings, known_parts=parts)

    @cached_property
    def _source(self) -> tuple[Source, list[tuple[str, ...]]]:
        """The check of the whole batch, and its groups of strangers."""
        info = self.model.info
        batch = Batch.of(self.dataset.ids, self._unlikeness, self._embed_rows)
        return check_source(batch, self.model.tensors["support"], info.likeness, bool(info.defects))

    def _answer(self, number: int) -> Chunk:
        """Compute a chunk, with the vectors of all its images."""
        rows = self._chunks[number]
        with scratch.temporary(self.settings) as settings:
            embed = self.model.embedder(self.encoder, settings)
            embeddings, faults = embedded_chunk(self.dataset, rows, embed, self._progress_within(rows))
            if embeddings is None:
                return Chunk(faults)
            table = self.model.predict_embedded(embeddings, self.unknown, self.precision)
        columns = {name: values.tolist() for name, values in table.items()}
        found = embeddings.dataset
        if not found.has_images:
            return Chunk(faults, columns)
        vectors = dict(zip(found.ids, map(np.ndarray.tobytes, embeddings.vectors.astype(np.float32)), strict=True))
        listed = dict(zip(self.dataset.ids[rows], self.dataset.items.contents[rows], strict=True))
        changed = any(listed[id_] != content for id_, content in zip(found.ids, found.items.contents, strict=True))
        return Chunk(faults, columns, vectors, embeddings.parts, changed)

    def _progress_within(self, rows: np.ndarray) -> Progress:
        """Takes the reports of each encoder's pass over a chunk, and shows them as one that never goes back."""
        passed, last = 0, int(rows[0])

        def report(stage: str, done: int, total: int) -> None:
            nonlocal passed, last
            passed, last = passed + max(done - last, 0), done
            self.progress(_STAGE, min(self._done + passed // len(self.model.info.encoders), total), total)

        return report

    def _save(self, number: int, chunk: Chunk, kept: np.ndarray) -> None:
        vectors = {id_: chunk.vectors[id_] for id_ in self.dataset.ids[kept] if id_ in chunk.vectors}
        self._finished.save(self._keys[number], msgspec.structs.replace(chunk, vectors=vectors))

    def _chunk(self, number: int) -> Chunk:
        """A chunk that was finished. It is computed again if the cache has been cleared since."""
        if (chunk := self._finished.load(self._keys[number])) is None:
            chunk = self._answer(number)
            self._finished.save(self._keys[number], chunk)
        return chunk

    def _is_finished(self, number: int) -> bool:
        """Whether an earlier run's answers still hold. A file that it could not read is tried again."""
        chunk = self._finished.load(self._keys[number])
        if chunk is None or chunk.changed:
            return False
        return not any(self._can_be_read(row) for row in self._chunks[number] if self.dataset.ids[row] in chunk.faults)

    def _can_be_read(self, row: int) -> bool:
        try:
            self.dataset.images.image(row)
        except (BadImage, OSError):
            return False
        return True

    @cached_property
    def _keys(self) -> list[str]:
        """For each chunk, a digest of all that its answers depend on. Chunks in memory need only their numbers."""
        if self.settings.scratch_dir is None:
            return list(map(str, range(len(self._chunks))))
        device, dtype = pick_compute(self.settings)
        program = version("fewshot-explorer"), load_plugins(self.settings.plugins), device.type, str(dtype)
        asked = fingerprint(program, self.model.identity, self.unknown, self.precision)
        return [fingerprint(asked, self._content(rows)) for rows in self._chunks]

    def _content(self, rows: np.ndarray) -> object:
        items = self.dataset.items.take(rows)
        if isinstance(items, Vectors):
            return items.ids.tolist(), items.dimensions, content_digest(items.vectors.tobytes())
        return items.ids.tolist(), items.contents.tolist(), items.reading
