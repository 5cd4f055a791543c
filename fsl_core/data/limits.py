"""Sizes past which input is refused. docs/data.md states them."""

IMAGE_PIXELS = 160_000_000
RASTER_BYTES = 2**31
FILE_BYTES = 2**30
ZIP_ENTRIES = 2_000_000
ZIP_BYTES = 200 * 2**30
TABLE_BYTES = 2**29
TABLE_ROWS = 2_000_000
VECTOR_BYTES = 16 * 2**30
