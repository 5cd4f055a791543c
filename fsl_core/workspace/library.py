"""The classifiers and checkpoints that the app lists."""

import re
from itertools import count
from pathlib import Path

from fsl_core.encoders.stored import import_weights
from fsl_core.errors import UserError
from fsl_core.networks.checkpoint import Checkpoint, library_dir
from fsl_core.settings import Settings
from fsl_core.storage import write_bytes


def models_dir(settings: Settings) -> Path:
    """Where the app's classifiers are."""
    return settings.work_dir / "models"


def saved_models(settings: Settings) -> dict[str, Path]:
    """By name, newest first."""
    return {
        path.stem: path
        for path in sorted(models_dir(settings).glob("*.safetensors"), key=lambda path: -path.stat().st_mtime_ns)
    }


def unused_path(folder: Path, name: str) -> Path:
    """A file in `folder` that is named after `name`, and replaces nothing."""
    stem = re.sub(r"[^\w-]+", "_", name)[:80] or "unnamed"
    paths = (folder / f"{stem}{f'-{number}' if number > 1 else ''}.safetensors" for number in count(1))
    return next(path for path in paths if not path.exists())


def add_checkpoint(path: Path, arch: str, size: int | None, settings: Settings) -> Path:
    """Copy a checkpoint into the library. With `arch`, the file is a plain state dict."""
    out = unused_path(library_dir(settings), path.stem)
    if arch:
        import_weights(path, arch, size, out)
        return out
    try:
        checkpoint = Checkpoint.open(path)
    except UserError as error:
        raise UserError(f"{error} For a plain state dict, name its architecture.") from error
    checkpoint.tensors("")  # a damaged one is refused now
    write_bytes(out, path.read_bytes())
    return out
