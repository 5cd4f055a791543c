"""Tar archives. A plain one is read in place; a compressed one has no random access, so the cache holds its files."""

import lzma
import posixpath
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import msgspec

from fsl_core.base.errors import UserError
from fsl_core.base.progress import Progress
from fsl_core.base.storage import file_stamp, fingerprint
from fsl_core.data import limits
from fsl_core.data.sources.archives import archive_ids, decoded_names
from fsl_core.data.sources.packed import Span, append, open_packed, unpacked
from fsl_core.data.sources.source import Source

SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
_MOST_PADDING = 2**24  # after the last file; tar pads to a whole record, which is 10 kB unless it is told otherwise


class _Index(msgspec.Struct, frozen=True):
    in_place: bool
    spans: list[tuple[bytes, Span | None]]
    """Each name as it is stored. One that is no file, or a link to none in the archive, has no span."""


def open_tar(place: Path, name_encoding: str | None, cache_dir: Path, progress: Progress) -> Source:
    """The archive as a Source."""
    stamp = fingerprint("tar", 1, file_stamp(place))
    pack, index = unpacked(place, stamp, cache_dir, _Index, lambda file: _unpack(place, file, progress))
    names, notices = decoded_names(place, [name for name, _ in index.spans], name_encoding)
    named = list(zip(names, (span for _, span in index.spans), strict=True))
    no_files = [(name, "not a file, or a link to none in the archive") for name, span in named if not span]
    spans, skipped = archive_ids((name, span[1], span) for name, span in named if span)
    source = open_packed(place, (place if index.in_place else pack).open("rb"), spans, stamp)
    return replace(source, skipped=no_files + skipped, notices=notices)


def _unpack(place: Path, pack: BinaryIO, progress: Progress) -> _Index:
    spans: dict[str, Span | None] = {}  # a later entry replaces an earlier one, as it would on the disk
    links: dict[str, str] = {}
    total = 0
    with place.open("rb") as file, _refusing_damage(place), tarfile.open(fileobj=file, encoding="utf-8") as archive:
        in_place = archive.fileobj is file
        for count, member in enumerate(archive, 1):
            total += member.size
            limits.check(place.name, count, limits.ZIP_ENTRIES, "entries")
            limits.check(place.name, total, limits.ZIP_BYTES, "bytes when unpacked")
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


@contextmanager
def _refusing_damage(place: Path) -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # the disk's fault; gzip and bzip2 raise theirs without one
            raise
        reason = str(error).splitlines()[0].rstrip(":")
        raise UserError(f"{place.name} is not a whole tar file ({reason}). Download or pack it again.") from error
