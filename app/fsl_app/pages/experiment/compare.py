"""Methods, shots and encoders on many episodes."""

import streamlit as st

from fsl_app.loading import embeddings_of, warn_of_guesses
from fsl_app.pages.experiment import compare_results
from fsl_app.pages.experiment.compare_form import comparison_form
from fsl_app.state import Tab
from fsl_app.widgets import jobs
from fsl_app.widgets.controls import EPISODE_WORDS, field, needs_labels, select_by_title
from fsl_app.widgets.detail import detail_dialog
from fsl_app.widgets.keeping import rename_or_delete
from fsl_app.widgets.methods import offer_training
from fsl_app.widgets.notices import show_errors
from fsl_app.widgets.text import safe
from fsl_core.base.errors import Unavailable, listing
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.encoders.names import short_name
from fsl_core.methods.binding import checkpoint_for
from fsl_core.methods.registry import marked, parse_method
from fsl_core.reports.requests import Request
from fsl_core.specs.request import ComparisonSpec
from fsl_core.workspace.jobs import Job


def show(tab: Tab) -> None:
    """Draw the form, run it when asked or on the first visit, and show the chosen run."""
    embeddings, state = embeddings_of(tab), tab.work.compare
    if not embeddings.dataset.labels:
        needs_labels(tab)
    warn_of_guesses(tab, embeddings.dataset)
    st.caption(EPISODE_WORDS)
    request = None
    with st.container(), show_errors():
        with st.container(horizontal=True, vertical_alignment="bottom"):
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
                compare_results.show(tab, embeddings.dataset, shown.result(), explained, current)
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
    with st.container(horizontal=True, vertical_alignment="bottom"):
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
        with st.container(horizontal=True, vertical_alignment="center"):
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
