"""The map: the vectors in two dimensions, with a measure of how far it can be trusted."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec
import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from fsl_core.geometry.neighbours import nearest, neighbours
from fsl_core.geometry.spectra import principal_directions
from fsl_core.geometry.umap import UmapInput, fit_umap

MOST_POINTS = 200_000  # what a browser draws and lassoes without delay
MOST_FITTED = 20_000  # UMAP then takes about half a minute
KEPT_AMONG = 10  # neighbours: about as many as a support has
_PROBES = 500  # points whose neighbours are checked, which gives the share to about a point
_FEWEST_FOR_UMAP = 5  # fewer points have no neighbourhoods to unfold
_CROWDED = 3000  # past this, single points cannot be clicked however they are spread
_ANCHORS = 5  # fitted points that place one which was not fitted


class ProjectionSpec(msgspec.Struct, frozen=True):
    """How to project: by PCA, or by UMAP with umap-learn's `n_neighbors` and `min_dist`."""

    kind: Literal["umap", "pca"] = "umap"
    n_neighbors: Annotated[int, msgspec.Meta(ge=2)] = 15
    min_dist: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.3

    @classmethod
    def suited_to(cls, count: int) -> "ProjectionSpec":
        """The default for `count` images. A small set gets wide clusters, in which single points can be clicked."""
        return cls() if count > _CROWDED else cls(n_neighbors=min(max(count // 10, 15), 40), min_dist=0.8)


@dataclass(frozen=True, eq=False)
class Projection:
    spec: ProjectionSpec
    """What was done, which for very few points is less than was asked."""
    rows: np.ndarray  # [point]: the rows that are shown, which is all of them or a sample
    points: np.ndarray  # [point, 2]
    fitted: int
    """How many points shaped the map. The others are placed among their nearest fitted ones."""
    kept: float
    """The share of each point's 10 nearest neighbours that are still among its 10 nearest on the map."""

    def drawn_points(self) -> np.ndarray:
        """`points`, with the longer side of a UMAP across, as on a screen or in a figure."""
        width, height = np.ptp(self.points, axis=0)
        return self.points[:, ::-1] if self.spec.kind == "umap" and height > width else self.points

    def unit_points(self) -> np.ndarray:
        """`drawn_points`, centred, and scaled to lie within ±1."""
        points = self.drawn_points()
        centred = points - (points.min(0) + points.max(0)) / 2
        return np.ascontiguousarray(centred / (np.abs(centred).max() or 1), dtype=np.float32)

    def describe(self, total: int) -> str:
        """A caption, for data of `total` images."""
        spec, among = self.spec, min(KEPT_AMONG, len(self.rows) - 1)
        text = f"{spec.kind.upper()} keeps {self.kept:.0%} of each image's {among} nearest neighbours"
        text += f" (n_neighbors {spec.n_neighbors}, min_dist {spec.min_dist:g})." if spec.kind == "umap" else "."
        if len(self.rows) < total:
            text += f" It shows a sample of {len(self.rows):,} of {total:,} images."
        if self.fitted < len(self.rows):
            text += f" It was fitted on a sample of {self.fitted:,}."
        return text


def project(vectors: Tensor, spec: ProjectionSpec, umap: Callable[[UmapInput], np.ndarray] = fit_umap) -> Projection:
    """The map of `vectors` [image, dim]. `umap` can hand the fit to another process."""
    rows = _sample(len(vectors), MOST_POINTS)
    shown = vectors if len(rows) == len(vectors) else vectors[rows]
    chosen = _sample(len(shown), MOST_FITTED)
    fitted = shown[chosen]
    if spec.kind == "umap" and len(shown) >= _FEWEST_FOR_UMAP:
        spec = msgspec.structs.replace(spec, n_neighbors=min(spec.n_neighbors, len(fitted) - 1))
        placed = torch.from_numpy(umap(_umap_input(fitted, spec))).to(shown.device)
        points = placed if len(fitted) == len(shown) else _among_fitted(shown, fitted, placed)
        points[chosen] = placed.clone()
    else:
        spec = ProjectionSpec("pca")
        directions, mean = principal_directions(fitted, 2), fitted.mean(0)
        points = torch.cat([(part - mean) @ directions for part in shown.split(2**14)])
    flat = points.float().cpu().numpy()
    return Projection(spec, rows.numpy(), flat, len(fitted), _kept(shown, flat))


def _sample(count: int, most: int) -> Tensor:
    return torch.randperm(count, generator=torch.Generator().manual_seed(0))[:most].sort().values


def _umap_input(vectors: Tensor, spec: ProjectionSpec) -> UmapInput:
    """The vectors with their exact neighbours. umap-learn counts a point as its own first neighbour."""
    distances, rows = (part.cpu().numpy() for part in neighbours(vectors, spec.n_neighbors - 1))
    itself = np.arange(len(rows))
    return UmapInput(vectors.cpu().numpy(), np.c_[itself, rows], np.c_[np.zeros(len(rows)), distances], spec.min_dist)


def _among_fitted(vectors: Tensor, fitted: Tensor, placed: Tensor) -> Tensor:
    """Each vector at a weighted mean of its nearest fitted ones' positions."""
    distances, near = nearest(vectors, fitted, _ANCHORS)
    anchors = placed[near]  # [point, anchor, 2]
    by_distance = 1 / (distances + 1e-6 * distances.mean() + 1e-30)
    # Neighbours in another cluster would pull a point into the empty space between the two.
    in_same_cluster = (-(anchors - anchors[:, :1]).norm(dim=-1)).exp()
    weights = by_distance * in_same_cluster
    return (weights[..., None] * anchors).sum(1) / weights.sum(1, keepdim=True)


def _kept(vectors: Tensor, points: np.ndarray) -> float:
    if len(vectors) < 2:
        return 1.0
    probes = _sample(len(vectors), _PROBES)
    true = neighbours(vectors, KEPT_AMONG, probes)[1].cpu().numpy()
    drawn = KDTree(points).query(points[probes.numpy()], true.shape[1] + 1)[1]
    return float((true[:, :, None] == drawn[:, None]).any(-1).mean())
