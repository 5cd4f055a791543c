"""The Overview page: whether few-shot learning will work on these images, and what to do next."""

import tempfile
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from fsl_app.loading import dataset_of, edits_of, embeddings_of, offer_guesses
from fsl_app.pages.understand.overview_effort import best_job, effort_view, stay_with_standard
from fsl_app.pages.understand.overview_evidence import SUMMARY, VIEWS, evidence, views_of
from fsl_app.pages.understand.overview_form import assessment_form, assessment_spec, miss_rate_of
from fsl_app.state import Tab
from fsl_app.widgets import jobs
from fsl_app.widgets.answer import Banner, answer_banner, folded_notes, show_warnings
from fsl_app.widgets.controls import field, switch
from fsl_app.widgets.detail import detail_dialog
from fsl_app.widgets.display import centred_row, download, safe
from fsl_app.widgets.notices import show_errors, show_notices
from fsl_core.base.errors import counted
from fsl_core.base.notices import Notice
from fsl_core.classifier.model import Model
from fsl_core.data.dataset import Dataset
from fsl_core.data.summary import summarise
from fsl_core.encoders.names import short_name
from fsl_core.figures.remarks import REPEATS_REJECTED, assessment_remarks
from fsl_core.figures.verdict import verdict
from fsl_core.reports.kinds.assess import assessed_model, first_answer
from fsl_core.specs.request import BEST, NO_SITE, AssessmentSpec
from fsl_core.studies.assess.answer import Answer, Sentence
from fsl_core.studies.assess.assessment import Assessment, at_miss_rate
from fsl_core.studies.assess.effort import can_try_best, recommends_best
from fsl_core.studies.assess.planning import only_good_class
from fsl_core.workspace.jobs import Job, Status
from fsl_core.workspace.library import add_model, unused_path

_EFFORT = "Best effort"
_PAGES = {"Label": "Label images", "Diagnose": "Find the cause"}
_GOOD = "good"
_MOST_WARNINGS = 2  # about the data: more would push the evidence off the screen
_OFFERS = ("has-boxes", "sounds-good")  # notes whose remedy changes the question, and so are not folded away
_TARGET_BADGES = {"good": ":green-badge[✓ {}]", "bad": ":red-badge[✗ {}]", "caution": ":orange-badge[? {}]"}


def show(tab: Tab) -> None:
    """Run the assessment, and draw its answer, the next steps and one view of the evidence."""
    dataset = dataset_of(tab)
    top, messages, steps = st.container(), st.container(), st.container()
    with centred_row():
        views, menus = centred_row(), st.container(horizontal=True, vertical_alignment="center", width="content")
    with menus:
        st.button("How it was read", type="tertiary", on_click=tab.go, args=["Data"])
        spec = assessment_form(tab, dataset) if dataset.labels else None
    with messages:
        offer_guesses(tab, dataset)
        _data_warnings(dataset)
    with top, show_errors():
        assessed = None  # also after an error
        if spec and _can_assess(dataset, spec):
            assessed = _assessed(tab, dataset, spec)
        else:
            _ask_for_labels(tab, dataset)
    if assessed is None:
        return
    job, standard, best = assessed
    answer = at_miss_rate(job.result(), miss_rate_of(tab))
    if dataset.has_images:
        tab.follow_assessment(answer.encoder)
    with top:
        _answer(tab, dataset, answer, job)
    with messages:
        _warnings(tab, answer)
    with steps:
        _next_steps(tab, dataset, answer)
    with views:
        offered = views_of(answer) + [_EFFORT] * can_try_best(dataset, standard)
        view = switch(field(tab.work.overview, "view"), offered)
    with st.container():
        if view == _EFFORT:
            effort_view(tab, dataset, standard, best)
        else:
            evidence(tab, dataset, answer, view)
    folded_notes(notice for notice in _not_of_guesses(answer.notes) if notice.code not in _OFFERS)
    if tab.transient.detail:
        detail_dialog(tab, embeddings_of(tab))


def _can_assess(dataset: Dataset, spec: AssessmentSpec) -> bool:
    """Whether there are classes to tell apart or good parts to compare with, and an image to spare for a test."""
    assert spec.label
    counts = dataset.counts(spec.label)
    has_task = len(counts) > 1 or bool(spec.good or only_good_class(counts))
    return has_task and max(counts.values()) > 1


def _ask_for_labels(tab: Tab, dataset: Dataset) -> None:
    """Draw what is missing for an assessment, and the ways to supply it."""
    task = tab.task(dataset)
    counts = dataset.counts(task) if task else {}
    if not counts:
        headline, need = "These images have no labels yet", "This needs labels: a few images of each class will do."
    elif max(counts.values()) == 1:
        headline, need = "Each class has only one image", "Label two or more of each, so that one can be tested on."
    else:
        headline, need = f"There is only one class, '{next(iter(counts))}'", "Label some images of another class."
    banner = answer_banner(headline, need, tone="waiting")
    _data_line(banner, dataset)
    with banner.actions, st.container(width=270, gap="xsmall"):
        st.button("Label images", type="primary", on_click=_go, args=[tab, dataset, "Label"], width="stretch")
        if len(counts) < 2 and sum(counts.values()) != 1:
            why = "You get a classifier that flags whatever is unlike them (anomaly detection)."
            all_good = tab.guarded(_all_good)
            st.button("These are all good parts", on_click=all_good, args=[tab, dataset], help=why, width="stretch")
        if dataset.has_images and not counts:
            st.button("Sort them by the classes' names", on_click=tab.go_to_names, width="stretch")


def _all_good(tab: Tab, dataset: Dataset) -> None:
    """Make the data's one class the good one. Without any, every image is labelled as good."""
    task = tab.task(dataset)
    classes = list(dataset.counts(task)) if task else []
    if not classes:
        edits_of(tab).assign(task or "label", dict.fromkeys(dataset.ids.tolist(), _GOOD))
    tab.work.overview.good = classes[0] if classes else _GOOD


def _assessed(tab: Tab, dataset: Dataset, spec: AssessmentSpec) -> tuple[Job, Answer, Job | None] | None:
    """The job of the effort that is picked, the standard answer and the best effort's job. None while it is awaited."""
    job = jobs.follow(tab, dataset, spec)
    if job.status().state != "done":
        _wait(tab, dataset, job)
        return None
    standard = job.result()
    best = best_job(tab, dataset, assessment_spec(tab, dataset, BEST)) if can_try_best(dataset, standard) else None
    if not (best and tab.work.overview.effort == BEST):
        return job, standard, best
    if best.status().state != "done":
        with _wait(tab, dataset, best).actions:
            stay_with_standard(tab)
        return None
    return best, standard, best


def _wait(tab: Tab, dataset: Dataset, job: Job) -> Banner:
    """Draw a job's progress with any first answer, or why it ended."""
    is_running = job.status().state == "running"
    banner = answer_banner("Finding out how well it will work" if is_running else "There is no answer", tone="waiting")
    with banner.text:
        if jobs.finished(tab, job, partial(_first_answer, job)):
            st.rerun()
    _data_line(banner, dataset)
    return banner


def _first_answer(job: Job, status: Status) -> None:
    if status.state == "running" and (answer := first_answer(job.folder)):
        said = verdict(answer)
        st.markdown(f"**{safe(said.headline)}.** {safe(said.reasons[0])}")
        st.caption(f"A first answer, with {safe(short_name(answer.encoder))} alone. The other encoders may improve it.")


def _answer(tab: Tab, dataset: Dataset, answer: Answer, job: Job) -> None:
    """Draw the verdict, with the ways to keep the classifier beside it."""

    def model() -> Model:
        return Assessment.of(answer, assessed_model(job.folder)).model

    def content() -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            model().save(path := Path(folder) / "model")
            return path.read_bytes()

    def save() -> None:
        tab.work.classify.model = add_model(model(), name, tab.settings).stem
        tab.go("Classify")

    name, said = f"{dataset.name}-{answer.settings.label}", verdict(answer)
    banner = answer_banner(said.headline, *said.reasons, tone=said.tone)
    if said.against_target:
        banner.text.markdown(_TARGET_BADGES[said.tone].format(safe(said.against_target)))
    _data_line(banner, dataset, answer)
    with banner.actions, st.container(width=200, gap=None, horizontal_alignment="center"):
        why = "Save the classifier, and go on to classify new images with it."
        st.button("Save and use it", type="primary", on_click=tab.guarded(save), help=why, width="stretch")
        download("Download the classifier", content, unused_path(job.folder / "names", name).name, type="tertiary")


def _data_line(banner: Banner, dataset: Dataset, answer: Answer | None = None) -> None:
    """Sum up the data, since opening it leads here and skips the Data page."""
    size = "" if dataset.has_images else f"{counted(len(dataset), 'image')}. "
    sentences = [f"{dataset.name}: {size}{summarise(dataset).account[0].text}"]
    if answer and len(dataset.labels) > 1:
        sentences.append(f"The classes are those of '{answer.settings.label}'.")
    if answer:
        sentences.append("Each image was tested by a classifier that had not seen its object (cross-validation).")
    banner.text.caption(safe(" ".join(sentences)))


def _data_warnings(dataset: Dataset) -> None:
    summary = summarise(dataset)
    warnings = _not_of_guesses(summary.warnings)
    show_notices(warnings[:_MOST_WARNINGS])
    if more := warnings[_MOST_WARNINGS:]:
        st.caption(f"“How it was read” has {counted(len(more), 'more warning')}.")
    show_notices((notice for notice in summary.account if notice.code in _OFFERS), boxed=True)


def _warnings(tab: Tab, answer: Answer) -> None:
    """Draw what limits the answer. A confound and a leak lead to their evidence."""
    for sentence in answer.sentences:
        if sentence.role in ("confound", "leak"):
            with centred_row():
                st.warning(safe(sentence.text), width="stretch")
                _view_button(tab, "See why", VIEWS[sentence.place], sentence.role)
    rejected = [notice for notice in assessment_remarks(answer) if notice == REPEATS_REJECTED]
    show_warnings([*_not_of_guesses(answer.notes), *rejected])
    show_notices((notice for notice in answer.notes if notice.code in _OFFERS), boxed=True)


def _not_of_guesses(notices: Iterable[Notice]) -> list[Notice]:
    """The page warns of a model's guesses once, beside the way to review them."""
    return [notice for notice in notices if notice.code != "model-guesses"]


def _next_steps(tab: Tab, dataset: Dataset, answer: Answer) -> None:
    """Draw a card each for the next step, the main obstacle and the share of new images that need no review."""
    said = {sentence.role: sentence for sentence in answer.sentences}
    step, obstacle = said["next"], said.get("obstacle")
    cards = iter(st.columns(1 + bool(obstacle) + bool(answer.review), border=True, gap="small"))
    with _card(next(cards), "arrow_circle_right", step.text):
        _lead_to(tab, dataset, answer, step, step.place)
        if recommends_best(dataset, answer):
            _view_button(tab, "See the best effort", _EFFORT, "effort")
    if obstacle:
        place = "Diagnose" if obstacle.place == "classes" and answer.confusions else obstacle.place
        with _card(next(cards), "error", obstacle.text):
            if place != step.place:
                _lead_to(tab, dataset, answer, obstacle, place)
    if answer.review:
        _card(next(cards), "fact_check", answer.review.sentence)


def _card(column: DeltaGenerator, icon: str, text: str) -> DeltaGenerator:
    """Fill a column with an icon and a text, and return the row for its buttons."""
    card = column.container(gap="xsmall")
    card.markdown(f":primary[:material/{icon}:] {safe(text)}")
    return card.container(horizontal=True)


def _lead_to(tab: Tab, dataset: Dataset, answer: Answer, sentence: Sentence, place: str) -> None:
    """Draw the button to a page or a view. The view that is shown at first needs none."""
    if place in _PAGES:
        st.button(_PAGES[place], key=f"go-{sentence.role}", on_click=_go, args=[tab, dataset, place])
    elif VIEWS.get(place, SUMMARY) in views_of(answer)[1:]:
        _view_button(tab, f"See: {VIEWS[place].lower()}", VIEWS[place], sentence.role)


def _view_button(tab: Tab, label: str, view: str, key: str) -> None:
    st.button(label, key=f"go-{key}", on_click=setattr, args=[tab.work.overview, "view", view])


def _go(tab: Tab, dataset: Dataset, page: str) -> None:
    """Change page with the labelling, the groups and the site that were assessed, whatever it was last set to."""
    work = tab.work
    if page == "Label":
        work.label.column = tab.task(dataset)
    else:
        work.diagnosis_group = None
        if work.overview.site not in (None, "", NO_SITE):
            work.against = work.overview.site
    tab.go(page)
