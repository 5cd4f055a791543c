"""Progress reports from long work, and their display in a terminal or a notebook."""

import html
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

Progress = Callable[[str, int, int], None]
"""Called with the stage's name, the units done and the units in all, which are 0 where they are not known."""
_REDRAW_SECONDS = 0.5  # of a notebook's bar. Work that is done sooner shows none


@dataclass
class History:
    """A training run's curves so far, each as (step, value)."""

    loss: list[tuple[int, float]] = field(default_factory=list)
    accuracy: list[tuple[int, float]] = field(default_factory=list)


def silent(stage: str, done: int, total: int) -> None:
    """A Progress that ignores its reports."""


def duration(seconds: float) -> str:
    """A time as text, in the largest of seconds, minutes and hours that gives at least one and a half."""
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


class Clock:
    """Turns progress reports into a line with the time left in the current stage."""

    def __init__(self) -> None:
        self._stage, self._since, self._first = "", 0.0, 0

    def describe(self, stage: str, done: int, total: int) -> str:
        """The line for one report."""
        now = time.monotonic()
        if stage != self._stage or done < self._first:
            self._stage, self._since, self._first = stage, now, done
        text = f"{stage}: {done:,} of {total:,}" if total else f"{stage}: {done:,}"
        if self._first < done < total:
            text += f", about {duration((now - self._since) * (total - done) / (done - self._first))} left"
        return text


class NotebookBar:
    """A bar in a cell's output. It is plain HTML, so it needs no widgets."""

    def __init__(self) -> None:
        self._clock, self._drawn = Clock(), time.monotonic()
        self._place: Any = None

    def __call__(self, stage: str, done: int, total: int) -> None:
        """Draw a progress report, at most every `_REDRAW_SECONDS`."""
        text = self._clock.describe(stage, done, total)
        if time.monotonic() - self._drawn < _REDRAW_SECONDS:
            return
        from IPython.display import display

        share = f'value="{done}" max="{total}"' if total > 1 else ""
        bar = {"text/html": f"<progress {share}></progress> {html.escape(text)}", "text/plain": text}
        if self._place:
            self._place.update(bar, raw=True)
        else:
            self._place = display(bar, raw=True, display_id=True)
        self._drawn = time.monotonic()

    def clear(self) -> None:
        """Erase the bar, so that it is not saved with the notebook."""
        if self._place:
            self._place.update({"text/html": "", "text/plain": ""}, raw=True)


@contextmanager
def shown(progress: Progress | None) -> Iterator[Progress]:
    """The Progress for a public function: the caller's own, or else a bar in a notebook, and silence elsewhere."""
    shell = ipython.get_ipython() if (ipython := sys.modules.get("IPython")) else None
    if progress or not hasattr(shell, "kernel"):
        yield progress or silent
        return
    warnings.filterwarnings("ignore", "IProgress not found")  # the hub's tqdm, about widgets that are not needed
    bar = NotebookBar()
    try:
        yield bar
    finally:
        bar.clear()
