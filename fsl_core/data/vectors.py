"""Stored embeddings: an .npz with labellings, or an .npy whose labels are in a table."""

import zipfile
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from fsl_core.data import limits
from fsl_core.data.cells import read_table_file
from fsl_core.data.dataset import Dataset, clean
from fsl_core.data.items import Vectors
from fsl_core.data.sources import check_expansion
from fsl_core.data.tables import join_table, names_files, read_in_order
from fsl_core.errors import UserError, listing
from fsl_core.storage import replacing

SUFFIXES = (".npz", ".npy")
_VERSION = 1


def open_vectors(path: Path, table: Path | None, file_column: str | None) -> Dataset:
    """The vectors, with the labellings in their file and in `table`."""
    arrays = _arrays(path)
    if arrays.pop("format_version", np.array(1)).tolist() not in range(1, _VERSION + 1):
        raise UserError(f"{path.name} was written by a later release. Upgrade Few-Shot Explorer.")
    matrix = arrays.pop("embeddings")
    if matrix.ndim != 2 or 0 in matrix.shape or matrix.dtype.kind not in "fiub":
        raise UserError(f"The embeddings in {path.name} are {matrix.dtype} {matrix.shape}, not rows of real numbers.")
    with np.errstate(over="ignore"):
        vectors = np.ascontiguousarray(matrix, dtype=np.float32)
    columns, warnings = {}, []
    for name, values in arrays.items():
        if values.shape == (len(vectors),):
            columns[name] = _texts(values)
        elif values.ndim == 1:
            warnings.append(f"'{name}' has {len(values):,} entries for {len(vectors):,} vectors and was not read.")
    ids = columns.pop("id", None)
    keyed = ids is not None
    if table and not keyed:
        more, more_warnings = read_in_order(table.name, read_table_file(table), len(vectors))
        key = file_column or next(
            (h for h, cells in more.items() if names_files(h) and len(set(cells)) == len(cells)), ""
        )
        if file_column and key not in more:
            raise UserError(f"{table.name} has no column '{key}'. Its columns are: {listing(more, 20)}.")
        ids = more.pop(key, None)
        columns |= more
        warnings += more_warnings
    ids = ids or [str(row) for row in range(len(vectors))]
    if len(set(ids)) < len(ids):
        repeated = [id_ for id_, count in Counter(ids).items() if count > 1]
        raise UserError(f"{path.name} gives several rows the same id: {listing(repeated)}. Make each id unique.")
    if len(bad := np.flatnonzero(~(np.isfinite(vectors.min(1)) & np.isfinite(vectors.max(1))))):
        rows = listing(f"{row}" if ids[row] == str(row) else f"{row} ({ids[row]})" for row in bad)
        raise UserError(f"{path.name} has NaN or infinite values in rows {rows}, counting from 0. Remove those rows.")
    labels = {name: np.array(values, dtype=object) for name, values in columns.items()}
    dataset = Dataset(path.stem, Vectors(np.array(ids, dtype=object), vectors), labels)
    if table and keyed:
        joined = join_table(table.name, read_table_file(table), ids, file_column)
        dataset = dataset.relabel(joined.labels)
        warnings += joined.warnings
    return replace(dataset, warnings=tuple(warnings))


def save_vectors(path: Path, dataset: Dataset, vectors: np.ndarray) -> None:
    """Write `vectors` [item, dim] as an .npz, with the dataset's ids and labellings."""
    reserved = {"id": dataset.ids.astype(str), "embeddings": vectors, "format_version": np.array(_VERSION)}
    labels = {f"{name}_" if name in reserved else name: values.astype(str) for name, values in dataset.labels.items()}
    # np.savez takes names as keywords, so it cannot store a labelling called `file`.
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, array in (reserved | labels).items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def is_saved_vectors(path: Path) -> bool:
    """Whether `save_vectors` wrote the file."""
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return archive.namelist()[:3] == ["id.npy", "embeddings.npy", "format_version.npy"]
    return False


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
            return dict(file)
    except UserError:
        raise
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile) as error:
        if "pickle" in str(error):
            raise UserError(
                f"{path.name} holds an object array or a pickle, which can run code and is never loaded. Save text "
                "as np.array(values, dtype=str)."
            ) from error
        raise UserError(f"{path.name} is not a whole NumPy file ({error}). Save it again.") from error


def _texts(values: np.ndarray) -> list[str]:
    """A labelling as text. Each class is converted once, so that a million rows share a few strings."""
    distinct, inverse = np.unique(values, return_inverse=True)
    if values.dtype.kind == "f":
        names = ["" if np.isnan(value) else str(value).removesuffix(".0") for value in distinct]
    else:
        names = [clean(v.decode(errors="replace") if isinstance(v, bytes) else v) for v in distinct.tolist()]
    return [names[code] for code in inverse.tolist()]
