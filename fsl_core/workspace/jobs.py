"""One request, run in a process of its own, which outlives a refresh of the page and a restart of the app."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import msgspec
from filelock import FileLock, Timeout

from fsl_core.base.device import cores, pick_device
from fsl_core.base.errors import UserError
from fsl_core.base.formats import Format
from fsl_core.base.notices import Notice
from fsl_core.base.progress import History
from fsl_core.base.schema import Json, plain
from fsl_core.base.settings import Settings
from fsl_core.base.storage import when_free, write_bytes
from fsl_core.data.migration import with_stored_levels
from fsl_core.reports.registry import kind_named
from fsl_core.reports.requests import Request

_START_SECONDS = 120  # a worker that has not loaded torch and taken its lock by then never started
# CREATE_NEW_PROCESS_GROUP | CREATE_NO_WINDOW. Windows ignores `start_new_session`, and a closed console ends all in it.
_SEPARATE_CONSOLE = 0x00000200 | 0x08000000
State = Literal["new", "running", "done", "failed", "stopped"]


class Status(msgspec.Struct, frozen=True):
    """A job's state and progress, as its worker last wrote them."""

    state: State = "new"
    text: str = ""
    share: float = 0.0
    launched: float = 0.0
    history: History = msgspec.field(default_factory=History)
    error: Notice | None = None
    """Why it failed, if that was a mistake in its input."""


class JobFile(msgspec.Struct, frozen=True):
    request: Request
    title: str = ""


def _from_version_1(body: Json) -> Json:
    """Version 1 holds each kind's arguments under `settings`, and nothing on the inputs' content."""
    kind, spec = body["kind"], dict(body["settings"])
    if kind == "report":
        spec["comparison"] = spec.pop("compare")
    if kind in ("train", "estimate"):
        spec |= {"network": spec["kind"], "changes": spec.get("settings", {}), "kind": "train"}
        spec = {"training": spec} if kind == "estimate" else spec
    return {
        "request": {"data": body["data"], "spec": spec | {"kind": kind}, "inputs": {}},
        "title": body.get("title", ""),
    }


def _from_version_3(body: Json) -> Json:
    """Keep the `level` labellings of version 3, in which some split folders counted as levels."""
    request = body["request"]
    return body | {"request": request | {"data": with_stored_levels(request["data"], request["spec"])}}


JOB = Format("job", JobFile, {1: _from_version_1, 3: _from_version_3})


@dataclass(frozen=True)
class Job:
    """A folder with the request, the worker's last status and its results. The same request is the same job."""

    folder: Path

    @classmethod
    def of(cls, request: Request, settings: Settings) -> "Job":
        """The job that runs this request, whether or not it has been started."""
        return cls.named(f"{request.kind}-{request.key}", settings)

    @classmethod
    def named(cls, name: str, settings: Settings) -> "Job":
        """The job that a session refers to."""
        return cls(settings.work_dir / "jobs" / name)

    @property
    def name(self) -> str:
        """The job's kind and its request's key, joined by a hyphen."""
        return self.folder.name

    @property
    def file(self) -> JobFile:
        """The request and the title that the job was started with."""
        return JOB.load(self.folder / "job.json")

    @property
    def lock(self) -> FileLock:
        """The lock that the worker holds while it lives, so that a killed worker is noticed at once."""
        return FileLock(self.folder / "lock")

    @property
    def last_active(self) -> float:
        """When it finished or last made progress, in seconds since the epoch."""
        return (self.folder / "status.json").stat().st_mtime

    def result(self) -> Any:
        """The result of a finished job, as its kind loads it."""
        return kind_named(self.name.partition("-")[0]).load(self.folder)

    def status(self) -> Status:
        """The present status. A job whose worker has died counts as stopped."""
        status = self._written_status()
        if status.state != "running" or time.time() - status.launched < _START_SECONDS:
            return status
        try:
            with self.lock.acquire(timeout=0):
                status = self._written_status()  # it may have finished meanwhile
                return msgspec.structs.replace(status, state="stopped") if status.state == "running" else status
        except Timeout:
            return status

    def _written_status(self) -> Status:
        with suppress(OSError, ValueError):
            return msgspec.convert(json.loads(when_free((self.folder / "status.json").read_bytes)), Status)
        return Status()

    def report(self, status: Status) -> None:
        """Replace the status."""
        write_bytes(self.folder / "status.json", json.dumps(plain(status)).encode())

    def start(self, file: JobFile, settings: Settings) -> None:
        """Start or resume the job. One that is running goes on, even if it had been asked to end."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / "starting"):
            (self.folder / "cancel").unlink(missing_ok=True)
            self.want()
            if (status := self.status()).state == "running":
                return
            JOB.save(self.folder / "job.json", file)
            self.report(Status("running", "Starting", launched=time.time(), history=status.history))
            launch_worker(self, file.request, settings)

    def rename(self, title: str) -> None:
        """Change the title that lists show."""
        if not title:
            raise UserError("A name cannot be empty. Type one.")
        JOB.save(self.folder / "job.json", JobFile(self.file.request, title))

    def delete(self) -> None:
        """Delete the job with its results."""
        if self.status().state == "running":
            raise UserError("It is still running. Cancel it first.")
        shutil.rmtree(self.folder, ignore_errors=True)

    def cancel(self) -> None:
        """Ask the worker to stop. The job then waits for the user to resume it."""
        (self.folder / "cancel").touch()

    def abandon(self) -> None:
        """Ask the worker to stop, as its page has moved on. The job ends as new, so any other page can start it."""
        if self.status().state == "running":
            (self.folder / "abandon").touch()

    def want(self) -> None:
        """Withdraw an `abandon`, so that the worker goes on."""
        (self.folder / "abandon").unlink(missing_ok=True)

    def asked_to_end(self) -> State | None:
        """The state that the worker should end in, if it has been asked to stop."""
        if (self.folder / "cancel").exists():
            return "stopped"
        return "new" if (self.folder / "abandon").exists() else None


def launch_worker(job: Job, request: Request, settings: Settings) -> None:
    """Start the job's process. Unless its kind uses all the cores, half of them are left to the app."""
    threads = {} if kind_named(request.kind).uses_all_cores else {"OMP_NUM_THREADS": str(max(cores() // 2, 1))}
    settings = replace(settings, device=str(pick_device(settings)))  # a GPU may come free, and the request names one
    command = [sys.executable, "-P", "-m", "fsl_core.workspace.worker", str(job.folder), json.dumps(plain(settings))]
    with (job.folder / "log.txt").open("wb") as log:
        subprocess.Popen(
            command,
            env=threads | os.environ.copy(),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
            creationflags=_SEPARATE_CONSOLE if sys.platform == "win32" else 0,
        )


def jobs(kind: str, settings: Settings) -> list[Job]:
    """The jobs of this kind that have been started, newest first."""
    files = (settings.work_dir / "jobs").glob(f"{kind}-*/job.json")
    return [Job(path.parent) for path in sorted(files, key=lambda path: -path.stat().st_mtime_ns)]
