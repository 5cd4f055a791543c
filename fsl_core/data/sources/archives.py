"""An archive, zip or tar, as a Source."""

import lzma
import posixpath
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, TypeVar

import msgspec

from fsl_core.base.errors import UserError
from fsl_core.base.notices import Notice, Remedy, warning
from fsl_core.base.progress import Progress
from fsl_core.base.storage import file_stamp, fingerprint
from fsl_core.data import limits
from fsl_core.data.sources.packed import Span, append, open_packed, unpacked
from fsl_core.data.sources.source import TOO_LARGE, Source, id_for, is_hidden

_UTF_8_FLAG = 0x800
_UNICODE_PATH = 0x7075  # the extra field in which WinRAR and Info-ZIP repeat a legacy name as UTF-8
_NAME_THE_ENCODING = Remedy(
    "Give the encoding of the computer that packed it: gbk or big5 for Chinese, cp932 for Japanese, cp949 for Korean, "
    "cp866 for Russian, or cp850 for Western European",
    {"name_encoding": None},
)

Entry = TypeVar("Entry")

TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
_MOST_PADDING = 2**24  # after the last file; tar pads to a whole record, which is 10 kB unless it is told otherwise
_COUNTED_AFTER = 10_000  # entries of a tar, which are enough to foresee how many it has
_BLOCK_BYTES = 2**20
_NEVER_READ = re.compile(  # videos, sound, archives, documents, weights and arrays
    r"\.(mp4|m4v|mov|avi|mkv|webm|wmv|asf|flv|mpe?g|m2?ts|3gp|ogv|h26[45]|mxf|vob|lrv|bag|wav|mp3|flac|ogg|m4a|aac"
    r"|zip|tar|t?gz|bz2|xz|zst|7z|rar|iso|pdf|docx?|pptx?|pth?|ckpt|onnx|safetensors|pkl|h5|hdf5|np[yz])$",
    re.IGNORECASE,
)


def open_zip(place: Path, name_encoding: str | None) -> Source:
    """The files in a zip, which are read without unpacking it."""
    try:
        archive = zip_within_limits(place, place.name, limits.ZIP_BYTES)
    except (zipfile.BadZipFile, NotImplementedError, UnicodeError) as error:
        raise UserError(f"{place.name} is not a whole zip file ({error}). Download or pack it again.") from error
    listed = archive.infolist()
    names, notices = _decoded_names(place, [_stored_name(entry) for entry in listed], name_encoding)
    entries, skipped = _archive_ids((name, entry.file_size, entry) for name, entry in zip(names, listed, strict=True))

    def read(id_: str) -> bytes:
        entry = entries[id_]
        if entry.flag_bits & 1:
            raise UserError(f"{place.name} needs a password. Unpack it, and open the folder.")
        try:
            with archive.open(entry) as file:
                return file.read(entry.file_size + 1)
        except NotImplementedError as error:
            method = zipfile.compressor_names.get(entry.compress_type, "an unknown method")  # type: ignore[attr-defined]
            raise OSError(f"packed with {method}, which is not read; unpack the zip, and open the folder") from error
        except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError) as error:
            raise OSError(f"cannot be unpacked ({error})") from error

    stamps = {id_: f"{entry.file_size}-{entry.CRC}" for id_, entry in entries.items()}
    return Source(place, stamps, read, skipped, notices)


def _stored_name(entry: zipfile.ZipInfo) -> str | bytes:
    """An entry's name, as bytes if its encoding is not stated. zipfile reads the extra field only from Python 3.12."""
    if entry.flag_bits & _UTF_8_FLAG or entry.orig_filename.isascii():
        return entry.filename
    extra = entry.extra
    while extra:
        kind = int.from_bytes(extra[:2], "little")
        size = int.from_bytes(extra[2:4], "little")
        if kind == _UNICODE_PATH and (name := extra[9 : 4 + size]):  # after a version and a checksum
            return name.decode(errors="replace")
        extra = extra[4 + size :]
    return entry.orig_filename.encode("cp437")


class _TarIndex(msgspec.Struct, frozen=True):
    in_place: bool
    spans: list[tuple[bytes, Span | None]]
    """Each name as it is stored. One that is no file, or a link to none in the archive, has no span."""


def open_tar(place: Path, name_encoding: str | None, cache_dir: Path, progress: Progress) -> Source:
    """A plain tar is read in place. A compressed one has no random access, so the cache holds what is read."""
    stamp = fingerprint("tar", 1, file_stamp(place))
    pack, index = unpacked(place, stamp, cache_dir, _TarIndex, lambda file: _unpack_tar(place, file, progress))
    names, notices = _decoded_names(place, [name for name, _ in index.spans], name_encoding)
    named = list(zip(names, (span for _, span in index.spans), strict=True))
    no_files = [(name, "not a file, or a link to none in the archive") for name, span in named if not span]
    spans, skipped = _archive_ids((name, span[1], span) for name, span in named if span)
    source = open_packed(place, (place if index.in_place else pack).open("rb"), spans, stamp)
    return replace(source, skipped=no_files + skipped, notices=notices)


def _unpack_tar(place: Path, pack: BinaryIO, progress: Progress) -> _TarIndex:
    spans: dict[str, Span | None] = {}  # a later entry replaces an earlier one, as it would on the disk
    links: dict[str, str] = {}
    total, size = 0, place.stat().st_size
    with place.open("rb") as file, _refusing_damage(place), tarfile.open(fileobj=file, encoding="utf-8") as archive:
        in_place = archive.fileobj is file
        counted = False
        for count, member in enumerate(iter(archive.next, None), 1):
            archive.members.clear()  # type: ignore[attr-defined]  # or tarfile keeps every header
            total += member.size
            limits.check(place.name, count, limits.ZIP_ENTRIES, "entries")
            limits.check(place.name, total, limits.ZIP_BYTES, "bytes when unpacked")
            if count % 200 == 0:
                progress("Reading the archive", file.tell(), size)
            if not counted and count >= _COUNTED_AFTER and 2 * count * size > limits.ZIP_ENTRIES * file.tell():
                _check_entries(place)
                counted = True
            name = posixpath.normpath(member.name)
            if member.islnk():
                spans[name] = spans.get(posixpath.normpath(member.linkname))
            elif member.issym():
                links[name] = posixpath.normpath(posixpath.join(posixpath.dirname(name), member.linkname))
            elif member.isfile() and not member.issparse():
                if in_place or member.size > limits.FILE_BYTES:  # one that is too large is listed, and never read
                    spans[name] = member.offset_data, member.size
                elif _NEVER_READ.search(name):
                    spans[name] = 0, 0  # it is counted among the other files, and takes no room in the cache
                else:
                    spans[name] = append(pack, archive.extractfile(member).read())  # type: ignore[union-attr]
            elif not member.isdir():
                spans[name] = None
        # tarfile takes a cut or damaged header for the end. Reading on also checks the compression's checksum.
        rest = archive.fileobj.read(_MOST_PADDING)
        if not rest or rest.strip(b"\0"):
            raise tarfile.ReadError("its end is missing")
    spans |= {name: spans.get(target) for name, target in links.items()}
    return _TarIndex(in_place, [(name.encode(errors="surrogateescape"), span) for name, span in spans.items()])


def _check_entries(place: Path) -> None:
    """Refuse a tar of too many entries. Stepping from one header's size to the next is far quicker than tarfile."""
    count = position = 0
    # ValueError is raised by the end of the entries, and by a header that is left to tarfile.
    with tarfile.open(place) as archive, suppress(ValueError):
        archive.fileobj.seek(0)
        while count <= limits.ZIP_ENTRIES and (block := archive.fileobj.read(_BLOCK_BYTES)):
            while position < len(block):
                size = abs(int(block[position + 124 : position + 136].strip(b"\0"), 8))
                count += block[position + 156 : position + 157] not in b"xgLK"  # these describe the next entry
                position += 512 + (size + 511) // 512 * 512
            position -= len(block)
    limits.check(place.name, count, limits.ZIP_ENTRIES, "entries")


@contextmanager
def _refusing_damage(place: Path) -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # the disk's fault; gzip and bzip2 raise theirs without one
            raise
        reason = str(error).splitlines()[0].rstrip(":")
        raise UserError(f"{place.name} is not a whole tar file ({reason}). Download or pack it again.") from error


def _decoded_names(place: Path, names: Sequence[str | bytes], encoding: str | None) -> tuple[list[str], list[Notice]]:
    """An archive's names as text, and a warning if they may be garbled. macOS writes UTF-8 without saying so."""
    texts, garbled = [], []
    for name in names:
        try:
            texts.append(name if isinstance(name, str) else name.decode(encoding or "utf-8"))
        except LookupError as error:
            raise UserError(f"'{encoding}' is not an encoding.", _NAME_THE_ENCODING) from error
        except UnicodeDecodeError as error:
            if encoding:
                raise UserError(f"The names in {place.name} are not {encoding}.", _NAME_THE_ENCODING) from error
            texts.append(error.object.decode("cp437"))
            garbled.append(texts[-1])
    if not garbled:
        return texts, []
    text = f"The names in {place.name} are not UTF-8, and may be garbled: {garbled[0]}."
    return texts, [warning("garbled-names", text, _NAME_THE_ENCODING)]


def _archive_ids(entries: Iterable[tuple[str, int, Entry]]) -> tuple[dict[str, Entry], list[tuple[str, str]]]:
    """From each file's name, size and entry: the entries by their id, and the files that are skipped."""
    found, skipped = [], []
    for name, size, entry in entries:
        path = name.replace("\\", "/")
        parts = [part for part in path.split("/") if part != "."]
        if ".." in parts or path.startswith("/") or path[1:3] == ":/":
            skipped.append((path, "its path leads out of the archive's folder"))
        elif size > limits.FILE_BYTES:
            skipped.append((path, TOO_LARGE))
        elif parts and parts[-1] and not any(map(is_hidden, parts)):
            found.append((parts, entry))
    # An archive of one folder gives that folder's ids.
    wrapped = len({parts[0] for parts, _ in found}) == 1 and all(len(parts) > 1 for parts, _ in found)
    by_id: dict[str, Entry] = {}
    for parts, entry in found:
        by_id[id_for("/".join(parts[wrapped:]), by_id)] = entry
    return by_id, skipped


def zip_within_limits(file: Path | BinaryIO, name: str, most_bytes: int) -> zipfile.ZipFile:
    """Open a zip, an .xlsx or an .npz, or refuse one that is too large from its directory alone."""
    with file.open("rb") if isinstance(file, Path) else nullcontext(file) as stream:
        # zipfile has no public way to the stated count, and takes gigabytes to list millions of entries.
        if end := zipfile._EndRecData(stream):  # type: ignore[attr-defined]
            limits.check(name, end[zipfile._ECD_ENTRIES_TOTAL], limits.ZIP_ENTRIES, "entries")  # type: ignore[attr-defined]
    archive = zipfile.ZipFile(file)
    limits.check(name, len(archive.infolist()), limits.ZIP_ENTRIES, "entries")
    limits.check(name, sum(entry.file_size for entry in archive.infolist()), most_bytes, "bytes when unpacked")
    return archive
