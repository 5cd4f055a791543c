"""Start a background job, and show how it is going."""

from collections.abc import Callable, Mapping
from typing import Any

import streamlit as st

from fsl_app.launch import LAUNCH
from fsl_app.state import Tab
from fsl_app.widgets.text import safe
from fsl_core.data.dataset import Dataset
from fsl_core.storage import fingerprint
from fsl_core.workspace.jobs import Job

Watch = Callable[[dict[str, Any]], None]


def job_for(kind: str, dataset: Dataset, settings: Mapping[str, Any], *more: object) -> Job:
    """Another job whenever the images, the labels or the settings are others."""
    labels = fingerprint(
        {column: dataset.codes(column)[0] for column in dataset.labels},
        [dataset.codes(c)[1].tobytes().hex() for c in dataset.labels],
    )
    return Job.of(kind, dataset.identity, labels, settings, *more)


def start(job: Job, dataset: Dataset, settings: Mapping[str, Any], title: str = "") -> None:
    job.start({"data": dict(dataset.origin), "settings": dict(settings), "device": LAUNCH.device, "title": title})


def keep_current(tab: Tab, job: Job, dataset: Dataset, settings: Mapping[str, Any]) -> None:
    """Start a job that follows the page's controls, and cancel the one for their last values."""
    key = f"current-{job.kind}"
    if (earlier := tab.passing.get(key)) != job:
        if earlier:
            earlier.cancel()
        tab.passing[key] = job
        if job.status()["state"] in ("new", "stopped"):
            start(job, dataset, settings)


def finished(job: Job, watch: Watch | None = None) -> bool:
    """Whether it is done. If not, shows its progress, or why it ended and a way to go on."""
    status = job.status()
    if status["state"] == "running":
        _progress(job, watch)
        return False
    if status["state"] in ("failed", "stopped"):
        with st.container(horizontal=True, vertical_alignment="center"):
            if status["state"] == "failed":
                st.error(safe(status["text"]))
            else:
                st.info("It was stopped before the end.")
            again = "Resume" if status["state"] == "stopped" else "Try again"
            st.button(again, key=f"resume-{job.folder.name}", on_click=lambda: job.start(job.request))
    if watch:
        watch(status)
    return bool(status["state"] == "done")


@st.fragment(run_every=0.7)
def _progress(job: Job, watch: Watch | None) -> None:
    status = job.status()
    if status["state"] != "running":
        st.rerun()
    with st.container(horizontal=True, vertical_alignment="center"):
        st.progress(min(status["share"], 1.0), safe(status["text"]))
        st.button("Cancel", key=f"cancel-{job.folder.name}", on_click=job.cancel)
    if watch:
        watch(status)
