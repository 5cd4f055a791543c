"""One report to send to a colleague."""

import streamlit as st
from msgspec.structs import replace

from fsl_app.loading import embeddings_of, offer_guesses
from fsl_app.pages.experiment.compare_form import comparison_form
from fsl_app.pages.understand.overview_form import assessment_spec, miss_rate_of
from fsl_app.state import Tab
from fsl_app.widgets import jobs
from fsl_app.widgets.controls import needs_labels, pick_against
from fsl_app.widgets.display import control_row, download
from fsl_core.specs.request import ReportSpec
from fsl_core.workspace.jobs import Job


def show(tab: Tab) -> None:
    """Draw the comparison's form, write the report when asked, and show it with its downloads."""
    embeddings = embeddings_of(tab)
    dataset = embeddings.dataset
    if not dataset.labels:
        needs_labels(tab)
    with control_row():
        comparison = comparison_form(tab, embeddings)
    with control_row():
        against = pick_against(tab, dataset)
        pressed = st.button("Write the report", type="primary", on_click=tab.reread)
    offer_guesses(tab, dataset)
    assessment = replace(assessment_spec(tab, dataset), miss_rate=miss_rate_of(tab))
    request = jobs.request_for(tab, dataset, ReportSpec(comparison, against, assessment))
    job = jobs.run(tab, request) if pressed else Job.of(request, tab.settings)
    if not jobs.finished(tab, job):
        st.caption(
            "It opens with the Overview's answer, and goes on with the data, its maps, the diagnostics and this "
            "comparison. A second download has every figure and table by itself, and a record that repeats the run."
        )
        return
    page, archive = job.result()
    with st.container(horizontal=True):
        download("Download the report", page.read_bytes, "report.html")
        download("With figures, tables and run record", archive.read_bytes, "report.zip", icon=":material/folder_zip:")
    st.iframe(page, height=700)
