"""Image files as items, each known by the digest of its content."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import msgspec
from PIL import Image

from fsl_core.base import ranks
from fsl_core.base.progress import Progress
from fsl_core.base.settings import Settings
from fsl_core.base.storage import content_digest
from fsl_core.data import limits
from fsl_core.data.items import BadImage, ChangedImage
from fsl_core.data.pixels.findings import Findings
from fsl_core.data.pixels.images import Frame, check, decode, frame_of
from fsl_core.data.pixels.pseudonyms import patient_key, pseudonymous
from fsl_core.data.reading import PixelReading, Samples
from fsl_core.data.sources.source import Source

_STAGE = "Checking images"
_FILES_AT_ONCE = 200  # that a rank is dealt, and a step of the progress bar
_SAVE_SECONDS = 60  # the most of a scan that a kill can lose


@dataclass(frozen=True)
class FilePixels:
    """Each item is a whole image file."""

    source: Source
    work_dir: Path

    def read(self, id_: str, content: str, at_least: int | None, reading: PixelReading) -> Image.Image:
        """The decoded file. Raises ChangedImage rather than let new pixels pass under an old digest."""
        file = self.source.read(id_)
        if (now := content_digest(file)) != content:
            raise ChangedImage(now, pseudonymous(check(file), lambda: patient_key(self.work_dir)))
        return decode(file, at_least, reading)


class Scanned(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A file that is a whole image."""

    stamp: str
    content: str
    samples: Samples | None
    """None for plain 8-bit grey or colour."""
    frame: Frame | None
    """None unless it was asked for."""
    key: str = ""
    """For DICOM, the digest of the secret that its pseudonyms were made with."""


def scan(
    source: Source, ids: Sequence[str], settings: Settings, progress: Progress, frames: bool = False
) -> tuple[dict[str, Scanned], dict[str, str]]:
    """The good images, and the faults of the others. The scan is cached, so only new and changed files are read.

    Under torchrun the ranks share the reading.
    """
    name = "scan", 4, source.place, limits.IMAGE_PIXELS, frames
    cached, findings = Findings(settings.cache_dir, *name), Findings(settings.images_cache_dir, *name)
    key, stamps = cache(lambda: patient_key(settings.work_dir)), source.stamps

    def key_of(samples: Samples | None) -> str:
        return content_digest(key()) if samples and samples.origin else ""

    def load() -> dict[str, Scanned]:
        earlier = findings.load(dict[str, Scanned]) or cached.load(dict[str, Scanned]) or {}
        return {id_: file for id_, file in earlier.items() if id_ in stamps and file.key == key_of(file.samples)}

    def read(id_: str) -> Scanned | str:
        try:
            file = source.read(id_)
            samples = pseudonymous(check(file), key)
            frame = frame_of(file) if frames else None
            return Scanned(stamps[id_], content_digest(file), samples, frame, key_of(samples))
        except (OSError, BadImage) as error:
            return getattr(error, "strerror", None) or str(error)

    known = ranks.from_first(load)
    stale = [id_ for id_ in ids if id_ not in known or known[id_].stamp != stamps[id_]]
    parts = [stale[start : start + _FILES_AT_ONCE] for start in range(0, len(stale), _FILES_AT_ONCE)]
    faults: dict[str, str] = {}
    done, saved = 0, time.monotonic()
    if stale:
        progress(_STAGE, 0, len(stale))
    for part, found in zip(parts, ranks.shared(lambda part: list(map(read, part)), parts), strict=True):
        known |= {id_: file for id_, file in zip(part, found, strict=True) if isinstance(file, Scanned)}
        faults |= {id_: fault for id_, fault in zip(part, found, strict=True) if isinstance(fault, str)}
        done += len(part)
        is_due = done == len(stale) or time.monotonic() - saved > _SAVE_SECONDS
        if is_due and done > len(faults) and ranks.rank() == 0:
            findings.save(known)
            saved = time.monotonic()
        progress(_STAGE, done, len(stale))
    return {id_: known[id_] for id_ in ids if id_ not in faults}, faults
