"""One prediction as a function of its image's features, so that it can be asked again with others."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from fsl_core.device import solver_device
from fsl_core.embeddings.embed import Embeddings
from fsl_core.encoders.encoder import small_maps
from fsl_core.encoders.parts import assemble, parts_of, patch_grid
from fsl_core.methods.method import Fitted, Method
from fsl_core.methods.pool import Pool, Queries
from fsl_core.networks.backbones import Activations
from fsl_core.progress import Progress, silent


@dataclass(frozen=True, eq=False)
class Decision:
    """That `fitted` gave the class `way` to `row` of `queries`."""

    method: Method
    fitted: Fitted
    queries: Embeddings
    """The one image, or for a transductive method all that were answered with it."""
    row: int
    way: int
    sharpness: float
    """The factor on the method's scores that gives logits."""

    @classmethod
    def among(
        cls, method: Method, fitted: Fitted, queries: Embeddings, row: int, way: int, sharpness: float
    ) -> "Decision":
        """Keeps only the queries that bear on this one."""
        if method.transductive:
            return cls(method, fitted, queries, row, way, sharpness)
        return cls(method, fitted, queries.take(np.array([row])), 0, way, sharpness)

    def pixels(self) -> list[Tensor]:
        """The image as each encoder sees it, 0–255 [1, size, size, 3]."""
        steps = [encoding.encoder.preprocessing for encoding in self.queries.encodings]
        images = self.queries.dataset.images
        return [torch.tensor(step.resize(images.image(self.row, step.size)))[None] for step in steps]

    def margin(self, passes: Sequence[Activations]) -> Tensor:
        """The log-odds of the class against all others, if each encoder's pass over the image had given these."""
        queries, device = self.queries, solver_device(self.queries.device)
        by_encoding = dict(zip(queries.encodings, passes, strict=True))
        own = [assemble(parts_of(found, encoding.encoder.readout)) for encoding, found in by_encoding.items()]
        vectors = torch.tensor(queries.vectors, device=device)
        vectors[self.row] = torch.cat(own, 1)[0].to(device)
        assert queries.encoding
        live = _Live(
            queries.dataset,
            vectors.detach().cpu().numpy(),
            queries.settings,
            queries.encoding,
            queries.known_parts,
            queries.joined,
            found=by_encoding[queries.encoding],
        )
        distances = self.fitted.distances(Queries.all_of(Pool(vectors, live)))[0, self.row]
        logits = self.sharpness * self.method.scores(distances)  # [way]
        rivals = torch.cat([logits[: self.way], logits[self.way + 1 :]])
        return logits[self.way] - rivals.logsumexp(0)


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

    def own_vectors(self, rows: np.ndarray) -> Tensor:
        return self.found.vectors.cpu().expand(len(rows), -1)

    def pooled_feature_maps(self, rows: np.ndarray) -> Tensor:
        return self.feature_maps(rows).mean((2, 3), dtype=torch.float32)

    def patches(self, rows: np.ndarray) -> Tensor:
        assert self.encoding
        final_norm = self.encoding.encoder.network(self.encoding.compute).final_norm
        return patch_grid(self.found.stages, final_norm).cpu().expand(len(rows), -1, -1, -1)
