"""The classifiers and checkpoints that the app lists."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

from msgspec.structs import replace
from pathvalidate import sanitize_filename

from fsl_core.base.errors import UserError, listing
from fsl_core.base.settings import Settings
from fsl_core.base.storage import write_bytes
from fsl_core.classifier.info import MODEL
from fsl_core.classifier.model import Model, load_model
from fsl_core.encoders.networks.checkpoint import Checkpoint, library, library_dir
from fsl_core.encoders.networks.tensor_files import read_info
from fsl_core.encoders.stored import import_weights
from fsl_core.specs.request import TrainingSpec
from fsl_core.training.loop import resume_path
from fsl_core.training.train import RUN_DIGITS
from fsl_core.workspace.jobs import Job, jobs

_MODELS = "models"
_LONGEST_NAME = 200  # bytes, which leaves room for a number and the extension


def models_dir(settings: Settings) -> Path:
    """Where the app's classifiers are."""
    return settings.work_dir / _MODELS


def saved_models(settings: Settings) -> dict[str, Path]:
    """The library's classifiers by name, newest first."""
    return {
        path.stem: path
        for path in sorted(models_dir(settings).glob("*.safetensors"), key=lambda path: -path.stat().st_mtime_ns)
    }


def unused_path(folder: Path, name: str) -> Path:
    """A file in `folder` that is named after `name`, and replaces nothing."""
    stem = _stem(name, folder) or "unnamed"
    paths = (folder / f"{stem}{f'-{number}' if number > 1 else ''}.safetensors" for number in count(1))
    return next(path for path in paths if not path.exists())


def add_model(model: Model, name: str, settings: Settings) -> Path:
    """Save a classifier in the library, under `name` or, if that is taken, a numbered form of it."""
    path = unused_path(models_dir(settings), name)
    model.save(path)
    return path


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


def renamed(path: Path, name: str, settings: Settings) -> Path:
    """Give a classifier or a checkpoint another name. The classifiers that use a checkpoint follow it."""
    stem = _stem(name, path.parent)
    if stem and stem != name and path.parent == models_dir(settings):
        raise UserError(f"A classifier's name is also that of its file, so it cannot be '{name}'. Try '{stem}'.")
    new = path.with_name(stem + path.suffix) if stem else None
    if new is None or (new != path and new.exists() and not new.samefile(path)):
        raise UserError(f"The name '{name}' is {'taken' if new else 'empty'}. Type another.")
    if resume_path(path).exists():
        raise UserError(f"The training of {path.stem} has not finished. Resume it first.")
    if waiting := [job.file.title for job in _unfinished_trainings(path, settings)]:
        raise UserError(f"The training {listing(waiting)} needs {path.stem} by that name. Finish or delete it first.")
    users = {user: load_model(user) for user in models_using(path, settings)}
    path.rename(new)
    for user, model in users.items():
        first, *further = (replace(used, name=used.name.replace(str(path), str(new))) for used in model.info.encoders)
        Model(replace(model.info, encoder=first, further_encoders=tuple(further)), model.tensors).save(user)
    return new


def delete(path: Path) -> None:
    """Delete a classifier or a checkpoint, with the state of its unfinished training."""
    for file in (path, resume_path(path)):
        file.unlink(missing_ok=True)


def models_using(checkpoint: Path, settings: Settings) -> list[Path]:
    """The saved classifiers that have this checkpoint as an encoder."""
    users = []
    for path in saved_models(settings).values():
        with suppress(UserError):
            if any(encoder.name.startswith(str(checkpoint)) for encoder in read_info(path, MODEL).encoders):
                users.append(path)
    return users


def trained_by(spec: TrainingSpec, settings: Settings) -> Checkpoint | None:
    """The finished checkpoint of a filled spec, under whatever name it has now."""
    name = Path(spec.out).stem
    for found in library(settings):
        is_its = found.path.stem == name or (found.info.run and name.endswith(f"-{found.info.run[:RUN_DIGITS]}"))
        if is_its and found.info.finished is not False and not resume_path(found.path).exists():
            return found
    return None


def _unfinished_trainings(checkpoint: Path, settings: Settings) -> Iterator[Job]:
    """The unfinished trainings that have this checkpoint as their encoder or teacher."""
    for job in jobs("train", settings):
        spec = job.file.request.spec
        names = (spec.encoder, spec.teacher) if isinstance(spec, TrainingSpec) else ()
        if job.status().state != "done" and any(name and name.startswith(str(checkpoint)) for name in names):
            yield job


def _stem(name: str, folder: Path) -> str:
    """A classifier may have any file's name. A checkpoint's is part of an encoder's, in which signs have a meaning."""
    if folder.name == _MODELS:
        return sanitize_filename(name.strip(". "), "_", max_len=_LONGEST_NAME)
    return re.sub(r"[^\w-]+", "_", name)[:80]
