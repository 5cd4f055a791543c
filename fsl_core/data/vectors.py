"""Stored embeddings: an .npz or a Parquet file with labellings, or an .npy whose labels are in a table."""

import json
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from fsl_core.base.errors import UserError, listing
from fsl_core.base.storage import replacing
from fsl_core.data import limits, parquet
from fsl_core.data.annotations.regions import NoBoxes
from fsl_core.data.cells import clean
from fsl_core.data.dataset import Dataset
from fsl_core.data.inference.naming import classes_by_rule, excluded
from fsl_core.data.items import Vectors
from fsl_core.data.outsized import without_outsized
from fsl_core.data.sources.source import check_expansion
from fsl_core.data.tables.joining import names_files, read_in_order
from fsl_core.data.tables.merging import given_labels
from fsl_core.data.tables.sheets import read_table_file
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
    """Whether the file opens as vectors, and not as images. At most a Parquet file's schema is read."""
    if path.suffix.lower() == parquet.SUFFIX:
        return parquet.holds(path, path.name) == "vectors"
    return path.suffix.lower() in SUFFIXES


def open_vectors(path: Path, spec: DataSpec) -> Dataset:
    """The vectors, with the labellings in their file and in the spec's table."""
    if spec.regions or spec.intensity or spec.bands:
        refusal = NoBoxes if spec.regions else UserError
        raise refusal(f"{path.name} holds vectors, not images. Leave out --regions, --intensity and --bands.")
    table, file_column = Path(spec.table) if spec.table else None, spec.file_column
    as_numbers = "numbers" not in spec.no_guess
    warnings: list[str] = []
    if path.suffix.lower() == parquet.SUFFIX:
        matrix, columns, origin = parquet.read_vectors(path, path.name)
        ids = columns.pop(_id_column(path.name, columns, None if table else file_column), None)
    else:
        matrix, columns = _numpy_file(path, warnings)
        ids, origin = columns.pop("id", None), path.name
    _check_shape(matrix, path.name)
    keyed = ids is not None
    if table and not keyed:
        more, more_warnings = read_in_order(table.name, read_table_file(table), len(matrix), spec.sheet, as_numbers)
        ids = more.pop(_id_column(table.name, more, file_column), None)
        columns |= more
        warnings += more_warnings
    items = checked_vectors(matrix, ids, path.name)
    labels = {name: np.array(values, dtype=object) for name, values in columns.items()}
    dataset = Dataset(path.stem, items, labels)
    account = [f"Each vector is {matrix.shape[1]:,} numbers from {origin}."]
    if table and keyed:
        given = given_labels(spec, read_table_file(table), items.ids.tolist())
        dataset = dataset.relabel(given.labels)
        account += given.account
        warnings += given.warnings
    return without_outsized(_by_names(replace(dataset, warnings=tuple(warnings), account=tuple(account)), spec))


def checked_vectors(matrix: np.ndarray, ids: Sequence[str] | None, name: str) -> Vectors:
    """The rows of `matrix` as items. Without `ids`, they are numbered."""
    _check_shape(matrix, name)
    with np.errstate(over="ignore"):
        vectors = np.ascontiguousarray(matrix, dtype=np.float32)
    ids = ids or [str(row) for row in range(len(vectors))]
    if len(set(ids)) < len(ids):
        repeated = [id_ for id_, count in Counter(ids).items() if count > 1]
        raise UserError(f"{name} gives several rows the same id: {listing(repeated)}. Make each id unique.")
    if len(bad := np.flatnonzero(~(np.isfinite(vectors.min(1)) & np.isfinite(vectors.max(1))))):
        rows = listing(f"{row}" if ids[row] == str(row) else f"{row} ({ids[row]})" for row in bad.tolist())
        raise UserError(f"{name} has NaN or infinite values in rows {rows}, counting from 0. Remove those rows.")
    return Vectors(np.array(ids, dtype=object), vectors)


def _check_shape(matrix: np.ndarray, name: str) -> None:
    if matrix.ndim != 2 or 0 in matrix.shape or matrix.dtype.kind not in "fiub":
        raise UserError(f"The embeddings in {name} are {matrix.dtype} {matrix.shape}, not rows of real numbers.")


def _by_names(dataset: Dataset, spec: DataSpec) -> Dataset:
    """Apply `exclude` and `from_name` to the ids, as they are to the names of files."""
    if not spec.exclude and not spec.from_name:
        return dataset
    left_out, account, warnings = excluded(dataset.ids.tolist(), spec.exclude)
    if len(left_out) == len(dataset):
        raise UserError(f"--exclude {listing(spec.exclude)} leaves nothing. Narrow the pattern.")
    if left_out:
        dataset = dataset.take(np.flatnonzero([id_ not in left_out for id_ in dataset.ids]))
    for rule in spec.from_name:
        column, classes = classes_by_rule(dataset.ids.tolist(), rule)
        column = next((own for own in dataset.labels if own.casefold() == column.casefold()), column)
        dataset = dataset.relabel({column: dict.fromkeys(dataset.ids, "")}).relabel({column: classes})
    return replace(dataset, parent=None, account=(*dataset.account, *account), warnings=(*dataset.warnings, *warnings))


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


def _id_column(name: str, columns: dict[str, list[str]], asked: str | None) -> str:
    """The column that names each row, or the empty text."""
    if asked and asked not in columns:
        raise UserError(f"{name} has no column '{asked}'. Its columns are: {listing(columns, 20)}.")
    named = (key for key, cells in columns.items() if names_files(key) and len(set(cells)) == len(cells))
    return asked or next(named, "")


def _numpy_file(path: Path, warnings: list[str]) -> tuple[np.ndarray, dict[str, list[str]]]:
    """The matrix, and each other array that has an entry for each of its rows."""
    arrays = _arrays(path)
    if arrays.pop("format_version", np.array(1)).tolist() not in range(1, _VERSION + 1):
        raise UserError(f"{path.name} was written by a later release. Upgrade Few-Shot Explorer.")
    matrix, columns = arrays.pop("embeddings"), {}
    for name, values in arrays.items():
        if values.ndim == 1 and values.shape == matrix.shape[:1]:
            columns[name] = _texts(values)
        elif values.ndim == 1 and matrix.ndim:
            warnings.append(f"'{name}' has {len(values):,} entries for {len(matrix):,} vectors and was not read.")
    return matrix, columns


def _arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        if path.suffix.lower() == ".npy":
            if path.stat().st_size > limits.VECTOR_BYTES:
                raise UserError(f"{path.name} is larger than the limit of {limits.VECTOR_BYTES:,} bytes. Split it.")
            return {"embeddings": np.load(path, allow_pickle=False)}
        with zipfile.ZipFile(path) as archive:
            check_expansion(archive, path.name, limits.VECTOR_BYTES)
        with np.load(path, allow_pickle=False) as file:
            if "embeddings" not in file:
                raise UserError(f"{path.name} has no array called 'embeddings', only: {listing(file)}. Rename it.")
            return dict(_members(file))
    except UserError:
        raise
    except (ValueError, EOFError, MemoryError, msgspec.DecodeError, zipfile.BadZipFile) as error:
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


def _members(file: Mapping[str, np.ndarray | bytes]) -> Iterator[tuple[str, np.ndarray]]:
    """NumPy gives a member that is no array as bytes."""
    for name, member in file.items():
        if not isinstance(member, bytes):
            yield name, member
        elif name.endswith(".json"):
            yield name.removesuffix(".json"), np.array(msgspec.json.decode(member, type=list[str]), dtype=object)


def _texts(values: np.ndarray) -> list[str]:
    """A labelling as text. Each class is converted once, so that a million rows share a few strings."""
    if values.dtype.kind == "U":
        values = values.astype(object)  # sorting would copy the padding, too
    distinct, inverse = np.unique(values, return_inverse=True)
    if values.dtype.kind == "f":
        names = ["" if np.isnan(value) else str(value).removesuffix(".0") for value in distinct]
    else:
        names = [clean(v.decode(errors="replace") if isinstance(v, bytes) else v) for v in distinct.tolist()]
    return [names[code] for code in inverse.tolist()]
