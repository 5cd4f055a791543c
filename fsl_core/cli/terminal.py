"""A command's settings and output: progress on stderr, then tables or one JSON object on stdout."""

import json
import shutil
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace
from typer import Context, Exit

from fsl_core.base.errors import UserError, counted
from fsl_core.base.notices import Notice, Remedy, warning
from fsl_core.base.progress import Clock
from fsl_core.base.settings import Settings
from fsl_core.specs.data import DataSpec

if TYPE_CHECKING:
    import rich.progress

    from fsl_core.data.dataset import Dataset
    from fsl_core.data.summary import DataSummary
    from fsl_core.specs.request import Spec

_LOG_SECONDS = 10  # between lines of progress, where stderr is no terminal
_FLAGS: ContextVar[set[str]] = ContextVar("flags")
"""The flags that the running command takes."""


@contextmanager
def running(context: Context) -> Iterator[None]:
    """The run of one command. A mistake in the input is printed without a traceback, and exits with 2."""
    _FLAGS.set({flag for parameter in context.command.params for flag in parameter.opts})
    try:
        yield
    except (UserError, OSError) as error:
        print(f"Error: {_worded(error.notice) if isinstance(error, UserError) else error}", file=sys.stderr)
        raise Exit(2) from error


def _worded(notice: Notice) -> str:
    """The notice with its remedies as flags, but for those that need a flag which the running command lacks."""

    def applies(remedy: Remedy) -> bool:
        return bool(remedy.command) or all(f"--{name.replace('_', '-')}" in _FLAGS.get() for name in remedy.options)

    return str(replace(notice, remedies=tuple(filter(applies, notice.remedies))))


def _printable(text: object) -> str:
    """The text with its control characters escaped, so that a class name cannot drive the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


class Terminal:
    """What a command opens its data, runs its request and prints through."""

    def __init__(self, settings: Settings, as_json: bool) -> None:
        self.settings = settings
        self._stdout, self._as_json = sys.stdout, as_json
        self._quiet = settings.rank != 0
        self._clock, self._logged = Clock(), time.monotonic()
        self._bar: rich.progress.Progress | None = None

    def progress(self, stage: str, done: int, total: int) -> None:
        """Show progress: a bar on a terminal, and a line every ten seconds in a log."""
        text = _printable(self._clock.describe(stage, done, total))
        if self._quiet:
            return
        if sys.stderr.isatty():
            bar = self._bar = self._bar or _started_bar()
            bar.update(bar.task_ids[0], description=text, completed=done, total=total)
        elif time.monotonic() - self._logged > _LOG_SECONDS:
            print(text, file=sys.stderr, flush=True)
            self._logged = time.monotonic()

    def clear(self) -> None:
        """Take the bar away."""
        if self._bar:
            self._bar.stop()
            self._bar = None

    def say(self, *lines: str | Notice, aside: bool = False) -> None:
        """Print each line. An aside goes to stderr, as everything does beside JSON."""
        self.clear()
        if self._quiet:
            return
        for line in lines:
            text = _worded(line) if isinstance(line, Notice) else line
            print(_printable(text), file=sys.stderr if aside or self._as_json else self._stdout, flush=True)

    def notify(self, *notices: Notice) -> None:
        """Print each notice on stderr, after its severity."""
        for notice in notices:
            self.say(f"{'Note' if notice.severity == 'info' else 'Warning'}: {_worded(notice)}", aside=True)

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]], wrap_last: bool = False) -> None:
        """Print a table. No cell is cut. With `wrap_last`, the last column is folded into the terminal's width."""
        from rich import box
        from rich.console import Console
        from rich.table import Column, Table
        from rich.text import Text

        columns = [Column(_printable(name), overflow="fold") for name in header]
        if wrap_last:
            columns[-1].max_width = max(shutil.get_terminal_size().columns - 40, 40)
        table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
        for row in rows:
            table.add_row(*(Text(_printable(cell)) for cell in row))
        console = Console(file=self._stdout, width=100_000, color_system=None, markup=False, emoji=False)
        with console.capture() as drawn:
            console.print(table)
        for line in drawn.get().splitlines():
            self.say(line.rstrip())

    def answer(self, body: Mapping[str, object]) -> None:
        """Print the command's JSON object, if --json asked for it."""
        if self._as_json and not self._quiet:
            json.dump(body, self._stdout, allow_nan=False)  # in pieces, since it may list every input
            print(file=self._stdout)

    def run(self, dataset: "Dataset", spec: "Spec") -> Any:
        """The spec's result, with its progress shown."""
        from fsl_core.reports.registry import run

        return run(dataset, spec, self.settings, self.progress)

    def open(self, spec: DataSpec, label: str | None = None) -> "Dataset":
        """Open the data, and pass on its warnings. `label` is the task, if the user has named it."""
        return self.open_and_summarise(spec, label)[0]

    def open_and_summarise(self, spec: DataSpec, label: str | None = None) -> tuple["Dataset", "DataSummary"]:
        """`open`, with the summary that the warnings come from."""
        from fsl_core.data.damaged import without_damaged
        from fsl_core.data.opening import open_dataset
        from fsl_core.data.summary import summarise

        dataset = open_dataset(spec, self.settings, self.progress)
        summary = summarise(without_damaged(dataset, self.settings.cache_dir), label)
        self.notify(*summary.warnings)
        if summary.skipped:
            what = ("file or box was", "files or boxes were") if spec.regions else ("file was", "files were")
            text = f"{counted(len(summary.skipped), *what)} skipped; `fewshot inspect` says why."
            self.notify(warning("skipped", text))
        return dataset, summary


def _started_bar() -> "rich.progress.Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    text = TextColumn("{task.description}", markup=False)
    bar = Progress(BarColumn(24), text, console=Console(stderr=True), transient=True, redirect_stdout=False)
    bar.add_task("")
    bar.start()
    return bar


@contextmanager
def terminal(
    as_json: bool, device: str = "auto", plugin: Sequence[Path] | None = None, data_root: Path | None = None
) -> Iterator[Terminal]:
    """A Terminal with the environment's settings. Whatever a library or a plugin prints meanwhile goes to stderr."""
    output = Terminal(Settings.from_environment(device, plugin or (), data_root), as_json)
    try:
        with redirect_stdout(sys.stderr), output.settings.writing():
            yield output
    finally:
        output.clear()
