"""The request for data."""

from pathlib import PurePath

import msgspec

Labels = dict[str, dict[str, str]]
"""Labelling -> item id -> class."""

DEMO = "demo"


class DataSpec(msgspec.Struct, frozen=True):
    """All that says how to open data. An open Dataset carries one, with absolute paths, that opens it again."""

    data: str = DEMO
    table: str | None = None
    where: tuple[str, ...] = ()
    file_column: str | None = None
    edits: Labels = {}
    """The labels that were assigned in the app."""

    @property
    def title(self) -> str:
        """The data's name with its filter, before it has been opened."""
        name = "demo (synthetic)" if self.data == DEMO else PurePath(self.data).name
        return ", ".join([name, *self.where])
