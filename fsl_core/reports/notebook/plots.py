"""The Explore page's three views, as functions."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec

from fsl_core.base.errors import UserError
from fsl_core.base.progress import shown
from fsl_core.base.schema import validated
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.figures.diagnostic_charts import energy_chart, grassmann_chart
from fsl_core.figures.map_chart import MapView, map_chart
from fsl_core.figures.origin import Origin
from fsl_core.figures.palette import class_styles
from fsl_core.geometry.projection import ProjectionSpec, project
from fsl_core.reports.notebook.result import Plot
from fsl_core.studies.diagnose.dimension import LEAST_EACH, energy_curves
from fsl_core.studies.diagnose.sample import Sample, grouping_to_show
from fsl_core.studies.diagnose.subspaces import fit_subspaces, least_images


def plot_map(embeddings: Embeddings, label: str | Sequence[str] | None = None, *, kind: str = "umap") -> Plot:
    """The images in two dimensions, by `umap` or `pca`. Each labelling in `label` colours a pane of its own."""
    embeddings = _checked(embeddings, "plot_map")
    dataset = embeddings.dataset
    names: list[str | None] = list(label) if isinstance(label, list | tuple) and label else [label]  # type: ignore[list-item]
    columns = [dataset.column(name) for name in names] if dataset.labels or names != [None] else names
    usual = msgspec.structs.asdict(ProjectionSpec.suited_to(len(dataset)))
    spec = validated(ProjectionSpec, **usual | {"kind": kind})
    with shown(None) as progress:
        progress("Making the map. UMAP compiles for a minute or two after an installation", 0, 1)
        projection = project(embeddings.tensor(), spec)
    return Plot(map_chart(embeddings, projection, MapView(columns)))


def plot_energy(embeddings: Embeddings, label: str | None = None) -> Plot:
    """Each class's cumulative singular-value energy, beside that of as many Gaussian points."""
    sample = _sample(_checked(embeddings, "plot_energy"), label)
    if (details := energy_curves(sample)) is None:
        raise UserError(f"The energy needs a class of {LEAST_EACH} images in '{sample.plan.label}'. Label some more.")
    return Plot(
        energy_chart(
            details, class_styles(sample.embeddings.dataset, sample.plan.label), Origin.of_embeddings(embeddings)
        )
    )


def plot_subspaces(
    embeddings: Embeddings, label: str | None = None, against: str | None = None, *, dim: int = 2
) -> Plot:
    """A point for the subspace of each class within each group of `against`, or else of k-means clusters."""
    sample = _sample(_checked(embeddings, "plot_subspaces"), label)
    if not isinstance(dim, int) or dim < 1:
        raise UserError(f"A subspace's dimension is a whole number from 1, not {dim!r}.")
    against = None if against is None else sample.embeddings.dataset.column(against)
    found = fit_subspaces(sample, grouping_to_show(sample, against), dim) if sample.enough else None
    if found is None:
        raise UserError(
            f"Subspaces need three pairs of a group and a class with {least_images(dim)} images each, and more "
            f"feature dimensions than {dim}. Lower dim, or choose a coarser labelling for against."
        )
    details = found.in_plane()
    styles = class_styles(sample.embeddings.dataset, against, details.subspace_groups)
    return Plot(grassmann_chart(details, styles, Origin.of_embeddings(embeddings)))


def _checked(embeddings: object, function: str) -> Embeddings:
    if not isinstance(embeddings, Embeddings):
        raise UserError(
            f"{function} takes what embed gives, not a {type(embeddings).__name__}. For vectors of your own, that is "
            "embed(open_data(vectors, labels=labels))."
        )
    return replace(embeddings, sent={})  # a program may have changed its vectors in place


def _sample(embeddings: Embeddings, label: str | None) -> Sample:
    task = embeddings.dataset.column(label)
    if not embeddings.dataset.counts(task):
        raise UserError(f"No image has a class in '{task}'. Choose another labelling.")
    return Sample(embeddings.labelled(task), task, seed=0)
