"""Find each image's content digest, or the reason that it cannot be used, and remember both."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from fsl_core.data import images, limits
from fsl_core.data.items import content_digest
from fsl_core.data.sources import Source
from fsl_core.errors import UserError
from fsl_core.progress import Progress
from fsl_core.storage import fingerprint, write_bytes


def scan(
    source: Source, ids: Sequence[str], cache_dir: Path, progress: Progress
) -> tuple[dict[str, str], dict[str, str]]:
    """The digests of the good images and the faults of the others. Only new and changed files are read."""
    path = cache_dir / "scans" / f"{fingerprint('scan', 1, source.place, limits.IMAGE_PIXELS)}.json"
    known: dict[str, list[str]] = {}
    with suppress(OSError, ValueError):
        known = json.loads(path.read_bytes())
    stale = [id_ for id_ in ids if known.get(id_, [""])[0] != source.stamps[id_]]
    faults = {}
    for done, id_ in enumerate(stale):
        if done % 200 == 0:
            progress("Checking images", done, len(stale))
        try:
            content = source.read(id_)
            images.check(content)
            known[id_] = [source.stamps[id_], content_digest(content)]
        except (OSError, images.BadImage) as error:
            faults[id_] = getattr(error, "strerror", None) or str(error)
    digests = {id_: known[id_][1] for id_ in ids if id_ not in faults}
    if len(stale) > len(faults):
        progress("Checking images", len(stale), len(stale))
        with suppress(UserError):  # looking at data needs no room on the disk
            write_bytes(path, json.dumps({id_: known[id_] for id_ in digests}).encode())
    return digests, faults
