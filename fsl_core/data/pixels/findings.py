"""Keep in the cache what a look at the files has found, so that they are not read again."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from fsl_core.base.errors import UserError
from fsl_core.base.storage import fingerprint, write_bytes


class Findings:
    """One JSON file in the cache, named by all that its content depends on."""

    def __init__(self, cache_dir: Path, *key: object) -> None:
        self._path = cache_dir / "scans" / f"{fingerprint(*key)}.json"

    def load(self, kind: Any) -> Any:
        """What was saved, as the type `kind`; None if the file is missing or damaged."""
        with suppress(OSError, ValueError, msgspec.DecodeError):
            return msgspec.json.decode(self._path.read_bytes(), type=kind)
        return None

    def save(self, found: object) -> None:
        """Write the file if that is possible: looking at data needs no room on the disk."""
        with suppress(UserError):
            write_bytes(self._path, msgspec.json.encode(found))
