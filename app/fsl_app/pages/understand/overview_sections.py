"""The evidence under the Overview's sentences."""

import streamlit as st

from fsl_app.loading import edits_of
from fsl_app.pages.understand.overview_form import miss_rate_of
from fsl_app.state import Tab
from fsl_app.widgets.charts import show_chart
from fsl_app.widgets.controls import field, number
from fsl_app.widgets.grid import Section, Tile, image_sections, suspect_grid
from fsl_app.widgets.leak import show_leak
from fsl_app.widgets.text import safe, text_table
from fsl_core.data.dataset import Dataset
from fsl_core.figures.assessment_charts import FORECAST, RECALL, ROC, assessment_charts
from fsl_core.figures.charts import Chart
from fsl_core.figures.palette import class_styles
from fsl_core.specs.request import NO_GROUP
from fsl_core.studies.assess import details
from fsl_core.studies.assess.answer import Answer
from fsl_core.studies.assess.pass_fail import PassFail
from fsl_core.validation.leaks.leak import Leak

TITLES = details.TITLES
_OBJECTS = "object"  # the labelling that accepted groups become
_MOST_SHOWN = 8  # of the missed defects, and of the rejected good parts


def heading(place: str) -> None:
    """Draw a section's heading, with the anchor that the answer's sentences link to."""
    st.subheader(TITLES[place], anchor=place)


def show(tab: Tab, dataset: Dataset, answer: Answer) -> None:
    """Draw every section that has something to show."""
    charts = assessment_charts(answer, dataset)
    _leak(tab, dataset, answer.leak)
    if answer.pass_fail:
        _pass_or_fail(tab, dataset, answer.pass_fail, charts.get(ROC))
    if not answer.forecast:
        return
    heading("classes")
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
        heading("forecast")
        st.markdown(safe(details.outlook(answer.forecast)))
        show_chart(charts[FORECAST], FORECAST)
    with right:
        heading("blend")
        text_table(details.BLEND_HEADER, details.blend_rows(answer))
        st.caption(details.BLEND_CAPTION)


def _leak(tab: Tab, dataset: Dataset, leak: Leak) -> None:
    state = tab.work.overview
    if not (leak.sentence or state.rejected or state.group == NO_GROUP):
        return
    heading("leak")
    show_leak(dataset, leak, key="leak", on_reject=state.rejected.append)
    if state.rejected or state.group == NO_GROUP:
        st.caption("You have rejected evidence of repeat shots. If they are there after all, the figures are too high.")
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
    heading("pass-fail")
    left, right = st.columns(2, gap="large")
    with left:
        if roc:
            slot = field(tab.work.overview, "miss_rate")
            label = "Defects that you can bear to miss (%)"
            number(label, slot, 100 * miss_rate_of(tab), 0.1, 50.0, step=1.0, width=260)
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
    sections = [
        Section(details.confusion(pair), [Tile(id_) for id_ in pair.ids], style=styles[pair.actual])
        for pair in answer.confusions
    ]
    image_sections(dataset, sections, key="confused", size=60, details=True)


def _suspects(tab: Tab, dataset: Dataset, answer: Answer) -> None:
    heading("suspects")
    label, ids = answer.settings.label, [suspect.id for suspect in answer.suspects]
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption("Each has its label, then what it looks like to a classifier that has not seen it.", width="content")
        st.button("Check them", on_click=tab.go_to_labels, args=[label, ids])
    suspect_grid(dataset, label, answer.suspects, each=18, size=116)
