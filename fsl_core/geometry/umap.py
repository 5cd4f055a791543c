"""UMAP (McInnes, Healy and Melville, 2018) in torch.

umap-learn compiles for a minute or more in a new environment, and again in part in each new process. This is the
same graph and the same sampled gradient, with each epoch's updates applied at once.
"""

import math

import numpy as np
import torch
from scipy.optimize import curve_fit
from scipy.sparse import csr_array
from torch import Tensor

from fsl_core.geometry.neighbours import neighbours

_NEGATIVES = 5
_RATE = 0.25  # lower than umap-learn's 1, because a point's updates add up
_REPULSION = 5.0  # higher than its 1: clusters open up enough to click in, and keep more of their neighbours


def fuzzy_graph(vectors: Tensor, size: int) -> csr_array:
    """Edge strengths among neighbourhoods of `size` points, each counting the point itself."""
    distances, rows = (part.cpu() for part in neighbours(vectors, size - 1))
    distances = distances.double() / distances.mean().clamp_min(1e-30)
    beyond = (distances - distances.where(distances > 0, torch.inf).amin(1, keepdim=True)).clamp_min(0)
    low, high = torch.full((len(vectors), 1), -7.0), torch.full((len(vectors), 1), 7.0)
    for _ in range(24):  # bisect log σ until each point's strengths add up to log₂(size)
        middle = (low + high) / 2
        strengths = (-beyond / middle.exp()).exp()
        over = strengths.sum(1, keepdim=True) > math.log2(rows.shape[1] + 1)
        low, high = low.where(over, middle), middle.where(over, high)
    heads = np.arange(len(vectors)).repeat(rows.shape[1])
    directed = csr_array((strengths.numpy().ravel(), (heads, rows.numpy().ravel())), shape=(len(vectors),) * 2)
    return directed + directed.T - directed * directed.T


def umap(vectors: Tensor, start: Tensor, size: int, min_dist: float) -> Tensor:
    """A layout [point, 2] that begins at `start`."""
    device, graph = vectors.device, fuzzy_graph(vectors, size).tocoo()
    heads, tails = (torch.tensor(ends, dtype=torch.int64, device=device) for ends in (graph.row, graph.col))
    strengths = torch.tensor(graph.data, dtype=torch.float32, device=device)
    span = np.linspace(0, 3, 300)
    wanted = np.exp(-(span - min_dist).clip(0))
    a, b = curve_fit(lambda x, a, b: 1 / (1 + a * x ** (2 * b)), span, wanted)[0].tolist()
    generator = torch.Generator(device).manual_seed(0)
    extent = (start.amax(0) - start.amin(0)).clamp_min(1e-30)
    layout = (
        10 * (start - start.amin(0)) / extent + 1e-2 * torch.randn(start.shape, generator=generator, device=device)
    ).T.contiguous()
    epochs = 400 if len(vectors) <= 10_000 else 200
    for epoch in range(epochs):
        due = (torch.rand(len(strengths), generator=generator, device=device) < strengths).nonzero()[:, 0]
        head = heads[due]
        here = _at(layout, head)
        gap = here - _at(layout, tails[due])
        squared = (gap * gap).sum(0) + 1e-12
        power = a * (b * squared.log()).exp()
        # Each edge is in the graph twice, so moving its head twice as far stands for moving both ends.
        move = 2 * (gap * (-2 * b * power / (squared * (1 + power)))).clamp_(-4, 4)
        strangers = _at(
            layout, torch.randint(len(vectors), (len(due) + _NEGATIVES,), generator=generator, device=device)
        )
        for shift in range(_NEGATIVES):
            gap = here - strangers[:, shift : shift + len(due)]
            squared = (gap * gap).sum(0) + 1e-3
            move += (gap * (2 * _REPULSION * b / (squared * (1 + a * (b * squared.log()).exp())))).clamp_(-4, 4)
        for axis in range(2):
            layout[axis].index_add_(0, head, move[axis], alpha=_RATE * (1 - epoch / epochs))
    return layout.T


def _at(layout: Tensor, points: Tensor) -> Tensor:
    return torch.stack([axis.index_select(0, points) for axis in layout])
