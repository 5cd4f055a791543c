"""The story of the FSN paper (Kvinge et al., 2021) on the synthetic fruit. Every figure in it is computed."""

import streamlit as st

from fsl_app.loading import dataset_of, embeddings_of, features_of
from fsl_app.pages.understand.explore import sample_of, show_energy, show_subspaces
from fsl_app.state import Tab
from fsl_app.widgets import jobs
from fsl_app.widgets.answer import answer_banner
from fsl_app.widgets.charts import show_chart
from fsl_app.widgets.controls import EPISODE_WORDS, field, switch
from fsl_app.widgets.detail import detail_dialog
from fsl_app.widgets.embedding_map import embedding_map, shown_classes
from fsl_app.widgets.grid import Section, Tile, image_sections
from fsl_core.data.dataset import Dataset
from fsl_core.data.selection import shuffled_ids
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.encoders.names import DEFAULT, PIXELS
from fsl_core.figures.comparison_charts import accuracy_chart
from fsl_core.figures.conclusion import conclusions
from fsl_core.figures.map_chart import MapView
from fsl_core.figures.palette import class_styles
from fsl_core.methods.registry import HEADLINE
from fsl_core.specs.data import DataSpec
from fsl_core.specs.request import NO_GROUP, ComparisonSpec
from fsl_core.studies.compare.results import Comparison

_TASK, _OTHER = "stem", "fruit"
_SHOTS = 10
_METHODS = (*HEADLINE, "auto")
_SHOWN = 24  # images of a class
_STEPS = ("1. The task", "2. The map", "3. ProtoNet", "4. Why", "5. What does better")


def show(tab: Tab) -> None:
    """Draw the chosen step of the story."""
    if tab.data != DataSpec() or tab.encoder not in (DEFAULT, PIXELS):
        st.markdown(f"The story is about the demo's fruit, seen by {DEFAULT}. Your work on other data is kept.")
        st.button("Start the demo", type="primary", on_click=tab.begin_demo)
        return
    slot = field(tab.work, "demo_step")
    with st.container(horizontal=True):
        step = _STEPS.index(switch(slot, _STEPS, "Step"))
        st.space("stretch")
        if later := _STEPS[step + 1 :]:
            st.button(f"Next: {later[0][3:]}", type="primary", key="demo-next", on_click=slot.store, args=[later[0]])
        else:
            st.button("Now open your own images", type="primary", on_click=tab.go, args=["Start"])
    dataset = dataset_of(tab)
    if dataset.spec.edits.get(_TASK) or dataset.spec.edits.get(_OTHER):
        st.info("You have changed the demo's labels, so its story no longer holds. Undo that on the Label page.")
        return
    if tab.encoder == PIXELS:
        st.caption(f"With pixels, TFH cannot run and the figures are poorer. The story is written for {DEFAULT}.")
    spec = ComparisonSpec(
        _TASK, shots=(_SHOTS,), seed=tab.launch.seed, group=NO_GROUP, methods=_METHODS, encoders=(tab.encoder,)
    )
    if step == 0:
        _task(dataset)
    features_of(tab, dataset)
    # One job encodes the images and runs all methods, while the first step is being read.
    job = jobs.follow(tab, dataset, spec)
    if step == 0 or not jobs.finished(tab, job):
        return
    embeddings, comparison = embeddings_of(tab), job.result()
    match step:
        case 1:
            _map(tab, embeddings)
        case 2:
            _protonet(dataset, comparison)
        case 3:
            _why(tab, embeddings)
        case _:
            _better(comparison)
    detail_dialog(tab, embeddings)


def _task(dataset: Dataset) -> None:
    st.markdown(
        "Twelve kinds of fruit turn in front of a camera. In a **stem** image you look at the end with the stem, and "
        "in a **no-stem** image you do not. The task is to learn that from ten examples of each."
    )
    styles, classes = class_styles(dataset, _TASK), dataset.labels[_TASK]
    for column, name in zip(st.columns(2, gap="large"), ("stem", "no-stem"), strict=True):
        tiles = [Tile(id_) for id_ in shuffled_ids(dataset, classes == name)[:_SHOWN]]
        with column:
            image_sections(dataset, [Section(name, tiles, style=styles[name])], key=f"demo-{name}", size=88)


def _map(tab: Tab, embeddings: Embeddings) -> None:
    st.markdown(
        "An encoder turns each image into a vector, and this map puts like vectors together. Both panes show the same "
        "points. Look at what the clusters follow: **the kind of fruit** on the left, far more than **the stem** on "
        "the right. Hover to see an image."
    )
    view = MapView([_OTHER, _TASK], shown_classes(tab, embeddings.dataset, _OTHER))
    embedding_map(tab, embeddings, view, key="demo-map", on_pick=lambda ids, _: None, height=400)


def _protonet(dataset: Dataset, comparison: Comparison) -> None:
    st.markdown("**ProtoNet** averages each class's examples, and gives a new image the class of the nearest average.")
    st.caption(EPISODE_WORDS)
    protonet = comparison.results[0]
    left, right = st.columns([1, 3], gap="large")
    left.metric("ProtoNet is right on", f"{protonet.accuracy:.0%}")
    left.caption(
        f"Guessing gives 50%. This is over {comparison.spec.episodes:,} episodes of {_SHOTS} shots, drawn as papers "
        "draw them. Compare also keeps neighbouring frames apart, which gives lower figures."
    )
    mistakes = []
    for true, predicted in (("stem", "no-stem"), ("no-stem", "stem")):
        tiles = [Tile(id_) for id_ in list(protonet.images_in(true, predicted))[:10]]
        mistakes.append(Section(f"'{true}', taken for '{predicted}'", tiles))
    with right:
        image_sections(dataset, mistakes, key="demo-mistakes", details=True)
        st.caption("Its most frequent mistakes. An average of mixed fruit mostly says which fruit were in it.")


def _why(tab: Tab, embeddings: Embeddings) -> None:
    sample = sample_of(embeddings, _TASK, tab.launch.seed)
    left, right = st.columns(2, gap="large")
    with left:
        st.markdown(
            "**A class is not a ball.** Where its curve rises before the grey one, it spreads along a few directions, "
            "which one average cannot describe."
        )
        show_energy(sample, height=340)
    with right:
        st.markdown(
            "**Nor is it one flat sheet.** Each point is the directions in which one fruit varies within one class. "
            "If one sheet fitted a class, the twelve points of its symbol would coincide."
        )
        show_subspaces(sample, _OTHER, dim=2, height=340)


def _better(comparison: Comparison) -> None:
    left, right = st.columns([2, 3], gap="large")
    with left:
        st.markdown(
            "**Subspace**, **Simplex** and **FSN** keep a class's shape in place of its average. **TFH** invents more "
            "examples. **Auto** learns which directions to ignore. All ran on the same episodes."
        )
        for said in conclusions(comparison):
            answer_banner(said.headline, " ".join(said.reasons), tone="good" if said.is_clear else "plain")
        st.markdown("**Download**, above the chart, exports it for a paper as PDF, SVG or PNG.")
    with right:
        show_chart(accuracy_chart(comparison), "demo-accuracy")
