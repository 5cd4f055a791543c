"""Folders and zips as read-only maps from an id to a file's bytes. A zip is read in place, never unpacked."""

import errno
import lzma
import os
import unicodedata
import zipfile
import zlib
from collections import deque
from collections.abc import Container, Hashable, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Protocol, TypeVar

from fsl_core.base.errors import UserError
from fsl_core.data import limits

_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "__pycache__", "@eadir", "$recycle.bin"}
TOO_LARGE = f"larger than the limit of {limits.FILE_BYTES:,} bytes"
_LEAVES = "a link that leaves the data folder"
_UTF_8_FLAG = 0x800
_UNICODE_PATH = 0x7075  # the extra field in which WinRAR and Info-ZIP repeat a legacy name as UTF-8

Entry = TypeVar("Entry")


class Source(Hashable, Protocol):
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
    def __init__(self, place: Path, confine: Path | None = None, only: str | None = None) -> None:
        """With `confine`, links that lead out of that folder are not followed. `only` names the one file to list."""
        self.place = place / only if only else place
        self.stamps: dict[str, str] = {}
        self.skipped: list[tuple[str, str]] = []
        self._paths: dict[str, str] = {}
        # Uploads lie outside the data folder, and are confined to their own.
        self._roots = [f"{root}{os.sep}".replace(os.sep * 2, os.sep) for root in (confine, place) if confine]
        self._queue = deque([(place, "")])
        visited = set()
        while self._queue:
            folder, prefix = self._queue.popleft()
            if (real := folder.resolve()) in visited or (prefix and real in place.resolve().parents):
                continue
            visited.add(real)
            try:
                if confine:
                    self._root_of(f"{real}{os.sep}")
                entries = sorted(os.scandir(real if confine else folder), key=lambda entry: entry.name)
            except OSError as error:
                self.skipped.append((prefix or ".", str(error.strerror)))
                continue
            for entry in entries:
                if entry.name == only if only else not _hidden(entry.name):
                    self._add(entry, prefix + os.fsencode(entry.name).decode("utf-8", "backslashreplace"))

    def _add(self, entry: os.DirEntry[str], path: str) -> None:
        try:
            target = entry.path
            if self._roots and entry.is_symlink():
                target = os.path.realpath(entry)
                self._root_of(target + os.sep)
            if entry.is_dir():
                # Real folders go first, so that a link to one of them is the copy that is passed over.
                (self._queue.append if entry.is_symlink() else self._queue.appendleft)((Path(entry), path + "/"))
            elif (status := entry.stat()).st_size > limits.FILE_BYTES:
                self.skipped.append((path, TOO_LARGE))
            elif entry.is_file():
                id_ = _id_for(path, self._paths)
                self._paths[id_] = target
                self.stamps[id_] = f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"
        except OSError as error:
            self.skipped.append((path, str(error.strerror)))

    def _root_of(self, path: str) -> str:
        for root in self._roots:
            if path.startswith(root):
                return root
        raise OSError(errno.EACCES, _LEAVES)

    def read(self, id_: str) -> bytes:
        """As `Source.read`."""
        path = self._paths[id_]
        target = _without_links(self._root_of(path), path) if self._roots else path
        with open(target, "rb", buffering=0) as file:  # noqa: PTH123
            return file.read() or b""


def _without_links(root: str, path: str) -> int | str:
    """What to open for a file whose path had no link in it when it was listed. One that has since appeared is refused.

    Each name is opened within the folder before it, so that nothing can be swapped between a check and the reading.
    """
    if os.open not in os.supports_dir_fd:  # Windows
        if os.path.realpath(path) != path:
            raise OSError(errno.EACCES, _LEAVES)
        return path
    *folders, name = path.removeprefix(root).split(os.sep)  # noqa: PTH206
    # Without O_NONBLOCK, a pipe in the file's place would be waited on for ever.
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    with ExitStack() as opened:
        within = None
        try:
            for folder in (root.rstrip(os.sep) or os.sep, *folders):
                within = os.open(folder, flags | os.O_DIRECTORY, dir_fd=within)
                opened.callback(os.close, within)
            return os.open(name, flags, dir_fd=within)
        except OSError as error:
            if error.errno in (errno.ELOOP, errno.ENOTDIR):
                raise OSError(errno.EACCES, "replaced by a link since the data was opened") from error
            raise


class Zip:
    def __init__(self, place: Path, name_encoding: str | None = None) -> None:
        self.place = place
        self.skipped: list[tuple[str, str]] = []
        try:
            self._archive = zipfile.ZipFile(place)
        except (zipfile.BadZipFile, NotImplementedError, UnicodeError) as error:
            raise UserError(f"{place.name} is not a whole zip file ({error}). Download or pack it again.") from error
        check_expansion(self._archive, place.name, limits.ZIP_BYTES)
        entries = self._archive.infolist()
        names, self.warnings = decoded_names(place, [_stored_name(entry) for entry in entries], name_encoding)
        sizes = [entry.file_size for entry in entries]
        self._entries = archive_ids(zip(names, sizes, entries, strict=True), self.skipped)
        self.stamps = {id_: f"{entry.file_size}-{entry.CRC}" for id_, entry in self._entries.items()}

    def read(self, id_: str) -> bytes:
        """As `Source.read`."""
        entry = self._entries[id_]
        if entry.flag_bits & 1:
            raise UserError(f"{self.place.name} needs a password. Unpack it, and open the folder.")
        try:
            with self._archive.open(entry) as file:
                return file.read(entry.file_size + 1)
        except NotImplementedError as error:
            method = zipfile.compressor_names.get(entry.compress_type, "an unknown method")  # type: ignore[attr-defined]
            raise OSError(f"packed with {method}, which is not read; unpack the zip, and open the folder") from error
        except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError) as error:
            raise OSError(f"cannot be unpacked ({error})") from error


def _stored_name(entry: zipfile.ZipInfo) -> str | bytes:
    """Bytes where the zip does not say how they are encoded."""
    if entry.flag_bits & _UTF_8_FLAG or entry.orig_filename.isascii():
        return entry.filename
    extra = entry.extra
    while extra:
        kind, size = int.from_bytes(extra[:2], "little"), int.from_bytes(extra[2:4], "little")
        if kind == _UNICODE_PATH and (name := extra[9 : 4 + size]):  # after a version and a checksum
            return name.decode(errors="replace")
        extra = extra[4 + size :]
    return entry.orig_filename.encode("cp437")


def decoded_names(place: Path, names: Sequence[str | bytes], encoding: str | None) -> tuple[list[str], tuple[str, ...]]:
    """An archive's names as text, and a warning if they may be garbled. macOS writes UTF-8 without saying so."""
    texts, legacy = [], []
    for name in names:
        try:
            texts.append(name if isinstance(name, str) else name.decode(encoding or "utf-8"))
        except LookupError as error:
            raise UserError(f"'{encoding}' is not an encoding. Give one such as gbk, cp932 or cp866.") from error
        except UnicodeError as error:
            if encoding:
                raise UserError(f"The names in {place.name} are not {encoding}. Try another encoding.") from error
            assert isinstance(name, bytes)
            legacy.append(name)
            texts.append(name.decode("cp437"))
    if not legacy:
        return texts, ()
    warning = (
        f"The names in {place.name} are not UTF-8, and may be garbled: {legacy[0].decode('cp437')}. Give "
        "the encoding of the computer that packed it with --name-encoding: gbk or big5 for Chinese, cp932 for "
        "Japanese, cp949 for Korean, cp866 for Russian, or cp850 for Western European."
    )
    return texts, (warning,)


def archive_ids(entries: Iterable[tuple[str, int, Entry]], skipped: list[tuple[str, str]]) -> dict[str, Entry]:
    """Each file's id, from its name and its size. Those that cannot be used are added to `skipped`."""
    found = []
    for name, size, entry in entries:
        path = name.replace("\\", "/")
        parts = [part for part in path.split("/") if part != "."]
        if ".." in parts or path.startswith("/") or path[1:3] == ":/":
            skipped.append((path, "its path leads out of the archive's folder"))
        elif size > limits.FILE_BYTES:
            skipped.append((path, TOO_LARGE))
        elif parts and parts[-1] and not any(map(_hidden, parts)):
            found.append((parts, entry))
    # An archive of one folder gives that folder's ids.
    wrapped = len({parts[0] for parts, _ in found}) == 1 and all(len(parts) > 1 for parts, _ in found)
    by_id: dict[str, Entry] = {}
    for parts, entry in found:
        by_id[_id_for("/".join(parts[wrapped:]), by_id)] = entry
    return by_id


def check_expansion(archive: zipfile.ZipFile, name: str, most_bytes: int) -> None:
    """Refuse a zip, an .xlsx or an .npz that is too large, from its directory alone."""
    entries = archive.infolist()
    if len(entries) > limits.ZIP_ENTRIES:
        raise UserError(f"{name} has {len(entries):,} entries, and the limit is {limits.ZIP_ENTRIES:,}. Split it.")
    if (size := sum(entry.file_size for entry in entries)) > most_bytes:
        raise UserError(f"{name} expands to {size:,} bytes, and the limit is {most_bytes:,}. Split it.")
