"""What the product tells its user beside a result, as data that each view draws in its own way."""

from collections.abc import Iterable
from typing import Literal

import msgspec

Severity = Literal["info", "warning", "need", "error"]
"""A need is no one's mistake: the data is valid, and holds too little for what was asked."""
OptionValue = str | int | float | bool | None


class Remedy(msgspec.Struct, frozen=True):
    """One thing that the user can do about a notice. The command prints it with flags, and the app as a button."""

    text: str
    """An imperative with no full stop, which names no flag or control: "Make each annotated box an item"."""
    options: dict[str, OptionValue] = {}
    """By their Python names. True switches one on, False leaves it out, and None is for the user to fill in."""
    command: str = ""
    """The command that does it, if that is another than the one that ran: "train hallucinator"."""

    def __hash__(self) -> int:
        return hash((self.text, *self.options.items(), self.command))

    def __str__(self) -> str:
        flags = [_flag(name, value) for name, value in self.options.items()]
        command = [f"fewshot {self.command}"] if self.command else []
        typed = " ".join(command + flags)
        return f"{self.text} ({typed})." if typed else f"{self.text}."


class Notice(msgspec.Struct, frozen=True):
    """A message to the user, with its remedies. Code branches on `code`, and never on the wording."""

    code: str
    """Such as "has-boxes"."""
    text: str
    """Whole sentences, which name no flag or control."""
    remedies: tuple[Remedy, ...] = ()
    severity: Severity = "warning"

    def __str__(self) -> str:
        return " ".join([self.text, *map(str, self.remedies)])


def info(code: str, text: str, *remedies: Remedy) -> Notice:
    """A notice of something that was done or decided, and needs no action."""
    return Notice(code, text, remedies, "info")


def warning(code: str, text: str, *remedies: Remedy) -> Notice:
    """A notice of something that limits the result."""
    return Notice(code, text, remedies, "warning")


def as_texts(notices: Iterable[Notice]) -> list[str]:
    """The notices as the commands' JSON and the Python interface give them."""
    return [str(notice) for notice in notices]


def from_stored_texts(texts: Iterable[str]) -> list[dict[str, str]]:
    """The stored notices for the plain sentences that an earlier version of a format held."""
    return [{"code": "stored", "text": text} for text in texts]


def _flag(name: str, value: OptionValue) -> str:
    flag = f"--{name.replace('_', '-')}"
    if isinstance(value, bool):
        return flag if value else f"without {flag}"
    if value is None:
        return flag
    return f'{flag} "{value}"' if " " in str(value) else f"{flag} {value}"
