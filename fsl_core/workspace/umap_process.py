"""UMAP in a process of its own, which compiles umap-learn while the app is already in use.

The process reads a folder's path on each line, fits what it finds there, and answers with a line.
"""

import os
import queue
import subprocess
import sys
import tempfile
import threading
import warnings
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import numpy as np

from fsl_core.base.errors import UserError
from fsl_core.geometry.umap import UmapInput, fit_umap, warm_up

_DONE = "done"


class UmapProcess:
    """The helper process. It starts at once, is started again if it has died, and ends with its parent."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process = self._start()

    def fit(self, given: UmapInput) -> np.ndarray:
        """`fit_umap`, in the other process."""
        with self._lock, tempfile.TemporaryDirectory() as folder:
            if self._process.poll() is not None:
                self._process = self._start()
            assert self._process.stdin and self._process.stdout
            np.savez(Path(folder) / "input.npz", **given._asdict())
            print(folder, file=self._process.stdin, flush=True)
            if (answer := self._process.stdout.readline().strip()) != _DONE:
                raise UserError(f"UMAP failed ({answer or 'its process ended'}).")
            return np.asarray(np.load(Path(folder) / "points.npy"))

    @staticmethod
    def _start() -> subprocess.Popen[str]:
        command = [sys.executable, "-P", "-X", "utf8", "-m", __name__]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8")


def _serve() -> None:
    answers, sys.stdout = sys.stdout, sys.stderr
    folders: queue.SimpleQueue[Path] = queue.SimpleQueue()

    def listen() -> None:
        for line in sys.stdin:
            folders.put(Path(line.rstrip("\n")))
        os._exit(0)  # the app has ended, perhaps in the middle of a compilation

    if hasattr(os, "nice"):
        os.nice(10)  # a click matters more than the map
    with warnings.catch_warnings(action="ignore"):
        import_module("umap")  # on Windows, loading SciPy hangs while another thread reads a piped stdin
    threading.Thread(target=listen, daemon=True).start()
    warm_up()
    while folder := folders.get():
        try:
            with np.load(folder / "input.npz") as given:
                np.save(folder / "points.npy", fit_umap(UmapInput(**given)))
            print(_DONE, file=answers, flush=True)
        except Exception as error:
            print(repr(error), file=answers, flush=True)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        _serve()
