"""Tell images of no known class by their distance from every class's support."""

import numpy as np
import torch
from torch import Tensor

from fsl_core.base.errors import UserError
from fsl_core.geometry.neighbours import nearest, neighbours
from fsl_core.methods.episodes import Support


def class_reach(support: Support) -> tuple[float, ...] | None:
    """How far each class's loneliest image is from its nearest fellow. A class of one gets the others' largest."""
    reach = [float(neighbours(vectors, 1)[0].max()) if len(vectors) > 1 else None for vectors in _classes(support)]
    known = [distance for distance in reach if distance is not None]
    return tuple(max(known) if distance is None else distance for distance in reach) if known else None


def out_of_reach(queries: Tensor, support: Support, reach: tuple[float, ...] | None) -> np.ndarray:
    """Whether each of `queries` [query, dim] is farther from every class than its `class_reach`."""
    if reach is None:
        raise UserError("Telling unknown images needs a class with two support images. Add some, and fit again.")
    gaps = torch.cat([nearest(queries, vectors, 1)[0] for vectors in _classes(support)], 1)  # [query, way]
    return np.all(gaps.cpu().numpy() > np.array(reach), axis=1)


def _classes(support: Support) -> list[Tensor]:
    return [support.pool.vectors[rows[rows >= 0]] for rows in support.rows[0]]
