"""Long work in a process of its own, which outlives a refresh of the page and a restart of the app."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from fsl_core.storage import fingerprint, load_json, save_json, work_dir, write_bytes

_START_SECONDS = 30  # a worker that has not taken its lock by then never started


@dataclass(frozen=True)
class Job:
    """A folder with the request, the worker's last status and its results. The same request is the same job."""

    folder: Path

    @classmethod
    def named(cls, name: str) -> "Job":
        return cls(work_dir() / "jobs" / name)

    @classmethod
    def of(cls, kind: str, *identity: object) -> "Job":
        return cls.named(f"{kind}-{fingerprint(*identity)}")

    @property
    def kind(self) -> str:
        return self.folder.name.partition("-")[0]

    @property
    def request(self) -> dict[str, Any]:
        return load_json(self.folder / "job.json", "job")

    @property
    def lock(self) -> FileLock:
        """The worker holds it for as long as it lives, so a killed one is seen at once."""
        return FileLock(self.folder / "lock")

    def _written_status(self) -> dict[str, Any]:
        with suppress(OSError, ValueError):
            return dict(json.loads((self.folder / "status.json").read_bytes()))
        return {"state": "new"}

    def status(self) -> dict[str, Any]:
        """Its `state` is new, running, done, failed or stopped."""
        status = self._written_status()
        if status["state"] != "running" or time.time() - status.get("launched", 0) < _START_SECONDS:
            return status
        try:
            with self.lock.acquire(timeout=0):
                status = self._written_status()  # it may have finished meanwhile
                return status | {"state": "stopped"} if status["state"] == "running" else status
        except Timeout:
            return status

    def report(self, **status: Any) -> None:
        write_bytes(self.folder / "status.json", json.dumps(status).encode())

    def start(self, request: Mapping[str, Any]) -> None:
        """Start or resume it, unless it is running."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / "starting"):
            if (status := self.status())["state"] == "running":
                return
            save_json(self.folder / "job.json", "job", {**request, "kind": self.kind})
            (self.folder / "cancel").unlink(missing_ok=True)
            self.report(
                state="running", launched=time.time(), text="Starting", share=0.0, history=status.get("history", {})
            )
            with (self.folder / "log.txt").open("wb") as log:
                command = [sys.executable, "-P", "-m", "fsl_core.workspace.worker", str(self.folder)]
                # Half the processors are left to the app, which has nothing to compute only while images are encoded.
                share = {} if self.kind == "encode" else {"OMP_NUM_THREADS": str(max((os.cpu_count() or 1) // 2, 1))}
                environment = share | dict(os.environ)
                subprocess.Popen(
                    command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
                )

    def cancel(self) -> None:
        (self.folder / "cancel").touch()


def jobs(kind: str) -> list[Job]:
    """Newest first."""
    requests = sorted((work_dir() / "jobs").glob(f"{kind}-*/job.json"), key=lambda path: -path.stat().st_mtime_ns)
    return [Job(path.parent) for path in requests]
