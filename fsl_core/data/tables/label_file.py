"""A label file as its reader is given it: with a matcher that finds the image that each cell means."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

from fsl_core.base.errors import UserError
from fsl_core.base.notices import Notice
from fsl_core.data import limits
from fsl_core.data.cells import clean
from fsl_core.data.pixels.images import is_image
from fsl_core.data.text import decode_text
from fsl_core.specs.data import DataSpec

_NUMBER = re.compile(r"0*(\d+)(?:\.0|(\.[a-z]\w*))?")
_CONTROL = re.compile(rb"^(?!\xff\xfe|\xfe\xff)[\s\S]*?[\x01-\x08\x0e-\x19]")  # no text has these but UTF-16
_JSON_LINES = re.compile(r'\{ ?".*\} *\n\{')
_UPLOAD = re.compile(r"(?:^|/)upload/(?:\d+/)?([^/]+)$")
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
_LOCAL_FILE = re.compile(r"local-files/?\?d=([^&]*)")


def _loose(text: str) -> str:
    """The text without letter case or kinds of space, such as the narrow one in a macOS screenshot's name."""
    return " ".join(text.casefold().split())


def _unpadded(name: str) -> str | None:
    """A numbered name without its padding: 7.png for 000007.png, and 7 for 007 or 7.0."""
    number = _NUMBER.fullmatch(name)
    return number[1] + (number[2] or "") if number else None


def _as_uploaded(name: str) -> str:
    """The name as Label Studio's server stores it: underscores for spaces, and no other punctuation."""
    return re.sub(r"[^-\w.]", "", name.replace(" ", "_"))


def _paths(cell: str) -> list[str]:
    """The cell as it stands, and the paths that it holds if it is a URL."""
    paths = [cell]
    if local := _LOCAL_FILE.search(cell):
        paths = [local[1], clean(unquote(local[1])), clean(unquote(local[1].replace("+", " ")))]
    elif "%" in cell or "?" in cell:
        paths.append(clean(unquote(cell.partition("?")[0])))
    return [path.replace("\\", "/") for path in paths]


def looks_like_file(cell: str) -> bool:
    """Whether the cell is the path or the URL of an image, here or not."""
    return is_image(cell) or ("?" in cell and is_image(_paths(cell)[-1]))


class Matcher:
    """Finds an id by itself, by its tail down to the bare name, or by a longer path that ends in it.

    The extension may be missing. Where nothing fits, it tries a URL's path, an unpadded number, and an upload's name.
    """

    def __init__(self, ids: Iterable[str], folder: str = "") -> None:
        """With a `folder`, which ends in a slash, only the ids in it are found, and they are given without it."""
        self.folder = folder
        self._ids = {id_.removeprefix(folder) for id_ in ids if id_.startswith(folder)}
        self.example = min(self._ids, default="")

    def __len__(self) -> int:
        return len(self._ids)

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        by_name = defaultdict(list)
        for id_ in sorted(self._ids):
            name = _loose(id_.rpartition("/")[2])
            by_name[name].append(id_)
            if is_image(name):
                by_name[name.rpartition(".")[0]].append(id_)
        return by_name

    @cached_property
    def _by_number(self) -> dict[str, list[str]]:
        by_number: dict[str, list[str]] = defaultdict(list)
        for name, ids in self._by_name.items():
            if number := _unpadded(name):
                by_number[number] += ids
        return by_number

    @cached_property
    def _by_upload(self) -> dict[str, list[str]]:
        by_upload: dict[str, list[str]] = defaultdict(list)
        for name, ids in self._by_name.items():
            by_upload[_as_uploaded(name)] += ids
        return by_upload

    def knows_name(self, cell: str) -> bool:
        """Whether some image has the cell's file name, in whatever folder."""
        return cell in self._ids or bool(self.find_anywhere(cell))

    def find_anywhere(self, cell: str) -> list[str]:
        """The ids that have the cell's file name."""
        return next(filter(None, map(self._named, _paths(cell))), [])

    def find(self, cell: str) -> list[str]:
        """The ids that the cell could mean: one, none, or several where it is ambiguous."""
        if cell in self._ids:
            return [cell]
        return next(filter(None, map(self._at, _paths(cell))), [])

    def _named(self, path: str) -> list[str]:
        name = _loose(path.rpartition("/")[2])
        if name in self._by_name:
            return self._by_name[name]
        if _UPLOAD.search(path) or _UPLOAD_PREFIX.match(name):
            original = _UPLOAD_PREFIX.sub("", name)
            return self._by_upload.get(_as_uploaded(original), [])
        number = _unpadded(name)
        return self._by_number.get(number, []) if number else []

    def _at(self, path: str) -> list[str]:
        parts = [part for part in path.split("/") if part not in ("", ".")]
        if not parts:
            return []
        tails = ("/".join(parts[start:]) for start in range(len(parts)))
        if exact := next((tail for tail in tails if tail in self._ids), None):
            return [exact]
        named = self._named("/".join(parts))
        folders = [_loose(part) for part in parts[-2::-1]]
        inside = [
            id_ for id_ in named if all(a == b for a, b in zip(folders, _loose(id_).split("/")[-2::-1], strict=False))
        ]
        on_the_server = "data/upload/" in path or (_UPLOAD.search(path) and _UPLOAD_PREFIX.match(parts[-1]))
        return named if on_the_server and not inside else inside  # an upload has lost its folder


class FieldMatcher(Matcher):
    """Also finds an image by any of the files that hold its channels."""

    def __init__(self, ids: Iterable[str], field_of: Mapping[str, str], folder: str = "") -> None:
        """`field_of` gives each such file's image."""
        super().__init__(ids, folder)
        self._files = Matcher((file for file, id_ in field_of.items() if id_.startswith(folder)), folder)
        self._field_of = field_of

    def find_anywhere(self, cell: str) -> list[str]:
        return super().find_anywhere(cell) or self._fields(self._files.find_anywhere(cell))

    def find(self, cell: str) -> list[str]:
        return super().find(cell) or self._fields(self._files.find(cell))

    def _fields(self, files: list[str]) -> list[str]:
        return sorted({self._field_of[self.folder + file].removeprefix(self.folder) for file in files})


@dataclass(frozen=True)
class LabelFile:
    """A file, with the images that it may name and the user's choices."""

    name: str
    content: bytes = field(repr=False)
    matcher: Matcher
    file_column: str | None = None
    sheet: str | None = None
    notices: list[Notice] = field(default_factory=list)
    """Readers add their warnings here."""

    @classmethod
    def given(cls, spec: DataSpec, ids: Sequence[str]) -> "LabelFile":
        """The spec's table, for the items `ids`."""
        path = Path(spec.table or "")
        if not path.is_file():
            raise UserError(f"There is no table at {path}. Check the path.")
        limits.check(path.name, path.stat().st_size, limits.TABLE_BYTES, "bytes")
        return cls(path.name, path.read_bytes(), Matcher(ids), spec.file_column, spec.sheet)

    @property
    def suffix(self) -> str:
        """The extension, in lower case and with its dot."""
        return PurePosixPath(self.name).suffix.lower()

    @cached_property
    def text(self) -> str:
        """The content, for a file that is text."""
        return decode_text(self.name, self.content, self.notices)

    @cached_property
    def parsed(self) -> Any:
        """The value in a JSON file, with whole numbers as text."""
        try:
            return json.loads(self.text, parse_int=str)
        except (json.JSONDecodeError, RecursionError) as error:
            raise UserError(f"{self.name} is not whole JSON ({error}). Export it again.") from error

    @property
    def is_json_lines(self) -> bool:
        """Whether a file of text has a JSON object on each line, by its extension or its first lines."""
        return self.suffix in (".jsonl", ".ndjson") or bool(_JSON_LINES.match(self.text))

    def check(self, binary: Sequence[str]) -> None:
        """Refuse a file that is empty or too large, or that is no text and has none of the `binary` extensions."""
        start = self.content[:1000]
        if self.suffix not in binary and (
            start.startswith((b"PK\3\4", b"%PDF", b"\x1f\x8b")) or _CONTROL.search(start)
        ):
            raise UserError(f"{self.name} is not a table that can be read. Save it as CSV or .xlsx.")
        if not self.content.strip():
            raise UserError(f"{self.name} is empty. Export the table again.")
        limits.check(self.name, len(self.content), limits.TABLE_BYTES, "bytes")
