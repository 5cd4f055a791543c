"""A pool in which one image's features come from a pass of its encoders, so that they can be changed or followed."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from fsl_core.base.device import solver_device
from fsl_core.base.progress import Progress, silent
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.encoders.encoder import small_maps
from fsl_core.encoders.networks.backbones import Activations
from fsl_core.encoders.readout import assemble, parts_of, patch_grid
from fsl_core.methods.episodes import Pool


def encoder_passes(embeddings: Embeddings, pixels: Sequence[Tensor]) -> list[Activations]:
    """Run each of the embeddings' encoders on its pixels, 0–255 [1, size, size, 3]."""
    return [
        encoding.encoder.read(image, encoding.compute, stages=encoding.encoder.readout.widens)
        for encoding, image in zip(embeddings.encodings, pixels, strict=True)
    ]


def live_pool(embeddings: Embeddings, row: int, passes: Sequence[Activations]) -> Pool:
    """The embeddings' pool, with the image in `row` taken from these passes, one for each encoder."""
    assert embeddings.encoding
    device, by_encoding = solver_device(embeddings.device), dict(zip(embeddings.encodings, passes, strict=True))
    parts = [assemble(parts_of(found, encoding.encoder.readout)) for encoding, found in by_encoding.items()]
    stored = embeddings.tensor()
    vectors = torch.cat([stored[:row], torch.cat(parts, 1).to(device), stored[row + 1 :]])
    live = _Live(
        embeddings.dataset,
        embeddings.vectors,
        embeddings.settings,
        embeddings.encoding,
        embeddings.known_parts,
        embeddings.joined,
        found=by_encoding[embeddings.encoding],
    )
    return Pool(vectors, live)


@dataclass(frozen=True, eq=False)
class _Live(Embeddings):
    """Embeddings of one image, whose feature maps and patches come from a pass instead of the cache."""

    found: Activations = field(kw_only=True, repr=False)

    def encode_feature_maps(self, rows: np.ndarray, progress: Progress = silent) -> None:
        pass

    def encode_patches(self, rows: np.ndarray, progress: Progress = silent) -> None:
        pass

    def feature_maps(self, rows: np.ndarray) -> Tensor:
        return small_maps(self.found.maps).cpu().expand(len(rows), -1, -1, -1)

    def network_vectors(self, rows: np.ndarray) -> Tensor:
        return self.found.vectors.cpu().expand(len(rows), -1)

    def pooled_feature_maps(self, rows: np.ndarray) -> Tensor:
        return self.feature_maps(rows).mean((2, 3), dtype=torch.float32)

    def patches(self, rows: np.ndarray) -> Tensor:
        assert self.encoding
        final_norm = self.encoding.encoder.network(self.encoding.compute).final_norm
        return patch_grid(self.found.stages, final_norm).cpu().expand(len(rows), -1, -1, -1)
