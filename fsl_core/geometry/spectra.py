"""Principal directions, singular-value energy, and distances between subspaces."""

import numpy as np
import torch
from torch import Tensor

from fsl_core.base.device import solver_device


def _centred(points: Tensor) -> Tensor:
    points = points.to(solver_device(points.device)).double()
    return points - points.mean(0)


def principal_directions(points: Tensor, count: int) -> Tensor:
    """The first principal directions [dim, count] of points [point, dim], padded with zeros if there are too few."""
    centred = _centred(points)
    if len(centred) > centred.shape[1]:
        directions = torch.linalg.eigh(centred.T @ centred).eigenvectors.flip(1)[:, :count]
    else:
        mixes = torch.linalg.eigh(centred @ centred.T).eigenvectors.flip(1)[:, :count]
        directions = torch.linalg.qr(centred.T @ mixes).Q
    # A direction's sign is arbitrary. Making its largest entry positive gives the same answer on every device.
    largest = directions.abs().argmax(0, keepdim=True)
    signs = directions.gather(0, largest).sign()
    return torch.nn.functional.pad(directions * signs, (0, count - directions.shape[1])).to(points)


def energies(points: Tensor) -> np.ndarray:
    """The squared singular values [min(point, dim)] of the points [point, dim] once centred, largest first."""
    centred = _centred(points)
    gram = centred.T @ centred if len(centred) > centred.shape[1] else centred @ centred.T
    return torch.linalg.eigvalsh(gram).flip(0).clamp_min(0).cpu().numpy()


def cumulative_energy(points: Tensor) -> np.ndarray:
    """The share of the points' energy in their first 1, 2, … principal directions; all ones for identical points."""
    total = energies(points).cumsum()
    return total / total[-1] if total[-1] > 0 else np.ones_like(total)


def principal_angles(first: Tensor, second: Tensor) -> Tensor:
    """The angles [..., k] between orthonormal bases [..., dim, k], smallest first."""
    return torch.linalg.svdvals(first.cpu().double().mT @ second.cpu().double()).clamp_max(1).arccos()


def grassmann_distances(bases: Tensor) -> np.ndarray:
    """√Σθᵢ² [subspace, subspace] over the principal angles between all pairs of bases [subspace, dim, k]."""
    rows = [principal_angles(basis, bases).norm(dim=-1) for basis in bases]
    distances = torch.stack(rows).fill_diagonal_(0).numpy()
    return (distances + distances.T) / 2


def scale_to_plane(distances: np.ndarray) -> tuple[np.ndarray, float]:
    """Points [point, 2] with about these distances [point, point], by metric MDS, and Kruskal's stress-1."""
    from scipy.spatial.distance import cdist
    from sklearn.manifold import smacof

    if not distances.any():
        return np.zeros((len(distances), 2)), 0.0
    # Start from classical MDS, whose eigenvalues may be negative where the distances are not Euclidean.
    centring = np.eye(len(distances)) - 1 / len(distances)
    values, vectors = np.linalg.eigh(-centring @ distances**2 @ centring / 2)
    classical = vectors[:, -2:] * np.sqrt(values[-2:].clip(1e-12))
    points, _ = smacof(distances, init=classical, n_init=1, eps=1e-6)
    errors = cdist(points, points) - distances
    return points, float(np.sqrt((errors**2).sum() / (distances**2).sum()))
