"""Turn what the user typed into a Dataset."""

import io
import os
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from fsl_core.base.errors import UserError, listing
from fsl_core.base.progress import Progress, shown, silent
from fsl_core.base.schema import validated
from fsl_core.base.settings import Settings
from fsl_core.base.storage import file_stamp
from fsl_core.data import demo, parquet, vectors
from fsl_core.data.annotations import boxes
from fsl_core.data.annotations.annotated_images import pair
from fsl_core.data.annotations.regions import NoBoxes, as_regions
from fsl_core.data.dataset import Dataset, Labelling, LabelOrigin
from fsl_core.data.inference import naming
from fsl_core.data.inference.layouts.layout import Layout
from fsl_core.data.inference.understanding import LABEL_SUFFIXES, understand
from fsl_core.data.items import Images
from fsl_core.data.pixels.files import FilePixels
from fsl_core.data.pixels.images import is_image
from fsl_core.data.pixels.intensity import choose_reading
from fsl_core.data.pixels.scan import Scanned, scan
from fsl_core.data.selection import filtered
from fsl_core.data.sources import downloads, tars
from fsl_core.data.sources.packed import Packed
from fsl_core.data.sources.source import Folder, Source, Zip
from fsl_core.data.tables.merging import given_labels
from fsl_core.data.tables.sheets import read_table_file
from fsl_core.specs.data import DEMO, GUESSES, DataSpec

NAMED = (DEMO, *downloads.NAMES)
_BESIDE_IMAGES = tuple(dict.fromkeys([*LABEL_SUFFIXES, *boxes.SUFFIXES]))
_CONTAINERS = (".zip", *tars.SUFFIXES, parquet.SUFFIX, *vectors.SUFFIXES)
SUFFIXES = tuple(dict.fromkeys([*_CONTAINERS, *_BESIDE_IMAGES]))
"""How the files end that can be opened, apart from single images."""
_BANNERS = {"FGVC-Aircraft": 20}  # rows of copyright notice, which its authors ask to have cut
_IN_MEMORY = ("labels", "where", "intensity", "bands")  # the keywords that need no files
_MOST_FIGURES = 10  # a repository of Parquet shards may have a few images for its README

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
    progress: Progress | None = None,
) -> Dataset:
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
    )
    settings = Settings.from_environment()
    with shown(progress) as told:
        return open_dataset(spec, settings, told) if is_stored else open_in_memory(data, labels, spec, settings, told)


def path_text(data: str | os.PathLike[str]) -> str:
    """For a spec. A path object is never the name of a data set."""
    text = os.fspath(data)
    return f".{os.sep}{text}" if isinstance(data, os.PathLike) and text in NAMED else text


def open_in_memory(data: object, labels: object, spec: DataSpec, settings: Settings, progress: Progress) -> Dataset:
    """`open_dataset`, for what a program holds. The spec names no data."""
    from fsl_core.data.memory.opening import open_held  # which imports torch and pandas

    if for_files := [name for name, value in msgspec.structs.asdict(spec).items() if value and name not in _IN_MEMORY]:
        raise UserError(f"{listing(for_files)} cannot be used with data in memory, which takes {listing(_IN_MEMORY)}.")

    def read(layout: Layout) -> Dataset:
        return _dataset(layout, spec, settings, progress)[0]

    dataset = open_held(data, labels, bool(spec.intensity), read, progress)
    if dataset.skipped:  # in a script, nothing else would say that rows are missing
        warnings.warn(f"Left out: {listing(f'{id_} ({why})' for id_, why in dataset.skipped)}.", stacklevel=3)
    return filtered(replace(dataset, spec=spec), spec.where)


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


def folder_read(path: Path) -> Path | None:
    """The folder whose files are read when `path` is the data; None where it holds its items itself."""
    if path.is_dir():
        return path
    labels = path.name.lower().endswith(_BESIDE_IMAGES) and not _parquet_content(path)
    return path.parent if labels else None


def _texts(values: Texts | Mapping[str, str]) -> list[str]:
    if isinstance(values, Mapping):
        return [f"{key}={value}" for key, value in values.items()]
    return [values] if isinstance(values, str) else list(values)


def _numbers(values: str | float | Sequence[float] | None) -> str | None:
    return None if values is None else ",".join(map(str, np.atleast_1d(values).tolist()))


def _parquet_content(path: Path) -> str | None:
    return parquet.holds(path, path.name) if path.suffix.lower() == parquet.SUFFIX else None


def _open_path(spec: DataSpec, settings: Settings, progress: Progress) -> Dataset:
    path = Path(spec.data)
    name = path.name.lower()
    if not path.exists():
        raise UserError(f"There is no folder or file at {path}. Check the path, or try one of: {', '.join(NAMED)}.")
    if path.is_dir():
        return _open_files(Folder(path, settings.data_root), spec, settings, progress)
    if is_image(name):
        return _open_files(Folder(path.parent, settings.data_root, only=path.name), spec, settings, progress)
    if name.endswith((".zip", *tars.SUFFIXES)):
        if name.endswith(".zip"):
            archive: Zip | Packed = Zip(path, spec.name_encoding)
        else:
            archive = tars.open_tar(path, spec.name_encoding, settings.cache_dir, progress)
        dataset = _open_files(archive, spec, settings, progress)
        return replace(dataset, warnings=(*archive.warnings, *dataset.warnings))
    if vectors.holds_vectors(path):
        return vectors.open_vectors(path, spec)
    if _parquet_content(path):
        return _open_shards(path, {path.name: lambda: path}, file_stamp(path), spec, settings, progress)
    if name.endswith(_BESIDE_IMAGES):
        return _open_beside(path, spec, settings, progress)
    raise UserError(
        f"{path.name} cannot be opened as data. Give a folder, an image, or a file ending in {', '.join(SUFFIXES)}."
    )


def _open_beside(path: Path, spec: DataSpec, settings: Settings, progress: Progress) -> Dataset:
    """A label or annotation file stands for the images in and below its folder."""
    name, folder = path.name.lower(), Folder(path.parent, settings.data_root)
    if not name.endswith(LABEL_SUFFIXES) or (spec.regions and name.endswith((".xml", ".txt"))):
        return _open_files(folder, spec, settings, progress)  # one of many files that make up the annotation
    if spec.table:
        raise UserError(f"{path.name} is a table already. Open the images' folder, or leave out --table.")
    return _open_files(folder, msgspec.structs.replace(spec, table=spec.data), settings, progress)


def _open_files(source: Source, spec: DataSpec, settings: Settings, progress: Progress) -> Dataset:
    others = [id_ for id_ in source.stamps if not is_image(id_)]
    few_images = len(source.stamps) - len(others) <= _MOST_FIGURES
    left_out = naming.excluded(others, spec.exclude)[0]
    others = [id_ for id_ in others if id_ not in left_out]
    if few_images and (shards := _shards(source, others)):
        for_rows = tuple(pattern for pattern in spec.exclude if not naming.matching(left_out, pattern))
        spec, stamps = msgspec.structs.replace(spec, exclude=for_rows), [(id_, source.stamps[id_]) for id_ in shards]
        return _open_shards(source.place, shards, stamps, spec, settings, progress)
    if spec.regions:
        return _open_regions(source, others, spec, settings, progress)
    dataset = _dataset(understand(source, spec), spec, settings, progress)[0]
    if found := boxes.box_format(source, others):
        hint = f"There are {found} boxes, too."
        return replace(dataset, account=(*dataset.account, hint))
    return dataset


def _shards(source: Source, files: list[str]) -> dict[str, parquet.Shard]:
    """The Parquet files, if they hold images."""

    def opened(id_: str) -> io.BytesIO:
        return io.BytesIO(source.read(id_))

    ids = sorted(id_ for id_ in files if id_.lower().endswith(parquet.SUFFIX))
    for first in ids:
        with suppress(OSError):
            if parquet.holds(opened(first), first) == "images":
                return {id_: partial(opened, id_) for id_ in ids}
    return {}


def _open_shards(
    place: Path, shards: dict[str, parquet.Shard], stamp: object, spec: DataSpec, settings: Settings, progress: Progress
) -> Dataset:
    if spec.regions:
        raise NoBoxes(f"Boxes are not read from Parquet. Export {place.name} as COCO, or leave out --regions.")
    source, labels, sentence = parquet.open_images(place, shards, stamp, settings.cache_dir, progress)
    layout = understand(source, msgspec.structs.replace(spec, no_guess=tuple(GUESSES.keys() - {"numbers"})))
    account = (sentence, *(layout.account if spec.table or spec.from_name or spec.exclude else ()))
    own = {column: Labelling(classes, LabelOrigin("the Parquet columns")) for column, classes in labels.items()}
    layout = replace(layout, name=parquet.LAYOUT, labels=own | layout.labels, account=account)
    return _dataset(layout, spec, settings, progress)[0]


def _open_regions(source: Source, files: list[str], spec: DataSpec, settings: Settings, progress: Progress) -> Dataset:
    """The spec's table may be a COCO file, or name boxes, or name images."""
    damaged: list[tuple[str, str]] = []
    annotations = list(boxes.read_annotations(source, files, damaged))
    if not spec.table:
        return _regions(understand(source, spec), annotations, damaged, spec, settings, progress)
    table = Path(spec.table)
    content, layout = read_table_file(table), understand(source, msgspec.structs.replace(spec, table=None))
    if coco := boxes.read_coco_file(table.name, content):
        return _regions(layout, coco, [], spec, settings, progress)
    dataset = _regions(layout, annotations, damaged, spec, settings, progress)
    try:
        given = given_labels(spec, content, dataset.ids.tolist())
    except UserError:
        return _regions(understand(source, spec), annotations, damaged, spec, settings, progress)
    account = (*dataset.account, *given.account)
    return replace(dataset.relabel(given.labels), account=account, warnings=(*dataset.warnings, *given.warnings))


def _regions(
    layout: Layout,
    annotations: list[boxes.Annotation],
    damaged: list[tuple[str, str]],
    spec: DataSpec,
    settings: Settings,
    progress: Progress,
) -> Dataset:
    source = layout.source
    pairing = pair(annotations, filter(is_image, source.stamps), set(layout.ids))
    pairing.skipped += damaged
    if not pairing.annotations:
        faults = listing((f"{id_} ({why})" for id_, why in pairing.skipped), 3)
        raise NoBoxes(
            f"{_name(source)} has no image with boxes in Pascal VOC, YOLO or COCO{f': {faults}' if faults else ''}. "
            "Open the folder that holds both the images and their annotations, or leave out --regions."
        )
    photos, scanned = _dataset(layout, spec, settings, progress)
    return as_regions(photos, {id_: file.frame for id_, file in scanned.items() if file.frame}, pairing)


def _dataset(
    layout: Layout, spec: DataSpec, settings: Settings, progress: Progress
) -> tuple[Dataset, dict[str, Scanned]]:
    """The layout's images that can be read."""
    source, name = layout.source, _name(layout.source)
    if not layout.ids:
        skipped = f" Skipped: {listing(f'{id_} ({why})' for id_, why in source.skipped)}." if source.skipped else ""
        packed = [id_ for id_ in source.stamps if id_.lower().endswith(_CONTAINERS)]
        remedy = f" Open one of its files instead: {listing(packed, 3)}." if packed else ""
        raise UserError(" ".join([f"{name} holds no images.", *layout.account]) + skipped + remedy)
    files, faults = scan(source, layout.ids, settings.cache_dir, progress, frames=spec.regions)
    if not files:
        raise UserError(f"No image in {name} can be read: {listing(f'{id_} ({why})' for id_, why in faults.items())}.")
    choice = choose_reading(source, files, spec, settings.cache_dir)
    banner = _BANNERS.get(layout.name, 0)
    images = Images(
        np.array(list(files), dtype=object),
        np.array([file.content for file in files.values()], dtype=object),
        FilePixels(source),
        msgspec.structs.replace(choice.reading, banner=banner),
        frozenset(file.content for file in files.values() if file.samples),
        frozenset(file.samples.bands if file.samples else 3 for file in files.values()),
    )
    cut = [f"The banner of {banner} pixels at the foot of each photo is cut off."] if banner else []
    dataset = Dataset(
        name,
        images,
        skipped=(*source.skipped, *faults.items()),
        warnings=(*layout.warnings, *choice.warnings),
        account=(*layout.account, *choice.account, *cut),
        masks=layout.masks,
        layout=layout.name,
    )
    return dataset.relabel(layout.labels), files


def _name(source: Source) -> str:
    return source.place.stem.removesuffix(".tar") if source.place.is_file() else source.place.name
