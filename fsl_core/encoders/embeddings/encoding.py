"""Run an encoder over the images that the cache lacks."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from fsl_core.base import ranks
from fsl_core.base.device import decoders, in_chunks, pick_compute, staged
from fsl_core.base.errors import UserError
from fsl_core.base.progress import Progress
from fsl_core.base.settings import Settings
from fsl_core.base.storage import fingerprint, write_bytes
from fsl_core.data.damaged import note_damage
from fsl_core.data.items import BadImage, Images
from fsl_core.encoders.embeddings.store import Store
from fsl_core.encoders.encoder import Encoder, small_maps
from fsl_core.encoders.networks.backbones import Activations
from fsl_core.encoders.readout import (
    LAYERS,
    LAYERS_VERSION,
    PATCHES,
    PATCHES_VERSION,
    POOLED,
    layer_statistics,
    patch_content,
    patch_grid,
    patch_mean,
)

_SHARD_BYTES = 2**25  # bounds what waits in memory to be written
_SHARD_SECONDS = 2.0  # the most work that a kill can lose
_MOST_SPARE_LAYERS = 10_000  # images whose layers are kept unasked: 58 MB of resnet18's, 230 MB of resnet50's
_MOST_SPARE_MAPS = 1000  # images whose maps are kept for TFH: 50 MB of resnet18's or dinov2-small's

Fault = BadImage | OSError


class Encoding:
    """One encoder on one device, with its part of the cache. Read-outs of one size and pose share the stores."""

    def __init__(self, encoder: Encoder, settings: Settings) -> None:
        self.encoder, self.compute = encoder, pick_compute(settings)
        self.device = self.compute.device
        self._cache_dir = settings.cache_dir
        precision = str(encoder.precision(self.compute))
        self.key = fingerprint("embeddings", 1, encoder.identity, precision)
        folder = settings.cache_dir / "embeddings" / fingerprint("embeddings", 1, encoder.network_identity, precision)
        scratch_dir = settings.scratch_dir
        self._is_passing = scratch_dir is not None
        self.vectors = Store(folder / "vectors", scratch_dir)
        self.maps = Store(folder / "maps-2", scratch_dir)
        self.layers = Store(folder / f"layers-{LAYERS_VERSION}", scratch_dir)
        self.patch_means = Store(folder / f"patch-means-{PATCHES_VERSION}", scratch_dir)
        self.patches = Store(folder / f"patch-grids-{PATCHES_VERSION}", scratch_dir)
        self.pace = folder / "pace-1"
        """The file that holds the seconds that an image took when several were last encoded."""
        self.encoded = 0
        """How many images have gone through the encoder."""

    @property
    def vector_stores(self) -> list[Store]:
        """The stores that hold the parts of the read-out's vector."""
        readout = self.encoder.readout
        wanted = {self.vectors: True, self.layers: readout.layers, self.patch_means: readout.patches}
        return [store for store, needed in wanted.items() if needed]

    def missing(self, stores: Sequence[Store], keys: Sequence[str]) -> list[str]:
        """The distinct keys that any of the stores lacks."""
        return list(dict.fromkeys(key for store in stores for key in store.missing(keys)))

    def read_parts(self, keys: Sequence[str]) -> dict[str, Tensor] | None:
        """The parts [key, part's dim] of the read-out's vector, or None if any is missing or damaged."""
        parts: dict[str, np.ndarray] = {}
        for store in self.vector_stores:
            if (values := store.read(keys)) is None:
                return None
            if store is self.layers:
                parts |= {name: values[name].copy() for name in LAYERS}
            else:
                parts[POOLED if store is self.vectors else PATCHES] = values
        return {name: torch.from_numpy(values) for name, values in parts.items()}

    @cached_property
    def _batch(self) -> int:
        """Images in one pass. With the pixels of 8 images of 224 × 224, a CPU's activations stay in its cache."""
        images = 8 if self.device.type == "cpu" else 128
        return min(max(images * 224**2 // self.encoder.preprocessing.size**2, 1), 256)

    def fill(
        self, stores: Sequence[Store], images: Images, rows: np.ndarray, progress: Progress, share: bool = False
    ) -> dict[int, Fault]:
        """Encode the rows that any of `stores` lacks, or with `share` this rank's part. Returns the faults by row.

        The pass also stores whatever else is small and missing.
        """
        row_of = dict(zip(images.digests[rows].tolist(), rows.tolist(), strict=True))
        missing = self.missing(stores, list(row_of))
        wanted = [row_of[key] for key in missing if not share or int(key, 16) % ranks.world() == ranks.rank()]
        what = "patches" if self.patches in stores else "feature maps" if self.maps in stores else "images"
        stage = f"Encoding {what} with {self.encoder.name}"
        lacking = {store: set(store.missing(missing)) for store in (*stores, *self._by_products(len(images.digests)))}
        filled = [store for store, keys in lacking.items() if keys]
        faults: dict[int, Fault] = {}
        held_keys: list[str] = []
        held: list[dict[Store, np.ndarray]] = []
        done, written = 0, time.monotonic()
        seconds, last = [], written
        if wanted:
            progress(stage, 0, len(wanted))
        for batch in self._decoded(images, wanted):
            decoded = dict(zip(wanted[done : done + len(batch)], batch, strict=True))
            faults |= {row: fault for row, fault in decoded.items() if not isinstance(fault, np.ndarray)}
            if good := {row: pixels for row, pixels in decoded.items() if isinstance(pixels, np.ndarray)}:
                held_keys += images.digests[list(good)].tolist()
                held += self._encode(np.stack(list(good.values())), filled)
            done += len(batch)
            seconds.append((time.monotonic() - last) / len(batch))
            last = time.monotonic()
            held_bytes = sum(values.nbytes for chunk in held for values in chunk.values())
            due = time.monotonic() - written > _SHARD_SECONDS or held_bytes > _SHARD_BYTES
            if held and (due or done == len(wanted)):
                for store in filled:
                    _write_new(store, held_keys, np.concatenate([chunk[store] for chunk in held]), lacking[store])
                held_keys, held, written = [], [], time.monotonic()
            progress(stage, done, len(wanted))
        if len(seconds) > 1 and not faults:
            write_bytes(self.pace, b"%f" % np.median(seconds[1:]))  # the first batch has loaded the network
        for row, fault in faults.items():
            note_damage(images.digests[row], fault, self._cache_dir)
        return faults

    def _by_products(self, images: int) -> list[Store]:
        """The stores that every pass fills: the small ones, and those that would soon cost another pass."""
        is_kept = self.encoder.has_short_name and not self._is_passing
        has_layers = self.encoder.readout.suffix or (is_kept and images <= _MOST_SPARE_LAYERS)
        has_maps = is_kept and images <= _MOST_SPARE_MAPS and not self.encoder.readout.pose
        return [*self.vector_stores, *[self.layers] * bool(has_layers), *[self.maps] * has_maps]

    def _encode(self, pixels: np.ndarray, stores: Sequence[Store]) -> list[dict[Store, np.ndarray]]:
        batch = staged(torch.from_numpy(pixels), self.device)
        with_stages = any(store not in (self.vectors, self.maps) for store in stores)

        def work(part: slice) -> dict[Store, np.ndarray]:
            found = self.encoder.read(batch[part], self.compute, with_stages)
            if not found.vectors.isfinite().all():
                raise UserError(f"The encoder {self.encoder.name} gives NaN or infinite features. Check its weights.")
            return {store: self._values(store, found) for store in stores}

        with self.encoder.running(self.compute):
            chunks = list(in_chunks(work, len(batch), self._batch))
        if len(chunks) > 1:
            self._batch = len(chunks[0][stores[0]])
        self.encoded += len(batch)
        return chunks

    def _values(self, store: Store, found: Activations) -> np.ndarray:
        """What a store keeps of a pass, [image, ...]. The layers are one record with a field for each."""
        if store is self.vectors:
            return found.vectors.contiguous().cpu().numpy()
        if store is self.maps:
            return _in_half_precision(small_maps(found.maps))
        if store is self.layers:
            layers = [_in_half_precision(layer_statistics(stage)) for stage in found.stages]
            fields = [(name, layer.dtype, layer.shape[1:]) for name, layer in zip(LAYERS, layers, strict=True)]
            return np.concatenate(layers, 1).view(fields)[:, 0]
        if store is self.patches:
            return _in_half_precision(patch_grid(found.stages, self.encoder.network(self.compute).final_norm))
        return _in_half_precision(patch_mean(patch_content(found.stages)))

    def _decoded(self, images: Images, rows: Sequence[int]) -> Iterator[list[np.ndarray | Fault]]:
        """Batches of resized images (or faults), decoded in threads."""
        preprocessing = self.encoder.preprocessing

        def load(row: int) -> np.ndarray | Fault:
            try:
                return preprocessing.resize(images.image(row, preprocessing.least_decoded))
            except (BadImage, OSError) as error:
                return error

        workers, size = decoders(), self._batch
        lead = 0 if self.device.type == "cpu" else 2  # on a CPU, decoding ahead would only fight the network for cores
        with ThreadPoolExecutor(workers) as threads:
            ahead: deque[list[Future]] = deque()
            for start in range(0, len(rows), size):
                pieces = np.array_split(rows[start : start + size], workers)
                ahead.append([threads.submit(lambda piece: list(map(load, piece)), piece) for piece in pieces])
                while ahead and (len(ahead) > lead or start + size >= len(rows)):
                    yield [image for piece in ahead.popleft() for image in piece.result()]


def _in_half_precision(values: Tensor) -> np.ndarray:
    largest = torch.finfo(torch.float16).max
    return values.float().clamp(-largest, largest).half().contiguous().cpu().numpy()


def _write_new(store: Store, keys: Sequence[str], values: np.ndarray, lacking: set[str]) -> None:
    if new := [position for position, key in enumerate(keys) if key in lacking]:
        store.write([keys[position] for position in new], values[new])
