"""Folders and zips as read-only maps from an id to a file's bytes. A zip is read in place, never unpacked."""

import os
import unicodedata
import zipfile
import zlib
from collections import deque
from collections.abc import Container
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from fsl_core.data import limits
from fsl_core.errors import UserError

_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "__pycache__", "@eadir", "$recycle.bin"}
_TOO_LARGE = f"larger than the limit of {limits.FILE_BYTES:,} bytes"


class Source(Protocol):
    place: Path
    stamps: dict[str, str]
    """Every file's id, with a text that changes whenever the file does."""
    skipped: list[tuple[str, str]]

    def read(self, id_: str) -> bytes:
        """Raises OSError where the file cannot be read."""


def _hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _CLUTTER


def _id_for(path: str, taken: Container[str]) -> str:
    composed = unicodedata.normalize("NFC", path)
    while composed in taken:  # two names that differ only in how an accent is spelt
        stem, dot, suffix = composed.rpartition(".")
        composed = f"{stem}~{dot}{suffix}"
    return composed


class Folder:
    def __init__(self, place: Path, confine: Path | None = None) -> None:
        """With `confine`, links that lead out of that folder are not followed."""
        self.place = place
        self.stamps: dict[str, str] = {}
        self.skipped: list[tuple[str, str]] = []
        self._paths: dict[str, str] = {}
        self._confine = confine
        self._queue = deque([(place, "")])
        visited = set()
        while self._queue:
            folder, prefix = self._queue.popleft()
            if (real := folder.resolve()) in visited or (prefix and real in place.resolve().parents):
                continue
            visited.add(real)
            try:
                entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
            except OSError as error:
                self.skipped.append((prefix or ".", str(error.strerror)))
                continue
            for entry in entries:
                if not _hidden(entry.name):
                    self._add(entry, prefix + os.fsencode(entry.name).decode("utf-8", "backslashreplace"))

    def _add(self, entry: os.DirEntry[str], path: str) -> None:
        try:
            if self._confine and entry.is_symlink() and not Path(os.path.realpath(entry)).is_relative_to(self._confine):
                self.skipped.append((path, "a link that leaves the data folder"))
            elif entry.is_dir():
                # Real folders go first, so that a link to one of them is the copy that is passed over.
                (self._queue.append if entry.is_symlink() else self._queue.appendleft)((Path(entry), path + "/"))
            elif (stat := entry.stat()).st_size > limits.FILE_BYTES:
                self.skipped.append((path, _TOO_LARGE))
            elif entry.is_file():
                id_ = _id_for(path, self._paths)
                self._paths[id_] = entry.path
                self.stamps[id_] = f"{stat.st_size}-{stat.st_mtime_ns}-{stat.st_ctime_ns}"
        except OSError as error:
            self.skipped.append((path, str(error.strerror)))

    def read(self, id_: str) -> bytes:
        return Path(self._paths[id_]).read_bytes()


class Zip:
    def __init__(self, place: Path) -> None:
        self.place = place
        self.stamps: dict[str, str] = {}
        self.skipped: list[tuple[str, str]] = []
        try:
            self._archive = zipfile.ZipFile(place)
        except (zipfile.BadZipFile, NotImplementedError, UnicodeError) as error:
            raise UserError(f"{place.name} is not a whole zip file ({error}). Download or pack it again.") from error
        check_expansion(self._archive, place.name, limits.ZIP_BYTES)
        found = []
        for entry in self._archive.infolist():
            path = _entry_name(entry)
            parts = [part for part in path.split("/") if part != "."]
            if ".." in parts or path.startswith("/") or path[1:3] == ":/":
                self.skipped.append((path, "its path leads out of the zip's folder"))
            elif entry.file_size > limits.FILE_BYTES:
                self.skipped.append((path, _TOO_LARGE))
            elif parts and parts[-1] and not any(map(_hidden, parts)):
                found.append((parts, entry))
        # A zip of one folder gives that folder's ids.
        wrapped = len({parts[0] for parts, _ in found}) == 1 and all(len(parts) > 1 for parts, _ in found)
        self._entries: dict[str, zipfile.ZipInfo] = {}
        for parts, entry in found:
            id_ = _id_for("/".join(parts[wrapped:]), self._entries)
            self._entries[id_] = entry
            self.stamps[id_] = f"{entry.file_size}-{entry.CRC}"

    def read(self, id_: str) -> bytes:
        entry = self._entries[id_]
        if entry.flag_bits & 1:
            raise UserError(f"{self.place.name} needs a password. Unpack it, and open the folder.")
        try:
            return self._archive.read(entry)
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
            raise OSError(f"cannot be unpacked ({error})") from error


def _entry_name(entry: zipfile.ZipInfo) -> str:
    name = entry.filename
    if not entry.flag_bits & 0x800:  # macOS writes UTF-8 names without setting this flag
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return name.replace("\\", "/")


def check_expansion(archive: zipfile.ZipFile, name: str, most_bytes: int) -> None:
    """Refuse a zip, an .xlsx or an .npz that is too large, from its directory alone."""
    entries = archive.infolist()
    if len(entries) > limits.ZIP_ENTRIES:
        raise UserError(f"{name} has {len(entries):,} entries, and the limit is {limits.ZIP_ENTRIES:,}. Split it.")
    if (size := sum(entry.file_size for entry in entries)) > most_bytes:
        raise UserError(f"{name} expands to {size:,} bytes, and the limit is {most_bytes:,}. Split it.")
