"""The stored formats: each names its version, and older versions are migrated as they are read."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from fsl_core.base.errors import LaterVersion, UserError
from fsl_core.base.schema import Json, plain, typed
from fsl_core.base.storage import write_bytes

T = TypeVar("T")

VERSIONS = {
    "assessment": 2,
    "checkpoint": 3,
    "comparison": 2,
    "diagnosis": 2,
    "episode": 1,
    "estimate": 2,
    "evaluation": 1,
    "fit": 1,
    "job": 4,
    "labels": 3,
    "model": 4,
    "place": 1,
    "predictions": 2,
    "record": 4,
    "session": 4,
    "sorted": 1,
    "sorting": 1,
}
"""The version that each stored format is written in. docs/formats.md describes them."""


@dataclass(frozen=True)
class Format(Generic[T]):
    """JSON that names its format and version, and holds one typed value."""

    kind: str
    schema: type[T]
    migrations: Mapping[int, Callable[[Json], Json]] = field(default_factory=dict)
    """By version: what turns its body into the next version's. A version with none lacks only optional fields."""
    formerly: str | None = None
    """The kind that version 1 named itself, if that was another."""
    indent: int | None = None

    def stamped(self, value: T) -> Json:
        """The value's fields, after `format` and `version`."""
        return {"format": f"fewshot-{self.kind}", "version": VERSIONS[self.kind], **plain(value)}

    def dumps(self, value: T) -> str:
        """The file's text."""
        return json.dumps(self.stamped(value), indent=self.indent)

    def loads(self, text: str | bytes, name: object) -> T:
        """The value in a file's text. `name` is what an error calls the file."""
        try:
            body = json.loads(text)
        except ValueError as error:
            raise self._damaged(name, error) from error
        return self.parse(body, name)

    def parse(self, body: object, name: object) -> T:
        """The value in what `stamped` gave, in this release or an earlier one."""
        names = [f"fewshot-{kind}" for kind in (self.kind, self.formerly) if kind]
        if not isinstance(body, dict) or body.get("format") not in names:
            raise UserError(f"{name} is not a Few-Shot Explorer {self.kind} file.")
        version = body.get("version", 0)
        if version not in range(1, VERSIONS[self.kind] + 1):
            raise LaterVersion(
                f"{name} is in version {version} of the {self.kind} format, and this release reads up to version "
                f"{VERSIONS[self.kind]}. Upgrade Few-Shot Explorer."
            )
        try:
            for earlier, migrate in sorted(self.migrations.items()):
                if version <= earlier:
                    body = migrate(body)
            return typed(self.schema, body)
        except (msgspec.ValidationError, KeyError, TypeError, AttributeError) as error:
            raise self._damaged(name, error) from error

    def load(self, path: Path) -> T:
        """The value in a file."""
        if not path.is_file():
            raise UserError(f"There is no {self.kind} file at {path}. Check the path.")
        return self.loads(path.read_bytes(), path)

    def save(self, path: Path, value: T) -> None:
        """Write the file whole."""
        write_bytes(path, self.dumps(value).encode())

    def _damaged(self, name: object, error: Exception) -> UserError:
        return UserError(f"{name} is not a Few-Shot Explorer {self.kind} file, or it is damaged: {error}.")
