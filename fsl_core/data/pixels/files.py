"""Image files as items, each known by the digest of its content."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import msgspec
from PIL import Image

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
    """The good images, and the faults of the others. The scan is cached, so only new and changed files are read."""
    findings = Findings(settings.cache_dir, "scan", 4, source.place, limits.IMAGE_PIXELS, frames)
    key = cache(lambda: patient_key(settings.work_dir))

    def key_of(samples: Samples | None) -> str:
        return content_digest(key()) if samples and samples.origin else ""

    known: dict[str, Scanned] = findings.load(dict[str, Scanned]) or {}
    known = {id_: file for id_, file in known.items() if file.key == key_of(file.samples)}
    stamps = source.stamps
    stale = [id_ for id_ in ids if id_ not in known or known[id_].stamp != stamps[id_]]
    faults = {}
    for done, id_ in enumerate(stale):
        if done % 200 == 0:
            progress("Checking images", done, len(stale))
        try:
            file = source.read(id_)
            samples = pseudonymous(check(file), key)
            frame = frame_of(file) if frames else None
            known[id_] = Scanned(stamps[id_], content_digest(file), samples, frame, key_of(samples))
        except (OSError, BadImage) as error:
            faults[id_] = getattr(error, "strerror", None) or str(error)
    if len(stale) > len(faults):
        progress("Checking images", len(stale), len(stale))
        findings.save({id_: file for id_, file in known.items() if id_ in stamps})
    return {id_: known[id_] for id_ in ids if id_ not in faults}, faults
