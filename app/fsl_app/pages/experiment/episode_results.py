"""How the methods did on the episode, down to why each answered one query as it did."""

from functools import partial
from itertools import groupby

import streamlit as st

from fsl_app.loading import plan_of
from fsl_app.pages.experiment.compare_form import compare_afresh
from fsl_app.pages.use.classify_making import FROM_EPISODE
from fsl_app.state import Tab
from fsl_app.widgets.charts import downloads, show_chart
from fsl_app.widgets.component import Event, mount
from fsl_app.widgets.controls import field, select, switch
from fsl_app.widgets.detail import episode_heat, picture
from fsl_app.widgets.display import centred_row, safe
from fsl_app.widgets.grid import Section, Tile, image_grid, image_sections, paged, source_of
from fsl_app.widgets.methods import offer_training
from fsl_app.widgets.notices import show_notices
from fsl_core.base.errors import counted
from fsl_core.figures.explorer_charts import TUNED, episode_chart, episode_confusion, picture_chart, rank_chart
from fsl_core.figures.export import PRINT_FORMATS, export_episode
from fsl_core.figures.palette import Style, class_styles
from fsl_core.figures.remarks import episode_remarks
from fsl_core.methods.fsn import FuzzyComplexes
from fsl_core.methods.registry import marked
from fsl_core.methods.tfh import HallucinatedPrototypes
from fsl_core.studies.compare import explain
from fsl_core.studies.compare.reasons import disagreement
from fsl_core.studies.compare.single import EpisodeRun, rank_support, support_influence
from fsl_core.validation.episodes.building import fresh_queries, unfit_queries
from fsl_core.workspace.session_state import ComparisonForm


def _scored(run: EpisodeRun) -> bool:
    return any(run.episode.queries.values())


def accuracy(tab: Tab, run: EpisodeRun) -> None:
    """Draw the accuracy chart, with the skipped methods and the notices."""
    if run.answers and _scored(run):
        show_chart(episode_chart(run), "episode-accuracy")
    elif run.answers:
        is_barred = any(notice.code == "unscored-queries" for notice in run.notices)
        why = "No query may be scored" if is_barred else "No query has a known class"
        st.info(f"{why}, so there is no accuracy. The predictions are below.")
    for text, reason in run.skipped.items():
        offer_training(tab, run.embeddings, text, reason)
    show_notices(episode_remarks(run))


def details(tab: Tab, run: EpisodeRun, task: str | None) -> None:
    """Draw the chosen view (queries, confusion or support), and the buttons for the next steps."""
    styles, state = class_styles(run.embeddings.dataset, task, run.episode.classes), tab.work.episode
    with centred_row():
        view = switch(field(state, "view"), ["Queries", "Confusion", "Support"])
        if view == "Queries":
            only = switch(field(state, "queries_shown"), ["all", "mistakes", "disagreements"], "Show")
        else:
            slot = field(state, "judged")
            text = select("Method", slot, run.answers, format_func=marked, label_visibility="collapsed", width=200)
        st.space("stretch")
        _next_steps(tab, run, task)
    if view == "Queries":
        _queries(tab, run, only, styles)
    elif not _scored(run):
        st.info("This needs queries whose class is known.")
    elif view == "Confusion":
        with st.container(width=560):
            show_chart(episode_confusion(run, text), "episode-confusion")
    else:
        _support(tab, run, text, task, styles)
    st.caption(f"{TUNED} Check it on fresh queries.")


def _next_steps(tab: Tab, run: EpisodeRun, task: str | None) -> None:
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

    def save() -> None:
        tab.work.classify.support, tab.work.classify.making = FROM_EPISODE, True
        tab.go("Classify")

    if dataset.has_images:
        judged = tab.work.episode.judged
        sheet = partial(export_episode, run, judged if judged in run.answers else next(iter(run.answers)))
        downloads("contact-sheet", PRINT_FORMATS, sheet, "Contact sheet")
    st.button("Fresh queries", on_click=tab.guarded(fresh))
    st.button("Many random episodes", on_click=many, disabled=not task)
    st.button("Save as a classifier", on_click=save)


def _queries(tab: Tab, run: EpisodeRun, only: str, styles: dict[str, Style]) -> None:
    dataset, ids = run.embeddings.dataset, list(run.episode.queries)
    state = tab.work.episode
    chosen = state.explained if state.explained in run.episode.queries else None

    def handle(event: Event) -> None:
        state.explained = dataset.ids[event.rows[0]]

    left, right = st.columns([9, 11], gap="medium")
    with left:
        numbers, slot = run.queries(only), st.container()
        predictions = [answer.predictions.tolist() for answer in run.answers.values()]
        queries = [
            {
                "row": dataset.row_of[ids[n]],
                "id": ids[n],
                "truth": int(run.batch.truth[0, n]),
                "predictions": [by_method[n] for by_method in predictions],
            }
            for n in paged(numbers, "queries", 10)
        ]
        classes = [(name, *styles[name]) for name in run.episode.classes]
        with slot:
            data = {
                "methods": list(map(marked, run.answers)),
                "classes": classes,
                "queries": queries,
                "chosen": dataset.row_of.get(chosen or ""),
            }
            mount(("answers",), "answers", source_of(dataset) | data, handle)
        st.caption(f"{len(numbers):,} of {counted(len(ids), 'query', 'queries')}. Wrong answers are struck out.")
    with right:
        if chosen:
            _explanation(tab, run, ids.index(chosen), styles)
        else:
            st.info("Click a query to see why each method answered as it did.")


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
    st.markdown(f"{safe(disagreement(run, query))} On the map, lines lead to the support that decided it.")
    left, right = st.columns([1, 3])
    with left:
        picture(dataset, id_, 130)
        st.caption(f"{safe(id_)}  \n{safe(run.episode.queries[id_] or 'no known class')}")
    with right:
        _distances(run, query)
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
    image_sections(dataset, sections, key="why-images", size=56, height=380, details=True)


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
