"""Label files as tools and people write them. Each reader turns one kind into a Table, or passes."""

from collections.abc import Callable

from fsl_core.base.errors import UserError
from fsl_core.data.tables import sheets as cells
from fsl_core.data.tables.label_files import cvat, label_studio, lists, one_hot, plain, timelapse
from fsl_core.data.tables.table import LabelFile, Table

SUFFIXES = (*cells.SUFFIXES, ".json", ".xml", ".txt")

_READERS: tuple[Callable[[LabelFile], Table | None], ...] = (
    cvat.tags,
    label_studio.tasks,
    plain.json_records,
    lists.lines,
    plain.sheets,
)
_CONVENTIONS: tuple[Callable[[LabelFile, Table], Table | None], ...] = (
    label_studio.columns,
    timelapse.folder_column,
    one_hot.columns,
)
"""What a tool means by the columns of its table."""


def read_label_file(file: LabelFile) -> Table:
    """The rows of a file of any of the SUFFIXES."""
    if file.suffix not in SUFFIXES:
        raise UserError(f"{file.name} is not a table that can be read. Save it as one of: {', '.join(SUFFIXES)}.")
    if not file.content.strip():
        raise UserError(f"{file.name} is empty. Export the table again.")
    table = next(filter(None, (reader(file) for reader in _READERS)))
    for convention in _CONVENTIONS:
        table = convention(file, table) or table
    return table
