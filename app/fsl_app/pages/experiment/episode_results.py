"""How the methods did on the episode, down to why each answered one query as it did."""

from functools import partial
from html import escape
from itertools import groupby

import streamlit as st

from fsl_app.loading import plan_of
from fsl_app.pages.experiment.compare_form import compare_afresh
from fsl_app.pages.use.classify_making import FROM_EPISODE
from fsl_app.state import Tab
from fsl_app.widgets.answer import answer_banner
from fsl_app.widgets.charts import downloads, show_chart
from fsl_app.widgets.component import Event, mount
from fsl_app.widgets.controls import field, select, setting, switch
from fsl_app.widgets.detail import episode_heat, picture
from fsl_app.widgets.display import centred_row, safe
from fsl_app.widgets.grid import Section, Tile, image_grid, image_sections, paged, source_of
from fsl_core.base.errors import counted, listing
from fsl_core.figures.charts import Intervals
from fsl_core.figures.explorer_charts import (
    TUNED,
    episode_chart,
    episode_confusion,
    episode_headline,
    picture_chart,
    rank_chart,
)
from fsl_core.figures.export import PRINT_FORMATS, export_episode
from fsl_core.figures.palette import Style, class_styles
from fsl_core.figures.text import with_mark
from fsl_core.methods.fsn import FuzzyComplexes
from fsl_core.methods.registry import marked, method_title
from fsl_core.methods.tfh import HallucinatedPrototypes
from fsl_core.studies.compare import explain
from fsl_core.studies.compare.reasons import disagreement
from fsl_core.studies.compare.single import EpisodeRun, rank_support, support_influence
from fsl_core.validation.episodes.building import fresh_queries, unfit_queries
from fsl_core.workspace.session_state import ComparisonForm

_QUERIES_A_PAGE = 20
_WHY = "Why this query"
_BARS_STYLE = """<style>
.bars { display: grid; grid-template-columns: fit-content(45%) 1fr auto; gap: 2px 10px; align-items: center }
.bars .track { position: relative; height: 13px }
.bars .track > * { position: absolute; inset: 0 auto 0 0 }
.bars .bar { border-radius: 0 3px 3px 0; background: #2F8FCB }
.bars .track > .interval { top: 5.5px; height: 2px; background: currentColor }
.bars .track > .chance { inset-block: -6px; border-left: 1.5px dotted }
.bars .value { text-align: right; font-variant-numeric: tabular-nums }
</style>"""


def _scored(run: EpisodeRun) -> bool:
    return any(run.episode.queries.values())


def answer(tab: Tab, run: EpisodeRun, task: str | None) -> None:
    """Draw which method leads and each one's accuracy, or why there is none."""
    skipped = f"Skipped, as is said below: {listing(map(method_title, run.skipped))}." if run.skipped else ""
    if not run.answers:
        answer_banner("No method could run", skipped, tone="caution")
    elif not _scored(run):
        is_barred = any(notice.code == "unscored-queries" for notice in run.notices)
        why = "No query may be scored" if is_barred else "No query has a known class"
        answer_banner("Predictions only", f"{why}, so there is no accuracy.", skipped, tone="waiting")
    else:
        scored = counted(next(iter(run.answers.values())).scored, "query", "queries")
        with answer_banner(episode_headline(run)).text:
            st.html(_bars(episode_chart(run)))
            st.caption(f"Accuracy on {scored}, with 95% intervals. Dotted: chance. {safe(skipped)}")
            _checks(tab, run, task)


def _bars(chart: Intervals) -> str:
    """The chart as HTML, which a browser draws much sooner than a Plotly figure.

    The bars have one colour, because the map beside them gives the others to classes.
    """
    best = max(bar.value for bar in chart.bars)
    rows = [
        f'<span class="name">{escape(with_mark(bar.name, bar.mark))}</span>'
        f'<div class="track" title="95% interval: {bar.low:.1%} to {bar.high:.1%}">'
        f'<div class="bar" style="width: {bar.value:.1%}; opacity: {1 if bar.value == best else 0.45}"></div>'
        f'<div class="interval" style="left: {bar.low:.1%}; width: {bar.high - bar.low:.1%}"></div>'
        f'<div class="chance" style="left: {chart.reference:.1%}"></div>'
        f'</div><span class="value">{bar.value:.1%}</span>'
        for bar in chart.bars
    ]
    return f'{_BARS_STYLE}<div class="bars">{"".join(rows)}</div>'


def _checks(tab: Tab, run: EpisodeRun, task: str | None) -> None:
    """Draw the two ways to find out whether the result holds."""
    dataset, episode = run.embeddings.dataset, run.episode

    def many() -> None:
        names = tab.work.episode.methods or [answer.method.name for answer in run.answers.values()]
        shots = [str(run.batch.shots)]
        group = tab.work.compare.form.group
        compare_afresh(
            tab, ComparisonForm(len(episode.classes), shots, group=group, leave_one_out=False, methods=list(names))
        )

    def fresh() -> None:
        unfit = unfit_queries(dataset, plan_of(tab, run.embeddings, task), episode) if task else set()
        tab.edit(dataset, fresh_queries(dataset, task, episode, tab.fresh_seed(), unfit.union(tab.work.episode.seen)))

    with st.container(horizontal=True, gap="xsmall"):
        st.button("Many random episodes", type="primary", on_click=many, disabled=not task)
        st.button("Fresh queries", on_click=tab.guarded(fresh), help=f"{TUNED} Check it on fresh ones.")


def queries(tab: Tab, run: EpisodeRun, task: str | None) -> None:
    """Draw each method's answer to each query, the disputed ones first, with the reason under the chosen one."""
    dataset, ids, state = run.embeddings.dataset, list(run.episode.queries), tab.work.episode
    styles = class_styles(dataset, task, run.episode.classes)

    def choose(event: Event) -> None:
        clicked = dataset.ids[event.rows[0]]
        state.explained = None if clicked == state.explained else clicked

    with centred_row():
        st.caption("Click a query to see why.", width="stretch")
        only = switch(field(state, "queries_shown"), ["all", "mistakes", "disagreements"], "Show")
    slot = st.container()
    shown = set(run.queries(only))
    in_order = dict.fromkeys([*run.queries("disagreements"), *run.queries("mistakes"), *run.queries()])
    page = paged([number for number in in_order if number in shown], "queries", _QUERIES_A_PAGE)
    chosen = ids.index(state.explained) if state.explained in ids else None
    if chosen is not None and chosen not in page:
        page = [chosen, *page]
    predictions = [answer.predictions.tolist() for answer in run.answers.values()]
    data = {
        "methods": list(map(marked, run.answers)),
        "classes": [(name, *styles[name]) for name in run.episode.classes],
        "queries": [
            {
                "row": dataset.row_of[ids[number]],
                "id": ids[number],
                "truth": int(run.batch.truth[0, number]),
                "predictions": [by_method[number] for by_method in predictions],
                "why": disagreement(run, number) if number == chosen else "",
            }
            for number in page
        ],
    }
    with slot:
        mount(("answers",), "answers", source_of(dataset) | data, choose)


def details(tab: Tab, run: EpisodeRun, task: str | None) -> None:
    """Draw the closer look that the user has opened. Until then, none is computed."""
    styles, state = class_styles(run.embeddings.dataset, task, run.episode.classes), tab.work.episode

    def save() -> None:
        tab.work.classify.support, tab.work.classify.making = FROM_EPISODE, True
        tab.go("Classify")

    with centred_row():
        st.markdown("**Look closer**", width="content")
        views = [_WHY, "Confusion", "Support", "Chart"]
        view = setting(st.segmented_control, "View", field(state, "view"), options=views, label_visibility="collapsed")
        if view in ("Confusion", "Support"):
            slot = field(state, "judged")
            text = select("Method", slot, run.answers, format_func=marked, label_visibility="collapsed", width=200)
        if view == "Confusion" and run.embeddings.dataset.has_images:
            downloads("contact-sheet", PRINT_FORMATS, partial(export_episode, run, text), "Contact sheet")
        st.space("stretch")
        st.button("Save as a classifier", on_click=save)
    if view is None:
        return
    if view == _WHY:
        if state.explained in run.episode.queries:
            _explanation(tab, run, list(run.episode.queries).index(state.explained), styles)
        else:
            st.info("Click a query in the table above.")
    elif not _scored(run):
        st.info("This needs queries whose class is known.")
    elif view == "Support":
        _support(tab, run, text, task, styles)
    else:
        with st.container(width=620):
            if view == "Confusion":
                show_chart(episode_confusion(run, text), "episode-confusion")
            else:
                show_chart(episode_chart(run), "episode-accuracy")


def _support(tab: Tab, run: EpisodeRun, text: str, task: str | None, styles: dict[str, Style]) -> None:
    left, right = st.columns(2, gap="medium")
    with left, st.spinner("Trying random supports"):
        groups = plan_of(tab, run.embeddings, task).leak.codes(run.embeddings.dataset) if task else None
        show_chart(rank_chart(run, text, *rank_support(run, text, task, groups)), "support-rank")
    with right:
        st.markdown("**What each support image adds**")
        gains = support_influence(run, text)
        tiles = [Tile(id_, f"{100 * gain:+.1f}", styles[run.episode.support[id_]]) for id_, gain in gains.items()]
        image_grid(run.embeddings.dataset, tiles, key="influence", size=56, height=320, details=True)
        st.caption(
            "Points of accuracy lost when it is left out: the most helpful first, the most harmful last."
            if gains
            else "Each class has one image, so none can be left out."
        )


def _explanation(tab: Tab, run: EpisodeRun, query: int, styles: dict[str, Style]) -> None:
    """Draw the query's distances and the chosen explanation. `query` is a position among the episode's queries."""
    dataset, id_ = run.embeddings.dataset, list(run.episode.queries)[query]
    left, right = st.columns(2, gap="medium")
    with left:
        picture(dataset, id_, 200)
        st.caption(f"{safe(id_)}: {safe(run.episode.queries[id_] or 'no known class')}", text_alignment="center")
        _distances(run, query)
    with right:
        _evidence(tab, run, query, styles)


def _evidence(tab: Tab, run: EpisodeRun, query: int, styles: dict[str, Style]) -> None:
    fsn = next((answer for answer in run.answers.values() if isinstance(answer.fitted, FuzzyComplexes)), None)
    tfh = next((answer for answer in run.answers.values() if isinstance(answer.fitted, HallucinatedPrototypes)), None)
    offered = {"Nearest support": True, "Heat map": True, "Simplices": fsn, "Hallucination": tfh, "Projection": True}
    view = switch(field(tab.work.episode, "explanation"), [name for name, applies in offered.items() if applies])
    if view == "Heat map":
        episode_heat(tab, run, query, "why")
        return
    complexes = explain.simplices(run, fsn, query) if fsn and view in ("Simplices", "Projection") else []
    moves = explain.shifts(run, tfh, query) if tfh and view in ("Hallucination", "Projection") else []
    if view == "Projection":
        show_chart(
            picture_chart(run, explain.picture(run, complexes, moves), query, styles), "episode-projection", height=380
        )
        return
    if view == "Simplices":
        st.caption(
            "Each class's two simplices with the largest memberships. FSN's distance is the sum, over all of them, of "
            "membership times distance."
        )
        sections = [
            Section(
                name,
                [Tile(corner) for corner in s.ids],
                f"membership {s.membership:.1%}, distance {s.distance:.3g}",
                styles[name],
            )
            for name, group in groupby(complexes, lambda simplex: simplex.name)
            for s in list(group)[:2]
        ]
    elif view == "Hallucination":
        st.caption(
            f"{moves[0].samples} generated for each class. Samples differ by {max(m.spread for m in moves):.1%} of "
            "their norm at most, so they "
            "act as one learned shift of the prototype. Shown are the real images nearest to the shifted prototype."
        )
        note = "prototype moved by {0.moved:.0%}; distance {0.before:.3g} → {0.after:.3g}"
        sections = [Section(m.name, [Tile(near) for near in m.nearest], note.format(m), styles[m.name]) for m in moves]
    else:
        st.caption("The support images nearest to this query, with their distances.")
        nearest = explain.nearest_support(run, query)
        sections = [
            Section(name, [Tile(near, f"{d:.3g}") for near, d in found.items()], "", styles[name])
            for name, found in nearest.items()
        ]
    image_sections(run.embeddings.dataset, sections, key="why-images", size=56, height=380, details=True)


def _distances(run: EpisodeRun, query: int) -> None:
    """A table of each method's distance to each class, with the predicted class in bold."""
    table = {"distance to": [safe(marked(text)) for text in run.answers]}
    for way, name in enumerate(run.episode.classes):
        cells = [
            ("**{:.4g}**" if a.predictions[query] == way else "{:.4g}").format(a.distances[query, way])
            for a in run.answers.values()
        ]
        table[safe(name) + " "] = cells
    st.table(table, border="horizontal", hide_index=True)
