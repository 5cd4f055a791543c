"""Turn a source of files into a Dataset: of its images, of the boxes in them, or of the images in its Parquet files."""

import io
from pathlib import Path

import msgspec
import numpy as np

from fsl_core.base.errors import UserError, listing
from fsl_core.base.notices import info
from fsl_core.base.progress import Progress
from fsl_core.data import vectors
from fsl_core.data.annotations import boxes
from fsl_core.data.annotations.annotated_images import pair
from fsl_core.data.annotations.regions import WITHOUT_REGIONS, NoBoxes, as_regions
from fsl_core.data.dataset import Dataset, with_reasons
from fsl_core.data.inference import naming
from fsl_core.data.inference.layouts.layout import Layout
from fsl_core.data.inference.understanding import understand
from fsl_core.data.items import Images
from fsl_core.data.pixels.files import FilePixels
from fsl_core.data.pixels.images import is_image
from fsl_core.data.pixels.intensity import choose_reading
from fsl_core.data.pixels.scan import Scanned, scan
from fsl_core.data.shards import image_shards, shard_layout
from fsl_core.data.sources import tars
from fsl_core.data.sources.source import Source
from fsl_core.data.tables import parquet
from fsl_core.data.tables.label_file import LabelFile
from fsl_core.data.tables.merging import with_given_table
from fsl_core.data.tables.table import USE_BOXES
from fsl_core.specs.data import DataSpec

CONTAINERS = (".zip", *tars.SUFFIXES, parquet.SUFFIX, *vectors.SUFFIXES)
"""How the files end that hold their items themselves."""
_BANNERS = {"FGVC-Aircraft": 20}  # rows of copyright notice, which its authors ask to have cut
_MOST_FIGURES = 10  # a repository of Parquet shards may have a few images for its README


def open_source(source: Source, spec: DataSpec, cache_dir: Path, progress: Progress) -> Dataset:
    """The items in a folder or an archive, before any filter."""
    others = [id_ for id_ in source.stamps if not is_image(id_)]
    few_images = len(source.stamps) - len(others) <= _MOST_FIGURES
    left_out = naming.excluded(others, spec.exclude)[0]
    others = [id_ for id_ in others if id_ not in left_out]
    if few_images and (shards := image_shards(source, others)):
        for_rows = tuple(pattern for pattern in spec.exclude if not naming.matching(left_out, pattern))
        spec = msgspec.structs.replace(spec, exclude=for_rows)
        layout = shard_layout(source.place, shards, lambda id_: io.BytesIO(source.read(id_)), spec, cache_dir, progress)
        return image_dataset(layout, spec, cache_dir, progress)[0]
    if spec.regions:
        return _open_regions(source, others, spec, cache_dir, progress)
    dataset = image_dataset(understand(source, spec), spec, cache_dir, progress)[0]
    if found := boxes.box_format(source, others):
        return dataset.with_notices(info("has-boxes", f"There are {found} boxes, too.", USE_BOXES))
    return dataset


def image_dataset(
    layout: Layout, spec: DataSpec, cache_dir: Path, progress: Progress
) -> tuple[Dataset, dict[str, Scanned]]:
    """The layout's images that can be read, and what their scan found."""
    source = layout.source
    if not layout.ids:
        raise _no_images(source)
    files, faults = scan(source, layout.ids, cache_dir, progress, frames=spec.regions)
    if not files:
        raise UserError(f"No image in {source.name} can be read: {with_reasons(faults.items())}.")
    reading, notices = choose_reading(source, files, spec, cache_dir)
    if banner := _BANNERS.get(layout.name, 0):
        notices.append(info("banner", f"The banner of {banner} pixels at the foot of each photo is cut off."))
    images = Images(
        np.array(list(files), dtype=object),
        np.array([file.content for file in files.values()], dtype=object),
        FilePixels(source),
        msgspec.structs.replace(reading, banner=banner),
        frozenset(file.content for file in files.values() if file.samples),
        frozenset(file.samples.bands if file.samples else 3 for file in files.values()),
    )
    skipped, notices = (*source.skipped, *faults.items()), [*source.notices, *layout.notices, *notices]
    dataset = Dataset(source.name, images, {}, skipped, tuple(notices), layout.name, layout.masks)
    return dataset.relabel(layout.labels), files


def _no_images(source: Source) -> UserError:
    text = f"{source.name} holds no images."
    if source.skipped:
        text += f" Skipped: {with_reasons(source.skipped)}."
    if packed := [id_ for id_ in source.stamps if id_.lower().endswith(CONTAINERS)]:
        text += f" Open one of its files instead: {listing(packed, 3)}."
    return UserError(text)


def _open_regions(source: Source, files: list[str], spec: DataSpec, cache_dir: Path, progress: Progress) -> Dataset:
    """The boxes that `files` annotate. The spec's table may be a COCO file, or name boxes, or name images."""
    coco = boxes.read_coco_file(LabelFile.given(spec, ids=())) if spec.table else None
    annotations = coco or boxes.read_annotations(source, files)

    def regions(spec: DataSpec) -> Dataset:
        layout = understand(source, spec)
        pairing = pair(annotations.found, filter(is_image, layout.source.stamps), set(layout.ids))
        pairing.skipped += annotations.damaged
        if not pairing.annotations:
            faults = f": {with_reasons(pairing.skipped, 3)}" if pairing.skipped else ""
            raise NoBoxes(
                f"{source.name} has no image with boxes in Pascal VOC, YOLO or COCO{faults}. Open the folder that "
                "holds both the images and their annotations.",
                WITHOUT_REGIONS,
            )
        photos, scanned = image_dataset(layout, spec, cache_dir, progress)
        frames = {id_: file.frame for id_, file in scanned.items() if file.frame}
        return as_regions(photos, frames, pairing).with_notices(*annotations.notices)

    dataset = regions(msgspec.structs.replace(spec, table=None))
    if coco or not spec.table:
        return dataset
    try:
        return with_given_table(dataset, spec)
    except UserError:
        return regions(spec)
