"""What a browser tab is working on, kept across a refresh and a restart."""

import re
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock

from fsl_core.errors import UserError
from fsl_core.storage import fingerprint, load_json, save_json, work_dir


def _folder() -> Path:
    return work_dir() / "sessions"


@dataclass
class Session:
    """A tab writes only to a file that it was the last to write. Otherwise it carries on in a copy."""

    state: dict[str, Any] = field(default_factory=dict)
    name: str | None = None
    _revision: str | None = None
    _saved: str = ""

    @classmethod
    def open(cls, name: str | None) -> "Session":
        """The named session, or a copy of the newest one that can be read."""
        newest = sorted(_folder().glob("*.json"), key=lambda path: -path.stat().st_mtime_ns)
        named = [_folder() / f"{name}.json"] if name and re.fullmatch(r"[0-9a-f]+", name) else []
        for path in named + newest:
            with suppress(UserError, KeyError):
                body = load_json(path, "session")
                return cls(
                    body["state"], path.stem, body["revision"] if path in named else None, fingerprint(body["state"])
                )
        return cls()

    def save(self) -> None:
        if (now := fingerprint(self.state)) == self._saved:
            return
        _folder().mkdir(parents=True, exist_ok=True)
        with FileLock(_folder() / "lock"):
            if not self._still_mine():
                self.name = uuid.uuid4().hex[:12]
            revision = uuid.uuid4().hex
            save_json(_folder() / f"{self.name}.json", "session", {"revision": revision, "state": self.state})
        self._revision, self._saved = revision, now

    def _still_mine(self) -> bool:
        with suppress(UserError, KeyError):
            return bool(load_json(_folder() / f"{self.name}.json", "session")["revision"] == self._revision)
        return False
