"""Will it work on these images? The answer, and the classifier that it is about."""

import tempfile
from functools import partial
from pathlib import Path

import streamlit as st

from fsl_app.loading import dataset_of, edits_of, embeddings_of, warn_of_guesses
from fsl_app.pages.understand import overview_sections as sections
from fsl_app.pages.understand.overview_form import assessment_form, miss_rate_of
from fsl_app.state import Tab
from fsl_app.widgets import jobs
from fsl_app.widgets.controls import needs_labels
from fsl_app.widgets.detail import detail_dialog
from fsl_app.widgets.notices import show_notices
from fsl_app.widgets.text import safe
from fsl_core.base.errors import counted
from fsl_core.classifier.model import Model
from fsl_core.data.dataset import Dataset
from fsl_core.data.summary import summarise
from fsl_core.reports.kinds.assess import assessed_model, first_answer
from fsl_core.studies.assess.answer import Answer, Sentence
from fsl_core.studies.assess.assessment import Assessment, at_miss_rate
from fsl_core.studies.assess.sentences import span
from fsl_core.workspace.jobs import Job, Status
from fsl_core.workspace.library import add_model, unused_path

_PAGES = {"Label": "Label images", "Diagnose": "Diagnose"}
_GOOD = "good"
_MOST_WARNINGS = 2  # more would push the answer off the screen


def show(tab: Tab) -> None:
    """Run the assessment, and draw its answer, the evidence and the ways to keep the classifier."""
    dataset = dataset_of(tab)
    _how_it_was_read(tab, dataset)
    if not dataset.labels:
        why = "Label them all as good, to get a classifier that flags whatever is unlike them."
        st.button("These are all good parts", on_click=tab.guarded(_all_good), args=[tab, dataset], help=why)
        needs_labels(tab)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        spec = assessment_form(tab, dataset)
    warn_of_guesses(tab, dataset)
    job = jobs.follow(tab, jobs.request_for(tab, dataset, spec))
    if not jobs.finished(tab, job, partial(_first_answer, job)):
        return
    answer = at_miss_rate(job.result(), miss_rate_of(tab))
    with st.container(border=True):
        for sentence in answer.sentences:
            _say(tab, sentence)
        _figures(answer)
        show_notices(answer.notes)
    sections.show(tab, dataset, answer)
    _classifier(tab, dataset, answer, job)
    if tab.transient.detail:
        detail_dialog(tab, embeddings_of(tab))


def _how_it_was_read(tab: Tab, dataset: Dataset) -> None:
    """Sum up the data with its first warnings, since opening data leads here and skips the Data page."""
    summary = summarise(dataset)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(safe(f"{dataset.name}: {summary.account[0].text}"), width="stretch")
        st.button("How it was read", type="tertiary", on_click=tab.go, args=["Data"])
    show_notices(summary.warnings[:_MOST_WARNINGS])
    if more := summary.warnings[_MOST_WARNINGS:]:
        st.caption(f"“How it was read” has {counted(len(more), 'more warning')}.")
    show_notices([notice for notice in summary.account if notice.code == "has-boxes"], boxed=True)


def _all_good(tab: Tab, dataset: Dataset) -> None:
    edits_of(tab).assign("label", dict.fromkeys(dataset.ids.tolist(), _GOOD))
    tab.work.overview.good = _GOOD


def _first_answer(job: Job, status: Status) -> None:
    if status.state == "running" and (answer := first_answer(job.folder)):
        with st.container(border=True):
            st.caption(f"A first answer, with {safe(answer.encoder)} alone. The other encoders may improve it.")
            st.markdown(safe(answer.sentences[0].text))
            _figures(answer)


def _say(tab: Tab, sentence: Sentence) -> None:
    text = f"**{safe(sentence.text)}**" if sentence.role == "verdict" else safe(sentence.text)
    if sentence.place not in _PAGES:
        st.markdown(f"{text} [{sections.TITLES[sentence.place]}](#{sentence.place})")
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(text, width="content")
        st.button(_PAGES[sentence.place], key=f"go-{sentence.role}", on_click=_go, args=[tab, sentence.place])


def _go(tab: Tab, page: str) -> None:
    if page == "Label":
        tab.work.label.column = tab.work.task
    tab.go(page)


def _figures(answer: Answer) -> None:
    if not (answer.ci95 and answer.majority):
        return
    shown = [
        ("Balanced accuracy", answer.accuracy, f"95% interval: {span(answer.ci95)}"),
        ("Chance", answer.chance, f"{len(answer.classes):,} classes"),
        ("Images right", answer.image_accuracy, f"Always the largest class: {answer.majority.share:.0%}"),
    ]
    if answer.leak.naive is not None:
        shown.insert(1, ("An ordinary test would claim", answer.leak.naive, "With repeat shots on both sides"))
    for column, (name, share, remark) in zip(st.columns(4), shown, strict=False):
        column.metric(name, f"{share:.0%}")
        column.caption(remark)


def _classifier(tab: Tab, dataset: Dataset, answer: Answer, job: Job) -> None:
    def model() -> Model:
        return Assessment.of(answer, assessed_model(job.folder)).model

    def content() -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            model().save(path := Path(folder) / "model")
            return path.read_bytes()

    def save() -> None:
        tab.work.classify.model = add_model(model(), name, tab.settings).stem
        tab.go("Classify")

    name = f"{dataset.name}-{answer.settings.label}"
    sections.heading("model")
    with st.container(horizontal=True, vertical_alignment="center"):
        st.button("Save and use it", type="primary", on_click=tab.guarded(save))
        file = unused_path(job.folder / "names", name).name
        st.download_button("Download the classifier", content, file, icon=":material/download:", on_click="ignore")
        st.button("Write a report", on_click=tab.go, args=["Report"])
