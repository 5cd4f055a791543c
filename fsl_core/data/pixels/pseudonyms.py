"""Name DICOM's patients and studies with a secret of the saved-work folder, so that no id can be guessed."""

import hmac
import secrets
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from msgspec.structs import replace

from fsl_core.base.errors import UserError
from fsl_core.data.reading import Samples


def pseudonymous(samples: Samples | None, key: Callable[[], bytes]) -> Samples | None:
    """The samples with pseudonyms for the file's plain digests. Only DICOM calls for the `key`."""
    if not (samples and samples.origin):
        return samples
    origin = (digest and hmac.digest(key(), digest.encode(), "sha256").hex()[:16] for digest in samples.origin)
    return replace(samples, origin=tuple(origin))


def patient_key(work_dir: Path) -> bytes:
    """The secret, which is made on first use."""
    path = work_dir / "patient-key"
    try:
        work_dir.mkdir(parents=True, exist_ok=True)
        with FileLock(work_dir / "patient-key.lock"):
            path.touch(mode=0o600)
            if not path.stat().st_size:
                path.write_text(secrets.token_hex(32))
            return path.read_bytes()
    except OSError as error:
        text = f"Cannot keep the key for DICOM patients in {work_dir}: {error.strerror or error}."
        raise UserError(f"{text} Set FEWSHOT_HOME to a folder of your own.") from error
