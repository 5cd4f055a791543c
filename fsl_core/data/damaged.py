"""Images that look whole when they are opened, and turn out to be damaged when they are decoded.

Opening does not leave them out, because a result is found by the data as it was opened. Encoding does.
"""

from contextlib import suppress
from pathlib import Path

from fsl_core.base.errors import UserError
from fsl_core.base.storage import write_bytes
from fsl_core.data.dataset import Dataset
from fsl_core.data.items import BadImage, ChangedImage

_FOLDER = Path("scans", "damaged")


def note_damage(digest: str, fault: Exception, cache_dir: Path) -> None:
    """Remember why the image of this digest cannot be decoded, if the fault lies in the image itself."""
    if isinstance(fault, BadImage) and not isinstance(fault.__cause__ or fault, ChangedImage | MemoryError):
        with suppress(UserError):  # looking at data needs no room on the disk
            write_bytes(cache_dir / _FOLDER / digest, str(fault).encode(errors="replace"))


def without_damaged(dataset: Dataset, cache_dir: Path) -> Dataset:
    """The dataset for an account of it: the images that are known to be damaged are among the skipped."""
    notes = {path.name: path for path in (cache_dir / _FOLDER).glob("*")}
    if not (notes and dataset.has_images):
        return dataset
    digests = enumerate(dataset.items.digests.tolist())
    reasons = {row: notes[digest].read_text("utf-8") for row, digest in digests if digest in notes}
    return dataset.with_unreadable(reasons) if reasons else dataset
