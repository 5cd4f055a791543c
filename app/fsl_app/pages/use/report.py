"""The Report page: one file to send to a colleague, and the earlier ones."""

from datetime import datetime

import streamlit as st
from msgspec.structs import replace
from streamlit.delta_generator import DeltaGenerator

from fsl_app.loading import embeddings_of, offer_guesses
from fsl_app.pages.experiment.compare_form import changes_since, comparison_form, comparison_title
from fsl_app.pages.understand.overview_form import assessment_spec, miss_rate_of
from fsl_app.state import Tab
from fsl_app.widgets import jobs
from fsl_app.widgets.answer import answer_banner
from fsl_app.widgets.controls import field, needs_labels, pick_against, select_by_title
from fsl_app.widgets.display import centred_row, download
from fsl_app.widgets.keeping import rename_or_delete
from fsl_app.widgets.notices import show_errors
from fsl_core.base.errors import listing
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.reports.requests import Request
from fsl_core.specs.request import ReportSpec
from fsl_core.workspace.jobs import Job
from fsl_core.workspace.jobs import jobs as started_jobs

_CONTENTS = "It says whether this will work, which method is best and what makes the task hard, in one offline file."


def show(tab: Tab) -> None:
    """Draw the state of the report with its main action, the settings, and then the report itself."""
    embeddings = embeddings_of(tab)
    if not embeddings.dataset.labels:
        needs_labels(tab)
    top, messages = st.container(), st.container()
    with centred_row():
        chooser, menus = centred_row(), st.container(horizontal=True, width="content")
    request = None
    with messages:
        offer_guesses(tab, embeddings.dataset)
        with show_errors():
            request = _request(tab, embeddings, menus)
    asked, tab.transient.write_report = tab.transient.write_report, False
    if request and asked:
        assert isinstance(request.spec, ReportSpec)
        tab.work.report = jobs.run(tab, request, comparison_title(request.spec.comparison, request.data)).name
    with chooser:
        shown = _pick_report(tab, request)
    with top:
        is_done = _banner(tab, shown, request)
    if shown and is_done:
        st.iframe(shown.result()[0], height=900)


def write_report(tab: Tab) -> None:
    """Go to Report, and write the one that the settings ask for."""
    tab.reread()
    tab.transient.write_report = True
    tab.go("Report")


def _request(tab: Tab, embeddings: Embeddings, menus: DeltaGenerator) -> Request:
    dataset = embeddings.dataset
    with menus:
        comparison, settings = comparison_form(tab, embeddings)
    with settings:
        against = pick_against(tab, dataset)
    assessment = replace(assessment_spec(tab, dataset), miss_rate=miss_rate_of(tab))
    return jobs.request_for(tab, dataset, ReportSpec(comparison, against, assessment))


def _pick_report(tab: Tab, request: Request | None) -> Job | None:
    """Draw the list of this data's reports. Unasked, it shows the one for the present settings, or else the latest."""
    of_data = (job for job in started_jobs("report", tab.settings) if job.file.request.data.data == tab.data.data)
    reports = {job.name: job for job in of_data if job.status().state != "new"}
    if not reports:
        return None
    present = Job.of(request, tab.settings) if request else None
    if present and present.name in reports and tab.followed.get("report") != present:
        tab.work.report = present.name
    if present:
        tab.followed["report"] = present
    titles = {name: f"{len(reports) - place}. {_title(job)}" for place, (name, job) in enumerate(reports.items())}
    shown = reports[select_by_title("Reports", field(tab.work, "report"), titles, label_visibility="collapsed")]
    rename_or_delete(tab, shown.name, shown.file.title, shown.rename, shown.delete)
    return shown


def _title(job: Job) -> str:
    written = datetime.fromtimestamp(job.last_active).astimezone()
    return " · ".join(filter(None, [f"{written:%d %b %Y, %H:%M}", job.file.title]))


def _banner(tab: Tab, shown: Job | None, request: Request | None) -> bool:
    """Draw the answer, with the button that writes or downloads the report. Returns whether it can be shown."""
    state = shown.status().state if shown else "new"
    changes = changes_since(tab, shown, request) if shown else []
    if shown is None:
        banner = answer_banner(f"Write a report on {tab.data.title}", _CONTENTS)
    elif state != "done":
        headline = "Writing the report" if state == "running" else "The report is not finished"
        banner = answer_banner(headline, tone="waiting")
        with banner.text:
            state = "done" if jobs.finished(tab, shown) else state
    elif changes:
        since = f"Changed since it was written: {listing(changes)}."
        banner = answer_banner("This is an earlier report", since, tone="caution")
    else:
        banner = answer_banner("The report is ready", _CONTENTS, tone="good")
    with banner.actions:
        if shown is None or changes:
            st.button("Write the report", type="primary", on_click=write_report, args=[tab], disabled=request is None)
        if shown and state == "done":
            page, archive = shown.result()
            download("Download the report", page.read_bytes, "report.html", type="secondary" if changes else "primary")
            tip = "A zip with every figure and table as a file, and a record that repeats the run."
            download("With its figures", archive.read_bytes, "report.zip", icon=":material/folder_zip:", help=tip)
    return state == "done"
