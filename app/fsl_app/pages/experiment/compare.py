"""The Compare page: how methods, shots and encoders do on many episodes."""

from collections.abc import Collection

import streamlit as st
from msgspec.structs import replace

from fsl_app.loading import embeddings_of, offer_guesses
from fsl_app.pages.experiment.compare_form import comparison_form
from fsl_app.state import Tab
from fsl_app.widgets import jobs
from fsl_app.widgets.charts import show_chart, show_charts, show_table
from fsl_app.widgets.controls import EPISODE_WORDS, field, needs_labels, select, select_by_title, switch
from fsl_app.widgets.detail import detail_dialog
from fsl_app.widgets.display import centred_row, control_row, safe
from fsl_app.widgets.grid import Section, Tile, image_grid, image_sections, paged
from fsl_app.widgets.keeping import rename_or_delete
from fsl_app.widgets.methods import offer_training
from fsl_app.widgets.notices import show_errors, show_notices
from fsl_core.base.errors import Unavailable, counted, listing
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.encoders.names import short_name
from fsl_core.figures import comparison_charts as charts
from fsl_core.figures import tables
from fsl_core.figures.conclusion import conclusion
from fsl_core.figures.palette import Style, class_styles
from fsl_core.figures.remarks import remarks
from fsl_core.figures.text import with_mark
from fsl_core.methods.binding import checkpoint_for
from fsl_core.methods.registry import marked, parse_method
from fsl_core.reports.requests import Request
from fsl_core.specs.episode import Episode
from fsl_core.specs.request import ComparisonSpec
from fsl_core.studies.compare.protocol import FEWER_CLASSES
from fsl_core.studies.compare.results import Comparison, Result
from fsl_core.workspace.jobs import Job

_MOST_SUPPORT = 40  # two lines of tiles, so that several episodes fit the page


def show(tab: Tab) -> None:
    """Draw the form, run it when asked or on the first visit, and show the chosen run."""
    embeddings, state = embeddings_of(tab), tab.work.compare
    if not embeddings.dataset.labels:
        needs_labels(tab)
    offer_guesses(tab, embeddings.dataset)
    st.caption(EPISODE_WORDS)
    request = None
    with st.container(), show_errors():
        with control_row():
            spec = comparison_form(tab, embeddings)
            st.button("Run", type="primary", icon=":material/play_arrow:", on_click=_ask_to_run, args=[tab])
        request = jobs.request_for(tab, embeddings.dataset, spec)
    asked, tab.transient.run_comparison = tab.transient.run_comparison, False
    if request and (asked or not (state.runs or tab.transient.deleted_comparison)):
        state.shown = jobs.run(tab, request, _title(request)).name
        if state.shown not in state.runs:
            state.runs.insert(0, state.shown)

    unavailable = _unavailable(tab, embeddings, spec) if request else {}
    runs = {name: job for name in state.runs if (job := Job.named(name, tab.settings)).status().state != "new"}
    if runs:
        shown = runs[state.shown] if state.shown in runs else next(iter(runs.values()))
        with st.container():
            current = _mark_if_out_of_date(tab, shown, request)
        with st.container(), show_errors():
            if jobs.finished(tab, shown):
                explained = [(text, embeddings.name) for text in unavailable]
                _results(tab, embeddings.dataset, shown.result(), explained, current)
    for text, reason in unavailable.items():
        offer_training(tab, embeddings, text, reason)
    if runs:
        _earlier_runs(tab, runs, shown)
    detail_dialog(tab, embeddings)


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


def _mark_if_out_of_date(tab: Tab, shown: Job, request: Request | None) -> bool:
    """Warn if the results shown are not those of the present request. Returns whether they are."""
    changes = request.changes_from(shown.file.request) if request else ["the settings"]
    if changes:
        with centred_row():
            st.warning(f"These results are out of date. Changed since they were made: {safe(listing(changes))}.")
            st.button("Run again", on_click=_ask_to_run, args=[tab], disabled=request is None)
    return not changes


def _unavailable(tab: Tab, embeddings: Embeddings, spec: ComparisonSpec) -> dict[str, Unavailable]:
    """The chosen methods that lack a checkpoint for the tab's encoder, each with the reason."""
    reasons = {}
    for text in spec.methods or ():
        if (method := parse_method(text)).checkpoint_kind:
            try:
                checkpoint_for(method, embeddings.features, tab.settings)
            except Unavailable as reason:
                reasons[text] = reason
    return reasons


def _title(request: Request) -> str:
    spec = request.spec
    assert isinstance(spec, ComparisonSpec)
    shots = "/".join(map(str, spec.shots or ()))
    parts = [
        spec.label,
        ", ".join(request.data.narrowing),
        "leave-one-out" if spec.leave_one_out else f"{spec.episodes:,} × {spec.ways}-way {shots}-shot",
        f"Dirichlet({spec.dirichlet:g})" if spec.dirichlet else None,
        spec.group and f"grouped by {spec.group}",
        f"seed {spec.seed}",
        ", ".join(map(short_name, spec.encoders or ())),
        ", ".join(map(marked, spec.methods or ())),
    ]
    return " · ".join(filter(None, parts))


def _results(
    tab: Tab, dataset: Dataset, comparison: Comparison, explained: Collection[tuple[str, str]], current: bool
) -> None:
    """Draw a comparison with its notices. Remedies and a conclusion are only for one that is `current`.

    The page says elsewhere why each (method, encoder) in `explained` is skipped.
    """
    notices = [notice if current else replace(notice, remedies=()) for notice in remarks(comparison, explained)]
    with st.container():
        show_notices([notice for notice in notices if notice.code == FEWER_CLASSES], boxed=True)
    _chosen_view(tab, dataset, comparison)
    show_notices(notice for notice in notices if notice.code != FEWER_CLASSES)
    if current and (sentences := conclusion(comparison)):
        with st.container(border=True):
            st.markdown("  \n".join(["**Conclusion**", *map(safe, sentences)]))


def _chosen_view(tab: Tab, dataset: Dataset, comparison: Comparison) -> None:
    curves = {
        name: chart
        for name, chart in (("shots", charts.shots_chart(comparison)), ("sweep", charts.sweep_chart(comparison)))
        if chart
    }
    of_checkpoints = any(name.endswith(".safetensors") for name in comparison.encoders)
    offered = {
        "Accuracy": True,
        "Differences": comparison.differences,
        "Curves": curves,
        "Classes": True,
        "Episodes": True,
        "Pooled": of_checkpoints and comparison.pooled(),
    }
    with centred_row():
        view = switch(field(tab.work.compare, "view"), [name for name, applies in offered.items() if applies])
        if view in ("Classes", "Episodes"):
            result = _pick_result(tab, comparison)
            styles = class_styles(dataset, comparison.spec.label, result.episodes.names)
    if view == "Classes":
        _classes(dataset, comparison, result, styles)
    elif view == "Episodes":
        _episodes(tab, dataset, comparison, result, styles)
    elif view == "Curves":
        show_charts(curves)
    elif view == "Pooled":
        show_table(tables.pooled_table(comparison), "pooled")
    else:
        is_accuracy = view == "Accuracy"
        chart = charts.accuracy_chart if is_accuracy else charts.differences_chart
        table = tables.results_table if is_accuracy else tables.differences_table
        left, right = st.columns([9, 11], gap="medium")
        with left:
            show_chart(chart(comparison), view.lower())
        with right:
            show_table(table(comparison), f"{view.lower()}-table")


def _pick_result(tab: Tab, comparison: Comparison) -> Result:
    results = {charts.row_name(comparison, r.method, r.encoder, r.shots): r for r in comparison.results}
    titles = {name: with_mark(name, result.mark) for name, result in results.items()}
    slot = field(tab.work.compare, "result")
    return results[select("Result", slot, results, format_func=titles.get, label_visibility="collapsed", width=280)]


def _classes(dataset: Dataset, comparison: Comparison, result: Result, styles: dict[str, Style]) -> None:
    left, right = st.columns(2, gap="medium")
    with left:
        matrix = charts.confusion_chart(comparison, result)
        cell = show_chart(matrix, "confusion", clickable=True)
    with right:
        if cell and max(cell.x, cell.y) < len(matrix.names):
            true, predicted = matrix.names[int(cell.y)], matrix.names[int(cell.x)]
            images = result.images_in(true, predicted)
            note = f"{counted(len(images), 'image')}, the most frequent first"
            tiles = [Tile(id_, badge=f"{images[id_]}×") for id_ in paged(list(images), "cell", 21)]
            section = Section(f"{true} taken for {predicted}", tiles, note, on_map=list(images))
            image_sections(dataset, [section], key="cell-images", details=True)
        else:
            st.caption("Click a cell of the matrix to see its images.")
        show_chart(charts.recall_chart(comparison, result, styles), "recall")


def _episodes(tab: Tab, dataset: Dataset, comparison: Comparison, result: Result, styles: dict[str, Style]) -> None:
    def build(episode: Episode) -> None:
        tab.work.task = comparison.spec.label
        tab.edit(dataset, episode, anew=True)
        if dataset.has_images:
            tab.use_encoder(result.encoder)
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
