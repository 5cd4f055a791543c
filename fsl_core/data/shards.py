"""Images in Parquet files. A row is given only with all the others of its group, so the cache holds a copy of them."""

import io
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import msgspec

from fsl_core.base.errors import UserError
from fsl_core.base.notices import info
from fsl_core.base.progress import Progress
from fsl_core.base.storage import fingerprint
from fsl_core.data import limits
from fsl_core.data.annotations.regions import WITHOUT_REGIONS, NoBoxes
from fsl_core.data.cells import clean
from fsl_core.data.dataset import Labelling, LabelOrigin
from fsl_core.data.inference.layouts.layout import Layout
from fsl_core.data.inference.understanding import understand
from fsl_core.data.pixels.images import is_image, suffix_for
from fsl_core.data.sources.packed import Span, append, open_packed, unpacked
from fsl_core.data.sources.source import Source
from fsl_core.data.tables import parquet
from fsl_core.specs.data import GUESSES, DataSpec

LAYOUT = "Parquet"
_SPLIT = re.compile(r"(?<![a-z])(train|val|test)(?:ing|id|idation)?(?![a-z])")
_ROWS_AT_ONCE = 64


class _Index(msgspec.Struct):
    """What the cache records of the rows of all shards, one after the other."""

    image_column: str = ""
    paths: list[str] = []
    """The name that each image was stored with."""
    numbered: list[str] = []
    """A name from the shard and the row."""
    spans: list[Span | None] = []
    columns: dict[str, dict[int, str]] = {}


def image_shards(source: Source, files: Iterable[str]) -> dict[str, str]:
    """The Parquet files among `files` with their stamps, if they hold images."""
    ids = sorted(id_ for id_ in files if id_.lower().endswith(parquet.SUFFIX))
    for id_ in ids:
        with suppress(OSError):
            if parquet.holds(io.BytesIO(source.read(id_)), id_) == "images":
                return {shard: source.stamps[shard] for shard in ids}
    return {}


def shard_layout(
    place: Path,
    shards: Mapping[str, object],
    file_of: Callable[[str], Path | BinaryIO],
    spec: DataSpec,
    cache_dir: Path,
    progress: Progress,
) -> Layout:
    """The images in the `shards` (name -> stamp), with the other columns as labellings."""
    if spec.regions:
        raise NoBoxes(f"Boxes are not read from Parquet. Export {place.name} as COCO.", WITHOUT_REGIONS)
    key = fingerprint("parquet", 2, dict(shards))
    pack, index = unpacked(place, key, cache_dir, _Index, lambda file: _unpack(list(shards), file_of, file, progress))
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
    return replace(layout, name=LAYOUT, labels=labels | layout.labels, notices=(origin, *layout.notices))


def _unpack(names: list[str], file_of: Callable[[str], Path | BinaryIO], pack: BinaryIO, progress: Progress) -> _Index:
    index = _Index()
    splits = {name: found[-1] for name in names if (found := _SPLIT.findall(name.lower()))}
    for number, name in enumerate(names):
        progress("Reading Parquet", number, len(names))
        with parquet.opened(file_of(name), name) as shard:
            if not (column := parquet.image_column(shard.schema_arrow)):
                continue
            index.image_column, start = column, len(index.spans)
            columns = dict(parquet.plain_columns(shard, name, [column]).columns)
            if len(set(splits.values())) > 1 and name in splits:
                columns.setdefault("split", [splits[name]] * shard.metadata.num_rows)
            for heading, cells in columns.items():
                index.columns.setdefault(heading, {}).update(enumerate(cells, start))
            stem = name[: -len(parquet.SUFFIX)].replace("/", "-")
            batches = shard.iter_batches(_ROWS_AT_ONCE, columns=[column])
            for row, cell in enumerate(cell for batch in batches for cell in batch[0].to_pylist()):
                content, path = (cell["bytes"], cell.get("path")) if isinstance(cell, dict) else (cell, None)
                index.paths.append(clean(path or "").replace("\\", "/").rpartition("/")[2])
                index.numbered.append(f"{stem}-{row:06d}{suffix_for(content or b'')}")
                index.spans.append(append(pack, content) if content else None)
                limits.check(name, pack.tell(), limits.ZIP_BYTES, "bytes of images")
    progress("Reading Parquet", len(names), len(names))
    return index
