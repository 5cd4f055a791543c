"""Files that came through the browser, kept with the user's saved work."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from fsl_core.base.errors import UserError, listing
from fsl_core.base.settings import Settings
from fsl_core.base.storage import write_bytes
from fsl_core.data.inference.label_names import is_likely_label_file
from fsl_core.data.opening import SUFFIXES, folder_read, open_dataset
from fsl_core.data.pixels.images import is_image
from fsl_core.data.pixels.recognising import is_unnamed_image
from fsl_core.data.tables import label_files, sheets
from fsl_core.data.tables.table import HoldsBoxes, UnrelatedTable
from fsl_core.specs.data import DataSpec

_MOST_TABLES = 12  # more are notes on single images, such as their boxes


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


@dataclass(frozen=True)
class Upload:
    """What an upload holds, as paths."""

    data: str | None
    table: str | None
    unused: tuple[str, ...] = ()
    """The names of the tables that name none of the images."""


def keep_data(files: Sequence[tuple[str, bytes]], settings: Settings) -> Upload:
    """The data of an upload and its label file. A label file alone is for the data that is open."""
    paths = keep(files, settings)
    root = next(parent for parent in paths[0].parents if all(path.is_relative_to(parent) for path in paths))
    packed = [path for path in paths if path.name.lower().endswith(SUFFIXES) and folder_read(path) is None]
    tables = [path for path in paths if path.suffix.lower() in label_files.SUFFIXES and path not in packed]
    loose = any(is_image(path.name) or is_unnamed_image(path) for path in paths)
    shards = len(packed) > 1 and all(path.suffix.lower() == ".parquet" for path in packed)
    if not loose and ((len(packed) > 1 and not shards) or (not packed and len(tables) != 1)):
        raise UserError(
            f"{listing(path.name for path in paths)} is not one data set. Upload images, one archive or one file of "
            "vectors, with a label file if you have one."
        )
    if not loose and not packed:
        return Upload(None, str(tables[0]))
    data = root if loose or shards else packed[0]
    if not tables or len(tables) > _MOST_TABLES:
        return Upload(str(data), None)
    related = [table for table in tables if _names_some(data, table, settings)]
    unused = tuple(table.name for table in tables if table not in related and table.suffix.lower() in sheets.SUFFIXES)
    if len(related) > 1 and data != root:
        raise UserError(f"{listing(table.name for table in related)} all name these images. Upload one of them.")
    found_anyway = data == root and any(table.parent != root and is_likely_label_file(table.name) for table in related)
    return Upload(str(data), str(related[0]) if len(related) == 1 and not found_anyway else None, unused)


def _names_some(data: Path, table: Path, settings: Settings) -> bool:
    """Whether the table labels this data. A faulty sheet counts, so that opening the data says what to mend."""
    try:
        dataset = open_dataset(DataSpec(str(data), str(table)), settings)
    except (UnrelatedTable, HoldsBoxes):
        return False
    except UserError:
        return table.suffix.lower() in sheets.SUFFIXES
    was_read = any(table.name in origin.text for origin in dataset.origins.values())
    return was_read or table.suffix.lower() in sheets.SUFFIXES
