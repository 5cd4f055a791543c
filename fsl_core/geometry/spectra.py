"""Principal directions, singular-value energy, and distances between subspaces."""

import numpy as np
import torch
from torch import Tensor

from fsl_core.device import solver_device


def _centred(points: Tensor) -> Tensor:
    points = points.to(solver_device(points.device)).double()
    return points - points.mean(0)


def principal_directions(points: Tensor, count: int) -> Tensor:
    """Orthonormal columns [dim, count], with zero columns where the points have too few dimensions."""
    centred = _centred(points)
    if len(centred) > centred.shape[1]:
        directions = torch.linalg.eigh(centred.T @ centred).eigenvectors.flip(1)[:, :count]
    else:
        mixes = torch.linalg.eigh(centred @ centred.T).eigenvectors.flip(1)[:, :count]
        directions = torch.linalg.qr(centred.T @ mixes).Q
    signs = directions.gather(0, directions.abs().argmax(0, keepdim=True)).sign()
    return torch.nn.functional.pad(directions * signs, (0, count - directions.shape[1])).to(points)


def energies(points: Tensor) -> np.ndarray:
    """The squared singular values of the centred points, largest first."""
    centred = _centred(points)
    gram = centred.T @ centred if len(centred) > centred.shape[1] else centred @ centred.T
    return torch.linalg.eigvalsh(gram).flip(0).clamp_min(0).cpu().numpy()


def cumulative_energy(points: Tensor) -> np.ndarray:
    total = energies(points).cumsum()
    return total / total[-1] if total[-1] > 0 else np.ones_like(total)


def principal_angles(first: Tensor, second: Tensor) -> Tensor:
    """Between orthonormal bases [..., dim, k], smallest first."""
    return torch.linalg.svdvals(first.cpu().double().mT @ second.cpu().double()).clamp_max(1).arccos()


def grassmann_distances(bases: Tensor) -> np.ndarray:
    """√Σθᵢ² between all pairs of bases [subspace, dim, k]."""
    distances = torch.stack([principal_angles(basis, bases).norm(dim=-1) for basis in bases]).fill_diagonal_(0).numpy()
    return (distances + distances.T) / 2


def scale_to_plane(distances: np.ndarray) -> tuple[np.ndarray, float]:
    """Metric MDS from the classical solution, and Kruskal's stress-1."""
    from scipy.spatial.distance import cdist
    from sklearn.manifold import smacof

    if not distances.any():
        return np.zeros((len(distances), 2)), 0.0
    centring = np.eye(len(distances)) - 1 / len(distances)
    values, vectors = np.linalg.eigh(-centring @ distances**2 @ centring / 2)
    points, _ = smacof(distances, init=vectors[:, -2:] * np.sqrt(values[-2:].clip(1e-12)), n_init=1, eps=1e-6)
    return points, float(np.sqrt(((cdist(points, points) - distances) ** 2).sum() / (distances**2).sum()))
