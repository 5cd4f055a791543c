"""Pooled vectors of support images whose defects people have marked."""

import numpy as np
from torch import Tensor

from fsl_core.data.marks import marks
from fsl_core.embeddings.embed import Embeddings
from fsl_core.patches.bank import PatchBank


def marked_vectors(
    bank: PatchBank, embeddings: Embeddings, rows: np.ndarray, groups: np.ndarray | None = None
) -> Tensor:
    """The `vectors` [image, dim] of `bank.look`, from within an image's masks or boxes where it has some."""
    _, height, width, _ = embeddings.patches(rows[:1]).shape
    return bank.look(embeddings, rows, groups, marks=marks(embeddings.dataset, rows, height, width)).vectors
