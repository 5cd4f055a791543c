"""Why few-shot learning fails here, and what to try."""

from collections.abc import Sequence

import streamlit as st

from fsl_app.loading import embeddings_of, offer_guesses
from fsl_app.pages.experiment.compare_form import compare_afresh
from fsl_app.state import Tab
from fsl_app.widgets import jobs
from fsl_app.widgets.answer import answer_banner, folded_notes, settings_popover, show_warnings
from fsl_app.widgets.charts import show_chart
from fsl_app.widgets.controls import EPISODE_WORDS, field, needs_labels, pick_against, pick_group, pick_task
from fsl_app.widgets.detail import detail_dialog
from fsl_app.widgets.display import centred_row, control_row, safe
from fsl_app.widgets.grid import Section, Tile, image_sections, paged, suspect_grid
from fsl_app.widgets.leak import show_repeats
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.encoders.names import short_name
from fsl_core.figures.diagnostic_charts import finding_charts
from fsl_core.figures.palette import class_styles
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
_FOLDS = {"No problem here": ("harmless", "good"), "What this data cannot tell": ("unclear",)}
_BUTTONS = {
    "methods": "Compare the methods",
    "encoder": "Compare the encoders",
    "shots": "Try more examples",
    "group": "Test it honestly",
    "labels": "Open the labels",
}


def show(tab: Tab) -> None:
    """Run the diagnosis, and draw the main cause, the confused classes and the problems. The rest is folded away."""
    embeddings = embeddings_of(tab)
    dataset = embeddings.dataset
    if not dataset.labels:
        needs_labels(tab)
    top = st.container()
    offer_guesses(tab, dataset)
    with centred_row():
        heading, menus = centred_row(), st.container(width="content")
    with menus:
        spec = _form(tab, embeddings)
    with top:
        job = jobs.follow(tab, dataset, spec)
        if (state := job.status().state) != "done":
            headline = "Looking for the cause" if state == "running" else "There is no diagnosis"
            with answer_banner(headline, tone="waiting").text:
                if jobs.finished(tab, job):
                    st.rerun()
            return
        diagnosis = job.result()
        _cause(tab, dataset, diagnosis)
    if diagnosis.confused:
        heading.subheader("The classes that it confuses most", anchor=False)
        _confused(dataset, diagnosis)
    _findings(dataset, diagnosis)
    folded_notes([*(diagnosis.leak.notices if diagnosis.leak else ()), *diagnosis.notes])
    detail_dialog(tab, embeddings)


def _form(tab: Tab, embeddings: Embeddings) -> DiagnosisSpec:
    dataset = embeddings.dataset
    with settings_popover(holds=("label", "against", "group"), width=500):
        with control_row():
            task = pick_task(tab, dataset)
            against = pick_against(tab, dataset)
            group = pick_group(tab, dataset, field(tab.work, "diagnosis_group"))
        st.caption("The other labelling is something that may get in the way of the classes, such as the background.")
    ignore = tuple(sorted(tab.work.overview.rejected))
    return DiagnosisSpec(task, against, embeddings.name, tab.launch.seed, group, ignore)


def _cause(tab: Tab, dataset: Dataset, diagnosis: Diagnosis) -> None:
    """Draw the main cause with what to try. The first step that the app can take is the page's main action."""
    summary, settings = diagnosis.summary, diagnosis.settings
    is_fine = summary.cause == "none"
    banner = answer_banner(summary.headline or summary.text, summary.explanation, tone="good" if is_fine else "caution")
    main = next((step for step in summary.suggestions if step.action in _BUTTONS), None)
    others = st.container(gap="xsmall")
    for number, step in enumerate(summary.suggestions):
        is_in_banner = step is main or step.action not in _BUTTONS
        text = banner.text if is_in_banner else others.container(horizontal=True, vertical_alignment="center")
        text.markdown(f"**{'Also' if number else 'What to try'}:** {safe(step.text)}", width="content")
        if step.action in _BUTTONS:
            (banner.actions if step is main else text).button(
                _BUTTONS[step.action],
                key=f"try-{number}",
                type="primary" if step is main else "secondary",
                on_click=_try,
                args=[tab, diagnosis, step],
            )
    encoder = f", as {short_name(settings.encoder)} sees them" if dataset.has_images and settings.encoder else ""
    about = (
        f"This is about the classes of '{settings.label}'{encoder}. It tests the simplest method, ProtoNet, on a few "
        "examples, while Overview's classifier learns from all your labels."
    )
    banner.text.caption(safe(about), help=EPISODE_WORDS)
    show_warnings([*(diagnosis.leak.notices if diagnosis.leak else ()), *diagnosis.notes])


def _confused(dataset: Dataset, diagnosis: Diagnosis) -> None:
    """Draw each pair's mistaken images beside the images of the other class that are most like them."""
    styles = class_styles(dataset, diagnosis.settings.label)
    for number, pair in enumerate(diagnosis.confused):
        both = [*pair.ids, *pair.lookalikes]
        sides = [
            (pair.actual, pair.ids, f"{pair.share:.0%} are mistaken for {pair.predicted}", ()),
            (pair.predicted, pair.lookalikes, "the images most like those", both),
        ]
        for side, (column, (name, ids, note, on_map)) in enumerate(zip(st.columns(2, gap="large"), sides, strict=True)):
            section = Section(name, [Tile(id_, style=styles[name]) for id_ in ids], note, styles[name], on_map)
            with column:
                image_sections(dataset, [section], key=f"confused-{number}-{side}", size=84, details=True)


def _findings(dataset: Dataset, diagnosis: Diagnosis) -> None:
    """Draw a card for each problem, and fold the other questions away."""
    asked = questions(diagnosis)
    if problems := [question for question in asked if question.news == "bad"]:
        st.subheader("What the tests found", anchor=False)
        _cards(dataset, diagnosis, problems)
    if diagnosis.leak and diagnosis.leak.evidence:
        panel = st.expander("See the repeat shots", key="leak-evidence", on_change="rerun")
        if panel.open:
            with panel:
                show_repeats(dataset, diagnosis.leak)
    for title, kinds in _FOLDS.items():
        if folded := [question for question in asked if question.news in kinds]:
            with st.expander(f"{title} ({len(folded)})"):
                _cards(dataset, diagnosis, folded)


def _cards(dataset: Dataset, diagnosis: Diagnosis, asked: Sequence[Question]) -> None:
    for start in range(0, len(asked), 2):
        for column, question in zip(st.columns(2), asked[start : start + 2], strict=False):
            with column.container(border=True, height="stretch"):
                _card(dataset, diagnosis, question)


def _card(dataset: Dataset, diagnosis: Diagnosis, question: Question) -> None:
    """Draw a question's answer, with its images or the main cause's chart. The statistics are folded away."""
    finding = diagnosis.diagnostics[question.name]
    is_cause = question.name == diagnosis.summary.cause
    badge = ":red-badge[Main cause]" if is_cause else _BADGES[question.news]
    st.markdown(f"{badge} **{safe(question.text)}**  \n{question.answer}")
    charts = finding_charts(diagnosis, question.name, dataset)
    if finding.details.suspects or finding.details.copies:
        _images(dataset, diagnosis, finding)
    elif charts and is_cause:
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
        st.caption("The most doubtful come first. Under each is its label, and then the class that it looks like.")
        if diagnosis.confounds:
            st.caption(MAY_BREAK_CONFOUND)
        suspect_grid(dataset, diagnosis.settings.label, suspects, each=10, size=100)
    if finding.details.copies:
        sections = [
            Section(f"Object {number}", [Tile(id_) for id_ in ids[:16]], f"{len(ids)} images", on_map=ids)
            for number, ids in paged(list(enumerate(finding.details.copies, 1)), "copies", 2)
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
