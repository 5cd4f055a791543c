"""Search encoded images. The command, `find` and the app's search all call `search`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fsl_core.base.errors import UserError, listing
from fsl_core.base.notices import Notice, as_texts, warning
from fsl_core.base.progress import Progress, silent
from fsl_core.base.schema import Json, as_json
from fsl_core.base.settings import Settings
from fsl_core.data.dataset import Dataset, with_reasons
from fsl_core.data.opening import open_dataset
from fsl_core.encoders.embeddings.embed import Embeddings, embed_dataset
from fsl_core.encoders.embeddings.texts import embed_texts, no_text_side, text_aligned
from fsl_core.encoders.hub import TEXT_ENCODER
from fsl_core.methods.class_names import prompt
from fsl_core.specs.data import DataSpec
from fsl_core.specs.request import FindSpec
from fsl_core.studies.assess.planning import usable_encoders
from fsl_core.studies.find.ranking import Prior, relevance

_MOST_FOR_STRONGEST = 5000  # images, which it encodes in some minutes on two cores
_WORDS_WEIGHT = 2.0  # times the cosine to the words, which is some 0.05 above the mean for an image that shows them


@dataclass(frozen=True)
class Match:
    """An image, with a score that orders the images of one search, and is no probability."""

    id: str
    score: float


@dataclass(frozen=True)
class Found:
    """The best matches of a search, the best first. Its examples from the data lead, and its misses are left out."""

    matches: tuple[Match, ...]
    data: str
    images: int
    """How many were searched."""
    encoder: str
    notes: tuple[Notice, ...]

    @property
    def ids(self) -> list[str]:
        """The matches' ids."""
        return [match.id for match in self.matches]

    def to_dict(self) -> Json:
        """The command's JSON."""
        return as_json(self) | {"notes": as_texts(self.notes)}


def check_search(dataset: Dataset, spec: FindSpec) -> None:
    """Refuse a spec that asks for nothing, contradicts itself, or does not suit the data."""
    if not (spec.like or spec.text.strip()):
        raise UserError("There is nothing to search for. Give some words, or an example of what you seek.")
    if both := sorted(set(spec.like) & set(spec.unlike)):
        raise UserError(f"These are given both as a hit and as a miss: {listing(both)}. Keep one.")
    if spec.text.strip() and not dataset.has_images:
        raise UserError(f"{dataset.name} holds vectors, which words cannot be compared with. Search by an example.")


def encoder_for(dataset: Dataset, spec: FindSpec, settings: Settings) -> str:
    """The spec's encoder, or the one for its words, or the strongest standard one that the data's size allows."""
    if spec.encoder or spec.text.strip():
        return spec.encoder or TEXT_ENCODER
    quickest_first = usable_encoders(dataset, (), settings)[0]
    return quickest_first[-1 if len(dataset) <= _MOST_FOR_STRONGEST else 0]


def example_files(dataset: Dataset, names: Sequence[str], settings: Settings) -> list[Dataset]:
    """Each of the `names` that is no id in the data, opened as a file or a folder and read as the data is."""
    opened: list[Dataset] = []
    for name in (name for name in dict.fromkeys(names) if name not in dataset.row_of):
        if reason := dict(dataset.skipped).get(name):
            raise UserError(f"{name} cannot be an example: {reason}.")
        if not (name and os.path.exists(path := settings.permitted(name))):  # noqa: PTH110, a name may be too long
            raise UserError(f"'{name}' is neither an id in {dataset.title} nor a file. Check the name.")
        if not dataset.has_images:
            raise UserError(f"{dataset.name} holds vectors, so an example is one of its ids, and not the file {name}.")
        opened.append(open_dataset(DataSpec(str(path)), settings).read_with(dataset.images.reading))
    return opened


def search(embeddings: Embeddings, spec: FindSpec, progress: Progress = silent) -> Found:
    """Rank the images by the spec's words, examples and misses."""
    dataset = embeddings.dataset
    check_search(dataset, spec)
    hits, misses = (_Marks.of(embeddings, names, progress) for names in (spec.like, spec.unlike))
    prior = _words_prior(embeddings, spec.text) if spec.text.strip() else None
    scores = relevance(embeddings.vectors, hits.vectors, misses.vectors, prior)
    scores[hits.rows] = np.maximum(scores.max(), 1.0)
    is_hit = np.isin(np.arange(len(dataset)), hits.rows)
    order = np.lexsort((-scores, ~is_hit))
    best = order[~np.isin(order, misses.rows)][: spec.top]
    matches = tuple(map(Match, dataset.ids[best].tolist(), scores[best].tolist()))
    notes = []
    if lost := [(item.id, item.reason) for item in dataset.unreadable]:
        notes.append(warning("not-searched", f"These cannot be read, and were not searched: {with_reasons(lost)}."))
    if lost := [*hits.unreadable, *misses.unreadable]:
        notes.append(warning("unread-examples", f"These examples cannot be read: {with_reasons(lost)}."))
    return Found(matches, dataset.title, len(dataset), embeddings.name, tuple(notes))


@dataclass(frozen=True, eq=False)
class _Marks:
    """The hits or the misses of a search."""

    vectors: np.ndarray  # [mark, dim]
    rows: np.ndarray  # of those that are in the data, by their id or as a copy
    unreadable: list[tuple[str, str]]

    @classmethod
    def of(cls, embeddings: Embeddings, names: Sequence[str], progress: Progress) -> "_Marks":
        dataset, settings = embeddings.dataset, embeddings.settings
        rows = dataset.rows(name for name in dict.fromkeys(names) if name in dataset.row_of)
        files = [
            embed_dataset(one, embeddings.name, settings, progress) for one in example_files(dataset, names, settings)
        ]
        vectors = np.concatenate([embeddings.vectors[rows], *(one.vectors for one in files)])
        if digests := {digest for one in files for digest in one.dataset.items.digests}:
            rows = np.union1d(rows, np.flatnonzero([digest in digests for digest in dataset.items.digests]))
        return cls(vectors, rows, [(item.id, item.reason) for one in files for item in one.dataset.unreadable])


def _words_prior(embeddings: Embeddings, text: str) -> Prior:
    if (aligned := text_aligned(embeddings)) is None:
        raise no_text_side(embeddings.name)
    encoder, columns = aligned
    words = embed_texts([prompt(text)], encoder, embeddings.settings)[0]

    def prior(vectors: np.ndarray) -> np.ndarray:
        pooled = vectors[:, columns]
        return _WORDS_WEIGHT * (pooled @ words) / np.sqrt(np.einsum("nd,nd->n", pooled, pooled))

    return prior
