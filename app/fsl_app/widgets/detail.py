"""One image in full, with its labels, its nearest neighbours and its heat map."""

import dataclasses
from collections.abc import Callable
from functools import partial
from html import escape

import streamlit as st
from msgspec.structs import replace

from fsl_app.loading import edits_of
from fsl_app.routes import images_url
from fsl_app.state import Tab
from fsl_app.widgets.controls import field, select, switch
from fsl_app.widgets.display import download, safe, text_table
from fsl_app.widgets.grid import Tile, image_grid
from fsl_app.widgets.notices import show_errors, show_notice
from fsl_core.base.errors import Unavailable
from fsl_core.classifier.heat.heat_map import HeatMap
from fsl_core.data.annotations.regions import regions_of
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.figures.origin import Origin, signed
from fsl_core.figures.palette import class_styles
from fsl_core.geometry.neighbours import most_similar
from fsl_core.methods.registry import marked, method_title
from fsl_core.studies.compare.explain import LEFT_OUT_METHOD, left_out_heat, query_heat
from fsl_core.studies.compare.single import EpisodeRun


def picture(dataset: Dataset, id_: str, height: int) -> None:
    """Draw an image as a link to its full size. A box is shown beside its place in the whole image."""
    if not dataset.has_images:
        return
    widths = {"large": 1, "outlined": 2} if regions_of(dataset) else {"large": 1}
    links = []
    for view, width in widths.items():
        url = f"{images_url(dataset)}/{dataset.row_of[id_]}/{view}"
        image = f'<img src="{url}" alt="{escape(id_)}" style="width: 100%; height: {height}px; object-fit: contain">'
        links.append(f'<a href="{url}" target="_blank" style="flex: {width}; min-width: 0">{image}</a>')
    st.html(f'<div style="display: flex; gap: 8px">{"".join(links)}</div>')


def detail_dialog(tab: Tab, embeddings: Embeddings, run: EpisodeRun | None = None) -> None:
    """Open the detail view, if a grid has asked for it. A query of `run` gets the heat map of its answer."""

    @st.dialog("Image", width="large", on_dismiss=lambda: tab.show_detail(None))
    def dialog() -> None:
        dataset, id_ = embeddings.dataset, tab.transient.detail
        if id_ is None:
            return
        left, right = st.columns(2)
        with left:
            picture(dataset, id_, 340)
            st.caption(safe(id_))
            if st.button("More like this", icon=":material/image_search:"):
                tab.start_search([id_])
                st.rerun()
        with right:
            if dataset.labels:
                _labels(tab, dataset, id_)
            if switch(field(tab.work, "detail_view"), ["Neighbours", "Heat map"]) == "Neighbours":
                _neighbours(tab, embeddings, id_)
            elif run and run.answers and id_ in run.episode.queries:
                episode_heat(tab, run, list(run.episode.queries).index(id_), "detail")
            else:
                task = tab.task(dataset)
                source = f"The prediction is that of {LEFT_OUT_METHOD}, fitted on other labelled images."
                show_heat(partial(left_out_heat, embeddings, task, id_), embeddings, source, "detail")

    if tab.transient.detail in embeddings.dataset.row_of:
        dialog()


def episode_heat(tab: Tab, run: EpisodeRun, query: int, key: str) -> None:
    """The heat map of a query, for the method that the user picks. `query` is a position among the queries."""
    slot = dataclasses.replace(field(tab.work.episode, "heated"), key=f"{key}-heated")
    text = select("Heat map of", slot, run.answers, format_func=marked, label_visibility="collapsed", width=200)
    source = f"The prediction is that of {method_title(text)} on this episode."
    show_heat(partial(query_heat, run, text, query), run.embeddings, source, key)


def _labels(tab: Tab, dataset: Dataset, id_: str) -> None:
    """Draw the image's classes, and a button for each that is a model's guess."""
    row = dataset.row_of[id_]
    classes = {column: values[row] for column, values in dataset.labels.items()}
    guesses = {column: name for column, name in classes.items() if dataset.guessed(column)[row]}
    marks = {column: f"{name} (a model's guess)" for column, name in guesses.items()}
    text_table(["labelling", "class"], list((classes | marks).items()))
    for column, name in guesses.items():
        if st.button(f"Confirm {safe(name)}", key=f"confirm-{column}"):
            edits_of(tab).confirm(column, {id_: name})
            st.rerun()


def _neighbours(tab: Tab, embeddings: Embeddings, id_: str) -> None:
    dataset = embeddings.dataset
    st.markdown(f"**Nearest neighbours** in all {embeddings.vectors.shape[1]:,} dimensions")
    column = tab.task(dataset)
    styles, tiles = class_styles(dataset, column), []
    for other, distance in most_similar(embeddings, id_, 12).items():
        name = dataset.labels[column][dataset.row_of[other]] if column else ""
        tiles.append(Tile(other, name, styles[name], f"{distance:.3g}"))
    image_grid(dataset, tiles, key="similar", on_pick=lambda ids: tab.show_detail(ids[0]))


def show_heat(make: Callable[[], HeatMap], embeddings: Embeddings, source: str, key: str) -> None:
    """Draw the heat map, or why there is none. `source` is a sentence that names what made the prediction."""
    with show_errors(embeddings.dataset.spec):
        try:
            with st.spinner("Looking for the evidence"):
                heat = make()
        except Unavailable as reason:
            show_notice(replace(reason.notice, severity="info"), embeddings.dataset.spec, boxed=True)
            return
        png = heat.png(signed(f"{heat.id}: {heat.caption} {source}", Origin.of_embeddings(embeddings)))
        with st.container(horizontal=True, wrap=False):
            st.image(png, width=260, output_format="PNG")
            with st.container():
                st.caption(f"{safe(heat.caption)} {safe(source)}")
                download("Heat map", lambda: png, "heat-map.png", key=f"{key}-heat-file")
