"""Kvinge et al., Fuzzy Simplicial Networks (PMLR 140, 2021).

The distance from q to a class is Σ m(S) · d_sub(S, q) over the `dim`-simplices S on its support, with the
membership m(S) = (1 / vol S) / Σ (1 / vol S′).
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from fsl_core.geometry.products import root, to_span
from fsl_core.geometry.simplices import Simplices, choose_vertices, measure, measure_facets
from fsl_core.methods.method import Method, option
from fsl_core.methods.task import Task


@dataclass(frozen=True)
class Complexes:
    """The fuzzy complexes of those classes that share a number of distinct shots and a dimension."""

    members: Tensor  # [class]: positions in episode × way
    shots: Tensor  # [class, point]: the shot that each point is
    vertices: Tensor  # [simplex, dim + 1]: points
    membership: Tensor  # [class, simplex]
    distances: Tensor  # [class, simplex, query]: d_sub


@dataclass(frozen=True)
class FSN(Method):
    name = "fsn"
    summary = "A class is many small flats through its support images; the tighter a flat, the more it counts."
    differentiable = True
    by_volume: ClassVar[bool] = True

    dim: int | None = option(None, int, "Dimension of the simplices; by default shots − 2, from 1 to 8.", most=64)
    combine: str = option("fuzzy", str, "fuzzy weighs all simplices; min takes the nearest.", choices=("fuzzy", "min"))
    max_simplices: int = option(256, int, "A class with more uses a seeded sample of this many.", least=1, most=20_000)

    def distances(self, task: Task) -> Tensor:
        result = task.classes.offset.flatten(0, 1).clone()
        for part in self.complexes(task):
            if self.combine == "min":
                result[part.members] = part.distances.masked_fill(part.membership[..., None] == 0, torch.inf).amin(1)
            else:
                result[part.members] = (part.membership[:, None] @ part.distances)[:, 0]
        return result.unflatten(0, task.mask.shape[:2]).mT

    def membership_logits(self, simplices: Simplices, spread: Tensor) -> Tensor:
        """A softmax over −log vol is m(S), and neither overflows nor underflows."""
        return -simplices.log_volume

    def dims(self, shots: Tensor) -> Tensor:
        """One dimension for each episode, from the distinct shots of its smallest class."""
        wanted = (shots - 2).clamp(1, 8) if self.dim is None else torch.full_like(shots, self.dim)
        return wanted.minimum(shots - 1)

    def complexes(self, task: Task) -> Iterator[Complexes]:
        classes, points = task.classes, task.distinct.sum(-1)
        dims = self.dims(points.amin(-1, keepdim=True)).clamp_max(task.pool.vectors.shape[1] - 1)
        if self.dim is not None and dims.min() < self.dim:
            task.notes.add(f"dim={self.dim} was lowered to fit the distinct shots and the features' dimension.")
        order = task.canonical_order(task.distinct).flatten(0, 1)
        kinds = (points * 100 + dims).flatten()
        for kind in kinds.unique().tolist():
            count, dim = divmod(kind, 100)
            members = (kinds == kind).nonzero()[:, 0]
            shots, own = order[members, :count], members[:, None]
            within = classes.within.flatten(0, 1)[own[..., None], shots[..., None], shots[:, None]]
            cross = classes.cross.flatten(0, 1)[own, shots]
            offset, spread, tolerance = (
                x.flatten(0, 1)[members] for x in (classes.offset, classes.spread, classes.tolerance)
            )
            if (total := math.comb(count, dim + 1)) > self.max_simplices:
                task.notes.add(f"A seeded sample of {self.max_simplices:,} simplices stands in for a class's full set.")
            closed = self.by_volume and dim == count - 2 and total <= self.max_simplices
            simplices = measure_facets(within, cross, offset, tolerance) if closed else None
            if simplices is None:
                vertices = torch.tensor(choose_vertices(count, dim, self.max_simplices), device=shots.device)
                simplices = measure(within, cross, offset, tolerance, vertices)
            squared, flat = simplices.squared, ~simplices.sound.any(-1, keepdim=True)
            if flat.any():  # the points span fewer than `dim` dimensions, so their hull is the one shape there is
                hull = to_span(classes.within, classes.cross, classes.offset, classes.tolerance).flatten(0, 1)[members]
                squared = squared.where(~flat[..., None], hull[:, None])
            logits = self.membership_logits(simplices, spread + tolerance)
            membership = logits.masked_fill(~(simplices.sound | flat), -torch.inf).softmax(-1)
            yield Complexes(members, shots, simplices.vertices, membership, root(squared))

    def numbers(self, task: Task) -> tuple[int, int]:
        _, ways, shots = task.rows.shape
        corners = int(self.dims(torch.tensor(shots))) + 1
        count = ways * corners * min(math.comb(shots, corners), self.max_simplices)
        fixed, each = super().numbers(task)
        return fixed + 2 * count * corners, each + 2 * count
