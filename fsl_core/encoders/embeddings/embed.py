"""A dataset's vectors, from the cache, the encoder or a file."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate

import msgspec
import numpy as np
import torch

from fsl_core.base import ranks
from fsl_core.base.device import pick_device, solver_device
from fsl_core.base.errors import UserError, listing
from fsl_core.base.progress import Progress, silent
from fsl_core.base.settings import Settings
from fsl_core.base.storage import fingerprint
from fsl_core.data.dataset import Dataset, NothingReadable
from fsl_core.data.items import ChangedImage, Vectors
from fsl_core.encoders.embeddings.encoding import Encoding, Fault
from fsl_core.encoders.embeddings.features import STORED, Features
from fsl_core.encoders.embeddings.store import Store
from fsl_core.encoders.encoder import Encoder
from fsl_core.encoders.readout import POOLED, assemble

_MAPS_AT_ONCE = 512  # about 25 MB of a ResNet-18's
_CHUNK_ROWS = 256  # images on a CPU: seconds of work, which is what a kill loses and a rank is dealt
_LARGER_CHUNKS = 4  # times as many on a GPU, and of stored vectors: 84 MB in float64 at 10,000 dimensions


class Part(msgspec.Struct, frozen=True):
    """The columns `start:stop` of a vector.

    With `+layers` or `+patches` every part has a fixed length, and `pooled` is the plain vector scaled to length 1.
    """

    name: str
    """`pooled`, `layer 1` to `layer 4`, or `patches`."""
    start: int
    stop: int
    encoder: str = STORED
    """The name of the encoder that it came from."""

    @property
    def columns(self) -> slice:
        """The slice of a vector that this part takes up."""
        return slice(self.start, self.stop)


@dataclass(frozen=True, eq=False)
class Embeddings:
    """`vectors[row]` belongs to `dataset.ids[row]`. Feature maps and patches are encoded when first asked for."""

    dataset: Dataset
    vectors: np.ndarray = field(repr=False)  # [item, dim]
    settings: Settings = field(repr=False)
    encoding: Encoding | None = field(default=None, repr=False)
    """Where feature maps and patches come from."""
    known_parts: tuple[Part, ...] = field(default=(), repr=False)
    joined: tuple[Encoding, ...] = field(default=(), repr=False)
    """Every encoding, in the order of the columns, where `join` has put several side by side."""
    sent: dict[torch.device, tuple[np.ndarray, torch.Tensor]] = field(default_factory=dict, repr=False, kw_only=True)
    """The vectors with their copy on a GPU. The same embeddings under other labels share it."""

    def __repr__(self) -> str:
        return f"<Embeddings of {self.dataset.title} by {self.name}: {len(self.vectors):,} × {self.vectors.shape[1]:,}>"

    @classmethod
    def join(cls, several: Sequence["Embeddings"]) -> "Embeddings":
        """The vectors of several encoders side by side, as they are, for the items that all of them could decode.

        Patches and feature maps come from the first that has patches, or else from the first.
        """
        first = several[0]
        if len(several) == 1:
            return first
        shared = [id_ for id_ in first.dataset.ids if all(id_ in other.dataset.row_of for other in several)]
        dataset = first.dataset if len(shared) == len(first.dataset) else first.dataset.take(first.dataset.rows(shared))
        if skipped := [pair for one in several[1:] for pair in one.dataset.skipped if pair not in dataset.skipped]:
            dataset = replace(dataset, skipped=(*dataset.skipped, *dict.fromkeys(skipped)))
        vectors = np.concatenate([one.vectors[one.dataset.rows(shared)] for one in several], 1)
        offsets = accumulate((one.vectors.shape[1] for one in several[:-1]), initial=0)
        parts = tuple(
            Part(part.name, offset + part.start, offset + part.stop, part.encoder)
            for one, offset in zip(several, offsets, strict=True)
            for part in one.parts
        )
        source = next((one for one in several if one.has_patches), first)
        encodings = tuple(encoding for one in several for encoding in one.encodings)
        return cls(dataset, vectors, first.settings, source.encoding, parts, encodings)

    @property
    def parts(self) -> tuple[Part, ...]:
        """The column ranges of a vector. A plain encoder and stored vectors have the one part `pooled`."""
        return self.known_parts or (Part(POOLED, 0, self.vectors.shape[1], self.name),)

    @property
    def encodings(self) -> tuple[Encoding, ...]:
        """The encodings that made the vectors, in the order of the columns; none for stored vectors."""
        return self.joined or ((self.encoding,) if self.encoding else ())

    @property
    def canonical_names(self) -> tuple[str, ...]:
        """Each encoder's `canonical_name`, in the order of the columns."""
        return tuple(encoding.encoder.canonical_name for encoding in self.encodings) or (STORED,)

    @cached_property
    def unposed(self) -> dict[int, int]:
        """By position among `encodings`: for each that flips or turns its images, the same network that does not."""
        encoders = [encoding.encoder for encoding in self.encodings]
        networks = [(encoder.weights, encoder.preprocessing) for encoder in encoders]
        plain = {networks[number]: number for number, encoder in enumerate(encoders) if not encoder.readout.pose}
        posed = [number for number, encoder in enumerate(encoders) if encoder.readout.pose]
        return {number: plain[networks[number]] for number in posed if networks[number] in plain}

    def of_encoders(self, kept: Sequence[Encoding]) -> "Embeddings":
        """The columns of some of the encoders that were joined."""
        several = []
        for encoding in kept:
            parts = [part for part in self.parts if part.encoder == encoding.encoder.name]
            start, stop = parts[0].start, parts[-1].stop
            own = tuple(Part(part.name, part.start - start, part.stop - start, part.encoder) for part in parts)
            several.append(Embeddings(self.dataset, self.vectors[:, start:stop].copy(), self.settings, encoding, own))
        return Embeddings.join(several)

    @property
    def has_patches(self) -> bool:
        """Whether `patches` can be asked for."""
        return self.features.has_patches

    @cached_property
    def device(self) -> torch.device:
        """The device that networks run on."""
        return pick_device(self.settings)

    @property
    def encoder(self) -> Encoder | None:
        """The encoder that gives feature maps and patches, or None for stored vectors."""
        return self.encoding.encoder if self.encoding else None

    @property
    def features(self) -> Features:
        """What kind of vectors these are."""
        return Features(self.encoder, self.vectors.shape[1], tuple(encoding.encoder for encoding in self.joined))

    @property
    def name(self) -> str:
        """The encoder's name, as the user gave it."""
        return self.features.name

    @property
    def identity(self) -> str:
        """A digest that changes with any vector or id, and not with the labels."""
        return fingerprint(self.dataset.items.identity, *([encoding.key for encoding in self.encodings] or [STORED]))

    def tensor(self) -> torch.Tensor:
        """The vectors [item, dim] on the device where methods run. They are copied to a GPU once."""
        device = solver_device(self.device)
        if device.type == "cpu":
            return torch.from_numpy(self.vectors)
        if self.sent.get(device, (None,))[0] is not self.vectors:
            self.sent[device] = self.vectors, torch.from_numpy(self.vectors).to(device)
        return self.sent[device][1]

    def take(self, rows: np.ndarray) -> "Embeddings":
        """The items in these rows."""
        dataset = self.dataset.take(rows)
        vectors = dataset.items.vectors if isinstance(dataset.items, Vectors) else self.vectors[rows]
        return replace(self, dataset=dataset, vectors=vectors, sent={})

    def only(self, ids: np.ndarray) -> "Embeddings":
        """The items with these ids, which are in the data's order."""
        return self if len(ids) == len(self.dataset) else self.take(self.dataset.rows(ids))

    def labelled(self, column: str) -> "Embeddings":
        """The items that have a class in this labelling."""
        known = self.dataset.codes(column)[1] >= 0
        return self if known.all() else self.take(np.flatnonzero(known))

    def encode_feature_maps(self, rows: np.ndarray, progress: Progress = silent) -> None:
        """Put these rows' feature maps into the cache, in one pass."""
        assert self.encoding
        self._fill(self.encoding.maps, rows, progress)

    def feature_maps(self, rows: np.ndarray) -> torch.Tensor:
        """These rows' feature maps [row, channel, height, width], in half precision."""
        assert self.encoding
        return self._read(self.encoding.maps, rows)

    def encode_patches(self, rows: np.ndarray, progress: Progress = silent) -> None:
        """Put these rows' patches into the cache, in one pass."""
        assert self.encoding
        assert self.has_patches
        self._fill(self.encoding.patches, rows, progress)

    def patches(self, rows: np.ndarray) -> torch.Tensor:
        """These rows' patches [row, height, width, dim], in half precision on the CPU. Ask for few: they are large."""
        assert self.encoding
        assert self.has_patches
        return self._read(self.encoding.patches, rows)

    def network_vectors(self, rows: np.ndarray) -> torch.Tensor:
        """These rows' vectors [row, dim] from the network itself, without layers or patches."""
        assert self.encoding
        return self._read(self.encoding.vectors, rows)

    def pooled_feature_maps(self, rows: np.ndarray) -> torch.Tensor:
        """The means [row, channel] of the feature maps. A transformer's vector, its class token, differs from them."""
        if self.encoder and self.encoder.vector_is_map_mean:
            return torch.from_numpy(self.vectors[rows])
        parts = np.array_split(rows, len(rows) // _MAPS_AT_ONCE + 1)
        return torch.cat([self.feature_maps(part).mean((2, 3), dtype=torch.float32) for part in parts])

    def _fill(self, store: Store, rows: np.ndarray, progress: Progress) -> None:
        assert self.encoding
        if faults := self.encoding.fill([store], self.dataset.images, rows, progress):
            changed = listing(self.dataset.ids[list(faults)])
            raise UserError(f"Images changed while they were in use ({changed}). Open the data again.")

    def _read(self, store: Store, rows: np.ndarray) -> torch.Tensor:
        while (values := store.read(self.dataset.items.digests[rows].tolist())) is None:
            self._fill(store, rows, silent)
        return torch.from_numpy(values)


Embed = Callable[[Dataset, Progress], Embeddings]
"""Gives the vectors of some items."""


def embed_dataset(
    dataset: Dataset,
    encoder: str | None,
    settings: Settings,
    progress: Progress = silent,
    *,
    feature_maps: bool = False,
    patches: bool = False,
) -> Embeddings:
    """Encode what the cache lacks. With `feature_maps` or `patches`, the same pass caches those too."""
    found = Features.of(dataset, encoder, settings).encoder
    if isinstance(dataset.items, Vectors):
        pick_device(settings)  # a wrong device is named now, not at the first use
        return Embeddings(dataset, dataset.items.vectors, settings)
    assert found
    encoding = Encoding(found, settings)
    large = {encoding.maps: feature_maps and found.build, encoding.patches: patches and found.readout.patches}
    stores = encoding.vector_stores + [store for store, wanted in large.items() if wanted]
    if ranks.world() > 1:
        encoding.fill(stores, dataset.images, np.arange(len(dataset)), progress, share=True)
        ranks.wait_for_all()
    while (parts := encoding.read_parts(dataset.items.digests.tolist())) is None:
        faults = encoding.fill(stores, dataset.images, np.arange(len(dataset)), progress)
        dataset, stores = after_faults(dataset, faults), encoding.vector_stores
    stops = accumulate(values.shape[1] for values in parts.values())
    columns = tuple(
        Part(name, stop - values.shape[1], stop, found.name)
        for (name, values), stop in zip(parts.items(), stops, strict=True)
    )
    return Embeddings(dataset, assemble(parts).numpy(), settings, encoding, columns if len(columns) > 1 else ())


def chunk_rows(dataset: Dataset, device: torch.device) -> list[np.ndarray]:
    """The rows of consecutive chunks, each of which fits into memory with all that is computed from it."""
    size = _CHUNK_ROWS if dataset.has_images and device.type == "cpu" else _LARGER_CHUNKS * _CHUNK_ROWS
    return [np.arange(start, min(start + size, len(dataset))) for start in range(0, len(dataset), size)]


def embedded_chunk(
    dataset: Dataset, rows: np.ndarray, embed: Embed, progress: Progress
) -> tuple[Embeddings | None, dict[str, str]]:
    """A chunk's embeddings, or None if no image of it can be decoded, and the reason for each id that cannot."""

    def overall(stage: str, done: int, total: int) -> None:
        progress(stage, int(rows[0]) + len(rows) * done // max(total, 1), len(dataset))

    try:
        embeddings = embed(replace(dataset.take(rows), skipped=()), overall)
    except NothingReadable as fault:
        return None, dict(fault.dataset.skipped)
    return embeddings, dict(embeddings.dataset.skipped)


def uncached(dataset: Dataset, encoder: str | None, settings: Settings) -> int:
    """How many images `embed_dataset` would have to encode."""
    if (found := Features.of(dataset, encoder, settings).encoder) is None:
        return 0
    encoding = Encoding(found, settings)
    return len(encoding.missing(encoding.vector_stores, dataset.items.digests.tolist()))


def after_faults(dataset: Dataset, faults: Mapping[int, Fault]) -> Dataset:
    """An image that was edited since it was opened gets its new digest, and one that cannot be read is skipped."""
    if changed := {row: fault for row, fault in faults.items() if isinstance(fault, ChangedImage)}:
        dataset = replace(dataset, items=dataset.images.after(changed))
    lost = {row: str(fault) for row, fault in sorted(faults.items()) if row not in changed}
    if not lost:
        return dataset
    kept = dataset.with_unreadable(lost)
    if not len(kept):
        raise NothingReadable(f"No image in {dataset.name} can be read: {listing(lost.values())}.", kept)
    return kept
