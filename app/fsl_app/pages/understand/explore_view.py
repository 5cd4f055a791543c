"""The controls that say what colours Explore's map, and what is laid over it."""

import streamlit as st

from fsl_app.loading import overlay_of
from fsl_app.pages.understand.overview_form import assessment_spec
from fsl_app.state import Tab
from fsl_app.widgets import jobs
from fsl_app.widgets.controls import Slot, field, select
from fsl_app.widgets.display import typed_path
from fsl_app.widgets.notices import show_errors
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.figures import map_colours
from fsl_core.figures.map_colours import Colouring
from fsl_core.studies.assess.answer import Answer

# No column's name ends in a space, so none can hide one of these.
FINDINGS = ("Right or wrong ", "Confidence ", "Suspected labels ", "Repeat shots ")
OUTCOME, CONFIDENCE, SUSPECTS, REPEATS = FINDINGS
_HOW_TO_READ = {
    OUTCOME: "Each image was classified by Overview's classifier, fitted without that image's object.",
    CONFIDENCE: "How sure Overview's classifier was of each image, when fitted without that image's object.",
    SUSPECTS: "These labels look wrong. Each image has the colour of the class that it looks like.",
    REPEATS: "Images of one colour seem to show the same object, and are never tested on each other.",
}


def pick_colour(tab: Tab, dataset: Dataset, task: str | None) -> str:
    """Choose what colours the map: another labelling or a finding. The empty text is the task's classes."""
    if task is None:
        return ""
    choices = [*(column for column in dataset.labels if column != task), *FINDINGS]
    return select(
        "Colour", field(tab.work.explore, "colour"), choices, empty="By class", format_func=str.strip, width=170
    )


def pick_overlay(tab: Tab) -> str:
    """Choose or type the path of other data to lay over the map. The empty text is none."""
    state = tab.work.explore

    def store(path: str | None) -> None:
        state.overlay, state.overlay_selection = typed_path(path or ""), []

    paths = [state.overlay, tab.work.classify.data, *(spec.data for spec in tab.session.state.recent)]
    others = [path for path in paths if path and path != tab.data.data]
    tip = "Type the path of a new batch, to see where its images lie among these."
    slot = Slot("overlay-path", state.overlay, store)
    return select("Lay over", slot, others, empty="Nothing", accept_new_options=True, help=tip, width=190)


def colouring_of(tab: Tab, dataset: Dataset, colour: str) -> tuple[Colouring | None, str]:
    """The colouring and a line on how to read it. A finding has none until the assessment is done."""
    if not colour:
        return None, ""
    if colour in dataset.labels:
        return map_colours.by_column(dataset, colour), ""
    with show_errors():
        job = jobs.follow(tab, dataset, assessment_spec(tab, dataset))
        if jobs.finished(tab, job):
            return _of_finding(dataset, job.result(), colour), _HOW_TO_READ[colour]
        st.caption("This colouring comes from Overview's assessment. Until that is done, the map shows the classes.")
    return None, ""


def overlay_for(tab: Tab, embeddings: Embeddings, path: str) -> Embeddings | None:
    """The embeddings of the data at `path`, or None with the reason on the page."""
    if path:
        with show_errors():
            return overlay_of(tab, embeddings, path)
    return None


def _of_finding(dataset: Dataset, answer: Answer, finding: str) -> Colouring:
    label, answers = answer.settings.label, answer.held_out.items()
    assert label
    if finding == OUTCOME:
        return map_colours.by_outcome(dataset, label, {id_: said.predicted for id_, said in answers})
    if finding == CONFIDENCE:
        return map_colours.by_confidence(dataset, {id_: said.confidence for id_, said in answers})
    if finding == SUSPECTS:
        return map_colours.by_suspicion(dataset, label, {suspect.id: suspect.predicted for suspect in answer.suspects})
    return map_colours.by_group(dataset, answer.leak.groups)
