"""The file of one data set's label changes, and what can be saved of one that is damaged."""

import json
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import jiter
import msgspec

from fsl_core.base.errors import LaterVersion, UserError
from fsl_core.base.formats import Format
from fsl_core.base.schema import Json
from fsl_core.base.storage import write_bytes


@dataclass
class Change:
    """One step of Undo: classes given to some images in one labelling."""

    column: str
    classes: dict[str, str]
    """Id -> class. The empty class takes a label away."""
    digests: dict[str, str] = field(default_factory=dict)
    """Id -> the image's content then, by which it is found if it is renamed."""
    twins: list[str] = field(default_factory=list)
    """The ids that had one of those contents already, and so are no new name of an image."""
    author: str = ""
    """The tab that made it. Version 1 names none, and any tab may undo its changes."""
    predicted: bool = False
    """Whether these are a model's guesses that were accepted."""
    undone: bool = False


@dataclass
class LabelFile:
    data: str = ""
    notice: str = ""
    """A message about damage to the file, until the user dismisses it."""
    changes: list[Change] = field(default_factory=list)


def _from_version_1(body: Json) -> Json:
    """Version 1 counts how many of the last changes are undone, and today each change says so itself."""
    in_force = len(body["changes"]) - body.get("undone", 0)
    return body | {"changes": [change | {"undone": n >= in_force} for n, change in enumerate(body["changes"])]}


LABELS = Format("labels", LabelFile, {1: _from_version_1})


def read_labels(path: Path) -> LabelFile:
    """Load the file. A damaged one is kept aside, and replaced by what can be read. The caller holds its lock."""
    if not path.exists():
        return LabelFile()
    content = path.read_bytes()
    try:
        return LABELS.loads(content, path)
    except LaterVersion:
        raise
    except UserError:
        aside = path.with_suffix(f".damaged-{time.time_ns()}")
        write_bytes(aside, content)
    changes = _readable_changes(content)
    count = len({(change.column, id_) for change in changes for id_ in change.classes})
    notice = (
        f"The file of your labels was damaged. Labels recovered from it: {count:,}. The latest ones may be missing, "
        f"so check them. The damaged file is kept at {aside}."
    )
    LABELS.save(path, recovered := LabelFile(notice=notice, changes=changes))
    return recovered


def _readable_changes(content: bytes) -> list[Change]:
    """The changes that come before the damage. The files are ASCII, so a character is a byte."""
    text = content.decode("ascii", errors="replace")
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        text = text[: error.pos]
    changes = []
    with suppress(ValueError, TypeError, AttributeError):
        for change in jiter.from_json(text.encode(), partial_mode=True).get("changes", ()):
            with suppress(msgspec.ValidationError):
                changes.append(msgspec.convert(change, Change))
    return changes
