"""The two views of the classes' shape: their energy, and their subspaces."""

import threading

import streamlit as st
from cachetools import LRUCache, cached

from fsl_app.widgets.charts import show_chart
from fsl_app.widgets.grid import Tile, image_grid, paged
from fsl_app.widgets.text import safe
from fsl_core.base.errors import counted
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.figures.diagnostic_charts import energy_chart, grassmann_chart
from fsl_core.figures.origin import Origin
from fsl_core.figures.palette import class_styles
from fsl_core.studies.diagnose.dimension import LEAST_EACH, energy_curves
from fsl_core.studies.diagnose.groupings import Grouping, grouping_to_show
from fsl_core.studies.diagnose.sample import Sample
from fsl_core.studies.diagnose.subspaces import fit_subspaces, least_images


@cached(LRUCache(2), lambda embeddings, *rest: (embeddings.dataset, embeddings.identity, *rest), threading.Lock())
def sample_of(embeddings: Embeddings, task: str, seed: int) -> Sample:
    """The sample of labelled images that both views use."""
    return Sample(embeddings.labelled(task), task, seed)


@cached(LRUCache(2), lock=threading.Lock())
def _grouping(sample: Sample, against: str | None) -> Grouping:
    return grouping_to_show(sample, against)


def energy(sample: Sample, height: int) -> None:
    """Draw the energy curves, or say what data they need."""
    if details := energy_curves(sample):
        chart = energy_chart(
            details, class_styles(sample.embeddings.dataset, sample.plan.label), Origin.of_embeddings(sample.embeddings)
        )
        show_chart(chart, "energy", height=height)
    else:
        st.info(f"This view needs a class of {LEAST_EACH} images.")


def subspace_chart(sample: Sample, against: str | None, dim: int, height: int) -> None:
    """Draw the subspaces, and below them the images of the one that was clicked."""
    grouping = _grouping(sample, against) if sample.enough else None
    if grouping is None or (found := fit_subspaces(sample, grouping, dim)) is None:
        st.info(
            f"This view needs three pairs of a group and a class with {least_images(dim)} images each, and more "
            f"feature dimensions than {dim}."
        )
        return
    details = found.in_plane()
    styles = class_styles(sample.embeddings.dataset, against, details.subspace_groups)
    chart = grassmann_chart(details, styles, Origin.of_embeddings(sample.embeddings))
    clicked = show_chart(chart, "grassmannian", clickable=True, height=height)
    if clicked is None or clicked.series >= len(found.pairs):
        st.caption("Click a subspace to see its images.")
        return
    pair = found.pairs[clicked.series]
    ids = sample.embeddings.dataset.ids[pair.rows].tolist()
    st.markdown(f"**{safe(pair.group)}, {safe(pair.label)}**: {counted(len(ids), 'image')}")
    tiles = [Tile(id_) for id_ in paged(ids, "subspace", 24)]
    image_grid(sample.embeddings.dataset, tiles, key="subspace-images", details=True, size=72)
