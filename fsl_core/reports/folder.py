"""A report's folder: which of its files are an earlier report's, and replacing those and no others."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from fsl_core.base.errors import UserError, listing
from fsl_core.base.notices import Remedy
from fsl_core.base.storage import content_digest, file_digest, remove_leftovers, write_bytes
from fsl_core.figures import assessment_charts
from fsl_core.figures.export import PRINT_FORMATS
from fsl_core.figures.tables import TABLE_FORMATS
from fsl_core.reports.records import RECORD, RECORD_FILE, Record
from fsl_core.studies.diagnose.run import NAMES

PAGE = "report.html"
_FIGURES = (
    *("accuracy", "differences", "shots", "sweep", "recall", "confusion"),
    *("map-label", "map-against", "grassmannian", *NAMES),
    *assessment_charts.NAMES,
)
FILES = (
    PAGE,
    *(f"figures/{name}.{kind}" for name in _FIGURES for kind in (*PRINT_FORMATS, "csv")),
    *(f"tables/{name}.{kind}" for name in ("results", "differences") for kind in TABLE_FORMATS),
)
"""Every file that a report can have, besides its record."""
_OVERWRITE = Remedy("Or write there anyway", {"overwrite": True})
_VERSION_1_PAGE = b"replay record.json` makes these numbers again."  # its record lists no files


def check_folder(folder: Path, overwrite: bool = False) -> None:
    """Refuse a folder in which a report would mix with, or replace, a user's own files."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file, and a report needs a folder. Choose another name.")
    if overwrite or not folder.exists():
        return
    remove_leftovers(folder.glob(".*"))
    if (record := _record_in(folder)) is None:
        if any(not path.name.startswith(".") for path in folder.iterdir()):
            raise UserError(
                f"{folder} already holds other files. Choose a new folder or one with an earlier report.", _OVERWRITE
            )
    elif others := [name for name in FILES if (folder / name).exists() and not _written_with(record, folder, name)]:
        raise UserError(
            f"In {folder}, these are not the files that its report wrote: {listing(others)}. Choose a new folder.",
            _OVERWRITE,
        )


def write_folder(folder: Path, record: Record, files: Mapping[str, bytes], overwrite: bool = False) -> Path:
    """Write the files and their record, and take away what is left of an earlier report. Returns the page."""
    assert files.keys() <= set(FILES)
    check_folder(folder, overwrite)
    if earlier := _record_in(folder):
        for name in FILES:
            if (folder / name).is_file() and _written_with(earlier, folder, name):
                (folder / name).unlink()
    digests = {name: content_digest(content) for name, content in files.items()}
    RECORD.save(folder / RECORD_FILE, msgspec.structs.replace(record, files=digests))
    for name, content in files.items():
        write_bytes(folder / name, content)
    return folder / PAGE


def _record_in(folder: Path) -> Record | None:
    with suppress(UserError):
        return RECORD.load(folder / RECORD_FILE)
    return None


def _written_with(record: Record, folder: Path, name: str) -> bool:
    path = folder / name
    if record.files is None:
        return name != PAGE or _VERSION_1_PAGE in path.read_bytes()
    return path.is_file() and record.files.get(name) == file_digest(path)
