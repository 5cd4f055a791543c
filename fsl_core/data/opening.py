"""Turn what the user typed into a Dataset."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from fsl_core.data import cells, demo, downloads, vectors
from fsl_core.data.dataset import Dataset
from fsl_core.data.layouts import recognise
from fsl_core.data.scan import scan
from fsl_core.data.sources import Folder, Source, Zip
from fsl_core.data.tables import Joined, join_table
from fsl_core.errors import UserError, listing
from fsl_core.progress import Progress, silent
from fsl_core.storage import work_dir

NAMED = ("demo", *downloads.NAMES)
_SUFFIXES = (".zip", *vectors.SUFFIXES, *cells.SUFFIXES)


def open_data(
    data: str | os.PathLike[str],
    *,
    table: str | os.PathLike[str] | None = None,
    where: Sequence[str] | Mapping[str, str] = (),
    file_column: str | None = None,
    progress: Progress = silent,
) -> Dataset:
    """Open a folder, a zip, a label table, stored vectors, `demo` or a data set that torchvision downloads."""
    conditions = [f"{key}={value}" for key, value in where.items()] if isinstance(where, Mapping) else list(where)
    table_path = permitted(table) if table else None
    if data == "demo":
        dataset = _open_files(Folder(demo.rendered(progress)), table_path, file_column, progress)
        tasks = {name: values for name, values in dataset.labels.items() if table_path or name != "label"}
        dataset = replace(dataset, name="demo", layout="synthetic images, rendered from a seed", labels=tasks)
    elif isinstance(data, str) and data in downloads.NAMES and not Path(data).exists():
        dataset = replace(_open_files(Folder(downloads.fetch(data)), table_path, file_column, progress), name=data)
    else:
        path = permitted(data)
        dataset, data = _open_path(path, table_path, file_column, progress), str(path)
    origin = {"data": data, "table": table_path and str(table_path), "where": conditions, "file_column": file_column}
    return replace(dataset, origin=origin).where(conditions)


def reopen(origin: Mapping[str, Any], progress: Progress = silent) -> Dataset:
    """Open a Dataset's `origin`, with the labels that were edited in the app."""
    arguments = {key: value for key, value in origin.items() if key != "edits"}
    return open_data(**arguments, progress=progress).edited(origin.get("edits", {}))


def confinement() -> Path | None:
    """The folder outside which nothing is opened. `fewshot app --host` sets it."""
    folder = os.environ.get("FEWSHOT_DATA_ROOT")
    return Path(folder).resolve() if folder else None


def permitted(typed: str | os.PathLike[str]) -> Path:
    """The absolute path, once it is known to lie where this process may read."""
    root = confinement()
    path = Path(os.path.realpath((root or Path()) / Path(typed).expanduser()))
    if root and not (path.is_relative_to(root) or path.is_relative_to(work_dir().resolve())):
        raise UserError(f"{typed} is outside the data folder that this server was started with. Choose data inside it.")
    return path


def openable_near(typed: str) -> dict[str, str]:
    """For browsing: the paths inside a folder that could be opened, and its parent, with a name to show for each."""
    try:
        folder = permitted(typed.strip() or confinement() or Path.home())
        entries = sorted(path for path in folder.iterdir() if not path.name.startswith("."))[:1000]
        found = {str(folder.parent): ".."} if folder not in (folder.parent, confinement()) else {}
        return found | {
            str(p): p.name + "/" * p.is_dir() for p in entries if p.is_dir() or p.suffix.lower() in _SUFFIXES
        }
    except (OSError, ValueError):
        return {}


def _open_path(path: Path, table: Path | None, file_column: str | None, progress: Progress) -> Dataset:
    suffix = path.suffix.lower()
    if not path.exists():
        raise UserError(f"There is no folder or file at {path}. Check the path, or try one of: {', '.join(NAMED)}.")
    if path.is_dir():
        return _open_files(Folder(path, confinement()), table, file_column, progress)
    if suffix == ".zip":
        return _open_files(Zip(path), table, file_column, progress)
    if suffix in vectors.SUFFIXES:
        return vectors.open_vectors(path, table, file_column)
    if suffix in cells.SUFFIXES:
        if table:
            raise UserError(f"{path.name} is a table already. Open the images' folder, or leave out --table.")
        return _open_files(Folder(path.parent, confinement()), path, file_column, progress)
    raise UserError(
        f"{path.name} cannot be opened as data. Give a folder of images, or a file ending in {', '.join(_SUFFIXES)}."
    )


def _open_files(source: Source, table: Path | None, file_column: str | None, progress: Progress) -> Dataset:
    content = cells.read_table_file(table) if table else b""
    layout = recognise(source)
    source, name = layout.source, source.place.stem if source.place.is_file() else source.place.name
    if not layout.ids:
        skipped = f" Skipped: {listing(f'{id_} ({why})' for id_, why in source.skipped)}." if source.skipped else ""
        raise UserError(f"{name} holds no images. JPEG, PNG, WebP, BMP, GIF, TIFF and HEIC files are read.{skipped}")
    tables = (
        [join_table(table.name, content, layout.ids, file_column)]
        if table
        else _own_tables(source, layout.ids, file_column)
    )
    digests, faults = scan(source, layout.ids, progress)
    if not digests:
        raise UserError(f"No image in {name} can be read: {listing(f'{id_} ({why})' for id_, why in faults.items())}.")
    labels: dict[str, dict[str, str]] = {}
    for joined in tables:
        for column, classes in joined.labels.items():
            labels.setdefault(column, {}).update(classes)
    dataset = Dataset(
        name,
        ids=np.array(list(digests), dtype=object),
        labels={},
        source=source,
        digests=np.array(list(digests.values()), dtype=object),
        skipped=(*source.skipped, *faults.items()),
        warnings=(*layout.warnings, *(warning for joined in tables for warning in joined.warnings)),
        layout=layout.name,
    )
    return dataset.relabel(layout.labels | labels)


def _own_tables(source: Source, ids: Sequence[str], file_column: str | None) -> list[Joined]:
    """A table called `metadata` labels the images in and below its own folder."""
    tables = []
    for id_ in sorted(source.stamps):
        path = PurePosixPath(id_)
        if path.stem.lower() == "metadata" and path.suffix.lower() in cells.SUFFIXES:
            prefix = id_.removesuffix(path.name)
            below = [image.removeprefix(prefix) for image in ids if image.startswith(prefix)]
            if below:
                joined = join_table(id_, source.read(id_), below, file_column)
                labels = {c: {prefix + image: name for image, name in v.items()} for c, v in joined.labels.items()}
                tables.append(Joined(labels, joined.warnings))
    return tables
