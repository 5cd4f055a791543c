"""A run's result: a new source first, then the counts beside the sorting, and then the review."""

from html import escape
from pathlib import Path

import streamlit as st

from fsl_app.pages.use.classify_review import audit_size, show_review
from fsl_app.pages.use.classify_run import Run
from fsl_app.pages.use.classify_source import show_new_source
from fsl_app.state import Tab
from fsl_app.widgets import jobs
from fsl_app.widgets.controls import field, setting
from fsl_app.widgets.display import centred_row, control_row, download, safe, text_table, typed_path
from fsl_app.widgets.notices import show_errors, show_notices
from fsl_core.base.errors import counted, listing
from fsl_core.base.notices import Notice
from fsl_core.classifier.inputs import reading_notices
from fsl_core.classifier.predictions import (
    ACCEPT,
    REVIEW,
    UNREADABLE,
    VERDICT,
    decision_counts,
    unreadable,
    unreadable_notices,
)
from fsl_core.classifier.sorting import check_sorting
from fsl_core.classifier.trust.notices import NEW_SOURCE, trust_notices
from fsl_core.reports.kinds.sort import ARCHIVE
from fsl_core.specs.request import SortSpec
from fsl_core.validation.exact_intervals import span
from fsl_core.workspace.batches import sorting_folder
from fsl_core.workspace.jobs import Job

_MOST_CLASSES = 12  # that are named under the bar
_MOST_UNREADABLE = 200


def show_results(tab: Tab, run: Run) -> None:
    """Draw the whole result. Each part keeps its place, so that the queue is not drawn anew as messages come and go."""
    info, table = run.model.info, run.batch.predictions
    trust = trust_notices(info, table, run.spec.precision)
    notices = [*trust, *reading_notices(info, run.dataset), *unreadable_notices(table)]
    notices = [notice for notice in notices if notice.code != "strangers"]  # which have a view of their own
    notes = [notice for notice in notices if notice.severity == "info"]
    with st.container():
        if lead := next((notice for notice in notices if notice.code == NEW_SOURCE), None):
            notices.remove(lead)
            show_new_source(tab, run, lead)
    with st.container(border=True):
        counts, actions = st.columns([3, 2], gap="large")
        with counts:
            _counts(tab, run, [notice for notice in notes if notice in trust])
        with actions:
            _sorting(tab, run)
    with st.container():
        if run.missing:
            with centred_row():
                late = counted(len(run.missing), "image")
                st.warning(safe(f"Not classified yet: {late} that came or changed later ({listing(run.missing, 3)})."))
                st.button("Classify them too", on_click=setattr, args=[tab.transient, "run_prediction", True])
        show_notices([notice for notice in notices if notice.severity != "info"], run.dataset.spec)
    with st.container():
        if run.batch.answers:
            show_review(tab, run)
    _notes(run, [notice for notice in notes if notice not in trust])


def _notes(run: Run, notes: list[Notice]) -> None:
    rule, lost = run.model.info.defects, unreadable(run.batch.predictions)
    if not (notes or rule or lost):
        return
    with st.expander("Notes on this batch"):
        show_notices(notes, run.dataset.spec)
        if rule:
            st.caption(f"An image fails from a defect score of {rule.threshold:.3g}, or if it cannot be read.")
        if lost:
            text_table(["unreadable", "reason"], lost[:_MOST_UNREADABLE])


def _counts(tab: Tab, run: Run, meaning: list[Notice]) -> None:
    batch = run.batch
    table, checked = batch.corrected, len(batch.labels)
    counts = decision_counts(table)
    figures = {"Accepted": f"{counts[ACCEPT] - checked:,}", "To review": f"{counts[REVIEW]:,}"}
    if VERDICT in table:
        verdicts = table[VERDICT].value_counts()
        figures = {
            ":green[Pass]": f"{verdicts.get('pass', 0):,}",
            ":red[Fail]": f"{verdicts.get('fail', 0):,}",
        } | figures
    if checked:
        figures["Checked by you"] = f"{checked:,}"
    if counts[UNREADABLE]:
        figures["Unreadable"] = f"{counts[UNREADABLE]:,}"
    with st.container(horizontal=True, gap="medium"):
        for name, figure in ({"Images": f"{len(table):,}"} | figures).items():
            st.metric(name, figure, width="content")
    st.html(_class_bar(run, len(table)))
    audit = batch.audit(audit_size(tab))
    if meaning and not audit:
        st.caption(safe(" ".join(notice.text for notice in meaning)))
    if audit:
        which = "accepted predictions" if batch.audits_accepted else "predictions"
        share = f"**{audit.accuracy:.0%} right** (95% interval: {span(audit.ci95)})"
        text = f"A random {audit.checked:,} of the {which} were {share}, by your audit."
        if batch.audits_accepted and batch.for_review and (whole := batch.accuracy(audit_size(tab))):
            text += (
                f" Of all the images that were new to the classifier, it got {whole[0]:.0%} right ({span(whole[1])})."
            )
        st.markdown(text)


def _class_bar(run: Run, total: int) -> str:
    """A bar with each class's share of the batch, and the counts below it. What is left grey has no class yet."""
    bars, names = [], []
    for name, count in run.batch.class_counts.items():
        colour, glyph = run.styles[name].colour, run.styles[name].glyph
        bars.append(f'<div style="width: {count / total:.2%}; background: {colour}"></div>')
        names.append(f'<span><span style="color: {colour}">{glyph}</span> {escape(name)} <b>{count:,}</b></span>')
    if len(names) > _MOST_CLASSES:
        names[_MOST_CLASSES:] = [f"<span>and {len(names) - _MOST_CLASSES:,} more</span>"]
    return (
        '<div style="display: flex; height: 10px; border-radius: 5px; overflow: hidden; background: #8883">'
        f'{"".join(bars)}</div><div style="display: flex; flex-wrap: wrap; gap: 0 14px; margin-top: 6px; '
        f'font-size: 0.9rem">{"".join(names)}</div>'
    )


def _sorting(tab: Tab, run: Run) -> None:
    state, dataset = tab.work.classify, run.dataset
    as_folders = False
    if dataset.has_images:
        with control_row():
            usual = str(sorting_folder(dataset, tab.settings))
            typed = setting(
                st.text_input, "Copy into a folder for each class", field(state, "into"), "", placeholder=usual
            )
            as_folders = st.button("Sort into folders", type="primary")
    with centred_row():
        everything = f"A row for each of the {len(run.batch.predictions):,} inputs, with your corrections."
        download("Download predictions", run.csv, "predictions.csv", help=everything)
        as_zip = dataset.has_images and st.button("Sort into a zip", type="tertiary")
    with show_errors(dataset.spec):
        job = Job.named(state.sorting or "none", tab.settings)
        if (as_folders or as_zip) and job.status().state != "running":  # a double click makes no second copy
            job = _start_sorting(tab, run, (typed_path(typed) or usual) if as_folders else None)
        if job.status().state != "new":
            _sorted(tab, run, job)


def _start_sorting(tab: Tab, run: Run, into: str | None) -> Job:
    if into:
        into = str(tab.settings.permitted(into))
        check_sorting(Path(into), run.dataset, run.batch.classes)
    job = jobs.start(tab, jobs.request_for(tab, run.dataset, SortSpec(run.spec.model, str(run.job.folder), into)))
    tab.work.classify.sorting = job.name
    return job


def _sorted(tab: Tab, run: Run, job: Job) -> None:
    """Draw the sorting's progress or its outcome, if it was of this run."""
    request = job.file.request
    assert isinstance(request.spec, SortSpec)
    if request.spec.predictions != str(run.job.folder) or not jobs.finished(tab, job):
        return
    sorting = job.result()
    copies = f"{counted(sum(sorting.counts.values()), 'image')} into {counted(len(sorting.counts), 'folder')}"
    if request.data.edits != run.dataset.spec.edits:
        st.info(safe(f"The copies in {request.spec.into or 'the zip'} lack your latest labels. Sort again for those."))
    elif request.spec.into:
        st.success(safe(f"Copied {copies} in {request.spec.into}."))
    else:
        download(f"Download the zip: {copies}", (job.folder / ARCHIVE).read_bytes, f"{run.dataset.name}-{ARCHIVE}")
    show_notices(sorting.notices)
