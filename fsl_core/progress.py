"""How long work tells its caller where it is."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

Progress = Callable[[str, int, int], None]
"""Called with the stage's name, the units done and the units in all."""


@dataclass
class History:
    """A training run's curves so far, each as (step, value)."""

    loss: list[tuple[int, float]] = field(default_factory=list)
    accuracy: list[tuple[int, float]] = field(default_factory=list)


def silent(stage: str, done: int, total: int) -> None:
    """Report to nobody."""


def duration(seconds: float) -> str:
    """In the largest unit that gives at least one and a half."""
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
        text = f"{stage}: {done:,} of {total:,}"
        if self._first < done < total:
            text += f", about {duration((now - self._since) * (total - done) / (done - self._first))} left"
        return text
