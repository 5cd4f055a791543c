"""What a browser tab is working on, kept across a refresh and a restart."""

import copy
import re
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from filelock import FileLock

from fsl_core.base.errors import UserError
from fsl_core.base.formats import Format
from fsl_core.base.schema import Json
from fsl_core.base.settings import Settings
from fsl_core.base.storage import fingerprint
from fsl_core.data.migration import with_stored_levels
from fsl_core.specs.data import DEMO, DataSpec
from fsl_core.specs.defaults import DEFAULT_ENCODER
from fsl_core.workspace.session_state import SessionState, Work
from fsl_core.workspace.session_version_1 import from_version_1

_REMEMBERED = 200  # data sets whose table and filter are kept


class SessionFile(msgspec.Struct):
    revision: str
    state: SessionState


def _from_version_3(body: Json) -> Json:
    """Keep the `level` labellings of version 3, in which some split folders counted as levels.

    That version wrote the default encoder where none had been chosen.
    """
    state = body["state"]
    if state.get("encoder") == DEFAULT_ENCODER:
        state = state | {"encoder": None}
    opened = [state.get("data", {"data": DEMO}), *state.get("recent", ())]
    data, *recent = (with_stored_levels(spec, state.get("work", {}).get(spec["data"])) for spec in opened)
    return body | {"state": state | {"data": data, "recent": recent}}


SESSION = Format("session", SessionFile, {1: from_version_1, 3: _from_version_3})


@dataclass
class Session:
    """A tab writes only to a file that it was the last to write. Otherwise it carries on in a copy."""

    settings: Settings
    state: SessionState = field(default_factory=SessionState)
    name: str | None = None
    _revision: str | None = None
    _saved: str = ""

    @classmethod
    def open(cls, name: str | None, settings: Settings) -> "Session":
        """The named session, or a copy of the newest one that can be read."""
        folder = settings.work_dir / "sessions"
        newest = sorted(folder.glob("*.json"), key=lambda path: -path.stat().st_mtime_ns)
        named = [folder / f"{name}.json"] if name and re.fullmatch(r"[0-9a-f]+", name) else []
        for path in named + newest:
            with suppress(UserError):
                file = SESSION.load(path)
                return cls(
                    settings, file.state, path.stem, file.revision if path in named else None, fingerprint(file.state)
                )
        return cls(settings)

    @property
    def work(self) -> Work:
        """The work on the open data."""
        return self.state.work.setdefault(self.state.data.data, Work())

    def open_data(self, spec: DataSpec) -> None:
        """Make this the open data, and remember how it was opened."""
        others = [other for other in self.state.recent if other.data != spec.data]
        self.state.data, self.state.recent = spec, [spec, *others][:_REMEMBERED]

    def as_last_opened(self, data: str, earlier_paths: tuple[str, ...] = ()) -> DataSpec | None:
        """The data's spec with the table and filter that it last had, here or at one of its earlier paths."""
        for spec in self.state.recent:
            if spec.data == data:
                return spec
            if spec.data in earlier_paths:
                table = spec.table
                if table and Path(table).is_relative_to(spec.data):
                    table = str(Path(data) / Path(table).relative_to(spec.data))
                return msgspec.structs.replace(spec, data=data, table=table)
        return None

    def bring_work_from(self, earlier_paths: tuple[str, ...]) -> None:
        """Give data that was moved or copied the work of its earlier path, unless it has some already."""
        earlier = [path for path in earlier_paths if path in self.state.work]
        if earlier and self.work == Work():
            self.state.work[self.state.data.data] = copy.deepcopy(self.state.work[earlier[0]])
            if not Path(earlier[0]).exists():
                del self.state.work[earlier[0]]

    def save(self) -> None:
        """Write the session, if it has changed."""
        if (now := fingerprint(self.state)) == self._saved:
            return
        folder = self.settings.work_dir / "sessions"
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "lock"):
            if not self._was_last_to_write(folder / f"{self.name}.json"):
                self.name = uuid.uuid4().hex[:12]
            revision = uuid.uuid4().hex
            SESSION.save(folder / f"{self.name}.json", SessionFile(revision, self.state))
        self._revision, self._saved = revision, now

    def _was_last_to_write(self, path: Path) -> bool:
        with suppress(UserError):
            return SESSION.load(path).revision == self._revision
        return False
