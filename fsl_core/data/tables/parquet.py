"""Parquet files, which may hold a label table, vectors, or images as Hugging Face stores them."""

import io
import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from fsl_core.base.errors import UserError
from fsl_core.data import limits
from fsl_core.data.cells import class_name, clean
from fsl_core.data.headings import could_be_vectors, likeliest_images, longest_run, names_images, names_vectors
from fsl_core.data.tables.table import Table

if TYPE_CHECKING:
    import pyarrow
    from pyarrow.parquet import ParquetFile

SUFFIX = ".parquet"
_FEWEST_DIMENSIONS = 8  # fewer numbered columns of floats are more likely measurements in a label table


@contextmanager
def opened(file: Path | BinaryIO, name: str) -> Iterator["ParquetFile"]:
    """The open file. Damage that is met while it is in use becomes a UserError."""
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(file, buffer_size=io.DEFAULT_BUFFER_SIZE * 128, pre_buffer=False) as parquet:
            yield parquet
    except (pyarrow.ArrowException, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # the disk's fault
            raise
        raise UserError(f"{name} is not a whole Parquet file ({error}). Download or export it again.") from error


def holds(file: Path | BinaryIO, name: str) -> str | None:
    """`images`, `vectors`, or None for a label table, a damaged file or no Parquet. Only the schema is read."""
    if not name.lower().endswith(SUFFIX):
        return None
    with suppress(UserError, OSError), opened(file, name) as parquet:
        if image_column(parquet.schema_arrow):
            return "images"
        if _vector_columns(parquet.schema_arrow) and PurePosixPath(name).stem.lower() != "metadata":
            return "vectors"
    return None


def read_rows(file: BinaryIO, name: str) -> list[Sequence[object]]:
    """A label table's header and rows."""
    with opened(file, name) as parquet:
        limits.check(name, parquet.metadata.num_rows, limits.TABLE_ROWS, "rows")
        size = sum(parquet.metadata.row_group(group).total_byte_size for group in range(parquet.num_row_groups))
        limits.check(name, size, limits.TABLE_BYTES, "bytes")
        columns = {key: cells for key, cells in parquet.read().to_pydict().items() if "__index_level" not in key}
    return [list(columns), *zip(*columns.values(), strict=True)]


def read_vectors(file: Path | BinaryIO, name: str) -> tuple[np.ndarray, Table, str]:
    """The vectors [row, dim], the other columns as a table, and the vectors' columns in words."""
    import pyarrow.compute

    with opened(file, name) as parquet:
        names = _vector_columns(parquet.schema_arrow)
        limits.check(name, 4 * _value_count(parquet, names), limits.VECTOR_BYTES, "bytes of vectors")
        table = parquet.read(names)
        others = plain_columns(parquet, name, leave=set(names))
        if len(names) > 1:
            matrix = np.column_stack([column.to_numpy() for column in table.columns])
            return matrix, others, f"the columns '{names[0]}' to '{names[-1]}'"
        lengths = pyarrow.compute.list_value_length(table[0]).fill_null(0).to_numpy()
        dim = int(np.bincount(lengths, minlength=1).argmax())
        if len(odd := np.flatnonzero(lengths != dim)):
            raise UserError(
                f"Row {odd[0]} of {name}, counting from 0, has {lengths[odd[0]]} numbers in '{names[0]}', where most "
                f"have {dim}. Remove the {len(odd):,} rows that differ."
            )
        matrix = np.array(pyarrow.compute.list_flatten(table[0]).to_numpy()).reshape(len(lengths), dim)
        return matrix, others, f"the column '{names[0]}'"


def plain_columns(parquet: "ParquetFile", name: str, leave: Collection[str]) -> Table:
    """The columns that have one plain value in a row, apart from those to `leave`."""
    from pyarrow import types

    limits.check(name, parquet.metadata.num_rows, limits.TABLE_ROWS, "rows")
    plain = [
        column.name
        for column in parquet.schema_arrow
        if not (types.is_nested(column.type) or "binary" in str(column.type) or column.name in leave)
        and not (column.name.startswith("__index_level") and types.is_integer(column.type))
    ]
    names, columns = _class_names(parquet.schema_arrow), {}
    for key, cells in parquet.read(plain).to_pydict().items():
        columns["id" if key == "__index_level_0__" else clean(key)] = [class_name(c, names.get(key)) for c in cells]
    return Table(name, columns)


def image_column(schema: "pyarrow.Schema") -> str | None:
    """The column that holds images, if one does."""
    from pyarrow import types

    def is_bytes(kind: "pyarrow.DataType") -> bool:
        return bool(types.is_binary(kind) or types.is_large_binary(kind) or types.is_binary_view(kind))

    found = [
        column.name
        for column in schema
        if (types.is_struct(column.type) and any(part.name == "bytes" for part in column.type))
        or (is_bytes(column.type) and names_images(column.name))
    ]
    return likeliest_images(found) if found else None


def _value_count(parquet: "ParquetFile", names: list[str]) -> int:
    groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
    chunks = (group.column(number) for group in groups for number in range(group.num_columns))
    wanted = set(names)
    return sum(chunk.num_values for chunk in chunks if chunk.path_in_schema.partition(".list.")[0] in wanted)


def _vector_columns(schema: "pyarrow.Schema") -> list[str]:
    """One column of lists, or a run of numbered columns such as `dim_0`, `dim_1` and so on."""
    from pyarrow import types

    lists = []
    for column in schema:
        if types.is_list(column.type) or types.is_large_list(column.type) or types.is_fixed_size_list(column.type):
            floats = types.is_floating(column.type.value_type)
            integers = types.is_integer(column.type.value_type)
            if (floats and could_be_vectors(column.name)) or (integers and names_vectors(column.name)):
                lists.append(column.name)
    if lists:
        return [max(lists, key=names_vectors)]
    run = longest_run(column.name for column in schema if types.is_floating(column.type))
    return run if len(run) >= _FEWEST_DIMENSIONS else []


def _class_names(schema: "pyarrow.Schema") -> dict[str, list[str]]:
    """Each column's class names, from the metadata in which Hugging Face keeps them."""
    with suppress(KeyError, TypeError, ValueError, AttributeError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {name: kind["names"] for name, kind in features.items() if isinstance(kind, dict) and "names" in kind}
    return {}
