"""A dataset's vectors, from the cache, the encoder or a file."""

from dataclasses import dataclass, field, replace

import numpy as np
import torch

from fsl_core import ranks
from fsl_core.data.dataset import Dataset
from fsl_core.device import pick_device
from fsl_core.embeddings.encoding import Encoding
from fsl_core.encoders.encoder import Encoder
from fsl_core.encoders.names import DEFAULT, load_encoder
from fsl_core.errors import UserError, listing
from fsl_core.progress import Progress, silent
from fsl_core.storage import fingerprint

STORED = "stored"


@dataclass(frozen=True, eq=False)
class Embeddings:
    """`vectors[row]` belongs to `dataset.ids[row]`. Feature maps are encoded when they are first asked for."""

    dataset: Dataset
    vectors: np.ndarray = field(repr=False)
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    encoding: Encoding | None = field(default=None, repr=False)

    @property
    def encoder(self) -> Encoder | None:
        return self.encoding.encoder if self.encoding else None

    @property
    def name(self) -> str:
        return self.encoder.name if self.encoder else STORED

    @property
    def encoder_identity(self) -> str:
        """Stored vectors do not say what made them, so any of the same length count as one encoder's."""
        return self.encoder.identity if self.encoder else f"{STORED}-{self.vectors.shape[1]}"

    @property
    def identity(self) -> str:
        return fingerprint(self.dataset.identity, self.encoding.key if self.encoding else STORED)

    @property
    def has_maps(self) -> bool:
        return bool(self.encoder and self.encoder.build)

    def tensor(self) -> torch.Tensor:
        return torch.from_numpy(self.vectors).to(self.device)

    def take(self, rows: np.ndarray) -> "Embeddings":
        dataset = self.dataset.take(rows)
        return replace(
            self, dataset=dataset, vectors=self.vectors[rows] if dataset.vectors is None else dataset.vectors
        )

    def labelled(self, column: str) -> "Embeddings":
        known = self.dataset.codes(column)[1] >= 0
        return self if known.all() else self.take(np.flatnonzero(known))

    def encode_maps(self, rows: np.ndarray, progress: Progress = silent) -> None:
        assert self.encoding
        if faults := self.encoding.fill(self.encoding.maps, self.dataset, rows, progress):
            raise UserError(f"Images changed while they were in use ({listing(faults.values())}). Open the data again.")

    def maps(self, rows: np.ndarray) -> torch.Tensor:
        """Half-precision feature maps [row, channel, height, width]."""
        assert self.encoding
        assert self.dataset.digests is not None
        while (maps := self.encoding.maps.read(self.dataset.digests[rows].tolist())) is None:
            self.encode_maps(rows)
        return torch.from_numpy(maps)

    def map_means(self, rows: np.ndarray) -> torch.Tensor:
        """Global average pooling of the maps. A transformer's vector, its class token, is something else."""
        if self.encoder and self.encoder.vector_is_map_mean:
            return torch.from_numpy(self.vectors[rows])
        parts = np.array_split(rows, len(rows) // 512 + 1)
        return torch.cat([self.maps(part).mean((2, 3), dtype=torch.float32) for part in parts])


def uncached(dataset: Dataset, encoder: str | None, device: str) -> int:
    """How many images `embed` would have to encode."""
    if dataset.digests is None:
        return 0
    return len(
        Encoding(load_encoder(encoder or DEFAULT), pick_device(device)).vectors.missing(dataset.digests.tolist())
    )


def embed(
    dataset: Dataset, encoder: str | None = None, *, device: str | torch.device = "auto", progress: Progress = silent
) -> Embeddings:
    """Encode what the cache lacks. An image that fails to decode moves to the result's `dataset.skipped`."""
    return embed_with(dataset, encoder, device, progress, maps=False)


def embed_with(
    dataset: Dataset, encoder: str | None, device: str | torch.device, progress: Progress, *, maps: bool
) -> Embeddings:
    """With `maps`, a pass over the images keeps their feature maps too, which saves a second one."""
    device = pick_device(device)
    if dataset.vectors is not None:
        if encoder not in (None, STORED):
            raise UserError(f"{dataset.name} holds vectors already, so it cannot use {encoder}. Leave out --encoder.")
        return Embeddings(dataset, dataset.vectors, device)
    encoding = Encoding(load_encoder(encoder or DEFAULT), device)
    store = encoding.maps if maps and encoding.encoder.build else encoding.vectors
    if ranks.world() > 1:
        encoding.fill(store, dataset, np.arange(len(dataset)), progress, share=True)
        ranks.wait_for_all()
    while (vectors := encoding.vectors.read(keys := np.asarray(dataset.digests).tolist())) is None:
        faults, store = encoding.fill(store, dataset, np.arange(len(dataset)), progress), encoding.vectors
        if faults:
            lost = tuple((id_, faults[key]) for id_, key in zip(dataset.ids, keys, strict=True) if key in faults)
            if len(lost) == len(dataset):
                raise UserError(f"No image in {dataset.name} can be read: {listing(faults.values())}.")
            kept = dataset.take(np.flatnonzero([key not in faults for key in keys]))
            dataset = replace(kept, skipped=dataset.skipped + lost)
    return Embeddings(dataset, vectors, device, encoding)
