"""Run an encoder over the images that the cache lacks."""

import os
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property

import numpy as np
import torch

from fsl_core import ranks
from fsl_core.data.images import BadImage
from fsl_core.data.items import Images
from fsl_core.device import in_chunks, pick_compute
from fsl_core.embeddings.store import Store
from fsl_core.encoders.encoder import Encoder
from fsl_core.errors import UserError
from fsl_core.progress import Progress
from fsl_core.settings import Settings
from fsl_core.storage import fingerprint

_SHARD_BYTES = 2**25  # bounds what waits in memory to be written
_SHARD_SECONDS = 2.0  # the most work that a kill can lose

Fault = BadImage | OSError


class Encoding:
    """One encoder on one device, with its part of the cache."""

    def __init__(self, encoder: Encoder, settings: Settings) -> None:
        self.encoder, self.compute = encoder, pick_compute(settings)
        self.device = self.compute.device
        self.key = fingerprint("embeddings", 1, encoder.identity, str(encoder.precision(self.compute)))
        self.vectors = Store(settings.cache_dir / "embeddings" / self.key / "vectors")
        self.maps = Store(settings.cache_dir / "embeddings" / self.key / "maps")
        self.encoded = 0
        """How many images have gone through the encoder."""

    @cached_property
    def _batch(self) -> int:
        """As many pixels as 8 images of 224 × 224 keep a CPU's activations in its cache."""
        images = 8 if self.device.type == "cpu" else 128
        return min(max(images * 224**2 // self.encoder.preprocessing.size**2, 1), 256)

    def fill(
        self, store: Store, images: Images, rows: np.ndarray, progress: Progress, share: bool = False
    ) -> dict[int, Fault]:
        """Encode the rows that `store` lacks, or with `share` this rank's part. Returns the faults by row.

        The pass that makes feature maps also stores any of their vectors that are missing.
        """
        row_of = dict(zip(images.digests[rows].tolist(), rows.tolist(), strict=True))
        missing = store.missing(list(row_of))
        wanted = [row_of[key] for key in missing if not share or int(key, 16) % ranks.world() == ranks.rank()]
        stage = f"Encoding {'feature maps' if store is self.maps else 'images'} with {self.encoder.name}"
        faults: dict[int, Fault] = {}
        held_keys: list[str] = []
        held: list[tuple[np.ndarray, ...]] = []
        done, written = 0, time.monotonic()
        if wanted:
            progress(stage, 0, len(wanted))
        for batch in self._decoded(images, wanted):
            decoded = dict(zip(wanted[done : done + len(batch)], batch, strict=True))
            faults |= {row: fault for row, fault in decoded.items() if not isinstance(fault, np.ndarray)}
            if good := {row: pixels for row, pixels in decoded.items() if isinstance(pixels, np.ndarray)}:
                held_keys += images.digests[list(good)].tolist()
                held += self._encode(np.stack(list(good.values())), store is self.maps)
            done += len(batch)
            due = time.monotonic() - written > _SHARD_SECONDS or sum(part[-1].nbytes for part in held) > _SHARD_BYTES
            if held and (due or done == len(wanted)):
                self._write(held_keys, *map(np.concatenate, zip(*held, strict=True)))
                held_keys, held, written = [], [], time.monotonic()
            progress(stage, done, len(wanted))
        return faults

    def _write(self, keys: list[str], vectors: np.ndarray, maps: np.ndarray | None = None) -> None:
        if maps is None or self.vectors.missing(keys):
            self.vectors.write(keys, vectors)
        if maps is not None:
            self.maps.write(keys, maps)

    def _encode(self, pixels: np.ndarray, with_maps: bool) -> list[tuple[np.ndarray, ...]]:
        batch = torch.from_numpy(pixels)
        if self.device.type == "cuda":
            batch = batch.pin_memory()

        def work(part: slice) -> tuple[np.ndarray, ...]:
            vectors, maps = self.encoder.run(batch[part], self.compute)
            if not vectors.isfinite().all():
                raise UserError(f"The encoder {self.encoder.name} gives NaN or infinite features. Check its weights.")
            kept = (vectors, maps.float().clamp(-65504, 65504).half()) if with_maps else (vectors,)
            return tuple(tensor.contiguous().cpu().numpy() for tensor in kept)

        parts = list(in_chunks(work, len(batch), self._batch))
        if len(parts) > 1:
            self._batch = len(parts[0][0])
        self.encoded += len(batch)
        return parts

    def _decoded(self, images: Images, rows: Sequence[int]) -> Iterator[list[np.ndarray | Fault]]:
        """Batches of resized images (or faults), decoded in threads."""
        preprocessing = self.encoder.preprocessing

        def load(row: int) -> np.ndarray | Fault:
            try:
                return preprocessing.resize(images.image(row, preprocessing.size))
            except (BadImage, OSError) as error:
                return error

        workers, size = min(os.cpu_count() or 1, 16), self._batch
        lead = 0 if self.device.type == "cpu" else 2  # on a CPU, decoding ahead would only fight the network for cores
        with ThreadPoolExecutor(workers) as threads:
            ahead: deque[list[Future]] = deque()
            for start in range(0, len(rows), size):
                pieces = np.array_split(rows[start : start + size], workers)
                ahead.append([threads.submit(lambda piece: list(map(load, piece)), piece) for piece in pieces])
                while ahead and (len(ahead) > lead or start + size >= len(rows)):
                    yield [image for piece in ahead.popleft() for image in piece.result()]
