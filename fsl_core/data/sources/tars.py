"""Tar archives. A plain one is read in place; a compressed one has no random access, so the cache holds its files."""

import lzma
import posixpath
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import msgspec

from fsl_core.base.errors import UserError
from fsl_core.base.progress import Progress
from fsl_core.base.storage import file_stamp, fingerprint
from fsl_core.data import limits
from fsl_core.data.sources.packed import Packed, Span, append, unpacked
from fsl_core.data.sources.source import archive_ids, decoded_names

SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
_MOST_PADDING = 2**24  # after the last file; tar pads to a whole record, which is 10 kB unless it is told otherwise


class _Index(msgspec.Struct, frozen=True):
    in_place: bool
    spans: list[tuple[bytes, Span | None]]
    """Each name as it is stored. One that is no file, or a link to none in the archive, has no span."""


def open_tar(place: Path, name_encoding: str | None, cache_dir: Path, progress: Progress) -> Packed:
    """The archive as a Source."""
    stamp = fingerprint("tar", 1, file_stamp(place))
    pack, index = unpacked(place, stamp, cache_dir, _Index, lambda file: _unpack(place, file, progress))
    names, warnings = decoded_names(place, [name for name, _ in index.spans], name_encoding)
    named = list(zip(names, (span for _, span in index.spans), strict=True))
    skipped = [(name, "not a file, or a link to none in the archive") for name, span in named if not span]
    spans = archive_ids(((name, span[1], span) for name, span in named if span), skipped)
    source = Packed(place, place if index.in_place else pack, spans, stamp, skipped)
    source.warnings = warnings
    return source


def _unpack(place: Path, pack: BinaryIO, progress: Progress) -> _Index:
    spans: dict[str, Span | None] = {}  # a later entry replaces an earlier one, as it would on the disk
    links: dict[str, str] = {}
    total = 0
    with place.open("rb") as file, _whole(place), tarfile.open(fileobj=file, encoding="utf-8") as archive:
        in_place = archive.fileobj is file
        for count, member in enumerate(archive, 1):
            total += member.size
            _check_size(place, count, total)
            if count % 200 == 0:
                progress("Reading the archive", file.tell(), place.stat().st_size)
            name = posixpath.normpath(member.name)
            if member.islnk():
                spans[name] = spans.get(posixpath.normpath(member.linkname))
            elif member.issym():
                links[name] = posixpath.normpath(posixpath.join(posixpath.dirname(name), member.linkname))
            elif member.isfile() and not member.issparse():
                if in_place or member.size > limits.FILE_BYTES:  # one that is too large is listed, and never read
                    spans[name] = member.offset_data, member.size
                else:
                    spans[name] = append(pack, archive.extractfile(member).read())  # type: ignore[union-attr]
            elif not member.isdir():
                spans[name] = None
        # tarfile takes a cut or damaged header for the end. Reading on also checks the compression's checksum.
        rest = archive.fileobj.read(_MOST_PADDING)
        if not rest or rest.strip(b"\0"):
            raise tarfile.ReadError("its end is missing")
    spans |= {name: spans.get(target) for name, target in links.items()}
    return _Index(in_place, [(name.encode(errors="surrogateescape"), span) for name, span in spans.items()])


def _check_size(place: Path, entries: int, size: int) -> None:
    if entries > limits.ZIP_ENTRIES:
        raise UserError(f"{place.name} has too many entries: the limit is {limits.ZIP_ENTRIES:,}. Split it.")
    if size > limits.ZIP_BYTES:
        raise UserError(f"{place.name} expands to too many bytes: the limit is {limits.ZIP_BYTES:,}. Split it.")


@contextmanager
def _whole(place: Path) -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # the disk's fault; gzip and bzip2 raise theirs without one
            raise
        reason = str(error).splitlines()[0].rstrip(":")
        raise UserError(f"{place.name} is not a whole tar file ({reason}). Download or pack it again.") from error
