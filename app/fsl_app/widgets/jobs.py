"""Start a request's job, and show how it is going."""

from collections.abc import Callable

import streamlit as st

from fsl_app.state import Tab
from fsl_app.widgets.display import centred_row, safe
from fsl_app.widgets.notices import show_notice
from fsl_core.base.errors import UserError
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.names import short_name
from fsl_core.reports.registry import resolve
from fsl_core.reports.requests import Request
from fsl_core.specs.request import Spec, TrainingSpec
from fsl_core.training.train import Training
from fsl_core.workspace.jobs import Job, JobFile, Status, jobs

Watch = Callable[[Status], None]


def request_for(tab: Tab, dataset: Dataset, spec: Spec) -> Request:
    """The request to run a spec on the data as it is now. It alone identifies the job and its result."""
    with st.spinner("Looking up the encoders"):
        return resolve(dataset, spec, tab.settings)


def run(tab: Tab, request: Request, title: str = "") -> Job:
    """Start the job, unless it is done: the same request would give the same result."""
    job = Job.of(request, tab.settings)
    if job.status().state != "done":
        job.start(JobFile(request, title), tab.settings)
    return job


def start(tab: Tab, request: Request) -> Job:
    """Start the job even if it is done, for a kind whose result is not found by its key."""
    job = Job.of(request, tab.settings)
    job.start(JobFile(request), tab.settings)
    return job


def follow(tab: Tab, dataset: Dataset, spec: Spec, lasting: bool = False, place: str = "") -> Job:
    """Run the job for the controls' present values, and end the one for their last values unless it is `lasting`.

    A page that follows two jobs of one kind names a `place` for the second.
    """
    request = request_for(tab, dataset, spec)
    job = Job.of(request, tab.settings)
    earlier = tab.followed.get(place or request.kind)
    tab.followed[place or request.kind] = job
    if earlier and earlier != job and not lasting:
        earlier.abandon()
    job.want()
    state = job.status().state
    # A lasting job fills the cache, which may have been cleared since it was done.
    if state == "new" or (earlier != job and (state == "stopped" or (lasting and state != "running"))):
        job.start(JobFile(request), tab.settings)
    return job


def train(tab: Tab, dataset: Dataset, spec: TrainingSpec, title: str | None = None) -> Job:
    """Start or resume a training. Two never write one checkpoint, and none replaces a finished one."""
    training = Training(dataset, spec, tab.settings)
    out = training.setup.spec.out
    if running := training_into(tab, out):
        return running
    training.check_output(overwrite=False)
    request = resolve(dataset, spec, tab.settings)
    job = Job.of(request, tab.settings)
    job.start(JobFile(request, title or short_name(out)), tab.settings)
    return job


def trainings(tab: Tab) -> dict[Job, TrainingSpec]:
    """The training jobs that have been started, with their specs, newest first."""
    specs = {job: job.file.request.spec for job in jobs("train", tab.settings)}
    return {job: spec for job, spec in specs.items() if isinstance(spec, TrainingSpec)}


def training_into(tab: Tab, out: str) -> Job | None:
    """The job that is writing this checkpoint now."""
    return next(
        (job for job, spec in trainings(tab).items() if spec.out == out and job.status().state == "running"), None
    )


def finished(tab: Tab, job: Job, watch: Watch | None = None) -> bool:
    """Whether the job is done. If not, draws its progress, or why it ended and a way to go on."""
    status = job.status()
    if status.state == "running":
        _progress(job, watch)
        return False
    if status.error and status.error.severity == "need":  # another try would end in the same way
        show_notice(status.error, job.file.request.data)
    elif status.state in ("failed", "stopped"):
        with centred_row():
            if status.state == "failed":
                show_notice(status.error or UserError(status.text).notice, job.file.request.data)
            else:
                st.info("It was stopped before the end.")
            again = "Resume" if status.state == "stopped" else "Try again"
            st.button(again, key=f"resume-{job.name}", on_click=tab.guarded(_resume), args=[tab, job])
    if watch:
        watch(status)
    return status.state == "done"


def _resume(tab: Tab, job: Job) -> None:
    tab.reread()
    spec = job.file.request.spec
    if not (isinstance(spec, TrainingSpec) and training_into(tab, spec.out)):
        job.start(job.file, tab.settings)


@st.fragment(run_every=0.7)
def _progress(job: Job, watch: Watch | None) -> None:
    status = job.status()
    if status.state != "running":
        st.rerun()
    with centred_row():
        st.progress(min(status.share, 1.0), safe(status.text))
        st.button("Cancel", key=f"cancel-{job.name}", on_click=job.cancel)
    if watch:
        watch(status)
