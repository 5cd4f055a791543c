"""Why few-shot learning fails here, and what to try."""

from typing import Literal

import streamlit as st

from fsl_app.loading import embeddings_of, offer_guesses
from fsl_app.pages.experiment.compare_form import compare_afresh
from fsl_app.state import Tab
from fsl_app.widgets import jobs
from fsl_app.widgets.charts import show_chart
from fsl_app.widgets.controls import EPISODE_WORDS, field, needs_labels, pick_against, pick_group, pick_task
from fsl_app.widgets.detail import detail_dialog
from fsl_app.widgets.display import centred_row, control_row, safe
from fsl_app.widgets.grid import Section, Tile, image_sections, paged, suspect_grid
from fsl_app.widgets.leak import show_leak
from fsl_app.widgets.notices import show_notices
from fsl_core.data.dataset import Dataset
from fsl_core.figures.diagnostic_charts import finding_charts
from fsl_core.methods.registry import default_methods
from fsl_core.specs.request import DiagnosisSpec
from fsl_core.studies.diagnose.finding import Finding
from fsl_core.studies.diagnose.questions import Question, questions
from fsl_core.studies.diagnose.run import Diagnosis
from fsl_core.studies.diagnose.summary import Suggestion
from fsl_core.validation.mistakes import MAY_BREAK_CONFOUND
from fsl_core.workspace.session_state import ComparisonForm

_BADGES = {
    "bad": ":orange-badge[A problem]",
    "harmless": ":blue-badge[Worth knowing]",
    "unclear": ":gray-badge[Unclear]",
    "good": ":green-badge[Fine]",
}


def show(tab: Tab) -> None:
    """Run the diagnosis, and draw its summary and a card for each question."""
    embeddings = embeddings_of(tab)
    dataset = embeddings.dataset
    if not dataset.labels:
        needs_labels(tab)
    with control_row():
        task = pick_task(tab, dataset)
        against = pick_against(tab, dataset)
        group = pick_group(tab, dataset, field(tab.work, "diagnosis_group"))
    offer_guesses(tab, dataset)
    ignore = tuple(sorted(tab.work.overview.rejected))
    spec = DiagnosisSpec(task, against, embeddings.name, tab.launch.seed, group, ignore)
    job = jobs.follow(tab, dataset, spec)
    if not jobs.finished(tab, job):
        return
    diagnosis = job.result()
    if diagnosis.leak:
        show_leak(dataset, diagnosis.leak, key="leak")
    with st.container(border=True):
        st.subheader(safe(diagnosis.summary.text), anchor=False)
        for number, step in enumerate(diagnosis.summary.suggestions):
            with centred_row():
                look: Literal["primary", "secondary"] = "secondary" if number else "primary"
                if step.action != "collect":
                    st.button("Try it", key=f"try-{number}", on_click=_try, args=[tab, diagnosis, step], type=look)
                st.markdown(safe(step.text))
        show_notices(diagnosis.notes)
        st.caption(EPISODE_WORDS)
    asked = questions(diagnosis)
    for start in range(0, len(asked), 2):
        for column, question in zip(st.columns(2, border=True), asked[start : start + 2], strict=False):
            with column:
                _answer(dataset, diagnosis, question)
    detail_dialog(tab, embeddings)


def _answer(dataset: Dataset, diagnosis: Diagnosis, question: Question) -> None:
    """Draw a question's answer with its main picture. The other charts and the statistics are folded away."""
    finding = diagnosis.diagnostics[question.name]
    badge = ":red-badge[Main cause]" if question.name == diagnosis.summary.cause else _BADGES[question.news]
    st.markdown(f"{badge} **{safe(question.text)}**  \n{question.answer}")
    charts = finding_charts(diagnosis, question.name, dataset)
    if finding.details.suspects or finding.details.copies:
        _images(dataset, diagnosis, finding)
    elif charts:
        file, chart = charts.popitem()
        show_chart(chart, file)
    panel = st.expander("The statistics", key=f"finding-{question.name}", on_change="rerun")
    if panel.open:
        with panel:
            st.markdown(safe(finding.reason))
            st.caption(f"The hypothesis “{finding.hypothesis}” is {finding.verdict}.")
            for file, chart in charts.items():
                show_chart(chart, file)


def _images(dataset: Dataset, diagnosis: Diagnosis, finding: Finding) -> None:
    if suspects := finding.details.suspects:
        st.caption("Most doubtful first: the label, then what it looks like.")
        if diagnosis.confounds:
            st.caption(MAY_BREAK_CONFOUND)
        suspect_grid(dataset, diagnosis.settings.label, suspects, each=10, size=100)
    if finding.details.copies:
        sections = [
            Section(f"{len(ids)} images of one object", [Tile(id_) for id_ in ids[:16]])
            for ids in paged(finding.details.copies, "copies", 2)
        ]
        image_sections(dataset, sections, key="copy-images", size=64, details=True)


def _try(tab: Tab, diagnosis: Diagnosis, step: Suggestion) -> None:
    """Follow a suggestion. A comparison starts from a fresh form, so that it tests just what was diagnosed."""
    if step.action == "labels":
        suspects = [suspect.id for suspect in diagnosis.diagnostics["labels"].details.suspects or ()]
        tab.go_to_labels(diagnosis.settings.label, suspects if step.value == "suspects" else ())
        return
    form = ComparisonForm(leave_one_out=False, seed=diagnosis.settings.seed, group=diagnosis.settings.group)
    if step.action == "group":
        form.group = step.value
    else:
        setattr(form, "encoders" if step.action == "encoder" else step.action, step.value.split(","))
    for name in form.methods or default_methods():  # the diagnosis ran them with their default options
        tab.work.options.pop(name, None)
    compare_afresh(tab, form)
