"""Label files as tools and people write them. Each reader turns one kind into a Table, or passes."""

from collections.abc import Callable

from fsl_core.data.tables import sheets
from fsl_core.data.tables.label_file import LabelFile
from fsl_core.data.tables.label_files import cvat, label_studio, lists, one_hot, plain, timelapse
from fsl_core.data.tables.table import Table

SUFFIXES = (*sheets.SUFFIXES, ".json", ".xml", ".txt")

_READERS: tuple[Callable[[LabelFile], Table | None], ...] = (
    cvat.tags,
    label_studio.tasks,
    plain.json_records,
    lists.lines,
    plain.sheets,
)
_CONVENTIONS: tuple[Callable[[Table], Table | None], ...] = (
    label_studio.columns,
    timelapse.folder_column,
    one_hot.columns,
)
"""What a tool means by the columns of its table."""


def read_label_file(file: LabelFile) -> Table:
    """The table in a file of any of the SUFFIXES, not yet joined to the images."""
    file.check(SUFFIXES)
    table = next(filter(None, (reader(file) for reader in _READERS)))
    for convention in _CONVENTIONS:
        table = convention(table) or table
    return table
