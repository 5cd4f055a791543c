"""A command's output: progress on stderr, then tables or one JSON object on stdout."""

import json
import os
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fsl_core.progress import Clock

if TYPE_CHECKING:
    from fsl_core.data.dataset import Dataset


def _printable(text: object) -> str:
    """Control characters in a class name must not drive the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


class Terminal:
    def __init__(self, as_json: bool) -> None:
        self._stdout, self._as_json = sys.stdout, as_json
        self._quiet = os.environ.get("RANK", "0") != "0"
        self._clock, self._shown, self._open_line = Clock(), time.monotonic(), False

    def progress(self, stage: str, done: int, total: int) -> None:
        """A bar that redraws on a terminal, and a line every ten seconds in a log."""
        text, live = self._clock.describe(stage, done, total), sys.stderr.isatty()
        if not self._quiet and time.monotonic() - self._shown > (0.1 if live else 10):
            filled = 24 * done // max(total, 1)
            line = f"\r\x1b[K[{'#' * filled}{'-' * (24 - filled)}] {text}" if live else f"{text}\n"
            print(line, end="", file=sys.stderr, flush=True)
            self._shown, self._open_line = time.monotonic(), live

    def clear(self) -> None:
        if self._open_line:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
            self._open_line = False

    def say(self, text: str = "", aside: bool = False) -> None:
        self.clear()
        if not self._quiet:
            print(_printable(text), file=sys.stderr if aside or self._as_json else self._stdout, flush=True)

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        from rich.cells import cell_len, set_cell_size

        cells = [[_printable(cell) for cell in row] for row in (header, *rows)]
        widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
        for row in (cells[0], ["-" * width for width in widths], *cells[1:]):
            self.say("  ".join(map(set_cell_size, row, widths)).rstrip())

    def answer(self, body: dict[str, Any]) -> None:
        if self._as_json and not self._quiet:
            print(json.dumps(body, allow_nan=False), file=self._stdout)

    def open(self, data: str, table: Path | None, where: list[str] | None, file_column: str | None) -> "Dataset":
        from fsl_core.data.opening import open_data

        dataset = open_data(data, table=table, where=where or (), file_column=file_column, progress=self.progress)
        for warning in dataset.summary()["warnings"]:
            self.say(f"Warning: {warning}", aside=True)
        if dataset.skipped:
            self.say(f"Warning: {len(dataset.skipped):,} files were skipped; `fewshot inspect` lists them.", aside=True)
        return dataset


@contextmanager
def terminal(as_json: bool) -> Iterator[Terminal]:
    """Whatever a library or a plugin prints meanwhile goes to stderr."""
    output = Terminal(as_json)
    try:
        with redirect_stdout(sys.stderr):
            yield output
    finally:
        output.clear()
