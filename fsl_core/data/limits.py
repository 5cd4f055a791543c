"""Sizes past which input is refused. docs/data.md states them."""

from fsl_core.base.errors import UserError

IMAGE_PIXELS = 160_000_000
RASTER_BYTES = 2**31
FILE_BYTES = 2**30
ZIP_ENTRIES = 2_000_000
ZIP_BYTES = 200 * 2**30
TABLE_BYTES = 2**29
TABLE_ROWS = 2_000_000
TABLE_PADDING = 20_000_000  # empty cells that a few stray ones may bring in: about a second's work
VECTOR_BYTES = 16 * 2**30


def check(name: str, size: int, most: int, unit: str) -> None:
    """Refuse the file `name` if its `size` is past a limit."""
    if size > most:
        raise UserError(f"{name} has too many {unit}: the limit is {most:,}. Split it.")


def check_padding(name: str, empty_cells: int) -> None:
    """Refuse a table that stray cells would blow up."""
    if empty_cells > TABLE_PADDING:
        raise UserError(f"{name} has cells far away from its table. Delete them, or copy the table to a new file.")
