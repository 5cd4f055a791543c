"""Keep a session's choices on the same checkpoints when their files are renamed, and drop those that are deleted."""

from collections.abc import Callable
from pathlib import Path

from fsl_core.base.notices import Notice, warning
from fsl_core.base.settings import Settings
from fsl_core.base.storage import file_digest
from fsl_core.encoders.networks.checkpoint import CheckpointRef, library_dir, recorded_checkpoint
from fsl_core.reports.paths import checkpoint_file
from fsl_core.workspace.session_state import SessionState


def follow_checkpoints(state: SessionState, settings: Settings) -> list[Notice]:
    """Point each choice at where its checkpoint's content is now. Returns a notice for each that is nowhere."""
    known, state.checkpoints = state.checkpoints, {}
    gone = []

    def follow(name: str) -> str | None:
        if not (file := checkpoint_file(name)) or not Path(file).is_absolute():
            return name
        now = Path(file)
        if not now.is_file():
            if file not in known and now.parent != library_dir(settings):
                return name  # it was typed wrongly, which its page says
            if (found := recorded_checkpoint(CheckpointRef(file, known.get(file, "")), settings)) is None:
                gone.append(now.stem)
                return None
            now = found.path
        state.checkpoints[str(now)] = file_digest(now)
        return str(now) + name.removeprefix(file)

    state.encoder = state.encoder and follow(state.encoder)
    for work in state.work.values():
        work.assessed_encoder = work.assessed_encoder and follow(work.assessed_encoder)
        work.compare.form.encoders = _followed(work.compare.form.encoders, follow)
        work.overview.encoders = _followed(work.overview.encoders, follow)
        work.train.teacher = work.train.teacher and follow(work.train.teacher)
        for options in work.options.values():
            path = library_dir(settings) / str(options.get("checkpoint"))  # an option holds only the file's name
            if str(path) in known or path.is_file():
                options["checkpoint"] = Path(follow(str(path)) or "").name
    text = "The checkpoint {} has been deleted, so it is no longer chosen."
    return [warning("checkpoint-deleted", text.format(name)) for name in dict.fromkeys(gone)]


def _followed(names: list[str] | None, follow: Callable[[str], str | None]) -> list[str] | None:
    return names and (list(filter(None, map(follow, names))) or None)
