"""Pooled vectors of support images whose defects people have marked."""

import numpy as np
from torch import Tensor

from fsl_core.data.marks import marks
from fsl_core.embeddings.embed import Embeddings
from fsl_core.patches.bank import PatchBank


def marks_on_patches(embeddings: Embeddings, rows: np.ndarray) -> np.ndarray:
    """The share [image, height, width] of each patch that its image's masks, or else its boxes, cover."""
    _, height, width, _ = embeddings.patches(rows[:1]).shape
    return marks(embeddings.dataset, rows, height, width)


def marked_vectors(
    bank: PatchBank, embeddings: Embeddings, rows: np.ndarray, groups: np.ndarray | None = None
) -> Tensor:
    """The `vectors` [image, dim] of `bank.look`, drawn towards an image's masks or boxes where it has some."""
    return bank.look(embeddings, rows, groups, marks=marks_on_patches(embeddings, rows)).vectors
