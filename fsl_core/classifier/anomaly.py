"""Score how unlike the images of the normal class a new one is."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fsl_core.base.errors import TooLittleData
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.geometry.neighbours import nearest
from fsl_core.methods.episodes import Pool
from fsl_core.methods.patch_bank import PatchBank, marks_on_patches


class AnomalyScores(NamedTuple):
    scores: Tensor  # [row]
    spots: Tensor | None = None  # [row, dim]: what the unusual patches show
    marked_spots: Tensor | None = None  # the same from within masks or boxes, which only a support may use


class NormalPatches(PatchBank):
    """An image is as unusual as its patches are far from the normal images'."""

    def score(self, pool: Pool) -> AnomalyScores:
        """Score every image of the pool."""
        assert pool.embeddings
        seen = self.look(pool.embeddings, np.arange(len(pool.vectors)))
        return AnomalyScores(seen.scores, self.features(seen))


@dataclass(frozen=True, eq=False)
class NormalVectors:
    """Without patches, an image is as unusual as its vector is far from the nearest normal one."""

    vectors: Tensor  # [image, dim]

    def score(self, pool: Pool) -> AnomalyScores:
        """Score every image of the pool."""
        return AnomalyScores(nearest(pool.vectors.detach().to(self.vectors), self.vectors, 1)[0][:, 0])

    def heat(self, embeddings: Embeddings, row: int) -> None:
        """A vector does not say where an image is unusual."""

    def state(self) -> dict[str, Tensor]:
        """The tensors for a saved model."""
        return {"vectors": self.vectors}


NormalityModel = NormalPatches | NormalVectors


def fit_normality(pool: Pool, normal: np.ndarray, groups: np.ndarray) -> tuple[NormalityModel, AnomalyScores]:
    """The model of the rows `normal`, and every row's score against the normal images of other `groups` [row]."""
    if len(np.unique(groups[normal])) < 2:
        raise TooLittleData("The good class shows a single object, so what is usual cannot be learned. Add another.")
    embeddings, device, rows = pool.embeddings, pool.vectors.device, np.arange(len(pool.vectors))
    if not (embeddings and embeddings.has_patches):
        vectors = pool.vectors[torch.tensor(normal, device=device)]
        same_group = torch.tensor(groups[:, None] == groups[normal], device=device)
        distances = torch.cdist(pool.vectors.double(), vectors.double()).masked_fill(same_group, torch.inf)
        return NormalVectors(vectors), AnomalyScores(distances.amin(1))

    bank = NormalPatches.fit(embeddings, normal, groups[normal])
    seen = bank.look(embeddings, rows, groups)
    bank = bank.scaled_to(seen)
    spots, marked_spots = bank.features(seen), None
    marks = marks_on_patches(embeddings, rows)
    if len(marked := np.flatnonzero(marks.any((1, 2)))):
        within_marks = bank.look(embeddings, marked, groups[marked], marks=marks[marked])
        marked_spots = spots.index_copy(0, torch.tensor(marked, device=device), bank.features(within_marks))
    return bank, AnomalyScores(seen.scores, spots, marked_spots)


def restore_normality(state: Mapping[str, Tensor]) -> NormalityModel | None:
    """The model that gave `state`, or None if it is empty."""
    if not state:
        return None
    return NormalVectors(state["vectors"]) if "vectors" in state else NormalPatches.restore(state)
