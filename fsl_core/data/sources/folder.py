"""A folder on the disk as a Source."""

import errno
import os
from collections import deque
from contextlib import ExitStack
from pathlib import Path

from fsl_core.base import ranks
from fsl_core.data import limits
from fsl_core.data.sources.source import TOO_LARGE, Source, id_for, is_hidden

_LEAVES = "a link that leaves the data folder"


def open_folder(place: Path, confine: Path | None = None, only: str | None = None) -> Source:
    """The folder's files, or `only` one of them. With `confine`, links that lead out of that are not followed."""
    folder = ranks.from_first(lambda: _Folder(place, confine, only))
    return Source(place / only if only else place, folder.stamps, folder.read, folder.skipped)


class _Folder:
    def __init__(self, place: Path, confine: Path | None, only: str | None) -> None:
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
                if entry.name == only if only else not is_hidden(entry.name):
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
                id_ = id_for(path, self._paths)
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
