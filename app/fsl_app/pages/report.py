"""One report to send to a colleague."""

import streamlit as st

from fsl_app.loading import embeddings_of
from fsl_app.pages.compare import settings_form
from fsl_app.state import Tab
from fsl_app.widgets import jobs
from fsl_app.widgets.controls import needs_labels, pick_other

HINT = "Write one offline HTML file with the data, its maps, the diagnostics and the comparison."


def show(tab: Tab) -> None:
    embeddings = embeddings_of(tab)
    dataset = embeddings.dataset
    if not dataset.labels:
        needs_labels(tab)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        comparison = settings_form(tab, embeddings)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        settings = {
            "compare": comparison,
            "against": pick_other(tab, dataset, "Other labelling", "against", "k-means clusters", guess=True),
        }
        job = jobs.job_for("report", dataset, settings, embeddings.identity)
        st.button("Write the report", type="primary", on_click=jobs.start, args=[job, dataset, settings])
    if jobs.finished(job):
        page = job.folder / "report" / "report.html"
        with st.container(horizontal=True):
            st.download_button(
                "Download the report", page.read_bytes, "report.html", icon=":material/download:", on_click="ignore"
            )
            st.download_button(
                "With figures, tables and run record",
                (job.folder / "report.zip").read_bytes,
                "report.zip",
                icon=":material/folder_zip:",
                on_click="ignore",
            )
        st.iframe(page, height=700)
