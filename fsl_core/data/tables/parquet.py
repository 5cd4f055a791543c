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
from fsl_core.data.text import DAMAGE

if TYPE_CHECKING:
    import pyarrow
    from pyarrow.parquet import ParquetFile

SUFFIX = ".parquet"
ROWS_AT_ONCE = 64
"""So few that they fit in memory, whatever their cells hold."""
_VALUE_BYTES = 16  # what a number takes as text
FEWEST_DIMENSIONS = 8  # fewer numbered columns of floats are more likely measurements in a label table


@contextmanager
def opened(file: Path | BinaryIO, name: str) -> Iterator["ParquetFile"]:
    """The open file. Damage that is met while it is in use becomes a UserError."""
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(file, buffer_size=io.DEFAULT_BUFFER_SIZE * 128, pre_buffer=False) as parquet:
            yield parquet
    except (pyarrow.ArrowException, OSError, UnicodeError, OverflowError) as error:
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
        keys = [key for key in parquet.schema_arrow.names if "__index_level" not in key]
        _check_table(parquet, name, keys)
        columns = {key: _cells(parquet, key) for key in keys}
    return [list(columns), *zip(*columns.values(), strict=True)]


def read_vectors(file: Path | BinaryIO, name: str) -> tuple[np.ndarray, Table, str]:
    """The vectors [row, dim], the other columns as a table, and the vectors' columns in words."""
    import pyarrow.compute

    with opened(file, name) as parquet:
        names = _vector_columns(parquet.schema_arrow)
        limits.check(name, 4 * _value_count(parquet, names), limits.VECTOR_BYTES, "bytes of vectors")
        others = plain_columns(parquet, name, leave=set(names))
        table = parquet.read(names)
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

    plain = [
        column.name
        for column in parquet.schema_arrow
        if not (types.is_nested(column.type) or "binary" in str(column.type) or column.name in leave)
        and not (column.name.startswith("__index_level") and types.is_integer(column.type))
    ]
    _check_table(parquet, name, plain)
    names = _class_names(parquet.schema_arrow)
    headings = {key: "id" if key == "__index_level_0__" else clean(key) for key in plain}
    return Table(name, {heading: _cells(parquet, key, names.get(key)) for key, heading in headings.items()})


def _check_table(parquet: "ParquetFile", name: str, keys: list[str]) -> None:
    """Refuse columns that are too large once they are unpacked. Parquet stores a repeated value only once."""
    import pyarrow.compute
    from pyarrow import types

    rows = parquet.metadata.num_rows
    limits.check(name, rows, limits.TABLE_ROWS, "rows")
    size = _VALUE_BYTES * _value_count(parquet, keys)
    limits.check(name, size, limits.TABLE_BYTES, "bytes when unpacked")
    for column in parquet.schema_arrow:
        if column.name in keys and not types.is_primitive(column.type):
            is_coded = types.is_dictionary(column.type)  # it stays small, and each batch would repeat its dictionary
            for (cells,) in parquet.iter_batches(rows + 1 if is_coded else ROWS_AT_ONCE, columns=[column.name]):
                if is_coded:
                    lengths = pyarrow.compute.binary_length(cells.dictionary).take(cells.indices)
                    size += pyarrow.compute.sum(lengths, min_count=0).as_py()
                else:
                    size += cells.get_total_buffer_size()
                limits.check(name, size, limits.TABLE_BYTES, "bytes when unpacked")


def _cells(parquet: "ParquetFile", key: str, names: Sequence[str] | None = None) -> list[str]:
    """A column as text. Equal cells share one string, so that a repeated value takes its room only once."""
    known: dict[str, str] = {}
    values = (value for batch in parquet.iter_batches(4096, columns=[key]) for value in batch[0].to_pylist())
    return [known.setdefault(text := class_name(value, names), text) for value in values]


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
    inside = tuple(f"{name}." for name in names)  # the values of a list or a struct
    return sum(c.num_values for c in chunks if c.path_in_schema in wanted or c.path_in_schema.startswith(inside))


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
    return run if len(run) >= FEWEST_DIMENSIONS else []


def _class_names(schema: "pyarrow.Schema") -> dict[str, list[str]]:
    """Each column's class names, from the metadata in which Hugging Face keeps them."""
    with suppress(*DAMAGE, AttributeError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {name: kind["names"] for name, kind in features.items() if isinstance(kind, dict) and "names" in kind}
    return {}
