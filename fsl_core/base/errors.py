"""Errors that the user can fix, and the phrases that messages share."""

import sys
from collections.abc import Iterable
from importlib.util import find_spec

from fsl_core.base.notices import Notice, Remedy, Severity


class UserError(ValueError):
    """A mistake in the input. The message names the item and the remedy, and is shown without a traceback."""

    severity: Severity = "error"

    def __init__(self, text: str, *remedies: Remedy, code: str = "bad-input") -> None:
        super().__init__(text, *remedies)
        self.notice = Notice(code, text, remedies, self.severity)

    def __str__(self) -> str:
        return str(self.notice)


class TooLittleData(UserError):
    """The data is valid, but has too few labels, classes or objects for what was asked."""

    severity = "need"


class Unavailable(UserError):
    """A method cannot run on these embeddings; the others still can."""


class Offline(UserError):
    """Weights are neither cached nor reachable."""


class LaterVersion(UserError):
    """A later release wrote the file. It is not damaged, and must be left as it is."""


def listing(items: Iterable[object], most: int = 8) -> str:
    """Name the first few items and count the rest."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def counted(count: int, noun: str, plural: str = "") -> str:
    """A count with its noun, such as "1 image" and "2 images"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def first_line(error: Exception) -> str:
    """The first line of a library's error, to quote within a message."""
    return str(error).strip().partition("\n")[0]


def install_command(arguments: str) -> str:
    """The command that installs into this Python's environment, whether or not the user's shell has activated it."""
    python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    if find_spec("pip"):
        return f"{python} -m pip install {arguments}"
    return f"uv pip install -p {python} {arguments}"  # uv makes environments without pip


def images_have(count: int) -> str:
    """The start of a sentence: "1 image has" or "2 images have"."""
    return f"{counted(count, 'image')} {'has' if count == 1 else 'have'}"
