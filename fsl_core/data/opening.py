"""Turn what the user typed into a Dataset."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from fsl_core.data import demo, downloads, vectors
from fsl_core.data.dataset import Dataset
from fsl_core.data.items import FilePixels, Images
from fsl_core.data.scan import scan
from fsl_core.data.selection import filtered
from fsl_core.data.sources import Folder, Source, Zip
from fsl_core.data.spec import DEMO, DataSpec
from fsl_core.data.understanding import LABEL_SUFFIXES, understand
from fsl_core.errors import UserError, listing
from fsl_core.progress import Progress, silent
from fsl_core.schema import validated
from fsl_core.settings import Settings

NAMED = (DEMO, *downloads.NAMES)
SUFFIXES = (".zip", *vectors.SUFFIXES, *LABEL_SUFFIXES)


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
    if isinstance(data, os.PathLike) and os.fspath(data) in NAMED:
        data = f".{os.sep}{os.fspath(data)}"  # a path is never a name
    spec = validated(DataSpec, data=data, table=table or None, where=conditions, file_column=file_column)
    return open_dataset(spec, Settings.from_environment(), progress)


def open_dataset(spec: DataSpec, settings: Settings, progress: Progress = silent) -> Dataset:
    """Read the data, filter it, and apply the labels that were assigned in the app."""
    spec = located(spec, settings)
    if spec.data == DEMO:
        dataset = _open_files(Folder(demo.rendered(settings.cache_dir, progress)), spec, settings, progress)
        tasks = {name: values for name, values in dataset.labels.items() if spec.table or name != "label"}
        dataset = replace(dataset, name=DEMO, layout="synthetic images, rendered from a seed", labels=tasks)
    elif spec.data in downloads.NAMES:
        folder = Folder(downloads.fetch(spec.data, settings.cache_dir))
        dataset = replace(_open_files(folder, spec, settings, progress), name=spec.data)
    else:
        dataset = _open_path(spec, settings, progress)
    dataset = replace(dataset, spec=msgspec.structs.replace(spec, edits={}))
    return filtered(dataset, spec.where).edited(spec.edits)


def located(spec: DataSpec, settings: Settings) -> DataSpec:
    """The spec with absolute paths, once they are known to be permitted. A named data set keeps its name."""
    named = spec.data == DEMO or (spec.data in downloads.NAMES and not Path(spec.data).exists())
    return msgspec.structs.replace(
        spec,
        data=spec.data if named else str(settings.permitted(spec.data)),
        table=spec.table and str(settings.permitted(spec.table)),
    )


def _open_path(spec: DataSpec, settings: Settings, progress: Progress) -> Dataset:
    path = Path(spec.data)
    suffix = path.suffix.lower()
    if not path.exists():
        raise UserError(f"There is no folder or file at {path}. Check the path, or try one of: {', '.join(NAMED)}.")
    if path.is_dir():
        return _open_files(Folder(path, settings.data_root), spec, settings, progress)
    if suffix == ".zip":
        return _open_files(Zip(path), spec, settings, progress)
    if suffix in vectors.SUFFIXES:
        return vectors.open_vectors(path, Path(spec.table) if spec.table else None, spec.file_column)
    if suffix in LABEL_SUFFIXES:
        if spec.table:
            raise UserError(f"{path.name} is a table already. Open the images' folder, or leave out --table.")
        with_table = msgspec.structs.replace(spec, table=spec.data)
        return _open_files(Folder(path.parent, settings.data_root), with_table, settings, progress)
    raise UserError(
        f"{path.name} cannot be opened as data. Give a folder of images, or a file ending in {', '.join(SUFFIXES)}."
    )


def _open_files(source: Source, spec: DataSpec, settings: Settings, progress: Progress) -> Dataset:
    layout = understand(source, spec)
    source, name = layout.source, source.place.stem if source.place.is_file() else source.place.name
    if not layout.ids:
        skipped = f" Skipped: {listing(f'{id_} ({why})' for id_, why in source.skipped)}." if source.skipped else ""
        raise UserError(f"{name} holds no images. JPEG, PNG, WebP, BMP, GIF, TIFF and HEIC files are read.{skipped}")
    digests, faults = scan(source, layout.ids, settings.cache_dir, progress)
    if not digests:
        raise UserError(f"No image in {name} can be read: {listing(f'{id_} ({why})' for id_, why in faults.items())}.")
    ids, contents = np.array(list(digests), dtype=object), np.array(list(digests.values()), dtype=object)
    dataset = Dataset(
        name,
        Images(ids, contents, FilePixels(source)),
        skipped=(*source.skipped, *faults.items()),
        warnings=layout.warnings,
        account=layout.account,
        masks=layout.masks,
        layout=layout.name,
    )
    return dataset.relabel(layout.labels)
