"""Turn a source of files into a Dataset: of its images, of the boxes in them, or of the images in its Parquet files."""

import io
import re
from bisect import bisect
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np

from fsl_core.base.errors import UserError, listing
from fsl_core.base.notices import info
from fsl_core.base.progress import Progress
from fsl_core.base.settings import Settings
from fsl_core.base.storage import fingerprint
from fsl_core.data import limits, vectors
from fsl_core.data.annotations import boxes
from fsl_core.data.annotations.annotated_images import pair
from fsl_core.data.annotations.regions import WITHOUT_REGIONS, NoBoxes, as_regions
from fsl_core.data.cells import clean
from fsl_core.data.dataset import Dataset, Labelling, LabelOrigin, Unreadable, with_reasons
from fsl_core.data.inference import naming
from fsl_core.data.inference.doubles import without_doubles
from fsl_core.data.inference.layout import Layout, images_in
from fsl_core.data.inference.patients import with_patients
from fsl_core.data.inference.understanding import understand
from fsl_core.data.items import Images
from fsl_core.data.pixels.channel_files import with_fields
from fsl_core.data.pixels.choosing import choose_reading
from fsl_core.data.pixels.files import FilePixels, Scanned, scan
from fsl_core.data.pixels.images import is_image, suffix_for
from fsl_core.data.pixels.recognising import why_undecoded, with_unnamed_images
from fsl_core.data.sources.archives import TAR_SUFFIXES
from fsl_core.data.sources.packed import Span, append, open_packed, unpacked
from fsl_core.data.sources.source import Source
from fsl_core.data.tables import parquet
from fsl_core.data.tables.joining import with_given_table
from fsl_core.data.tables.label_file import LabelFile
from fsl_core.data.tables.table import USE_BOXES
from fsl_core.specs.data import GUESSES, DataSpec

CONTAINERS = (".zip", *TAR_SUFFIXES, parquet.SUFFIX, *vectors.SUFFIXES)
"""How the files end that hold their items themselves."""
_BANNERS = {"FGVC-Aircraft": 20}  # rows of copyright notice, which its authors ask to have cut
_MOST_FIGURES = 10  # a repository of Parquet shards may have a few images for its README

SHARDS_LAYOUT = "Parquet"
_SPLIT = re.compile(r"(?<![a-z])(train|val|test)(?:ing|id|idation)?(?![a-z])")


def open_source(source: Source, spec: DataSpec, settings: Settings, progress: Progress) -> Dataset:
    """The items in a folder or an archive, before any filter."""

    def digests(ids: Sequence[str]) -> dict[str, str]:
        """An image that the user leaves out is like no other."""
        files = scan(source, ids, settings, progress, frames=spec.regions)[0]
        unwanted = naming.excluded(ids, spec.exclude)[0]
        return {id_: id_ if id_ in unwanted else file.content for id_, file in files.items()}

    if "folders" not in spec.no_guess:
        source = without_doubles(source, digests)
    others = [id_ for id_ in source.stamps if not is_image(id_)]
    few_images = len(source.stamps) - len(others) <= _MOST_FIGURES
    left_out = naming.excluded(others, spec.exclude)[0]
    others = [id_ for id_ in others if id_ not in left_out]
    if few_images and (shards := _image_shards(source, others)):
        for_rows = tuple(pattern for pattern in spec.exclude if not naming.matching(left_out, pattern))
        spec = msgspec.structs.replace(spec, exclude=for_rows)
        return open_shards(source.place, shards, lambda id_: io.BytesIO(source.read(id_)), spec, settings, progress)
    source = with_unnamed_images(source, others, settings.cache_dir)
    source = with_fields(source, spec, lambda ids: naming.excluded(ids, spec.exclude)[0])
    if spec.regions:
        return _open_regions(source, others, spec, settings, progress)
    dataset = image_dataset(understand(source, spec), spec, settings, progress)[0]
    if found := boxes.box_format(source, others):
        return dataset.with_notices(info("has-boxes", f"There are {found} boxes, too.", USE_BOXES))
    return dataset


def image_dataset(
    layout: Layout, spec: DataSpec, settings: Settings, progress: Progress
) -> tuple[Dataset, dict[str, Scanned]]:
    """The layout's images that can be read, and what their scan found. There may be none, if some cannot be."""
    source = layout.source
    files, faults = scan(source, layout.ids, settings, progress, frames=spec.regions)
    unreadable = _unreadable(layout, faults, spec)
    if not layout.ids and not unreadable:
        raise _no_images(source)
    # Any photo may hold a box of a rare class.
    classes = {"photo": {id_: id_ for id_ in files}} if spec.regions else layout.labels
    reading, notices = choose_reading(source, files, classes, spec, settings.cache_dir)
    if banner := _BANNERS.get(layout.name, 0):
        notices.append(info("banner", f"The banner of {banner} pixels at the foot of each photo is cut off."))
    images = Images(
        np.array(list(files), dtype=object),
        np.array([file.content for file in files.values()], dtype=object),
        FilePixels(source, settings.work_dir),
        msgspec.structs.replace(reading, banner=banner),
        {file.content: file.samples for file in files.values() if file.samples},
    )
    mask_files = [mask for masks in layout.masks.values() for mask in masks]
    bad_masks = scan(source, mask_files, settings, progress, frames=spec.regions)[1] if mask_files else {}
    masks = {id_: kept for id_, own in layout.masks.items() if (kept := tuple(m for m in own if m not in bad_masks))}
    skipped = (*source.skipped, *faults.items(), *bad_masks.items())
    notices = [*source.notices, *layout.notices, *notices]
    dataset = Dataset(source.name, images, {}, skipped, tuple(notices), layout.name, masks)
    return with_patients(replace(dataset.relabel(layout.labels), unreadable=unreadable)), files


def _unreadable(layout: Layout, faults: Mapping[str, str], spec: DataSpec) -> tuple[Unreadable, ...]:
    """The layout's images with `faults`, and the images and folders that the source could not even list."""
    places = [place for place, id_ in enumerate(layout.ids) if id_ in faults]
    found = []
    for before, place in enumerate(places):
        id_ = layout.ids[place]
        classes = {column: labelling.get(id_, "") for column, labelling in layout.labels.items()}
        found.append(Unreadable(id_, faults[id_], place - before, classes))
    skipped = layout.source.skipped
    unlisted = {id_: why for id_, why in skipped if is_image(id_) or why_undecoded(id_) or id_.endswith("/")}
    unwanted = naming.excluded(list(unlisted), (*spec.exclude, *spec.masks))[0]
    readable = [id_ for id_ in layout.ids if id_ not in faults]
    found += [Unreadable(id_, why, bisect(readable, id_)) for id_, why in unlisted.items() if id_ not in unwanted]
    return tuple(found)


def _no_images(source: Source) -> UserError:
    text = f"{source.name} holds no images."
    if source.skipped:
        text += f" Skipped: {with_reasons(source.skipped)}."
    sheets = [id_ for id_ in source.stamps if id_.lower().endswith((".csv", ".tsv"))][:_MOST_FIGURES]
    packed = [id_ for id_ in source.stamps if id_.lower().endswith(CONTAINERS)]
    if packed := packed + [id_ for id_ in sheets if vectors.holds_vectors(source.place / id_)]:
        text += f" Open one of its files instead: {listing(packed, 3)}."
    return UserError(text)


def _open_regions(source: Source, files: list[str], spec: DataSpec, settings: Settings, progress: Progress) -> Dataset:
    """The boxes that `files` annotate. The spec's table may be a COCO file, or name boxes, or name images."""
    coco = boxes.read_coco_file(LabelFile.given(spec, ids=())) if spec.table else None
    annotations = coco or boxes.read_annotations(source, files)

    def regions(spec: DataSpec) -> Dataset:
        layout = understand(source, spec)
        pairing = pair(annotations.found, images_in(layout.source), set(layout.ids))
        pairing.skipped += annotations.damaged
        if not pairing.annotations:
            faults = f": {with_reasons(pairing.skipped, 3)}" if pairing.skipped else ""
            origins = [classes.origin for classes in layout.labels.values() if isinstance(classes, Labelling)]
            advice = "Open the folder that holds both the images and their annotations"
            advice = next((f"Whole images are labelled in {of.text}" for of in origins if of.from_tool), advice)
            text = f"{source.name} has no image with boxes in Pascal VOC, YOLO or COCO{faults}. {advice}."
            raise NoBoxes(text, WITHOUT_REGIONS)
        photos, scanned = image_dataset(layout, spec, settings, progress)
        frames = {id_: file.frame for id_, file in scanned.items() if file.frame}
        return as_regions(photos, frames, pairing).with_notices(*annotations.notices)

    dataset = regions(msgspec.structs.replace(spec, table=None))
    if coco or not spec.table or not len(dataset):
        return dataset
    try:
        return with_given_table(dataset, spec)
    except UserError:
        return regions(spec)


class _ShardIndex(msgspec.Struct):
    """What the cache records of the rows of all shards, one after the other."""

    image_column: str = ""
    paths: list[str] = []
    """The name that each image was stored with."""
    numbered: list[str] = []
    """A name from the shard and the row."""
    spans: list[Span | None] = []
    columns: dict[str, dict[int, str]] = {}


def _image_shards(source: Source, files: Iterable[str]) -> dict[str, str]:
    """The Parquet files among `files` with their stamps, if they hold images."""
    ids = sorted(id_ for id_ in files if id_.lower().endswith(parquet.SUFFIX))
    for id_ in ids:
        with suppress(OSError):
            if parquet.holds(io.BytesIO(source.read(id_)), id_) == "images":
                return {shard: source.stamps[shard] for shard in ids}
    return {}


def open_shards(
    place: Path,
    shards: Mapping[str, object],
    file_of: Callable[[str], Path | BinaryIO],
    spec: DataSpec,
    settings: Settings,
    progress: Progress,
) -> Dataset:
    """The images in the `shards` (name -> stamp), with the other columns as labellings.

    Parquet gives a row only with all the others of its group, so the cache holds a copy of the images.
    """
    if spec.regions:
        raise NoBoxes(f"Boxes are not read from Parquet. Export {place.name} as COCO.", WITHOUT_REGIONS)
    key, folder = fingerprint("parquet", 2, dict(shards)), settings.images_cache_dir
    pack, index = unpacked(
        place, key, folder, _ShardIndex, lambda file: _unpack_shards(list(shards), file_of, file, progress)
    )
    has_names = all(map(is_image, index.paths)) and len(set(index.paths)) == len(index.paths)
    ids = index.paths if has_names else index.numbered
    spans = {id_: span for id_, span in zip(ids, index.spans, strict=True) if span}
    if ids and not spans:
        raise UserError(
            f"The column '{index.image_column}' of {place.name} names images, but does not hold them. Open the images' "
            "folder, or export the data with its images embedded."
        )
    skipped = [(id_, "the row holds no image") for id_ in ids if id_ not in spans]
    source = replace(open_packed(place, pack.open("rb"), spans, key), skipped=skipped)
    layout = understand(source, msgspec.structs.replace(spec, no_guess=tuple(GUESSES.keys() - {"numbers"})))
    labels = {
        heading: Labelling({ids[row]: name for row, name in cells.items()}, LabelOrigin("the Parquet columns"))
        for heading, cells in index.columns.items()
    }
    files = f"{len(shards):,} Parquet files" if len(shards) > 1 else "a Parquet file"
    origin = info("item-column", f"The images are the column '{index.image_column}' of {files}.")
    layout = replace(layout, name=SHARDS_LAYOUT, labels=labels | layout.labels, notices=(origin, *layout.notices))
    return image_dataset(layout, spec, settings, progress)[0]


def _unpack_shards(
    names: list[str], file_of: Callable[[str], Path | BinaryIO], pack: BinaryIO, progress: Progress
) -> _ShardIndex:
    index = _ShardIndex()
    splits = {name: found[-1] for name in names if (found := _SPLIT.findall(name.lower()))}
    for number, name in enumerate(names):
        progress("Reading Parquet", number, len(names))
        with parquet.opened(file_of(name), name) as shard:
            if not (column := parquet.image_column(shard.schema_arrow)):
                continue
            index.image_column, start = column, len(index.spans)
            limits.check(name, start + shard.metadata.num_rows, limits.TABLE_ROWS, "rows")
            columns = dict(parquet.plain_columns(shard, name, [column]).columns)
            if len(set(splits.values())) > 1 and name in splits:
                columns.setdefault("split", [splits[name]] * shard.metadata.num_rows)
            for heading, cells in columns.items():
                index.columns.setdefault(heading, {}).update(enumerate(cells, start))
            stem = name[: -len(parquet.SUFFIX)].replace("/", "-")
            batches = shard.iter_batches(parquet.ROWS_AT_ONCE, columns=[column])
            for row, cell in enumerate(cell for batch in batches for cell in batch[0].to_pylist()):
                content, path = (cell["bytes"], cell.get("path")) if isinstance(cell, dict) else (cell, None)
                index.paths.append(clean(path or "").replace("\\", "/").rpartition("/")[2])
                index.numbered.append(f"{stem}-{row:06d}{suffix_for(content or b'')}")
                index.spans.append(append(pack, content) if content else None)
                limits.check(name, pack.tell(), limits.ZIP_BYTES, "bytes of images")
    progress("Reading Parquet", len(names), len(names))
    return index
