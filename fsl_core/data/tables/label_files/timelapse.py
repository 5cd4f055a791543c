"""Paths in two columns, as Timelapse writes them for camera traps, where every camera counts from IMG_0001."""

import re
from dataclasses import replace

from fsl_core.data.headings import words
from fsl_core.data.tables.table import Table

_FOLDER = re.compile(r"(relative|sub|image|file)?(path|folder|dir|directory)(name|path)?|split|subset")


def folder_column(table: Table) -> Table | None:
    """Take each row's folder from its column. That stays a labelling, since a camera or a site makes a good group."""
    headings = {"".join(words(heading)): heading for heading in table.columns}
    if "relativepath" in headings and (table.key_column or "").lower() == "file":
        return replace(table, folders=table.columns[headings["relativepath"]], kind="Timelapse export", from_tool=True)
    folder = next((heading for joined, heading in headings.items() if _FOLDER.fullmatch(joined)), None)
    return replace(table, folders=table.columns[folder]) if folder and table.folders is None else None
