"""A map of the vectors in two dimensions, with a measure of how far it can be trusted."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from fsl_core.geometry.neighbours import nearest, neighbours
from fsl_core.geometry.spectra import principal_directions

MOST_POINTS = 200_000
MOST_FITTED = 20_000
KEPT_AMONG = 10


@dataclass(frozen=True)
class Projection:
    kind: str = "umap"
    neighbours: int = 15
    min_dist: float = 0.3

    @classmethod
    def suited_to(cls, count: int) -> "Projection":
        """A small set gets wide clusters, in which single points can be clicked."""
        return cls() if count > 3000 else cls(neighbours=min(max(count // 10, 15), 40), min_dist=0.8)


@dataclass(frozen=True, eq=False)
class Layout:
    kind: str
    rows: np.ndarray
    """The rows that are shown: all of them, or a sample."""
    points: np.ndarray
    fitted: int
    """How many points shaped the map. The others are placed among their nearest fitted ones."""
    kept: float
    """The share of each point's 10 nearest neighbours that are still among its 10 nearest on the map."""

    def unit_points(self) -> np.ndarray:
        """Centred, and scaled to lie within ±1."""
        centred = self.points - (self.points.min(0) + self.points.max(0)) / 2
        return np.ascontiguousarray(centred / (np.abs(centred).max() or 1), dtype=np.float32)

    def describe(self, total: int) -> str:
        text = (
            f"{self.kind.upper()} keeps {self.kept:.0%} of each image's {min(KEPT_AMONG, len(self.rows) - 1)} "
            "nearest neighbours."
        )
        if len(self.rows) < total:
            text += f" It shows a sample of {len(self.rows):,} of {total:,} images."
        if self.fitted < len(self.rows):
            text += f" It was fitted on a sample of {self.fitted:,}."
        return text


def _sample(count: int, most: int) -> Tensor:
    return torch.randperm(count, generator=torch.Generator().manual_seed(0))[:most].sort().values


def project(vectors: Tensor, projection: Projection) -> Layout:
    rows = _sample(len(vectors), MOST_POINTS)
    shown = vectors if len(rows) == len(vectors) else vectors[rows]
    chosen = _sample(len(shown), MOST_FITTED)
    fitted = shown[chosen]
    directions, mean = principal_directions(fitted, 2), fitted.mean(0)
    points = torch.cat([(part - mean) @ directions for part in shown.split(2**14)])
    kind = projection.kind if len(shown) > 4 else "pca"  # four points or fewer have no neighbourhoods to unfold
    if kind == "umap":
        from fsl_core.geometry.umap import umap

        placed = umap(fitted, points[chosen], projection.neighbours, projection.min_dist)
        if len(fitted) < len(shown):
            distances, near = nearest(shown, fitted, 5)
            anchors = placed[near]
            # Neighbours in another cluster would pull a point into the empty space between the two.
            weights = (-(anchors - anchors[:, :1]).norm(dim=-1)).exp() / (distances + 1e-6 * distances.mean() + 1e-30)
            points = (weights[..., None] * anchors).sum(1) / weights.sum(1, keepdim=True)
        points[chosen] = placed
    flat = points.float().cpu().numpy()
    return Layout(kind, rows.numpy(), flat, len(fitted), _kept(shown, flat))


def _kept(vectors: Tensor, points: np.ndarray) -> float:
    if len(vectors) < 2:
        return 1.0
    probes = _sample(len(vectors), 500)
    true = neighbours(vectors, KEPT_AMONG, probes)[1].cpu().numpy()
    drawn = KDTree(points).query(points[probes.numpy()], true.shape[1] + 1)[1]
    return float((true[:, :, None] == drawn[:, None]).any(-1).mean())
