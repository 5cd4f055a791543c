"""The Compare page: how methods, shots and encoders do on many episodes."""

import streamlit as st
from msgspec.structs import replace
from streamlit.delta_generator import DeltaGenerator

from fsl_app.loading import embeddings_of, offer_guesses
from fsl_app.pages.experiment.compare_form import changes_since, comparison_form, comparison_title
from fsl_app.pages.use.report import write_report
from fsl_app.state import Tab
from fsl_app.widgets import jobs
from fsl_app.widgets.answer import answer_banner, folded_notes, show_warnings
from fsl_app.widgets.charts import show_chart, show_charts, show_table
from fsl_app.widgets.controls import EPISODE_WORDS, field, needs_labels, select, select_by_title, switch
from fsl_app.widgets.detail import detail_dialog
from fsl_app.widgets.display import centred_row, control_row, safe
from fsl_app.widgets.grid import Section, Tile, image_grid, image_sections, paged
from fsl_app.widgets.keeping import rename_or_delete
from fsl_app.widgets.methods import offer_training, unavailable_methods
from fsl_app.widgets.notices import show_errors, show_notices
from fsl_core.base.errors import Unavailable, counted, listing
from fsl_core.base.notices import Notice
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.encoders.embeddings.features import STORED
from fsl_core.encoders.names import short_name
from fsl_core.figures import comparison_charts as charts
from fsl_core.figures import tables
from fsl_core.figures.conclusion import conclusions
from fsl_core.figures.palette import Style, class_styles
from fsl_core.figures.remarks import remarks
from fsl_core.figures.text import with_mark
from fsl_core.methods.registry import parse_method
from fsl_core.specs.episode import Episode
from fsl_core.specs.request import ComparisonSpec
from fsl_core.studies.compare.protocol import FEWER_CLASSES
from fsl_core.studies.compare.results import Comparison, Result
from fsl_core.workspace.jobs import Job

_MOST_SUPPORT = 40  # two lines of tiles, so that several episodes fit the page
_BARS_KEY = "Thick: the 95% interval for these very images. Thin: for other data like them."
_GAINS_KEY = "A thin line that stays clear of the dotted one is a real difference."
_CURVES_KEY = "Bands are 95% intervals over the episodes. Click a name in the legend to hide its curve."


def show(tab: Tab) -> None:
    """Draw the chosen run's conclusion, its views and the settings. The first visit runs the form unasked."""
    embeddings, state = embeddings_of(tab), tab.work.compare
    if not embeddings.dataset.labels:
        needs_labels(tab)
    top, messages = st.container(), st.container()
    with centred_row():
        views, menus = centred_row(), st.container(horizontal=True, width="content")
    request, unavailable = None, {}
    with messages:
        offer_guesses(tab, embeddings.dataset)
        with show_errors():
            with menus:
                spec = comparison_form(tab, embeddings)[0]
            request = jobs.request_for(tab, embeddings.dataset, spec)
            unavailable = _unavailable(embeddings, spec)
    asked, tab.transient.run_comparison = tab.transient.run_comparison, False
    if request and (asked or not (state.runs or tab.transient.deleted_comparison)):
        assert isinstance(request.spec, ComparisonSpec)
        state.shown = jobs.run(tab, request, comparison_title(request.spec, request.data)).name
        if state.shown not in state.runs:
            state.runs.insert(0, state.shown)

    runs = {name: job for name in state.runs if (job := Job.named(name, tab.settings)).status().state != "new"}
    shown = runs.get(state.shown or "") or next(iter(runs.values()), None)
    changes = changes_since(tab, shown, request) if shown else []
    notices: list[Notice] = []
    with st.container(), show_errors():
        if shown and shown.status().state == "done":
            comparison = shown.result()
            notices = remarks(comparison, [(text, embeddings.name) for text in unavailable])
            notices = [replace(notice, remedies=()) if changes else notice for notice in notices]
            with top:
                _answer(tab, comparison, notices, changes, can_run=request is not None)
            _chosen_view(tab, embeddings.dataset, comparison, views)
        else:
            with top:
                _no_answer(tab, shown, changes, can_run=request is not None)
    for text, reason in unavailable.items():
        offer_training(tab, embeddings, text, reason)
    folded_notes(notice for notice in notices if notice.code != FEWER_CLASSES)
    if shown:
        _earlier_runs(tab, runs, shown)
    detail_dialog(tab, embeddings)


def _answer(tab: Tab, comparison: Comparison, notices: list[Notice], changes: list[str], can_run: bool) -> None:
    """Draw the conclusion at the most shots, or in its place what has changed, and then the warnings."""
    if changes:
        since = f"Changed since they were made: {listing(changes)}."
        banner = answer_banner("These results are out of date", since, tone="caution")
        banner.actions.button("Run again", type="primary", on_click=_ask_to_run, args=[tab], disabled=not can_run)
    else:
        *fewer, last = conclusions(comparison)
        others = " ".join(f"At {counted(one.shots, 'shot')}: {one.headline}" for one in fewer)
        headline = last.headline.removesuffix(".") + (f" at {last.shots} shots" if fewer else "")
        banner = answer_banner(headline, " ".join(last.reasons), others, tone="good" if last.is_clear else "plain")
        banner.actions.button("Write a report", type="primary", on_click=write_report, args=[tab])
    encoders = listing(short_name(name, comparison.encoders) for name in comparison.encoders)
    with banner.text:
        st.caption(
            safe(tables.task_of(comparison) + (f" Encoded with {encoders}." if encoders != STORED else "")),
            help=EPISODE_WORDS,
        )
        show_notices(notice for notice in notices if notice.code == FEWER_CLASSES)
    show_warnings(notices)


def _no_answer(tab: Tab, shown: Job | None, changes: list[str], can_run: bool) -> None:
    """Draw the progress of a run that has not finished, or the button that starts the first."""
    is_running = shown is not None and shown.status().state == "running"
    banner = answer_banner("Comparing the methods" if is_running else "There are no results yet", tone="waiting")
    if shown is None or changes:
        label = "Run again" if shown else "Run"
        banner.actions.button(label, type="primary", on_click=_ask_to_run, args=[tab], disabled=not can_run)
    with banner.text:
        if shown and jobs.finished(tab, shown):
            st.rerun()


def _earlier_runs(tab: Tab, runs: dict[str, Job], shown: Job) -> None:
    state = tab.work.compare

    def delete() -> None:
        shown.delete()
        state.runs.remove(shown.name)
        tab.transient.deleted_comparison = True

    titles = {name: f"{len(runs) - place}. {job.file.title}" for place, (name, job) in enumerate(runs.items())}
    with control_row():
        if len(runs) > 1:
            select_by_title("Earlier runs", field(state, "shown"), titles)
        rename_or_delete(tab, shown.name, shown.file.title, shown.rename, delete)


def _ask_to_run(tab: Tab) -> None:
    tab.reread()
    tab.transient.run_comparison = True


def _unavailable(embeddings: Embeddings, spec: ComparisonSpec) -> dict[str, Unavailable]:
    """The chosen methods that lack a checkpoint for the tab's encoder, each with the reason."""
    trained = [text for text in spec.methods or () if parse_method(text).checkpoint_kind]
    return unavailable_methods(embeddings, trained)


def _chosen_view(tab: Tab, dataset: Dataset, comparison: Comparison, bar: DeltaGenerator) -> None:
    curves = {
        name: chart
        for name, chart in (("shots", charts.shots_chart(comparison)), ("sweep", charts.sweep_chart(comparison)))
        if chart
    }
    offered = {
        "Accuracy": True,
        "Differences": comparison.differences,
        "Curves": curves,
        "Classes": True,
        "Episodes": True,
        "Pooled": comparison.pooled(),
    }
    with bar:
        view = switch(field(tab.work.compare, "view"), [name for name, applies in offered.items() if applies])
        if view in ("Classes", "Episodes"):
            result = _pick_result(tab, comparison)
            styles = class_styles(dataset, comparison.spec.label, result.episodes.names)
    if view == "Classes":
        _classes(dataset, comparison, result, styles)
    elif view == "Episodes":
        _episodes(tab, dataset, comparison, result, styles)
    elif view == "Curves":
        show_charts(curves, caption=_CURVES_KEY)
    elif view == "Pooled":
        key = "Each row is the mean over trainings that differ only in their seed, with its 95% interval."
        show_table(tables.pooled_table(comparison), "pooled", "Accuracy over trainings (%)", key)
    elif view == "Differences":
        left, right = st.columns([11, 9], gap="large")
        with left:
            title, key = f"Points over {tables.baseline_name(comparison)}", tables.differences_key(comparison)
            show_table(tables.differences_table(comparison), "differences-table", title, key)
        with right:
            show_chart(charts.differences_chart(comparison), "differences", caption=_GAINS_KEY)
    else:
        left, right = st.columns(2, gap="large")
        with left:
            table, key = tables.results_table(comparison), tables.results_key(comparison)
            show_table(table, "accuracy-table", "Accuracy (%)", key)
        with right:
            show_chart(charts.accuracy_chart(comparison), "accuracy", caption=_BARS_KEY)


def _pick_result(tab: Tab, comparison: Comparison) -> Result:
    results = {charts.row_name(comparison, r.method, r.encoder, r.shots): r for r in comparison.results}
    titles = {name: with_mark(name, result.mark) for name, result in results.items()}
    slot = field(tab.work.compare, "result")
    return results[select("Result", slot, results, format_func=titles.get, label_visibility="collapsed", width=280)]


def _classes(dataset: Dataset, comparison: Comparison, result: Result, styles: dict[str, Style]) -> None:
    left, right = st.columns(2, gap="medium")
    with left:
        matrix = charts.confusion_chart(comparison, result)
        key = "Each row shows what that class's queries were taken for. Click a cell to see its images."
        if len(matrix.names) < len(result.recall()):
            key += f" These are the {len(matrix.names)} hardest classes."
        cell = show_chart(matrix, "confusion", clickable=True, caption=key)
    with right:
        if cell and max(cell.x, cell.y) < len(matrix.names):
            true, predicted = matrix.names[int(cell.y)], matrix.names[int(cell.x)]
            images = result.images_in(true, predicted)
            note = f"{counted(len(images), 'image')}, the most frequent first"
            tiles = [Tile(id_, badge=f"{images[id_]}×") for id_ in paged(list(images), "cell", 21)]
            section = Section(f"{true} taken for {predicted}", tiles, note, on_map=list(images))
            image_sections(dataset, [section], key="cell-images", details=True)
        key = "The share of each class's queries that were answered rightly. The dotted line is the accuracy."
        show_chart(charts.recall_chart(comparison, result, styles), "recall", caption=key)


def _episodes(tab: Tab, dataset: Dataset, comparison: Comparison, result: Result, styles: dict[str, Style]) -> None:
    def build(episode: Episode) -> None:
        tab.work.task = comparison.spec.label
        tab.edit(dataset, episode, anew=True)
        if dataset.has_images:
            tab.switch_to_encoder(result.encoder)
        tab.go("Episode")

    st.caption("The worst episodes come first, each with its support.")
    for place, (number, accuracy) in enumerate(paged(result.worst_first(), "episodes", 4)):
        episode = result.episodes[number]
        left, right = st.columns([1, 6])
        left.markdown(f"**Episode {number + 1}**: {accuracy:.1%}")
        left.button("Open in the builder", key=f"build-{place}", on_click=build, args=[episode])
        with right:
            tiles = [Tile(id_, style=styles[name]) for id_, name in episode.support.items()]
            image_grid(dataset, tiles[:_MOST_SUPPORT], key=f"worst-{place}", size=46, details=True)
            if len(tiles) > _MOST_SUPPORT:
                st.caption(f"The first {_MOST_SUPPORT} of {len(tiles):,} support images.")
