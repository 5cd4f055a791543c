"""The Overview page: whether few-shot learning will work on these images, with the evidence."""

import tempfile
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import streamlit as st

from fsl_app.loading import dataset_of, edits_of, embeddings_of, offer_guesses
from fsl_app.pages.understand.overview_effort import best_job, effort_card
from fsl_app.pages.understand.overview_form import assessment_form, assessment_spec, miss_rate_of
from fsl_app.state import Tab
from fsl_app.widgets import jobs
from fsl_app.widgets.charts import show_chart
from fsl_app.widgets.controls import field, needs_labels, number
from fsl_app.widgets.detail import detail_dialog
from fsl_app.widgets.display import centred_row, control_row, download, safe, text_table
from fsl_app.widgets.grid import Section, Tile, image_sections, suspect_grid
from fsl_app.widgets.leak import show_leak
from fsl_app.widgets.notices import show_notices
from fsl_core.base.errors import counted
from fsl_core.base.notices import Notice
from fsl_core.classifier.model import Model
from fsl_core.data.dataset import Dataset
from fsl_core.data.summary import summarise
from fsl_core.figures.assessment_charts import FORECAST, RECALL, ROC, assessment_charts
from fsl_core.figures.charts import Chart
from fsl_core.figures.palette import class_styles
from fsl_core.figures.remarks import REPEATS_REJECTED
from fsl_core.reports.kinds.assess import assessed_model, first_answer
from fsl_core.specs.request import BEST, NO_GROUP, NO_SITE
from fsl_core.studies.assess import details
from fsl_core.studies.assess.answer import Answer, Sentence
from fsl_core.studies.assess.assessment import Assessment, at_miss_rate
from fsl_core.studies.assess.effort import can_try_best
from fsl_core.studies.assess.pass_fail import PassFail
from fsl_core.studies.assess.sentences import span
from fsl_core.validation.leaks.leak import Leak
from fsl_core.workspace.jobs import Job, Status
from fsl_core.workspace.library import add_model, unused_path

_PAGES = {"Label": "Label images", "Diagnose": "Diagnose"}
_GOOD = "good"
_MOST_WARNINGS = 2  # more would push the answer off the screen
_OBJECTS = "object"  # the labelling that accepted groups become
_MOST_SHOWN = 8  # of the missed defects, and of the rejected good parts


def show(tab: Tab) -> None:
    """Run the assessment, and draw its answer, the evidence and the ways to keep the classifier."""
    dataset = dataset_of(tab)
    _how_it_was_read(tab, dataset)
    if not dataset.labels:
        why = "Label them all as good, to get a classifier that flags whatever is unlike them."
        st.button("These are all good parts", on_click=tab.guarded(_all_good), args=[tab, dataset], help=why)
        if dataset.has_images:
            st.button("Sort them by the classes' names", on_click=tab.go_to_names)
        needs_labels(tab)
    with control_row():
        spec = assessment_form(tab, dataset)
    offer_guesses(tab, dataset)
    job = jobs.follow(tab, dataset, spec)
    if not jobs.finished(tab, job, partial(_first_answer, job)):
        return
    card = st.container()
    if can_try_best(dataset, standard := job.result()):
        best = best_job(tab, dataset, assessment_spec(tab, dataset, BEST))
        effort_card(tab, dataset, standard, best)
        if best and tab.work.overview.effort == BEST:
            job = best
    if job.status().state != "done":
        return
    answer = at_miss_rate(job.result(), miss_rate_of(tab))
    if dataset.has_images:
        tab.follow_assessment(answer.encoder)
    with card.container(border=True):
        for sentence in answer.sentences:
            _say(tab, sentence)
        if answer.review:
            st.markdown(safe(answer.review.sentence))
        _figures(answer)
        show_notices(_not_of_guesses(answer.notes))
    _evidence(tab, dataset, answer)
    _classifier(tab, dataset, answer, job)
    if tab.transient.detail:
        detail_dialog(tab, embeddings_of(tab))


def _how_it_was_read(tab: Tab, dataset: Dataset) -> None:
    """Sum up the data with its first warnings, since opening data leads here and skips the Data page."""
    summary = summarise(dataset)
    size = "" if dataset.has_images else f"{counted(len(dataset), 'image')}. "
    with centred_row():
        st.caption(safe(f"{dataset.name}: {size}{summary.account[0].text}"), width="stretch")
        st.button("How it was read", type="tertiary", on_click=tab.go, args=["Data"])
    warnings = _not_of_guesses(summary.warnings)
    show_notices(warnings[:_MOST_WARNINGS])
    if more := warnings[_MOST_WARNINGS:]:
        st.caption(f"“How it was read” has {counted(len(more), 'more warning')}.")
    show_notices([notice for notice in summary.account if notice.code == "has-boxes"], boxed=True)


def _not_of_guesses(notices: Iterable[Notice]) -> list[Notice]:
    """The page warns of a model's guesses once, beside the way to review them."""
    return [notice for notice in notices if notice.code != "model-guesses"]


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
    text = f"**{safe(sentence.text)}**" if sentence.role in ("confound", "verdict") else safe(sentence.text)
    if sentence.place not in _PAGES:
        st.markdown(f"{text} [{details.TITLES[sentence.place]}](#{sentence.place})")
        return
    with centred_row():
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
    if answer.test:
        shown.insert(1, ("On the test split", answer.test.accuracy, f"95% interval: {span(answer.test.ci95)}"))
    if answer.tested_across:
        remark = f"Without testing across '{answer.tested_across}'"
        shown.insert(1, ("An ordinary test would claim", answer.ordinary_accuracy, remark))
    for column, (name, share, remark) in zip(st.columns(max(len(shown), 4)), shown, strict=False):
        column.metric(name, f"{share:.0%}")
        column.caption(safe(remark))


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
    _heading("model")
    with centred_row():
        st.button("Save and use it", type="primary", on_click=tab.guarded(save))
        file = unused_path(job.folder / "names", name).name
        download("Download the classifier", content, file)
        st.button("Write a report", on_click=tab.go, args=["Report"])


def _heading(place: str) -> None:
    """Draw a section's heading, with the anchor that the answer's sentences link to."""
    st.subheader(details.TITLES[place], anchor=place)


def _evidence(tab: Tab, dataset: Dataset, answer: Answer) -> None:
    """Draw every section that has something to show."""
    charts = assessment_charts(answer, dataset)
    if answer.confounds:
        _confounds(tab, answer)
    if answer.sites:
        _heading("sites")
        text_table(details.SITE_HEADER, details.site_rows(answer))
        st.caption(details.SITE_CAPTION)
    _leak(tab, dataset, answer.leak)
    if answer.pass_fail:
        _pass_or_fail(tab, dataset, answer.pass_fail, charts.get(ROC))
    if answer.test:
        _heading("test")
        text_table(details.CLASS_HEADER, details.class_rows(answer.test))
    if not answer.forecast:
        return
    _heading("classes")
    left, right = st.columns(2, gap="large")
    with left:
        show_chart(charts[RECALL], RECALL)
        st.caption(safe(details.baselines(answer)))
    with right:
        _confusions(dataset, answer)
    if answer.suspects:
        _suspects(tab, dataset, answer)
    left, right = st.columns(2, gap="large")
    with left:
        _heading("forecast")
        st.markdown(safe(details.outlook(answer)))
        show_chart(charts[FORECAST], FORECAST)
    with right:
        _heading("blend")
        text_table(details.BLEND_HEADER, details.blend_rows(answer))
        st.caption(details.BLEND_CAPTION)


def _confounds(tab: Tab, answer: Answer) -> None:
    _heading("confounds")
    for column, confound in zip(st.columns(max(len(answer.confounds), 2), gap="large"), answer.confounds, strict=False):
        with column:
            st.caption(safe(confound.finding))
            text_table(details.CONFOUND_HEADER, details.confound_rows(confound))
    if not answer.sites:
        why = "If new images will follow the same pattern, or it only describes the class, the ordinary figure holds."
        st.button("This is no shortcut", on_click=setattr, args=[tab.work.overview, "site", NO_SITE], help=why)


def _leak(tab: Tab, dataset: Dataset, leak: Leak) -> None:
    state = tab.work.overview
    if not (leak.sentence or state.rejected or state.group == NO_GROUP):
        return
    _heading("leak")
    show_leak(dataset, leak, key="leak", on_reject=state.rejected.append)
    if state.rejected or state.group == NO_GROUP:
        st.caption(REPEATS_REJECTED.text)
    with st.container(horizontal=True):
        if leak.evidence:
            accept = tab.guarded(_accept)
            why = "They become a labelling, which every page can group by, and which you can change on the Label page."
            st.button("Accept these groups", on_click=accept, args=[tab, dataset, leak], help=why)
            st.button("Reject them", on_click=setattr, args=[state, "group", NO_GROUP])
        if leak.group:
            st.button("Change the groups", on_click=tab.go_to_labels, args=[leak.group])
        if state.rejected or state.group == NO_GROUP:
            st.button("Search again", on_click=_search_again, args=[tab])


def _accept(tab: Tab, dataset: Dataset, leak: Leak) -> None:
    names = (_OBJECTS + f" {number}" * (number > 1) for number in range(1, len(dataset.labels) + 2))
    column = next(name for name in names if name not in dataset.labels)
    width = len(str(len(leak.groups)))
    groups = {id_: f"{number:0{width}d}" for number, ids in enumerate(leak.groups, 1) for id_ in ids}
    tab.work.task = tab.task(dataset)  # the new labelling must not become the likeliest task
    edits_of(tab).assign(column, groups)
    tab.work.overview.group = column


def _search_again(tab: Tab) -> None:
    state = tab.work.overview
    state.rejected = []
    if state.group == NO_GROUP:
        state.group = None


def _pass_or_fail(tab: Tab, dataset: Dataset, pass_fail: PassFail, roc: Chart | None) -> None:
    _heading("pass-fail")
    left, right = st.columns(2, gap="large")
    with left:
        if roc:
            slot = field(tab.work.overview, "miss_rate")
            label = "Defects that you can bear to miss, on average (%)"
            number(label, slot, 100 * miss_rate_of(tab), 0.1, 50.0, step=1.0, width=340)
        st.markdown(safe(details.threshold(pass_fail)))
        goods = zip(pass_fail.good_scores.ids[::-1], pass_fail.good_scores.values[::-1], strict=True)
        defects = zip(pass_fail.defect_scores.ids, pass_fail.defect_scores.values, strict=True)
        shown = {"Defects that score lowest": list(defects), "Good parts that score highest": list(goods)}
        sections = [
            Section(
                title,
                [
                    Tile(id_, "fail" if score >= pass_fail.threshold else "pass", badge=f"{score:.2f}")
                    for id_, score in scored[:_MOST_SHOWN]
                ],
            )
            for title, scored in shown.items()
            if scored
        ]
        image_sections(dataset, sections, key="borderline", size=64, details=True)
    if roc:
        with right:
            show_chart(roc, ROC)


def _confusions(dataset: Dataset, answer: Answer) -> None:
    st.markdown("**Most confused**" if answer.confusions else "No held-out image was taken for another class.")
    styles = class_styles(dataset, answer.settings.label, answer.classes)
    sections, labels = [], dataset.classes_of(answer.settings.label or "")
    for pair in answer.confusions:
        taken = [id_ for id_, said in answer.held_out.items() if said.predicted == pair.predicted]
        ids = list(dict.fromkeys([*pair.ids, *(id_ for id_ in taken if labels.get(id_) == pair.actual)]))
        tiles = [Tile(id_) for id_ in pair.ids]
        sections.append(Section(details.confusion(pair), tiles, style=styles[pair.actual], on_map=ids))
    image_sections(dataset, sections, key="confused", size=60, details=True)


def _suspects(tab: Tab, dataset: Dataset, answer: Answer) -> None:
    _heading("suspects")
    label, ids = answer.settings.label, [suspect.id for suspect in answer.suspects]
    with centred_row():
        st.caption("Each has its label, then what it looks like to a classifier that has not seen it.", width="content")
        st.button("Check them", on_click=tab.go_to_labels, args=[label, ids])
    if caveat := details.suspects_caveat(answer):
        st.warning(caveat)
    suspect_grid(dataset, label, answer.suspects, each=18, size=116)
