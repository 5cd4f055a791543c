"""Fit a classifier for the library: by hand, or again with the labels of a review."""

from pathlib import Path

import streamlit as st

from fsl_app.loading import embeddings_of
from fsl_app.pages.understand.overview_form import assessment_spec
from fsl_app.reading import read
from fsl_app.state import Tab
from fsl_app.widgets import jobs
from fsl_app.widgets.controls import field, pick_task, select, switch
from fsl_app.widgets.display import centred_row, control_row, safe
from fsl_app.widgets.encoders import pick_encoder
from fsl_app.widgets.methods import method_options
from fsl_app.widgets.notices import show_errors, show_notice, show_notices
from fsl_core.base.errors import counted
from fsl_core.data.dataset import Dataset
from fsl_core.methods.registry import inductive_methods, marked
from fsl_core.specs.request import AssessmentSpec, FitSpec, RefitSpec
from fsl_core.validation.split import without_test
from fsl_core.workspace.jobs import Job
from fsl_core.workspace.library import add_model, saved_models

FROM_EPISODE = "The episode"


def make_by_hand(tab: Tab) -> None:
    """Draw the form, which reads the open data only while it is unfolded."""
    state = tab.work.classify
    st.session_state["making"] = is_open = _is_unfolded(tab)

    def fold() -> None:
        state.making = st.session_state["making"]

    with st.expander("Make a classifier by hand", key="making", on_change=fold), show_errors():
        if is_open:
            _form(tab)


def _form(tab: Tab) -> None:
    if read(tab, tab.data)[0].has_images:
        with centred_row():
            pick_encoder(tab)
    embeddings = embeddings_of(tab)
    dataset, state = embeddings.dataset, tab.work.classify
    with control_row():
        source = switch(field(state, "support"), ["All labels", FROM_EPISODE], "Learn from (support)", visible=True)
        task = pick_task(tab, dataset)
        chosen = select("Method", field(state, "method"), inductive_methods(), "auto", format_func=marked, width=180)
        name = st.text_input("Name", f"{dataset.name}-{task or 'episode'}", width=260)
    training, notices = without_test(dataset, task) if task else (dataset, ())
    labelled = training.classes_of(task) if task else {}
    support = tab.episode(dataset).support if source == FROM_EPISODE else labelled
    st.caption(f"{counted(len(support), 'image')} of {counted(len(set(support.values())), 'class', 'classes')}.")
    show_notices(() if source == FROM_EPISODE else notices)
    method = method_options(tab, embeddings, chosen)
    asked = assessment_spec(tab, dataset) if task else AssessmentSpec(seed=tab.launch.seed)
    spec = FitSpec(task, support, method, embeddings.name, asked.group, asked.ignore, asked.seed)
    if st.button("Save the classifier", on_click=tab.reread):
        start_fit(tab, dataset, spec, name)


def start_fit(tab: Tab, dataset: Dataset, spec: FitSpec | RefitSpec, name: str) -> None:
    """Start the job, whose classifier `save_when_fitted` will keep under this name."""
    tab.work.classify.fitting = jobs.start(tab, jobs.request_for(tab, dataset, spec)).name, name


def save_when_fitted(tab: Tab) -> None:
    """Draw a fit's progress or its failure, and choose its classifier once there is one."""
    state = tab.work.classify
    if state.fitting is None:
        return
    job, name = Job.named(state.fitting[0], tab.settings), state.fitting[1]
    if error := job.status().error:  # the same request would fail again
        state.fitting = None
        show_notice(error, job.file.request.data)
    elif jobs.finished(tab, job):
        model, notices = job.result()
        spec, state.model = job.file.request.spec, add_model(model, name, tab.settings).stem
        state.fitting, state.making = None, False
        if isinstance(spec, RefitSpec):
            state.earlier[state.model], tab.transient.run_prediction = Path(spec.model).stem, True
        show_notices(notices)
        st.toast(f"Saved as {safe(state.model)}.")


def _is_unfolded(tab: Tab) -> bool:
    """Whether the form is open. Unasked, it is while it is the way on."""
    state = tab.work.classify
    if state.making is not None:
        return state.making
    return bool(state.method or (tab.session.state.recent and not saved_models(tab.settings)))
