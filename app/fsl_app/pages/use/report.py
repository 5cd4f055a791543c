"""One report to send to a colleague."""

import streamlit as st
from msgspec.structs import replace

from fsl_app.loading import embeddings_of, warn_of_guesses
from fsl_app.pages.experiment.compare_form import comparison_form
from fsl_app.pages.understand.overview_form import assessment_spec, miss_rate_of
from fsl_app.state import Tab
from fsl_app.widgets import jobs
from fsl_app.widgets.controls import needs_labels, pick_against
from fsl_core.specs.request import ReportSpec


def show(tab: Tab) -> None:
    """Draw the page."""
    embeddings = embeddings_of(tab)
    dataset = embeddings.dataset
    if not dataset.labels:
        needs_labels(tab)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        comparison = comparison_form(tab, embeddings)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        against = pick_against(tab, dataset)
        pressed = st.button("Write the report", type="primary", on_click=tab.reread)
    warn_of_guesses(tab, dataset)
    assessment = replace(assessment_spec(tab, dataset), miss_rate=miss_rate_of(tab))
    request = jobs.request_for(tab, dataset, ReportSpec(comparison, against, assessment))
    job = jobs.run(tab, request) if pressed else jobs.job_of(tab, request)
    if not jobs.finished(tab, job):
        st.caption(
            "It opens with the Overview's answer, and goes on with the data, its maps, the diagnostics and this "
            "comparison. A second download has every figure and table by itself, and a record that repeats the run."
        )
        return
    page, archive = job.result()
    with st.container(horizontal=True):
        st.download_button(
            "Download the report", page.read_bytes, "report.html", icon=":material/download:", on_click="ignore"
        )
        st.download_button(
            "With figures, tables and run record",
            archive.read_bytes,
            "report.zip",
            icon=":material/folder_zip:",
            on_click="ignore",
        )
    st.iframe(page, height=700)
