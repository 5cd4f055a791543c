"""Image files that Pillow's extensions do not cover: those without one, and those of a kind that is not decoded."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from fsl_core.data.pixels.findings import Findings
from fsl_core.data.pixels.images import is_dicom
from fsl_core.data.pixels.scientific import TIFF_SIGNATURES
from fsl_core.data.sources.source import Source

_UNDECODED = {
    "camera RAW": "3fr arw cr2 cr3 crw dcr dng erf iiq kdc mef mos mrw nef nrw orf pef raf raw rw2 rwl sr2 srf srw x3f",
    "a drawing": "ai emf eps svg svgz wmf",
    "a microscope's format": "czi dm3 dm4 ims lif lsm mrc mrxs nd2 ndpi oib oir scn svs vsi zvi",
    "a volume": "mha mhd mgz nii nii.gz nrrd",
    "an image format": "bpg exr hdr jxl jxr kra wdp xcf",
}
_KIND_OF = {f".{suffix}": kind for kind, suffixes in _UNDECODED.items() for suffix in suffixes.split()}
_ENDINGS = tuple(_KIND_OF)
_EXTENSION = re.compile(r"(\.(?!img$)\d?[a-z][a-z\d]{0,10}|(^|/)dicomdir)$", re.IGNORECASE)
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", *TIFF_SIGNATURES)


def why_undecoded(name: str) -> str | None:
    """The reason, if the file is named as an image of a kind that is not decoded. Some hold a preview that would be."""
    if not name.lower().endswith(_ENDINGS):
        return None
    kind = next(kind for suffix, kind in _KIND_OF.items() if name.lower().endswith(suffix))
    return f"{kind} that is not read; export it as TIFF, PNG or JPEG"


def lacks_extension(name: str) -> bool:
    """Whether a file's name does not say what it is, as IM0001 and 1.2.840.113619 do not."""
    return not _EXTENSION.search(name)


def is_unnamed_image(path: Path) -> bool:
    """Whether the file is an image without an extension."""
    with suppress(OSError):
        if lacks_extension(path.name) and path.is_file():
            with path.open("rb") as file:
                return _starts_as_image(file.read(1024))
    return False


def with_unnamed_images(source: Source, others: Iterable[str], cache_dir: Path) -> Source:
    """The source, knowing which of its `others` are images all the same. Each is read once for as long as it stays."""
    stamps = {id_: source.stamps[id_] for id_ in others if lacks_extension(id_)}
    if not stamps:
        return source
    findings = Findings(cache_dir, "unnamed", 1, source.place)
    known = findings.load(dict[str, tuple[str, bool]]) or {}
    found = {id_: known[id_] for id_, stamp in stamps.items() if id_ in known and known[id_][0] == stamp}
    for id_ in stamps.keys() - found.keys():
        with suppress(OSError):
            found[id_] = stamps[id_], _starts_as_image(source.read(id_))
    if found != known:
        findings.save(found)
    return replace(source, unnamed_images=frozenset(id_ for id_, (_, is_one) in found.items() if is_one))


def _starts_as_image(content: bytes) -> bool:
    return is_dicom(content) or content.startswith(_SIGNATURES)
