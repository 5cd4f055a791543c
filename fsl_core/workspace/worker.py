"""The process behind a Job: `python -m fsl_core.workspace.worker FOLDER SETTINGS`."""

import json
import sys
import time
import traceback
from contextlib import suppress
from functools import partial
from pathlib import Path

from fsl_core.base.errors import UserError, listing
from fsl_core.base.progress import Clock, History
from fsl_core.base.schema import typed
from fsl_core.base.settings import Settings
from fsl_core.data.dataset import Dataset
from fsl_core.data.opening import even_if_unreadable, open_dataset
from fsl_core.reports.registry import kind_named, resolve
from fsl_core.reports.requests import Request
from fsl_core.workspace.jobs import Job, State, Status

_REPORT_SECONDS = 0.3  # the page looks about twice as seldom


class _Ended(BaseException):
    """Raised when the job is asked to stop. It is no Exception, so that nothing mistakes it for a failure."""


class Worker:
    def __init__(self, job: Job, settings: Settings) -> None:
        self._job, self._settings = job, settings
        self._clock, self._reported = Clock(), 0.0
        self._history = job.status().history

    def run(self) -> None:
        """Run the job, and write its result and its final status."""
        job, text, notice = self._job, "", None
        state: State
        try:
            self._progress("", 0, 1)
            self._work(job.file.request)
            state = "done"
        except _Ended as ended:
            (state,) = ended.args
        except UserError as error:
            state, text, notice = "failed", str(error), error.notice
        except Exception as error:
            traceback.print_exc()
            state, text = "failed", f"Something unexpected went wrong ({error}). {job.folder / 'log.txt'} has details."
        job.report(Status(state, text, history=self._history, error=notice))

    def _work(self, request: Request) -> None:
        kind = kind_named(request.kind)
        dataset = self._open(request, check=kind.checked_before)
        kind(dataset, request.spec, self._settings, self._progress).store(self._job.folder, self._watch)
        if kind.checked_after:
            self._open(request, check=True)

    def _open(self, request: Request, check: bool) -> Dataset:
        """The request's data. With `check`, all its inputs must still be what its key stands for."""
        open_ = (
            partial(open_dataset, request.data, self._settings, self._progress) if request.data.data else Dataset.empty
        )
        kind = kind_named(request.kind)
        dataset = even_if_unreadable(open_) if kind.answers_unreadable else open_()
        if check:
            now = resolve(dataset, request.spec, self._settings)
            if kind.takes_items_as_found:
                now, request = now.for_any_items(), request.for_any_items()
            if changes := now.changes_from(request):
                raise UserError(f"Since this was asked for, {listing(changes)} changed. Ask for it again.")
        return dataset

    def _watch(self, history: History) -> None:
        self._history = history

    def _progress(self, stage: str, done: int, total: int) -> None:
        text = self._clock.describe(stage, done, total) if stage else "Working"
        if time.monotonic() - self._reported > _REPORT_SECONDS:
            self._reported = time.monotonic()
            if state := self._job.asked_to_end():
                raise _Ended(state)
            with suppress(UserError):  # a reader that holds the status open must not end the work
                self._job.report(Status("running", text, done / max(total, 1), history=self._history))


if __name__ == "__main__":
    job = Job(Path(sys.argv[1]))
    with job.lock:
        Worker(job, typed(Settings, json.loads(sys.argv[2]))).run()
