"""Folders that take the cache's place for images that are seen once. A killed run finds its folder again."""

import shutil
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from fsl_core.base import ranks
from fsl_core.base.settings import Settings
from fsl_core.base.storage import fingerprint

SCRATCH = "scratch"
"""The part of the cache that holds these folders."""
KEPT_DAYS = 7
"""How long an interrupted run can be resumed."""


@contextmanager
def resumable(settings: Settings, *key: object) -> Iterator[Settings]:
    """Settings with the scratch folder of this `key`, which all ranks share. It is deleted once the block succeeds.

    Where the cache cannot be written to, they stay as they are, so that work which needs no disk still runs.
    """
    with ExitStack() as held:
        name = ranks.from_first(lambda: _claim(settings.cache_dir, fingerprint(*key), held))
        if name is None:
            yield settings
            return
        folder = settings.cache_dir / SCRATCH / name
        yield replace(settings, scratch_dir=folder)
        if ranks.rank() == 0:
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def temporary(settings: Settings) -> Iterator[Settings]:
    """Settings with an empty scratch folder that lasts for the block. Those that have none stay as they are."""
    if (parent := settings.scratch_dir) is None:
        yield settings
        return
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as folder:
        yield replace(settings, scratch_dir=Path(folder))


def remove_abandoned(cache_dir: Path) -> None:
    """Delete the folders that no run holds, and that none has written to for `KEPT_DAYS`."""
    for path in (cache_dir / SCRATCH).glob("*"):
        folder = path.with_suffix("")  # a kill may have left only the lock
        with suppress(OSError):  # which a held lock's Timeout is too
            last_written = max(entry.stat().st_mtime for entry in (path, *folder.glob("*")))
            if time.time() - last_written > KEPT_DAYS * 86_400:
                with _locked(folder):
                    shutil.rmtree(folder)


def _claim(cache_dir: Path, name: str, held: ExitStack) -> str | None:
    """Lock the folder of this name until `held` closes, or another if a run is using it. Returns the name."""
    try:
        held.enter_context(_locked(cache_dir / SCRATCH / name))
    except Timeout:
        return _claim(cache_dir, uuid.uuid4().hex, held)
    except OSError:
        return None
    remove_abandoned(cache_dir)
    return name


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Raises Timeout if another run holds the lock."""
    path = folder.with_suffix(".lock")
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path, blocking=False):
        try:
            yield
        finally:
            with suppress(OSError):
                path.unlink()  # while it is held: afterwards it may be the next run's
