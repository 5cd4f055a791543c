"""A dataset's vectors, from the cache, the encoder or a file."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import msgspec
import numpy as np
import torch

from fsl_core import ranks
from fsl_core.data.dataset import Dataset
from fsl_core.data.items import ChangedImage, Vectors
from fsl_core.device import pick_device
from fsl_core.embeddings.encoding import Encoding, Fault
from fsl_core.encoders.encoder import Encoder
from fsl_core.encoders.names import DEFAULT, load_encoder
from fsl_core.errors import UserError, listing
from fsl_core.progress import Progress, silent
from fsl_core.settings import Settings
from fsl_core.storage import fingerprint

STORED = "stored"
"""The encoder's name for vectors that came from a file."""
_MAPS_AT_ONCE = 512  # about 25 MB of a ResNet-18's


class EncodingSpec(msgspec.Struct, frozen=True, tag="encode", tag_field="kind"):
    """The request to fill the cache."""

    encoder: str | None = None


@dataclass(frozen=True)
class Features:
    """What a checkpoint or a model has to fit. It is known before any image is encoded."""

    encoder: Encoder | None
    stored_dim: int = 0
    """The length of the vectors, where there is no encoder."""

    @classmethod
    def of(cls, dataset: Dataset, encoder: str | None, settings: Settings) -> "Features":
        """Those that the named or the default encoder will give."""
        if not isinstance(dataset.items, Vectors):
            return cls(load_encoder(encoder or DEFAULT, settings))
        if encoder not in (None, STORED):
            raise UserError(f"{dataset.name} holds vectors already, so it cannot use {encoder}. Leave out --encoder.")
        return cls(None, dataset.items.vectors.shape[1])

    @property
    def name(self) -> str:
        """The encoder's, as the user gave it."""
        return self.encoder.name if self.encoder else STORED

    @property
    def identity(self) -> str:
        """Stored vectors do not say what made them, so any of the same length count as one encoder's."""
        return self.encoder.identity if self.encoder else f"{STORED}-{self.stored_dim}"

    @property
    def has_feature_maps(self) -> bool:
        """Whether there is a network behind the vectors."""
        return bool(self.encoder and self.encoder.build)


@dataclass(frozen=True, eq=False)
class Embeddings:
    """`vectors[row]` belongs to `dataset.ids[row]`. Feature maps are encoded when they are first asked for."""

    dataset: Dataset
    vectors: np.ndarray = field(repr=False)  # [item, dim]
    settings: Settings = field(repr=False)
    encoding: Encoding | None = field(default=None, repr=False)

    @cached_property
    def device(self) -> torch.device:
        """Where work on these vectors runs."""
        return pick_device(self.settings)

    @property
    def encoder(self) -> Encoder | None:
        """None for stored vectors."""
        return self.encoding.encoder if self.encoding else None

    @property
    def features(self) -> Features:
        """What kind of vectors these are."""
        return Features(self.encoder, self.vectors.shape[1])

    @property
    def name(self) -> str:
        """The encoder's, as the user gave it."""
        return self.features.name

    @property
    def identity(self) -> str:
        """Changes with any vector or id, and not with the labels."""
        return fingerprint(self.dataset.items.identity, self.encoding.key if self.encoding else STORED)

    def tensor(self) -> torch.Tensor:
        """The vectors [item, dim] on the device."""
        return torch.from_numpy(self.vectors).to(self.device)

    def take(self, rows: np.ndarray) -> "Embeddings":
        """The items in these rows."""
        dataset = self.dataset.take(rows)
        vectors = dataset.items.vectors if isinstance(dataset.items, Vectors) else self.vectors[rows]
        return replace(self, dataset=dataset, vectors=vectors)

    def labelled(self, column: str) -> "Embeddings":
        """The items that have a class in this labelling."""
        known = self.dataset.codes(column)[1] >= 0
        return self if known.all() else self.take(np.flatnonzero(known))

    def encode_feature_maps(self, rows: np.ndarray, progress: Progress = silent) -> None:
        """Put these rows' feature maps into the cache, in one pass."""
        assert self.encoding
        if faults := self.encoding.fill(self.encoding.maps, self.dataset.images, rows, progress):
            changed = listing(self.dataset.ids[list(faults)])
            raise UserError(f"Images changed while they were in use ({changed}). Open the data again.")

    def feature_maps(self, rows: np.ndarray) -> torch.Tensor:
        """In half precision, [row, channel, height, width]."""
        assert self.encoding
        while (maps := self.encoding.maps.read(self.dataset.items.digests[rows].tolist())) is None:
            self.encode_feature_maps(rows)
        return torch.from_numpy(maps)

    def pooled_feature_maps(self, rows: np.ndarray) -> torch.Tensor:
        """Global average pooling, [row, channel]. A transformer's vector, its class token, is something else."""
        if self.encoder and self.encoder.vector_is_map_mean:
            return torch.from_numpy(self.vectors[rows])
        parts = np.array_split(rows, len(rows) // _MAPS_AT_ONCE + 1)
        return torch.cat([self.feature_maps(part).mean((2, 3), dtype=torch.float32) for part in parts])


def embed(
    dataset: Dataset, encoder: str | None = None, *, device: str | torch.device = "auto", progress: Progress = silent
) -> Embeddings:
    """Encode what the cache lacks. The result has `vectors` [image, dim], and a `dataset` with their ids and labels.

    An image that fails to decode moves to the result's `dataset.skipped`.
    """
    return embed_dataset(dataset, encoder, Settings.from_environment(device), progress)


def embed_dataset(
    dataset: Dataset,
    encoder: str | None,
    settings: Settings,
    progress: Progress = silent,
    *,
    feature_maps: bool = False,
) -> Embeddings:
    """With `feature_maps`, a pass over the images keeps those too, which saves a second one."""
    found = Features.of(dataset, encoder, settings).encoder
    if isinstance(dataset.items, Vectors):
        pick_device(settings)  # a wrong device is named now, not at the first use
        return Embeddings(dataset, dataset.items.vectors, settings)
    assert found
    encoding = Encoding(found, settings)
    store = encoding.maps if feature_maps and found.build else encoding.vectors
    if ranks.world() > 1:
        encoding.fill(store, dataset.images, np.arange(len(dataset)), progress, share=True)
        ranks.wait_for_all()
    while (vectors := encoding.vectors.read(dataset.items.digests.tolist())) is None:
        faults = encoding.fill(store, dataset.images, np.arange(len(dataset)), progress)
        dataset, store = _after_faults(dataset, faults), encoding.vectors
    return Embeddings(dataset, vectors, settings, encoding)


def uncached(dataset: Dataset, encoder: str | None, settings: Settings) -> int:
    """How many images `embed_dataset` would have to encode."""
    found = Features.of(dataset, encoder, settings).encoder
    return len(Encoding(found, settings).vectors.missing(dataset.items.digests.tolist())) if found else 0


def _after_faults(dataset: Dataset, faults: Mapping[int, Fault]) -> Dataset:
    """An image that was edited since it was opened gets its new digest, and one that cannot be read is skipped."""
    if changed := {row: fault for row, fault in faults.items() if isinstance(fault, ChangedImage)}:
        dataset = replace(dataset, items=dataset.images.after(changed))
    lost = {row: str(fault) for row, fault in sorted(faults.items()) if row not in changed}
    if not lost:
        return dataset
    if len(lost) == len(dataset):
        raise UserError(f"No image in {dataset.name} can be read: {listing(lost.values())}.")
    kept = dataset.take(np.delete(np.arange(len(dataset)), list(lost)))
    return replace(kept, skipped=(*dataset.skipped, *((dataset.ids[row], why) for row, why in lost.items())))
