"""Delete what kills have left behind, and the jobs and uploads that nothing refers to any more."""

import re
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from fsl_core.base.scratch import remove_abandoned
from fsl_core.base.settings import Settings
from fsl_core.base.storage import remove_leftovers

KEPT_DAYS = 30
_NAME = re.compile(r"[a-z]+-[0-9a-f]{16}|[0-9a-f]{12}")  # of a job, or of an upload


def tidy(settings: Settings) -> None:
    """Sessions, labels, models, checkpoints and trainings always stay, with every comparison and upload they name."""
    work = settings.work_dir
    for folder in (work, settings.cache_dir):
        remove_leftovers(folder.rglob(".*.part"))
    remove_abandoned(settings.cache_dir)
    listed = _names_in([*work.glob("sessions/*.json"), *work.glob("labels/*")])
    _remove_old(job for job in work.glob("jobs/*") if job.name not in listed and not job.name.startswith("train-"))
    listed |= _names_in(work.glob("jobs/*/job.json"))
    _remove_old(upload for upload in work.glob("uploads/*") if upload.name not in listed)


def _names_in(files: Iterable[Path]) -> set[str]:
    """The jobs and uploads that these files name. They are read as text, so damaged or later ones count too."""
    return {name for path in files for name in _NAME.findall(path.read_text("ascii", errors="replace"))}


def _remove_old(folders: Iterable[Path]) -> None:
    for folder in list(folders):
        with suppress(OSError):
            last_written = max(path.stat().st_mtime for path in (folder, *folder.rglob("*")))
            if _NAME.fullmatch(folder.name) and time.time() - last_written > KEPT_DAYS * 86_400:
                shutil.rmtree(folder)
