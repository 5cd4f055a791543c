"""A subspace for each (group, class), and the Grassmannian distances between them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from fsl_core.diagnostics.finding import Estimate, Finding, too_little, verdict_of
from fsl_core.diagnostics.subject import Grouping
from fsl_core.episodes.sampling import rows_by_class
from fsl_core.evaluation.intervals import mean_interval
from fsl_core.geometry.spectra import grassmann_distances, principal_directions, scale_to_plane

HYPOTHESIS = "Subspaces follow the other labelling, so one for each class will not do."
_MOST = 200
_NEGLIGIBLE = 0.05  # radians


@dataclass(frozen=True, eq=False)
class SubspaceMap:
    groups: list[str]
    labels: list[str]
    rows: list[np.ndarray]
    distances: np.ndarray
    points: np.ndarray
    stress: float

    def plain(self) -> dict[str, Any]:
        return {"groups": self.groups, "labels": self.labels, "points": self.points.tolist(), "stress": self.stress}


def subspace_map(grouping: Grouping, dim: int) -> SubspaceMap | None:
    """Of the pairs with at least dim + 3 images, up to 200; None with fewer than three."""
    subject, classes = grouping.subject, len(grouping.subject.names)
    present, cells = np.unique(
        np.where(grouping.codes >= 0, grouping.codes * classes + subject.codes, -1), return_inverse=True
    )
    members = dict(zip(present.tolist(), rows_by_class(cells, len(present)), strict=True))
    large = [cell for cell, rows in members.items() if cell >= 0 and len(rows) >= dim + 3]
    chosen = sorted(sorted(large, key=lambda cell: -len(members[cell]))[:_MOST])
    if len(chosen) < 3 or dim >= subject.vectors.shape[1]:
        return None
    vectors = subject.embeddings.tensor()
    distances = grassmann_distances(torch.stack([principal_directions(vectors[members[cell]], dim) for cell in chosen]))
    groups, labels = (
        [grouping.names[cell // classes] for cell in chosen],
        [subject.names[cell % classes] for cell in chosen],
    )
    return SubspaceMap(groups, labels, [members[cell] for cell in chosen], distances, *scale_to_plane(distances))


def examine(grouping: Grouping) -> Finding:
    needs = "two groups that share two classes, with 5 images in each"
    if (found := subspace_map(grouping, 2)) is None:
        return too_little(needs)
    groups, labels = np.array(found.groups), np.array(found.labels)
    same_group, same_label = groups[:, None] == groups, labels[:, None] == labels
    kinds = {
        "Same group": same_group & ~same_label,
        "Same class": same_label & ~same_group,
        "Neither": ~same_group & ~same_label,
    }
    # The unit of evidence is a group: the mean distance of each kind from its subspaces.
    own = [
        rows
        for rows in (groups == name for name in dict.fromkeys(found.groups))
        if all(pairs[rows].any() for pairs in kinds.values())
    ]
    if len(own) < 2:
        return too_little(needs)
    means = {
        name: np.array([found.distances[rows][pairs[rows]].mean() for rows in own]) for name, pairs in kinds.items()
    }
    figure, control, neither = (
        Estimate(name, float(v.mean()), *mean_interval(v), share=False) for name, v in means.items()
    )
    low, high = mean_interval(means["Same class"] - means["Same group"])
    reason = (
        f"Subspaces of one group of {grouping.name} lie {figure.value:.2f} apart, those of one class "
        f"{control.value:.2f}, and "
        f"others {neither.value:.2f}. The first are nearer by {low:.2f} to {high:.2f}."
    )
    supported = low > 0 and control.value - figure.value > _NEGLIGIBLE
    return Finding(verdict_of(supported, high < 2 * _NEGLIGIBLE), reason, figure, control, (neither,), found.plain())
