"""Turn what the user typed into a Dataset."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from fsl_core.base.errors import UserError, listing
from fsl_core.base.notices import Remedy
from fsl_core.base.progress import Progress, shown, silent
from fsl_core.base.schema import validated
from fsl_core.base.settings import Settings
from fsl_core.base.storage import file_stamp
from fsl_core.data import demo, vectors
from fsl_core.data.annotations import boxes
from fsl_core.data.assembly import CONTAINERS, open_shards, open_source
from fsl_core.data.dataset import Dataset, NothingReadable, with_reasons
from fsl_core.data.inference.label_names import mentions_images
from fsl_core.data.inference.sorted_folders import with_sorted_guesses
from fsl_core.data.label_sources import with_sources
from fsl_core.data.pixels.images import is_image
from fsl_core.data.pixels.recognising import is_unnamed_image, why_undecoded
from fsl_core.data.selection import filtered
from fsl_core.data.sources import downloads
from fsl_core.data.sources.archives import TAR_SUFFIXES, open_tar, open_zip
from fsl_core.data.sources.folder import open_folder
from fsl_core.data.summary import OpenedDataset
from fsl_core.data.tables import label_files, parquet
from fsl_core.specs.data import DEMO, DataSpec

NAMED = (DEMO, *downloads.NAMES)
_BESIDE_IMAGES = (*label_files.SUFFIXES, *boxes.SUFFIXES)
SUFFIXES = tuple(dict.fromkeys([*CONTAINERS, *_BESIDE_IMAGES]))
"""How the files end that can be opened, apart from single images."""
_IN_MEMORY = ("labels", "where", "intensity", "bands", "channels", "no_guess")  # the keywords that need no files

Texts = str | Sequence[str]


def open_data(
    data: Any,
    *,
    labels: Any = None,
    table: str | os.PathLike[str] | None = None,
    where: Texts | Mapping[str, str] = (),
    file_column: str | None = None,
    sheet: str | None = None,
    exclude: Texts = (),
    from_name: Texts | Mapping[str, str] = (),
    masks: Texts = (),
    no_guess: Texts = (),
    regions: bool = False,
    name_encoding: str | None = None,
    intensity: str | Sequence[float] | None = None,
    bands: str | int | Sequence[int] | None = None,
    channels: Texts = (),
    progress: Progress | None = None,
) -> OpenedDataset:
    """Open a folder, an archive, an image, a label file, Parquet, stored vectors, `demo` or a data set by its name.

    `data` may also be held in memory: an array or a tensor of vectors or images, a list of PIL images or paths, a
    DataFrame, or a torch or Hugging Face data set. Its `labels` are a class for each item, several such lists by name,
    or a column's name. The other keywords are the commands' flags of the same names.
    """
    is_stored = isinstance(data, str | os.PathLike)
    if is_stored and labels is not None:
        raise UserError("labels= is for data in memory. Give a file of labels as table=, or a list of the paths.")
    spec = validated(
        DataSpec,
        data=path_text(data) if is_stored else "",
        table=table or None,
        where=_texts(where),
        file_column=file_column,
        sheet=sheet,
        exclude=_texts(exclude),
        from_name=_texts(from_name),
        masks=_texts(masks),
        no_guess=_texts(no_guess),
        regions=regions,
        name_encoding=name_encoding,
        intensity=_numbers(intensity),
        bands=_numbers(bands),
        channels=",".join(_texts(channels)) or None,
    )
    settings = Settings.from_environment()
    with shown(progress) as report, settings.writing():
        if is_stored:
            return open_dataset(spec, settings, report)
        dataset = open_in_memory(data, labels, spec, settings, report)
    if dataset.skipped:  # in a script, nothing else would say that rows are missing
        warnings.warn(f"Left out: {with_reasons(dataset.skipped)}.", stacklevel=2)
    return dataset


def path_text(data: str | os.PathLike[str]) -> str:
    """The path as a spec holds it. A path object is never taken for the name of a data set."""
    text = os.fspath(data)
    return f".{os.sep}{text}" if isinstance(data, os.PathLike) and text in NAMED else text


def open_in_memory(
    data: object, labels: object, spec: DataSpec, settings: Settings, progress: Progress, separately: bool = False
) -> OpenedDataset:
    """`open_dataset`, for what a program holds. Arrays share one scale, unless they are read `separately`."""
    from fsl_core.data.memory.opening import open_held  # which imports torch and pandas

    if for_files := [name for name, value in msgspec.structs.asdict(spec).items() if value and name not in _IN_MEMORY]:
        raise UserError(f"{listing(for_files)} cannot be used with data in memory, which takes {listing(_IN_MEMORY)}.")
    dataset = open_held(data, labels, spec, settings, progress, separately)
    return OpenedDataset.of(_with_items(filtered(with_sources(replace(dataset, spec=spec)), spec.where)))


def open_dataset(spec: DataSpec, settings: Settings, progress: Progress = silent) -> OpenedDataset:
    """Read the data, filter it, and apply the labels that were assigned in the app."""
    spec = located(spec, settings)
    if spec.data == DEMO:
        folder = open_folder(demo.rendered(settings.cache_dir, progress))
        dataset = open_source(folder, spec, settings, progress)
        tasks = {name: values for name, values in dataset.labels.items() if spec.table or name != "label"}
        dataset = replace(dataset, name=DEMO, layout="synthetic images, rendered from a seed", labels=tasks)
    elif spec.data in downloads.NAMES:
        folder = open_folder(downloads.fetch(spec.data, settings.cache_dir))
        dataset = replace(open_source(folder, spec, settings, progress), name=spec.data)
    else:
        dataset = _open_path(spec, settings, progress)
    dataset = with_sources(replace(dataset, spec=msgspec.structs.replace(spec, edits={})))
    dataset = with_sorted_guesses(dataset)
    return OpenedDataset.of(_with_items(filtered(dataset, spec.where)).edited(spec.edits))


def _with_items(dataset: Dataset) -> Dataset:
    """The dataset, unless none of its items can be read."""
    if not len(dataset):
        reasons = with_reasons((item.id, item.reason) for item in dataset.unreadable)
        raise NothingReadable(f"No image in {dataset.name} can be read: {reasons}.", dataset)
    return dataset


def even_if_unreadable(open_: Callable[[], Dataset]) -> Dataset:
    """The dataset that `open_` gives, or one without items if all of them are unreadable."""
    try:
        return open_()
    except NothingReadable as error:
        return error.dataset


def located(spec: DataSpec, settings: Settings) -> DataSpec:
    """The spec with absolute paths, once they are known to be permitted. A named data set keeps its name."""
    named = spec.data == DEMO or (spec.data in downloads.NAMES and not Path(spec.data).exists())
    return msgspec.structs.replace(
        spec,
        data=spec.data if named else str(settings.permitted(spec.data)),
        table=spec.table and str(settings.permitted(spec.table)),
    )


def folder_read(path: Path) -> Path | None:
    """The folder whose files are read when `path` is the data; None where it holds its items itself."""
    if path.is_dir():
        return path
    holds_items = parquet.holds(path, path.name) or vectors.holds_vectors(path)
    return path.parent if not holds_items and _lies_beside_images(path) else None


def _lies_beside_images(path: Path) -> bool:
    """Whether a file labels or annotates images: by its extension, or because it is text that names some."""
    if path.name.lower().endswith((*CONTAINERS, *_BESIDE_IMAGES)) or is_image(path.name):
        return path.name.lower().endswith(_BESIDE_IMAGES)
    with suppress(OSError), path.open("rb") as file:
        return mentions_images(file.read(2**16))
    return False


def _texts(values: Texts | Mapping[str, str]) -> list[str]:
    if isinstance(values, Mapping):
        return [f"{key}={value}" for key, value in values.items()]
    return [values] if isinstance(values, str) else list(values)


def _numbers(values: str | float | Sequence[float] | None) -> str | None:
    return None if values is None else ",".join(map(str, np.atleast_1d(values).tolist()))


def _open_path(spec: DataSpec, settings: Settings, progress: Progress) -> Dataset:
    path = Path(spec.data)
    name = path.name.lower()
    if not path.exists():
        raise UserError(f"There is no folder or file at {path}. Check the path, or try one of: {', '.join(NAMED)}.")
    if path.is_dir():
        source = open_folder(path, settings.data_root)
    elif is_image(name) or why_undecoded(name) or is_unnamed_image(path):
        source = open_folder(path.parent, settings.data_root, only=path.name)
    elif name.endswith(".zip"):
        source = open_zip(path, spec.name_encoding)
    elif name.endswith(TAR_SUFFIXES):
        source = open_tar(path, spec.name_encoding, settings.images_cache_dir, progress)
    elif vectors.holds_vectors(path) and not (spec.regions and name.endswith(".txt")):  # YOLO's outlines are numbers
        return vectors.open_vectors(path, spec)
    elif parquet.holds(path, name):
        return open_shards(path, {path.name: file_stamp(path)}, lambda _: path, spec, settings, progress)
    elif _lies_beside_images(path):
        source = open_folder(path.parent, settings.data_root)
        spec = _with_data_as_table(spec)
    else:
        raise UserError(
            f"{path.name} cannot be opened as data. Give a folder, an image, or a file ending in {', '.join(SUFFIXES)}."
        )
    return open_source(source, spec, settings, progress)


def _with_data_as_table(spec: DataSpec) -> DataSpec:
    """The spec for data that is a label or annotation file, which stands for the images in and below its folder."""
    path = Path(spec.data)
    suffix = path.suffix.lower()
    if suffix in (".yaml", ".yml") or path.name == "datapackage.json" or (spec.regions and suffix in (".xml", ".txt")):
        return spec  # it is one of many files that make up the annotation
    if spec.table:
        remedy = Remedy("Open the images' folder instead, or do without the second table", {"table": False})
        raise UserError(f"{path.name} is a table already.", remedy)
    return msgspec.structs.replace(spec, table=spec.data)
