"""The story of the FSN paper (Kvinge et al., 2021) on the synthetic fruit. Every figure in it is computed."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from fsl_app.loading import dataset_of, embeddings_of, features_of
from fsl_app.pages.start import show_fruit
from fsl_app.pages.understand.explore import sample_of, show_energy, show_subspaces
from fsl_app.state import Tab
from fsl_app.widgets import jobs
from fsl_app.widgets.answer import Tone, answer_banner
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
_ACROSS, _SHOWN, _SHOWN_MISTAKES = 6, 24, 18  # images of a class
_STEPS = ("1. The task", "2. The map", "3. ProtoNet", "4. Why", "5. What does better")

Lead = Callable[..., None]
"""Draws a step's finding: a headline, a sentence and perhaps a tone."""


def show(tab: Tab) -> None:
    """Draw the chosen step of the story."""
    if tab.data != DataSpec() or tab.encoder not in (DEFAULT, PIXELS):
        about = f"It uses its own images of fruit, seen by {DEFAULT}. Your work on other data is kept."
        banner = answer_banner("A five-step story of a task that looks easy", about)
        banner.actions.button("Start the demo", type="primary", on_click=tab.begin_demo)
        show_fruit()
        return
    step = _STEPS.index(switch(field(tab.work, "demo_step"), _STEPS, "Step"))
    dataset = dataset_of(tab)
    if dataset.spec.edits.get(_TASK) or dataset.spec.edits.get(_OTHER):
        changed = "You have changed the demo's labels. Undo that on the Label page."
        banner = answer_banner("The story no longer holds", changed, tone="caution")
        banner.actions.button("Go to the labels", type="primary", on_click=tab.go, args=["Label"])
        return
    spec = ComparisonSpec(
        _TASK, shots=(_SHOTS,), seed=tab.launch.seed, group=NO_GROUP, methods=_METHODS, encoders=(tab.encoder,)
    )
    lead = partial(_lead, tab, step)
    if step == 0:
        _task(lead, dataset)
    features_of(tab, dataset)
    # One job encodes the images and runs all methods, while the first step is being read.
    job = jobs.follow(tab, dataset, spec)
    if step == 0 or not jobs.finished(tab, job):
        return
    embeddings, comparison = embeddings_of(tab), job.result()
    match step:
        case 1:
            _map(lead, tab, embeddings)
        case 2:
            _protonet(lead, dataset, comparison)
        case 3:
            _why(lead, tab, embeddings)
        case _:
            _better(lead, comparison)
    detail_dialog(tab, embeddings)


def _lead(tab: Tab, step: int, headline: str, sentence: str, tone: Tone = "plain") -> None:
    """Draw a step's finding, with the button to the next step."""
    banner = answer_banner(headline, sentence, tone=tone)
    if tab.encoder == PIXELS:
        banner.text.caption(f"With pixels, TFH cannot run and the figures are poorer. The story is for {DEFAULT}.")
    if later := _STEPS[step + 1 :]:
        turn = field(tab.work, "demo_step").store
        banner.actions.button(f"Next: {later[0][3:]}", type="primary", key="demo-next", on_click=turn, args=[later[0]])
    else:
        banner.actions.button("Now open your own images", type="primary", on_click=tab.go, args=["Start"])


def _task(lead: Lead, dataset: Dataset) -> None:
    lead(
        "Does the stem face the camera?",
        "Twelve kinds of fruit turn in front of a camera. You can tell the two classes apart at a glance. The task is "
        "to learn that from ten examples of each.",
    )
    styles, classes = class_styles(dataset, _TASK), dataset.labels[_TASK]
    sections = [
        Section(name, [Tile(id_) for id_ in shuffled_ids(dataset, classes == name)[:_SHOWN]], note, styles[name])
        for name, note in (("stem", "You look at the end with the stem"), ("no-stem", "You do not"))
    ]
    image_sections(dataset, sections, key="demo-task", across=(2, _ACROSS))


def _map(lead: Lead, tab: Tab, embeddings: Embeddings) -> None:
    lead(
        "The encoder sorts by fruit, far more than by stem",
        "An encoder turns each image into a list of numbers (a vector), and this map puts like vectors together.",
    )
    st.caption("Both sides show the same points, coloured by fruit and by stem. Hover over one to see its image.")
    view = MapView([_OTHER, _TASK], shown_classes(tab, embeddings.dataset, _OTHER))
    embedding_map(tab, embeddings, view, key="demo-map", on_pick=lambda ids, _: None, height=360)


def _protonet(lead: Lead, dataset: Dataset, comparison: Comparison) -> None:
    protonet, styles = comparison.results[0], class_styles(dataset, _TASK)
    lead(
        f"ProtoNet is right on {protonet.accuracy:.0%} of the images, where guessing gives 50%",
        "It averages each class's examples, and gives a new image the class of the nearest average. An average of "
        "mixed fruit mostly says which fruit were in it.",
        "caution",
    )
    mistakes = []
    for true, predicted in (("stem", "no-stem"), ("no-stem", "stem")):
        tiles = [Tile(id_) for id_ in list(protonet.images_in(true, predicted))[:_SHOWN_MISTAKES]]
        mistakes.append(Section(true, tiles, f"most often taken for {predicted}", styles[true]))
    image_sections(dataset, mistakes, key="demo-mistakes", details=True, across=(2, _ACROSS))
    st.caption(
        f"The figure is over {comparison.spec.episodes:,} trials (episodes) with {_SHOTS} examples (shots) of each "
        "class, drawn as papers draw them. Compare also keeps neighbouring frames apart, which gives lower figures.",
        help=EPISODE_WORDS,
    )


def _why(lead: Lead, tab: Tab, embeddings: Embeddings) -> None:
    lead("One average cannot describe these classes", "A class is neither a ball round its average nor one flat sheet.")
    sample = sample_of(embeddings, _TASK, tab.launch.seed)
    left, right = st.columns(2, gap="large")
    with left:
        st.markdown("**Not a ball.** A curve that rises before the grey one is a class that is stretched a few ways.")
        show_energy(sample, height=320)
    with right:
        st.markdown("**Not one sheet.** If one fitted a class, the twelve points of its symbol would coincide.")
        show_subspaces(sample, _OTHER, dim=2, height=320)


def _better(lead: Lead, comparison: Comparison) -> None:
    (said,) = conclusions(comparison)
    lead(said.headline.removesuffix("."), " ".join(said.reasons), "good" if said.is_clear else "plain")
    left, right = st.columns([5, 2], gap="large")
    with left:
        show_chart(accuracy_chart(comparison), "demo-accuracy")
    right.markdown(
        "All methods ran on the same trials. Further right is better.\n\n"
        "- **Subspace**, **Simplex** and **FSN** keep a class's shape in place of its average.\n"
        "- **TFH** invents more examples.\n"
        "- **Auto** learns which directions to ignore."
    )
