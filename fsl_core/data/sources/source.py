"""A source of files, and the rules for their ids."""

import unicodedata
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fsl_core.base.notices import Notice
from fsl_core.data import limits

TOO_LARGE = f"larger than the limit of {limits.FILE_BYTES:,} bytes"
_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "__pycache__", "@eadir", "$recycle.bin"}


@dataclass(frozen=True, eq=False)
class Source:
    """Files that are read by their id, wherever they are kept."""

    place: Path
    stamps: dict[str, str] = field(repr=False)
    """Every file's id, with a text that begins with its size, and changes whenever the file does."""
    read: Callable[[str], bytes] = field(repr=False)
    """Gives the content of an id, or raises OSError."""
    skipped: Sequence[tuple[str, str]] = ()
    """Each file that cannot be read, with the reason."""
    notices: Sequence[Notice] = ()
    unnamed_images: frozenset[str] = field(default=frozenset(), repr=False)
    """The files that are images, though no extension says so."""
    channels: tuple[str, ...] = ()
    """The names of the bands, where each lies in a file of its own."""
    field_of: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Each such file -> the id that stands for all of its image's files in `stamps`. `read` takes either."""

    @property
    def name(self) -> str:
        """The folder's name, or the archive's without its extension."""
        return self.place.stem.removesuffix(".tar") if self.place.is_file() else self.place.name

    def size(self, id_: str) -> int:
        """The bytes in a file that is no image."""
        return int(self.stamps[id_].partition("-")[0])


def is_hidden(name: str) -> bool:
    """Whether a file or a folder is hidden, or the operating system's clutter."""
    return name.startswith((".", "~$")) or name.lower() in _CLUTTER


def id_for(path: str, taken: Container[str]) -> str:
    """The path with its accents composed, and unlike any id that is `taken`."""
    composed = unicodedata.normalize("NFC", path)
    while composed in taken:  # two names that differ only in how an accent is spelt
        stem, dot, suffix = composed.rpartition(".")
        composed = f"{stem}~{dot}{suffix}"
    return composed
