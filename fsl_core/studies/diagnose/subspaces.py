"""A subspace for each pair of a group and a class, and the Grassmannian distances between them."""

from dataclasses import dataclass

import numpy as np
import torch

from fsl_core.base.errors import listing
from fsl_core.geometry.spectra import grassmann_distances, principal_directions, scale_to_plane
from fsl_core.studies.diagnose.finding import Details, Estimate, Finding, too_little, verdict_of
from fsl_core.studies.diagnose.measurements import Measurements
from fsl_core.studies.diagnose.sample import Grouping, Sample
from fsl_core.validation.intervals import mean_interval
from fsl_core.validation.sample import rows_by_class

HYPOTHESIS = "The way that images vary follows the groups, so one subspace for each class is not enough."
MOST_PAIRS = 200  # every two are compared, and each is a marker in the chart
_LEAST_PAIRS = 3  # two points in a plane show nothing
_DIM = 2  # as in Kvinge et al. (2021)
_NEGLIGIBLE = 0.05  # radians, where unrelated planes lie about 2 apart


@dataclass(frozen=True, eq=False)
class Pair:
    """The sample's rows that are of one group and one class."""

    group: str
    label: str
    rows: np.ndarray


@dataclass(frozen=True, eq=False)
class PairSubspaces:
    """The distances [pair, pair] between the pairs' subspaces, and sentences on the pairs that have none."""

    pairs: list[Pair]
    distances: np.ndarray
    left_out: list[str]

    def in_plane(self) -> Details:
        """Each subspace as a point, placed by multidimensional scaling."""
        points, stress = scale_to_plane(self.distances)
        return Details(
            groups=[pair.group for pair in self.pairs],
            labels=[pair.label for pair in self.pairs],
            points=[(x, y) for x, y in points.tolist()],
            stress=stress,
            left_out=self.left_out,
        )


def least_images(dim: int) -> int:
    """The images that a subspace needs: dim + 1 points lie in one exactly, and two more choose its directions."""
    return dim + 3


def fit_subspaces(sample: Sample, grouping: Grouping, dim: int) -> PairSubspaces | None:
    """Principal subspaces of the largest pairs. None with fewer than three, or where `dim` fills the whole space."""
    pairs = _pairs(sample, grouping)
    largest_first = sorted(pairs, key=lambda pair: -len(pair.rows))
    eligible = [pair for pair in largest_first if len(pair.rows) >= least_images(dim)]
    if len(eligible) < _LEAST_PAIRS or dim >= sample.vectors.shape[1]:
        return None
    kept = set(eligible[:MOST_PAIRS])
    chosen = [pair for pair in pairs if pair in kept]
    vectors = sample.embeddings.tensor()
    bases = torch.stack([principal_directions(vectors[pair.rows], dim) for pair in chosen])

    left_out = sample.left_out()
    if surplus := eligible[MOST_PAIRS:]:
        left_out.append(f"Left out, past the {MOST_PAIRS} largest pairs: {_named(surplus)}.")
    if small := largest_first[len(eligible) :]:
        left_out.append(f"Left out, with fewer than {least_images(dim)} images: {_named(small)}.")
    if ungrouped := int((grouping.codes < 0).sum()):
        left_out.append(f"Left out, with no group: {ungrouped:,} of the images.")
    return PairSubspaces(chosen, grassmann_distances(bases), left_out)


def examine(measured: Measurements, grouping: Grouping) -> Finding:
    """Supported where the subspaces of one group are clearly nearer to each other than those of one class."""
    needs = f"two groups that share two classes, with {least_images(_DIM)} images in each"
    subspaces = fit_subspaces(measured.sample, grouping, _DIM)
    if subspaces is None:
        return too_little(needs)
    means = _mean_distances(subspaces)
    if len(means) < 2:
        return too_little(needs)

    same_group, same_class, neither = means.T
    figure = Estimate.of_mean("Same group", same_group, share=False)
    control = Estimate.of_mean("Same class", same_class, share=False)
    unrelated = Estimate.of_mean("Neither", neither, share=False)
    low, high = mean_interval(same_class - same_group)
    verdict = verdict_of(
        supported=low > 0 and control.value - figure.value > _NEGLIGIBLE, refuted=high < 2 * _NEGLIGIBLE
    )
    reason = (
        f"The main directions in which images vary (their subspaces) differ by {figure.value:.2f} within one group of "
        f"{grouping.name}, by {control.value:.2f} within one class, and by {unrelated.value:.2f} otherwise. A group's "
        f"are closer than a class's by {low:.2f} to {high:.2f}."
    )
    return Finding(verdict, reason, figure, control, (unrelated,), subspaces.in_plane())


def _pairs(sample: Sample, grouping: Grouping) -> list[Pair]:
    """The pairs that have images, by group and then by class."""
    pairs = []
    for group, rows in zip(grouping.names, grouping.members, strict=True):
        present, codes = np.unique(sample.plan.codes[rows], return_inverse=True)
        for code, positions in zip(present, rows_by_class(codes, len(present)), strict=True):
            pairs.append(Pair(group, sample.plan.classes[code], rows[positions]))
    return pairs


def _mean_distances(subspaces: PairSubspaces) -> np.ndarray:
    """[group, 3]: from a group's subspaces to those of the same group, of the same class, and of neither.

    A group is the unit of evidence, and one that lacks any of the three kinds is left out.
    """
    groups = np.array([pair.group for pair in subspaces.pairs])
    labels = np.array([pair.label for pair in subspaces.pairs])
    same_group = groups[:, None] == groups
    same_class = labels[:, None] == labels
    kinds = [same_group & ~same_class, same_class & ~same_group, ~same_group & ~same_class]
    means = []
    for group in dict.fromkeys(groups):
        in_group = groups == group
        distances = [subspaces.distances[in_group][kind[in_group]] for kind in kinds]
        if all(len(of_kind) for of_kind in distances):
            means.append([of_kind.mean() for of_kind in distances])
    return np.array(means)


def _named(pairs: list[Pair]) -> str:
    return listing(f"{pair.label} in {pair.group} ({len(pair.rows):,})" for pair in pairs)
