"""What `--out` may replace: an earlier output of the same kind, anything else with --overwrite, and never an input."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from fsl_core.base.errors import UserError
from fsl_core.base.settings import Settings

if TYPE_CHECKING:
    from fsl_core.data.dataset import Dataset


def files_read(
    settings: Settings, *paths: Path | None, encoders: Iterable[str | None] = (), methods: Iterable[str] = ()
) -> list[Path]:
    """The files that a command reads besides its data: `paths`, plugins, and those that encoders and methods name."""
    from fsl_core.encoders.names import encoder_file
    from fsl_core.methods.registry import split_text

    weights = [encoder_file(name) for name in encoders if name]
    checkpoints = [split_text(text)[1].get("checkpoint") for text in methods]
    named = [settings.permitted(typed) for typed in (*weights, *checkpoints) if typed]
    return [*filter(None, paths), *settings.plugins, *named]


def check_file(
    out: Path,
    dataset: "Dataset | None",
    inputs: Iterable[Path],
    overwrite: bool,
    kind: str,
    is_kind: Callable[[Path], bool],
) -> None:
    """Refuse an `out` that is not free for an output of this `kind`, which `is_kind` recognises."""
    from fsl_core.data.browsing import is_part_of

    _spare(out, inputs)
    if dataset is not None and is_part_of(out, dataset):
        raise UserError(f"{out} is, or would be read as, part of the data. Choose another name for --out.")
    if out.is_dir():
        raise UserError(f"{out} is a folder, and --out names a file. Add the file's name.")
    # An empty file is a placeholder, such as mktemp makes, and holds nothing to lose.
    if out.exists() and out.stat().st_size and not overwrite and not is_kind(out):
        raise UserError(f"{out} exists, and is not {kind} from this program. Choose another name, or pass --overwrite.")


def check_report_folder(folder: Path, dataset: "Dataset", overwrite: bool, *inputs: Path | None) -> None:
    """Refuse a `folder` that is not free for a report, before the work begins."""
    from fsl_core.reports.records import RECORD_FILE
    from fsl_core.reports.report import FILES, check_folder

    read = [Path(path) for path in (*inputs, dataset.spec.data, dataset.spec.table) if path]
    for name in (RECORD_FILE, *FILES):
        _spare(folder / name, read)
    check_folder(folder, overwrite)


def _spare(out: Path, inputs: Iterable[Path]) -> None:
    if out.exists() and any(path.exists() and path.samefile(out) for path in inputs):
        raise UserError(f"--out would replace {out}, which this command reads. Choose another name.")
