"""Parquet files that hold the items themselves: images, as Hugging Face stores them, or vectors."""

import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, BinaryIO

import msgspec
import numpy as np

from fsl_core.base.errors import UserError
from fsl_core.base.progress import Progress
from fsl_core.base.storage import fingerprint
from fsl_core.data import limits
from fsl_core.data.cells import clean
from fsl_core.data.pixels.images import is_image, suffix_for
from fsl_core.data.sources.packed import Packed, Span, append, unpacked
from fsl_core.specs.data import Labels

if TYPE_CHECKING:
    import pyarrow
    from pyarrow.parquet import ParquetFile

SUFFIX = ".parquet"
LAYOUT = "Parquet"
_IMAGE_NAME = re.compile(r"image|img|photo|picture|jpe?g|png|webp|bytes|content|data", re.IGNORECASE)
_MASK_NAME = re.compile(r"mask|seg|annot|label|depth", re.IGNORECASE)
_VECTOR_NAME = re.compile(r"emb|vec|feat|repr|latent", re.IGNORECASE)
_GEOMETRY_NAME = re.compile(r"box|point|polygon|coord|landmark|area|size|seg", re.IGNORECASE)
_SPLIT = re.compile(r"(?<![a-z])(train|val|test)(?:ing|id|idation)?(?![a-z])")
_FEWEST_DIMENSIONS = 8  # fewer numbered columns of floats are more likely measurements in a label table
_ROWS_AT_ONCE = 64

Shard = Callable[[], Path | BinaryIO]
"""Gives the file when it is needed."""


class _Rows(msgspec.Struct):
    """Of all shards, one after the other."""

    image_column: str = ""
    paths: list[str] = []
    """The name that each image was stored with."""
    numbered: list[str] = []
    """A name from the shard and the row."""
    spans: list[Span | None] = []
    columns: dict[str, dict[int, str]] = {}


def holds(file: Path | BinaryIO, name: str) -> str | None:
    """`images`, `vectors`, or None for a label table or a damaged file. Only the schema is read."""
    with suppress(UserError, OSError), _opened(file, name) as parquet:
        if _image_column(parquet.schema_arrow):
            return "images"
        if _vector_columns(parquet.schema_arrow) and PurePosixPath(name).stem.lower() != "metadata":
            return "vectors"
    return None


def open_images(
    place: Path, shards: Mapping[str, Shard], stamp: object, cache_dir: Path, progress: Progress
) -> tuple[Packed, Labels, str]:
    """The images as a Source, the other columns as labellings, and a sentence that says so.

    Parquet gives a row only with all the others of its group, so the cache holds a copy of the images.
    """
    key = fingerprint("parquet", 1, stamp)
    pack, rows = unpacked(place, key, cache_dir, _Rows, lambda file: _unpack(shards, file, progress))
    ids = rows.paths if all(map(is_image, rows.paths)) and len(set(rows.paths)) == len(rows.paths) else rows.numbered
    spans = {id_: span for id_, span in zip(ids, rows.spans, strict=True) if span}
    skipped = [(id_, "the row holds no image") for id_ in ids if id_ not in spans]
    if ids and not spans:
        raise UserError(
            f"The column '{rows.image_column}' of {place.name} names images, but does not hold them. Open the images' "
            "folder, or export the data with its images embedded."
        )
    labels = {name: {ids[row]: text for row, text in cells.items()} for name, cells in rows.columns.items()}
    files = f"{len(shards):,} Parquet files" if len(shards) > 1 else "a Parquet file"
    sentence = f"The images are the column '{rows.image_column}' of {files}."
    return Packed(place, pack, spans, key, skipped), labels, sentence


def read_vectors(file: Path | BinaryIO, name: str) -> tuple[np.ndarray, dict[str, list[str]], str]:
    """The vectors [row, dim], the other columns as text, and the vectors' own columns in words."""
    import pyarrow.compute

    with _opened(file, name) as parquet:
        names = _vector_columns(parquet.schema_arrow)
        _check_size(name, 4 * _value_count(parquet, names), limits.VECTOR_BYTES, "bytes of vectors")
        table = parquet.read(names)
        columns = _text_columns(parquet, name, leave=names)
        if len(names) > 1:
            matrix = np.column_stack([column.to_numpy() for column in table.columns])
            return matrix, columns, f"the columns '{names[0]}' to '{names[-1]}'"
        lengths = pyarrow.compute.list_value_length(table[0]).fill_null(0).to_numpy()
        dim = int(np.bincount(lengths, minlength=1).argmax())
        if len(odd := np.flatnonzero(lengths != dim)):
            raise UserError(
                f"Row {odd[0]} of {name}, counting from 0, has {lengths[odd[0]]} numbers in '{names[0]}', where most "
                f"have {dim}. Remove the {len(odd):,} rows that differ."
            )
        matrix = np.array(pyarrow.compute.list_flatten(table[0]).to_numpy()).reshape(len(lengths), dim)
        return matrix, columns, f"the column '{names[0]}'"


@contextmanager
def _opened(file: Path | BinaryIO, name: str) -> Iterator["ParquetFile"]:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(file, buffer_size=io.DEFAULT_BUFFER_SIZE * 128, pre_buffer=False) as parquet:
            yield parquet
    except (pyarrow.ArrowException, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # the disk's fault
            raise
        raise UserError(f"{name} is not a whole Parquet file ({error}). Download or export it again.") from error


def _check_size(name: str, size: int, most: int, unit: str) -> None:
    if size > most:
        raise UserError(f"{name} has more than the limit of {most:,} {unit}. Split it.")


def _value_count(parquet: "ParquetFile", names: list[str]) -> int:
    groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
    chunks = (group.column(number) for group in groups for number in range(group.num_columns))
    wanted = set(names)
    return sum(chunk.num_values for chunk in chunks if chunk.path_in_schema.partition(".list.")[0] in wanted)


def _image_column(schema: "pyarrow.Schema") -> str | None:
    from pyarrow import types

    def is_bytes(kind: "pyarrow.DataType") -> bool:
        return bool(types.is_binary(kind) or types.is_large_binary(kind) or types.is_binary_view(kind))

    found = [
        column.name
        for column in schema
        if (types.is_struct(column.type) and any(part.name == "bytes" for part in column.type))
        or (is_bytes(column.type) and _IMAGE_NAME.search(column.name))
    ]
    return likeliest_images(found) if found else None


def likeliest_images(columns: Iterable[str]) -> str:
    """Of several columns that hold images, the one whose name least suggests masks."""
    return min(columns, key=lambda name: (bool(_MASK_NAME.search(name)), not _IMAGE_NAME.search(name)))


def names_vectors(column: str) -> bool:
    """Whether a column is named as embeddings are."""
    return bool(_VECTOR_NAME.search(column))


def could_be_vectors(column: str) -> bool:
    """Whether a column of lists of numbers is not named as boxes or points are."""
    return names_vectors(column) or not _GEOMETRY_NAME.search(column)


def likeliest_vectors(columns: Iterable[str]) -> str:
    """Of several columns that hold lists of numbers."""
    return min(columns, key=lambda name: not names_vectors(name))


def _vector_columns(schema: "pyarrow.Schema") -> list[str]:
    """One column of lists, or a run of numbered columns such as `dim_0`, `dim_1` and so on."""
    from pyarrow import types

    lists, numbered = [], dict[str, list[str]]()
    for column in schema:
        kind, named = column.type, names_vectors(column.name)
        if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
            floats = types.is_floating(kind.value_type)
            if (floats and could_be_vectors(column.name)) or (named and types.is_integer(kind.value_type)):
                lists.append(column.name)
        elif types.is_floating(kind) and column.name[-1:].isdigit():
            numbered.setdefault(column.name.rstrip("0123456789"), []).append(column.name)
    if lists:
        return [likeliest_vectors(lists)]
    longest = max(numbered.values(), key=len, default=[])
    return longest if len(longest) >= _FEWEST_DIMENSIONS else []


def _class_names(schema: "pyarrow.Schema") -> dict[str, list[str]]:
    """Hugging Face stores a class as its number, and the names in the schema's metadata."""
    with suppress(KeyError, TypeError, ValueError, AttributeError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {name: kind["names"] for name, kind in features.items() if isinstance(kind, dict) and "names" in kind}
    return {}


def _text_columns(parquet: "ParquetFile", name: str, leave: list[str]) -> dict[str, list[str]]:
    """Each column that has one plain value in a row."""
    from pyarrow import types

    _check_size(name, parquet.metadata.num_rows, limits.TABLE_ROWS, "rows")
    schema, left = parquet.schema_arrow, set(leave)
    plain = [
        column.name
        for column in schema
        if not (types.is_nested(column.type) or "binary" in str(column.type) or column.name in left)
        and not (column.name.startswith("__index_level") and types.is_integer(column.type))
    ]
    table, classes = parquet.read(plain), _class_names(schema)
    return {
        "id" if key == "__index_level_0__" else clean(key): [_text(v, classes.get(key)) for v in table[key].to_pylist()]
        for key in plain
    }


def _text(value: Any, classes: list[str] | None) -> str:
    if classes and isinstance(value, int) and value < len(classes):
        return clean(classes[value]) if value >= 0 else ""  # -1 hides a test set's labels
    if isinstance(value, float):
        return "" if np.isnan(value) else repr(value).removesuffix(".0")
    return "" if value is None else clean(value)


def _unpack(shards: Mapping[str, Shard], pack: BinaryIO, progress: Progress) -> _Rows:
    rows = _Rows()
    splits = {name: found[-1] for name in shards if (found := _SPLIT.findall(name.lower()))}
    for number, (name, shard) in enumerate(shards.items()):
        progress("Reading Parquet", number, len(shards))
        with _opened(shard(), name) as parquet:
            if not (column := _image_column(parquet.schema_arrow)):
                continue
            rows.image_column, start = column, len(rows.spans)
            texts = _text_columns(parquet, name, [column])
            if len(set(splits.values())) > 1 and name in splits:
                texts.setdefault("split", [splits[name]] * parquet.metadata.num_rows)
            for key, cells in texts.items():
                rows.columns.setdefault(key, {}).update(enumerate(cells, start))
            batches = parquet.iter_batches(_ROWS_AT_ONCE, columns=[column])
            for row, cell in enumerate(cell for batch in batches for cell in batch[0].to_pylist()):
                content, path = (cell["bytes"], cell.get("path")) if isinstance(cell, dict) else (cell, None)
                rows.paths.append(clean(path or "").replace("\\", "/").rpartition("/")[2])
                rows.numbered.append(f"{name[: -len(SUFFIX)].replace('/', '-')}-{row:06d}{suffix_for(content or b'')}")
                rows.spans.append(append(pack, content) if content else None)
                _check_size(name, pack.tell(), limits.ZIP_BYTES, "bytes of images")
    progress("Reading Parquet", len(shards), len(shards))
    return rows
