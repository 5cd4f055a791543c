"""Stored embeddings: an .npz, Parquet or text with labellings, or an .npy whose labels are in a table."""

import json
import math
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO

import msgspec
import numpy as np

from fsl_core.base.errors import UserError, listing
from fsl_core.base.notices import Remedy, info, warning
from fsl_core.base.storage import replacing
from fsl_core.data import limits
from fsl_core.data.annotations.regions import NoBoxes
from fsl_core.data.cells import class_name, whole_numbers
from fsl_core.data.dataset import Dataset, Labelling, LabelOrigin
from fsl_core.data.inference import naming
from fsl_core.data.items import Vectors
from fsl_core.data.outsized import without_outsized
from fsl_core.data.sources.archives import zip_within_limits
from fsl_core.data.tables import parquet, vector_text
from fsl_core.data.tables.joining import with_given_table
from fsl_core.data.tables.label_file import LabelFile
from fsl_core.data.tables.label_files import read_in_order
from fsl_core.data.tables.table import Table
from fsl_core.data.tables.tags import with_tags_apart
from fsl_core.specs.data import DataSpec

SUFFIXES = (".npz", ".npy")
_VERSION = 2
"""Version 2 adds columns in JSON. A file that needs none is written as version 1."""
_MOST_PADDING = 2**24  # bytes; NumPy pads each text of an array to the longest
_MOST_INFLATION = 16  # times the room that the texts themselves take
_PICKLED = (
    "an object array, as pandas gives for text, or a pickle. That can run code, so it is never loaded. Save text as "
    "np.array(values, dtype=str). If you trust the file, this line makes a copy that opens:"
)


def holds_vectors(path: Path) -> bool:
    """Whether the file opens as vectors, and not as images. At most its schema or its first rows are read."""
    is_parquet = parquet.holds(path, path.name) == "vectors"
    return path.suffix.lower() in SUFFIXES or is_parquet or vector_text.holds_vectors(path)


def open_vectors(path: Path, spec: DataSpec) -> Dataset:
    """The vectors, with the labellings in their file and in the spec's table."""
    if for_images := [option for option in ("regions", "intensity", "bands") if getattr(spec, option)]:
        refusal = NoBoxes if spec.regions else UserError
        remedy = Remedy("Read them as they are", dict.fromkeys(for_images, False))
        raise refusal(f"{path.name} holds vectors, not images.", remedy)
    if path.suffix.lower() in SUFFIXES:
        matrix, table = _numpy_file(path)
        origin = path.name
    else:
        is_parquet = path.suffix.lower() == parquet.SUFFIX
        matrix, table, origin = parquet.read_vectors(path, path.name) if is_parquet else vector_text.read_vectors(path)
        table = table.with_keys_from(None if spec.table else spec.file_column)
    _check_shape(matrix, path.name)
    in_order = bool(spec.table) and not table.keys
    if in_order:
        table = _with_rows_in_order(table, spec, len(matrix))
    if in_order or path.suffix.lower() not in SUFFIXES:
        table = _with_cells_read(table, Path(spec.table or path).name, spec)
    dataset = replace(vector_dataset(matrix, table), name=path.stem)
    dataset = dataset.with_notices(info("item-column", f"Each vector is {matrix.shape[1]:,} numbers from {origin}."))
    if spec.table and not in_order:
        dataset = with_given_table(dataset, spec)
    return without_outsized(_by_names(dataset, spec))


def vector_dataset(matrix: np.ndarray, table: Table, dimensions: tuple[str, ...] = ()) -> Dataset:
    """The rows of `matrix` [item, dim], with the table's keys as their ids, or else numbers, and its labellings."""
    name = table.name
    _check_shape(matrix, name)
    with np.errstate(over="ignore"):
        vectors = np.ascontiguousarray(matrix, dtype=np.float32)
    ids = table.keys or [str(row) for row in range(len(vectors))]
    if len(set(ids)) < len(ids):
        repeated = [id_ for id_, count in Counter(ids).items() if count > 1]
        raise UserError(f"{name} gives several rows the same id: {listing(repeated)}. Make each id unique.")
    if len(bad := np.flatnonzero(~(np.isfinite(vectors.min(1)) & np.isfinite(vectors.max(1))))):
        rows = listing(f"{row}" if ids[row] == str(row) else f"{row} ({ids[row]})" for row in bad.tolist())
        raise UserError(f"{name} has NaN or infinite values in rows {rows}, counting from 0. Remove those rows.")
    labels = {heading: np.array(cells, dtype=object) for heading, cells in table.columns.items()}
    return Dataset(name, Vectors(np.array(ids, dtype=object), vectors, dimensions), labels, notices=table.notices)


def _check_shape(matrix: np.ndarray, name: str) -> None:
    if matrix.ndim != 2 or 0 in matrix.shape or matrix.dtype.kind not in "fiub":
        raise UserError(f"The embeddings in {name} are {matrix.dtype} {matrix.shape}, not rows of real numbers.")


def _with_rows_in_order(table: Table, spec: DataSpec, count: int) -> Table:
    """Add the columns of the spec's table, whose rows stand for the `count` vectors in order."""
    file = LabelFile.given(spec, ids=())
    given = read_in_order(file, count)
    if len(given.rows) != count:
        raise UserError(
            f"{file.name} has {len(given.rows):,} rows below its header for {count:,} vectors. It needs "
            "one row for each vector, in the same order."
        )
    given = given.with_keys_from(spec.file_column)
    return Table(table.name, {**table.columns, **given.columns}, given.keys, notices=table.notices + given.notices)


def _with_cells_read(table: Table, name: str, spec: DataSpec) -> Table:
    """The table of the file `name`, with whole numbers and tags read as in any label file."""
    keys = table.keys or [str(row) for row in range(max(map(len, table.columns.values()), default=0))]
    labels = {}
    for heading, cells in table.columns.items():
        wholes = {} if "numbers" in spec.no_guess else whole_numbers(cells)
        labels[heading] = Labelling(dict(zip(keys, map(wholes.get, cells, cells), strict=True)), LabelOrigin(name))
    labels, notices = with_tags_apart(labels, spec)
    columns = {heading: [classes.get(key, "") for key in keys] for heading, classes in labels.items()}
    return replace(table, columns=columns, notices=(*table.notices, *notices))


def _by_names(dataset: Dataset, spec: DataSpec) -> Dataset:
    """Apply `exclude` and `from_name` to the ids, as they are to the names of files."""
    left_out, notices = naming.excluded(dataset.ids.tolist(), spec.exclude)
    if len(left_out) == len(dataset):
        raise naming.nothing_left(spec.exclude)
    if left_out:
        dataset = replace(dataset.take(np.flatnonzero([id_ not in left_out for id_ in dataset.ids])), parent=None)
    by_rule = naming.labellings_by_rules(dataset.ids.tolist(), spec.from_name, dataset.labels)
    cleared = dataset.relabel({column: dict.fromkeys(dataset.ids, "") for column in by_rule})
    return cleared.relabel(by_rule).with_notices(*notices)


def save_vectors(path: Path, dataset: Dataset, vectors: np.ndarray) -> None:
    """Write `vectors` [item, dim] as an .npz, with the dataset's ids and labellings."""
    reserved = ("id", "embeddings", "format_version")
    texts = {"id": dataset.ids} | {
        f"{key}_" if key in reserved else key: cells for key, cells in dataset.labels.items()
    }
    uneven = {name for name, values in texts.items() if _would_inflate(values)}
    arrays = {"id": dataset.ids, "embeddings": vectors, "format_version": np.array(2 if uneven else 1)} | texts
    # np.savez takes names as keywords, so it cannot store a labelling called `file`.
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.json" if name in uneven else f"{name}.npy", "w", force_zip64=True) as member:
                if name in uneven:
                    member.write(json.dumps(array.tolist()).encode())
                else:
                    np.save(member, array.astype(str) if name in texts else array, allow_pickle=False)


def is_saved_vectors(path: Path) -> bool:
    """Whether `save_vectors` wrote the file."""
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return [name.rpartition(".")[0] for name in archive.namelist()[:3]] == ["id", "embeddings", "format_version"]
    return False


def _would_inflate(texts: np.ndarray) -> bool:
    """Whether a few long texts would make an array of all many times as large as they are."""
    lengths = [len(text) + 1 for text in texts.tolist()]
    padded = len(lengths) * max(lengths, default=0)
    return 4 * padded > _MOST_PADDING and padded > _MOST_INFLATION * sum(lengths)


def _numpy_file(path: Path) -> tuple[np.ndarray, Table]:
    """The matrix, and a table of each other array that has an entry for each of its rows."""
    arrays = _arrays(path)
    if arrays.pop("format_version", np.array(1)).tolist() not in range(1, _VERSION + 1):
        raise UserError(f"{path.name} was written by a later release. Upgrade Few-Shot Explorer.")
    matrix, columns, notices = arrays.pop("embeddings"), {}, []
    for name, values in arrays.items():
        if values.ndim == 1 and values.shape == matrix.shape[:1]:
            columns[name] = _texts(values)
        elif values.ndim == 1 and matrix.ndim:
            text = f"'{name}' has {len(values):,} entries for {len(matrix):,} vectors and was not read."
            notices.append(warning("unread-column", text))
    ids = columns.pop("id", [])
    return matrix, Table(path.name, columns, ids, notices=tuple(notices))


def _arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        if path.suffix.lower() == ".npy":
            with path.open("rb") as file:
                return {"embeddings": _array(file, path.name)}
        with zip_within_limits(path, path.name, limits.VECTOR_BYTES) as archive:
            if "embeddings.npy" not in archive.namelist():
                found = listing(name.removesuffix(".npy") for name in archive.namelist())
                raise UserError(f"{path.name} has no array called 'embeddings', only: {found}. Rename it.")
            return dict(_members(archive, path.name))
    except UserError:
        raise
    except Exception as error:  # zipfile, its decompressors and NumPy's parser each have types of their own
        if "pickle" in str(error):
            raise UserError(f"{path.name} holds {_PICKLED} {_mending(path)}") from error
        raise UserError(f"{path.name} is not a whole NumPy file ({error}). Save it again.") from error


def _mending(path: Path) -> str:
    """The line that rewrites the file, beside the old one."""
    name, fixed = str(path), str(path.with_stem(f"{path.stem}-fixed"))
    loaded = f"np.load({name!r}, allow_pickle=True)"
    if path.suffix.lower() == ".npy":
        return f"np.save({fixed!r}, np.array({loaded}.tolist()))"
    plain = "np.array(v.tolist(), dtype=None if k == 'embeddings' else str) if v.dtype == object else v"
    return f"np.savez({fixed!r}, **{{k: {plain} for k, v in {loaded}.items()}})"


def _members(archive: zipfile.ZipFile, name: str) -> Iterator[tuple[str, np.ndarray]]:
    """The vectors of an .npz, and what may be its columns: arrays of one axis, and lists in JSON."""
    for member in archive.namelist():
        key, _, suffix = member.rpartition(".")
        with archive.open(member) as file:
            if suffix == "json":
                limits.check(name, archive.getinfo(member).file_size, limits.TABLE_BYTES, "bytes in a column")
                yield key, np.array(msgspec.json.decode(file.read(), type=list[str]), dtype=object)
            elif suffix == "npy" and (key == "embeddings" or len(_shape(file)) <= 1):
                yield key, _array(file, name)


def _array(file: IO[bytes], name: str) -> np.ndarray:
    """The array in an .npy, unless it is too large as the float32 that vectors are held in."""
    limits.check(name, 4 * math.prod(_shape(file)), limits.VECTOR_BYTES, "bytes of vectors")
    return np.asarray(np.load(file, allow_pickle=False))


def _shape(file: IO[bytes]) -> tuple[int, ...]:
    """The shape that an .npy's header states. What is no .npy has none, and np.load says what it is."""
    shape: tuple[int, ...] = ()
    with suppress(ValueError):
        is_short = np.lib.format.read_magic(file) == (1, 0)
        shape = (np.lib.format.read_array_header_1_0 if is_short else np.lib.format.read_array_header_2_0)(file)[0]
    file.seek(0)
    return shape


def _texts(values: np.ndarray) -> list[str]:
    """A labelling as text. Each class is converted once, so that a million rows share a few strings."""
    if values.dtype.kind == "U":
        values = values.astype(object)  # sorting would copy the padding, too
    distinct, inverse = np.unique(values, return_inverse=True)
    names = list(map(class_name, distinct))
    return [names[code] for code in inverse.tolist()]
