"""A bank of usual patches. A patch is as unusual as it is far from the nearest of them.

Roth et al., Towards total recall in industrial anomaly detection (2022), https://arxiv.org/abs/2106.08265, with the
cosine distance and the score of Damm et al., AnomalyDINO (2025), https://arxiv.org/abs/2405.14529.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fsl_core.base.device import in_chunks, solver_device
from fsl_core.base.errors import UserError
from fsl_core.data.annotations.marks import marks as marked_shares
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.encoders.readout import patch_halves

MOST_PATCHES = 4096
"""All those of 16 images at 224 pixels: 3 MB in a saved model of dinov2-small."""
_LEAST_VARIANCE = 1e-10  # of an image's heat; below it the differences are rounding error
_LEAST_SCORE = 1e-4  # below it, a patch is a usual one but for the rounding of half precision
_MARKED = 2.0  # a marked patch weighs e² times more; with much more, the support no longer resembles unmarked queries
_IMAGES_AT_ONCE = {"cpu": 4, "gpu": 64}  # each makes a table of 4 MB at 224 pixels


class Pooling(NamedTuple):
    """How an image's patches become its score and its features. A saved bank holds these."""

    hottest_share: float = 0.01
    """The share of an image's patches that make its score, as in AnomalyDINO."""
    focus: float = 2.0
    """A patch's log-weight for each standard deviation of its image's heat."""
    image_share: float = 0.5
    """A pooled vector is measured from this much of its image's mean, and the rest of the bank's."""
    score_range: float = 2.0
    """From the support's lowest score to its highest, as a feature: as far as two unit vectors can be apart."""


class Inspection(NamedTuple):
    """What a bank sees in some images."""

    scores: Tensor  # [image]
    """The defect score: the mean heat of the hottest patches."""
    heat: Tensor  # [image, height, width]
    """Each patch's cosine distance from the nearest usual one, from 0 to 2."""
    vectors: Tensor  # [image, dim]
    """What the unusual patches show, with unit length. The kind of defect is learned from these."""


@dataclass(frozen=True, eq=False)
class PatchBank:
    patches: Tensor = field(repr=False)  # [usual, dim]
    """Their appearance, in values that half precision holds, so that a restored bank is the same."""
    groups: Tensor = field(repr=False)  # [usual]
    centre: Tensor = field(repr=False)  # [dim]
    """Their mean content."""
    log_scores: Tensor  # [2]
    """The logarithms of the support's lowest and highest score. Equal ones keep the score out of `features`."""
    pooling: Pooling

    @classmethod
    def fit(
        cls,
        embeddings: Embeddings,
        rows: np.ndarray,
        groups: np.ndarray | None = None,
        *,
        most: int = MOST_PATCHES,
        seed: int = 0,
    ) -> Self:
        """The bank of the images in `rows` [image], in any order. Past `most` patches it keeps a seeded sample.

        `groups` [image] are whole numbers. Without them, an image's group is its row.
        """
        groups = rows if groups is None else groups
        order = np.lexsort((groups, embeddings.dataset.items.digests[rows].astype(str)))
        rows, groups = rows[order], groups[order]
        each = embeddings.patches(rows[:1]).shape[1:3].numel()
        kept = np.sort(np.random.default_rng(seed).permutation(len(rows) * each)[:most])
        images, places = np.divmod(kept, each)
        embeddings.encode_patches(rows[np.unique(images)])
        chosen = [
            embeddings.patches(rows[[image]]).flatten(0, 2)[torch.from_numpy(places[images == image])]
            for image in np.unique(images)
        ]
        device = solver_device(embeddings.device)
        appearance, content = patch_halves(torch.cat(chosen).to(device))
        owners = torch.as_tensor(groups[images], dtype=torch.int64, device=device)
        return cls(appearance.half().float(), owners, content.mean(0), content.new_zeros(2), Pooling())

    def scaled_to(self, support: Inspection) -> Self:
        """The bank whose `features` include the score, within the support's range."""
        return replace(self, log_scores=torch.stack(support.scores.clamp_min(_LEAST_SCORE).log().aminmax()))

    def features(self, seen: Inspection) -> Tensor:
        """What a classifier learns from, [image, dim + 1]: what the unusual patches show, and how unusual they are."""
        low, high = self.log_scores
        within = seen.scores.clamp_min(_LEAST_SCORE).log().clamp(low, high)
        level = self.pooling.score_range * (within - low) / (high - low).clamp_min(_LEAST_SCORE)
        return torch.cat([seen.vectors, level[:, None]], 1)

    def state(self) -> dict[str, Tensor]:
        """The whole bank, as tensors for a saved model."""
        return {
            "bank.patches": self.patches.half(),
            "bank.groups": self.groups,
            "bank.centre": self.centre,
            "bank.log_scores": self.log_scores,
            "bank.pooling": torch.tensor(self.pooling, dtype=torch.float64),
        }

    @classmethod
    def restore(cls, state: Mapping[str, Tensor]) -> Self:
        """The bank that gave `state`, which may hold other tensors too."""
        patches, pooling = state["bank.patches"].float(), Pooling(*state["bank.pooling"].tolist())
        return cls(patches, state["bank.groups"], state["bank.centre"], state["bank.log_scores"], pooling)

    def heat(self, embeddings: Embeddings, row: int) -> Tensor:
        """How unusual each patch [height, width] of one image is."""
        return self.look(embeddings, np.array([row])).heat[0]

    @torch.no_grad()
    def look(
        self,
        embeddings: Embeddings,
        rows: np.ndarray,
        groups: np.ndarray | None = None,
        *,
        marks: np.ndarray | None = None,
    ) -> Inspection:
        """Inspect the images in `rows` [image], a few at a time.

        With `groups` [image], each is compared only with the patches of other groups. See `inspect` for `marks`.
        """
        device = self.patches.device
        if groups is not None and len(owners := self.groups.unique()) == 1 and int(owners) in groups:
            raise UserError("The usual patches all come from one part, so it cannot be left out. Give at least two.")
        embeddings.encode_patches(rows)

        def work(part: slice) -> Inspection:
            left_out = None if groups is None else torch.tensor(groups[part].tolist(), device=device)
            marked = None if marks is None else torch.tensor(marks[part], device=device)
            return self.inspect(embeddings.patches(rows[part]).to(device), left_out, marked)

        chunks = list(in_chunks(work, len(rows), _IMAGES_AT_ONCE["cpu" if device.type == "cpu" else "gpu"]))
        if not chunks:
            return Inspection(*(self.centre.new_zeros(0, *shape) for shape in ((), (0, 0), self.centre.shape)))
        return Inspection(*(torch.cat(values) for values in zip(*chunks, strict=True)))

    def inspect(self, grid: Tensor, groups: Tensor | None = None, marks: Tensor | None = None) -> Inspection:
        """The arithmetic of `look`, for patches [image, height, width, dim] on the bank's device.

        Patches whose `marks` [image, height, width] are above 0 weigh more in the vector.
        """
        appearance, content = patch_halves(grid.flatten(1, 2))  # each [image, patch, dim]
        likeness = appearance @ self.patches.T  # [image, patch, usual]
        if groups is not None:
            likeness = likeness.masked_fill_(groups[:, None, None] == self.groups, -1)
        heat = (1 - likeness.amax(2)).clamp_min(0)  # [image, patch]
        hottest = max(round(self.pooling.hottest_share * heat.shape[1]), 1)
        scores = heat.topk(hottest).values.mean(1)

        log_weights = self.pooling.focus * functional.layer_norm(heat, heat.shape[1:], eps=_LEAST_VARIANCE)
        if marks is not None:
            log_weights = log_weights.where(marks.flatten(1) <= 0, log_weights + _MARKED)
        pooled = (log_weights.softmax(1)[:, None] @ content)[:, 0]  # [image, dim]
        surface = self.centre.lerp(content.mean(1), self.pooling.image_share)  # [image, dim]
        return Inspection(scores, heat.unflatten(1, grid.shape[1:3]), functional.normalize(pooled - surface, dim=1))


def holds_bank(state: Mapping[str, Tensor]) -> bool:
    """Whether a saved model's tensors include a bank, which needs an image's patches."""
    return any(name.endswith("bank.patches") for name in state)


def marks_on_patches(embeddings: Embeddings, rows: np.ndarray) -> np.ndarray:
    """The share [image, height, width] of each patch that its image's masks, or else its boxes, cover."""
    _, height, width, _ = embeddings.patches(rows[:1]).shape
    return marked_shares(embeddings.dataset, rows, height, width)
