"""Files that came through the browser, kept with the user's saved work."""

import hashlib
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from fsl_core.data import cells, vectors
from fsl_core.data.images import is_image
from fsl_core.errors import UserError, listing
from fsl_core.settings import Settings
from fsl_core.storage import write_bytes


def keep(files: Sequence[tuple[str, bytes]], settings: Settings) -> list[Path]:
    """Write (name, content) pairs into one folder, named by their content, which no name can lead out of."""
    digest, names = hashlib.sha256(), []
    for name, content in files:
        digest.update(name.encode() + content)
        parts = [
            part.replace(":", "_") for part in PurePosixPath(name.replace("\\", "/")).parts if part not in ("/", "..")
        ]
        names.append(Path(*parts or ["file"]))
    if len(set(names)) < len(names):
        raise UserError("Two uploaded files have the same name. Upload their folder, or a zip of it.")
    paths = [settings.work_dir / "uploads" / digest.hexdigest()[:12] / "upload" / name for name in names]
    for path, (_, content) in zip(paths, files, strict=True):
        write_bytes(path, content)
    return paths


def keep_data(files: Sequence[tuple[str, bytes]], settings: Settings) -> tuple[str | None, str | None]:
    """The data and the label table that an upload holds, as paths."""
    paths = keep(files, settings)
    whole = [path for path in paths if path.suffix.lower() in (".zip", *vectors.SUFFIXES)]
    images = [path for path in paths if is_image(path.name)]
    tables = [path for path in paths if path.suffix.lower() in cells.SUFFIXES]
    if images:
        root = next(parent for parent in paths[0].parents if all(path.is_relative_to(parent) for path in paths))
        return str(root), str(tables[0]) if len(tables) == 1 else None
    if len(whole) > 1 or len(tables) > 1 or not (whole or tables):
        raise UserError(
            f"{listing(path.name for path in paths)} is not one data set. Upload images, one zip or one .npz, and at "
            "most one table."
        )
    return str(whole[0]) if whole else None, str(tables[0]) if tables else None
