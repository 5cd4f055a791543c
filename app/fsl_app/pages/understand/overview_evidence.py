"""The views of the evidence under Overview's answer."""

from collections.abc import Callable, Sequence

import streamlit as st

from fsl_app.loading import edits_of
from fsl_app.pages.understand.overview_form import miss_rate_of
from fsl_app.state import Tab
from fsl_app.widgets.charts import show_chart
from fsl_app.widgets.controls import field, number
from fsl_app.widgets.display import centred_row, safe, text_table
from fsl_app.widgets.grid import Section, Tile, image_sections, suspect_grid
from fsl_app.widgets.leak import show_repeats
from fsl_core.data.dataset import Dataset
from fsl_core.figures.assessment_charts import FORECAST, RECALL, ROC, assessment_charts
from fsl_core.figures.palette import BAD, GOOD, class_styles
from fsl_core.specs.request import NO_GROUP, NO_SITE
from fsl_core.studies.assess import details
from fsl_core.studies.assess.answer import Answer
from fsl_core.validation.leaks.leak import Leak

SUMMARY = "Summary"
VIEWS = {
    "pass-fail": "Pass or fail",
    "forecast": SUMMARY,
    "classes": "Each class",
    "suspects": "Suspect labels",
    "leak": "Repeat shots",
    "confounds": "Confounds",
    "sites": "Each site",
    "test": "The test split",
    "blend": "What it uses",
}
"""The view of each section of an answer."""
_OBJECTS = "object"  # the labelling that accepted groups become
_MOST_SHOWN = 6  # of the borderline defects, and of the borderline good parts
_CHART_HEIGHT = 280  # pixels: it fits a laptop's window under the answer


def views_of(answer: Answer) -> list[str]:
    """The views that have something to show."""
    contents = {
        "pass-fail": answer.pass_fail,
        "forecast": answer.forecast,
        "classes": answer.forecast,
        "suspects": answer.forecast and answer.suspects,
        "leak": answer.leak.sentence or _repeats_were_rejected(answer),
        "confounds": answer.confounds,
        "sites": answer.sites,
        "test": answer.test,
        "blend": answer.blend,
    }
    return [VIEWS[section] for section, content in contents.items() if content]


def evidence(tab: Tab, dataset: Dataset, answer: Answer, view: str) -> None:
    """Draw one of `views_of`."""
    drawers: dict[str, Callable[[Tab, Dataset, Answer], None]] = {
        "pass-fail": _pass_or_fail,
        "forecast": _summary,
        "classes": _classes,
        "suspects": _suspects,
        "leak": _leak,
        "confounds": _confounds,
        "sites": _sites,
        "test": _test_split,
        "blend": _blend,
    }
    section = next(section for section, name in VIEWS.items() if name == view)
    drawers[section](tab, dataset, answer)


def _summary(tab: Tab, dataset: Dataset, answer: Answer) -> None:
    left, right = st.columns(2, gap="large")
    with left:
        show_chart(assessment_charts(answer, dataset)[FORECAST], FORECAST, height=_CHART_HEIGHT)
        st.markdown(safe(details.outlook(answer)))
    with right:
        _confusions(dataset, answer)


def _confusions(dataset: Dataset, answer: Answer) -> None:
    st.markdown("**The most common mistakes**" if answer.confusions else "**There are no mistakes to show**")
    styles = class_styles(dataset, answer.settings.label, answer.classes)
    sections, labels = [], dataset.classes_of(answer.settings.label or "")
    for pair in answer.confusions:
        taken = [id_ for id_, said in answer.held_out.items() if said.predicted == pair.predicted]
        ids = list(dict.fromkeys([*pair.ids, *(id_ for id_ in taken if labels.get(id_) == pair.actual)]))
        tiles = [Tile(id_, style=styles[pair.actual]) for id_ in pair.ids]
        sections.append(Section(details.confusion(pair), tiles, style=styles[pair.actual], on_map=ids))
    image_sections(dataset, sections, key="confused", size=64, details=True)


def _classes(tab: Tab, dataset: Dataset, answer: Answer) -> None:
    left, right = st.columns(2, gap="large")
    with left:
        show_chart(assessment_charts(answer, dataset)[RECALL], RECALL)
    with right:
        st.markdown("**How the accuracy was worked out**")
        st.markdown(safe(details.baselines(answer)))


def _suspects(tab: Tab, dataset: Dataset, answer: Answer) -> None:
    label, ids = answer.settings.label, [suspect.id for suspect in answer.suspects]
    with centred_row():
        st.markdown("Under each image is its label, and then the class that it looks like.", width="stretch")
        st.button("Check them", on_click=tab.go_to_labels, args=[label, ids])
    if caveat := details.suspects_caveat(answer):
        st.warning(caveat)
    suspect_grid(dataset, label, answer.suspects, each=18, size=116)


def _confounds(tab: Tab, dataset: Dataset, answer: Answer) -> None:
    columns = st.columns(max(len(answer.confounds), 2), gap="large")
    for place, (column, confound) in enumerate(zip(columns, answer.confounds, strict=False)):
        with column:
            st.markdown(f"**How {safe(confound.subject)} goes with each class**")
            text_table(details.CONFOUND_HEADER, details.confound_rows(confound))
            if place:  # the first is in the warning above
                st.caption(safe(confound.finding))
    if not answer.sites:
        with centred_row():
            st.button("This is no shortcut", on_click=setattr, args=[tab.work.overview, "site", NO_SITE])
            st.caption("Choose this if it only describes the class, or if new images will follow the same pattern.")


def _sites(tab: Tab, dataset: Dataset, answer: Answer) -> None:
    text_table(details.SITE_HEADER, details.site_rows(answer))
    st.caption(details.SITE_CAPTION)


def _test_split(tab: Tab, dataset: Dataset, answer: Answer) -> None:
    assert answer.test
    text_table(details.CLASS_HEADER, details.class_rows(answer.test))
    st.caption("Recall is the share of a class's test objects that got the right class.")


def _blend(tab: Tab, dataset: Dataset, answer: Answer) -> None:
    left, right = st.columns(2, gap="large")
    with left:
        text_table(details.BLEND_HEADER, details.blend_rows(answer))
    with right:
        st.markdown(safe(" ".join(sentence.text for sentence in answer.sentences if sentence.role == "helped")))
        st.caption(details.BLEND_CAPTION)


def _repeats_were_rejected(answer: Answer) -> bool:
    return bool(answer.settings.ignore) or answer.settings.group == NO_GROUP


def _leak(tab: Tab, dataset: Dataset, answer: Answer) -> None:
    state, leak = tab.work.overview, answer.leak
    if leak.sentence and not leak.found:  # one that was found is in the warning above
        st.markdown(safe(leak.sentence))
    with st.container(horizontal=True):
        if leak.evidence:
            accept = tab.guarded(_accept)
            why = "They become a labelling, which every page can group by, and which you can change on the Label page."
            st.button("Accept these groups", on_click=accept, args=[tab, dataset, leak], help=why)
            st.button("Reject them", on_click=setattr, args=[state, "group", NO_GROUP])
        if leak.group:
            st.button("Change the groups", on_click=tab.go_to_labels, args=[leak.group])
        if _repeats_were_rejected(answer):
            st.button("Search again", on_click=_search_again, args=[tab])
    show_repeats(dataset, leak, on_reject=state.rejected.append)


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


def _pass_or_fail(tab: Tab, dataset: Dataset, answer: Answer) -> None:
    passing, roc = answer.pass_fail, assessment_charts(answer, dataset).get(ROC)
    assert passing
    left, right = st.columns(2, gap="large")
    with left:
        goods, defects = passing.good_scores, passing.defect_scores
        sections = [
            _borderline("The hardest defects to catch", defects.ids, defects.values, passing.threshold),
            _borderline("The most unusual good parts", goods.ids[::-1], goods.values[::-1], passing.threshold),
        ]
        image_sections(dataset, [one for one in sections if one.tiles], key="borderline", size=84, details=True)
        st.caption(f"The number on an image is its defect score. {safe(details.rule(passing))}")
        if roc:
            slot = field(tab.work.overview, "miss_rate")
            label = "Defects that you can bear to miss, on average (%)"
            number(label, slot, 100 * miss_rate_of(tab), 0.1, 50.0, step=1.0, width=340)
        st.caption(safe(details.assurance(passing)))
    if roc:
        with right:
            show_chart(roc, ROC, height=_CHART_HEIGHT)


def _borderline(title: str, ids: Sequence[str], scores: Sequence[float], threshold: float) -> Section:
    """The first of the images, each marked as passed or failed."""
    tiles = []
    for id_, score in zip(ids[:_MOST_SHOWN], scores, strict=False):
        caption, style = ("✗ Fail", BAD) if score >= threshold else ("✓ Pass", GOOD)
        tiles.append(Tile(id_, caption, style, badge=f"{score:.2f}"))
    return Section(title, tiles, on_map=ids[:_MOST_SHOWN])
