"""What good images look like, and how unusual another image is beside them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fsl_core.base.errors import UserError
from fsl_core.geometry.neighbours import nearest
from fsl_core.methods.patch_bank import PatchBank, marks_on_patches
from fsl_core.methods.patch_levels import score_range, spot_features
from fsl_core.methods.pool import Pool


class Sighting(NamedTuple):
    unusual: Tensor  # [row]
    spots: Tensor | None = None  # [row, dim]: what the unusual patches show
    marked: Tensor | None = None  # the same from within masks or boxes, which only a support may use


@dataclass(frozen=True, eq=False)
class UsualPatches:
    """An image is as unusual as its patches are far from the good images'."""

    bank: PatchBank
    log_scores: Tensor  # [2]: the labelled images' range

    def look(self, pool: Pool) -> Sighting:
        """At every row."""
        assert pool.embeddings
        seen = self.bank.look(pool.embeddings, np.arange(len(pool.vectors)))
        return Sighting(seen.scores, spot_features(seen, self.log_scores))

    def state(self) -> dict[str, Tensor]:
        """For a saved model."""
        return self.bank.state() | {"usual.log_scores": self.log_scores}


@dataclass(frozen=True, eq=False)
class UsualVectors:
    """Without patches, an image is as unusual as its vector is far from the nearest good one."""

    good: Tensor  # [image, dim]

    def look(self, pool: Pool) -> Sighting:
        """At every row."""
        return Sighting(nearest(pool.vectors.detach().to(self.good), self.good, 1)[0][:, 0])

    def state(self) -> dict[str, Tensor]:
        """For a saved model."""
        return {"usual.good": self.good}


Usual = UsualPatches | UsualVectors


def learn_usual(pool: Pool, good: np.ndarray, groups: np.ndarray) -> tuple[Usual, Sighting]:
    """From the rows `good`, with the sighting of every row against the good images of other `groups` [row]."""
    if len(np.unique(groups[good])) < 2:
        raise UserError("The good class shows a single object, so what is usual cannot be learned. Add another.")
    embeddings, device, rows = pool.embeddings, pool.vectors.device, np.arange(len(pool.vectors))
    if not (embeddings and embeddings.has_patches):
        vectors = pool.vectors[torch.tensor(good, device=device)]
        own_group = torch.tensor(groups[:, None] == groups[good], device=device)
        apart = torch.cdist(pool.vectors.double(), vectors.double()).masked_fill(own_group, torch.inf)
        return UsualVectors(vectors), Sighting(apart.amin(1))

    bank = PatchBank.fit(embeddings, good, groups[good])
    seen = bank.look(embeddings, rows, groups)
    usual = UsualPatches(bank, score_range(seen).to(device))
    spots, marked = spot_features(seen, usual.log_scores), None
    shares = marks_on_patches(embeddings, rows)
    if len(known := np.flatnonzero(shares.any((1, 2)))):
        within = bank.look(embeddings, known, groups[known], marks=shares[known])
        marked = spots.index_copy(0, torch.tensor(known, device=device), spot_features(within, usual.log_scores))
    return usual, Sighting(seen.scores, spots, marked)


def restore_usual(state: Mapping[str, Tensor]) -> Usual | None:
    """The one that gave `state`, if any did."""
    if "usual.log_scores" in state:
        return UsualPatches(PatchBank.restore(state), state["usual.log_scores"])
    return UsualVectors(state["usual.good"]) if "usual.good" in state else None
