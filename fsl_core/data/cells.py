"""The one rule that turns a cell, of any file or container, into a class, and what a class's name says."""

import datetime
import json
import re
import unicodedata
from collections.abc import Collection, Sequence

import numpy as np

_WITH_POINT = re.compile(r"-?(0|[1-9]\d*)\.0")
_FRACTION = re.compile(r"-?\d*\.\d+")
_MARKS = re.compile(r"[.。](?!\d)|[,;、]$|[\u200b-\u200f\u2060\ufeff\xad]")  # the last are invisible
_GAPS = re.compile(r"(?<=[^\W\d])[ _-]+(?=[^\W\d])")
_GOOD_WORDS = {"good", "ok", "free", "normal", "pass", "defect-free", "no-defect", "non-defective", "intact"}
_BAD_WORDS = {"bad", "defect", "defective", "fail", "ng", "nok", "not-ok", "reject", "anomaly", "abnormal"}


def class_name(value: object, names: Sequence[str] | None = None) -> str:
    """The class that a value stands for, or the empty text if it is missing.

    With `names`, a whole number is a position among them, and a negative one means unlabelled.
    """
    if isinstance(value, str):
        return clean(value)
    if isinstance(value, list) and len(value) <= 1 and all(isinstance(part, str) for part in value):
        return clean("".join(value))
    if isinstance(value, list | dict):
        try:
            return clean(json.dumps(value, ensure_ascii=False, default=str))
        except RecursionError:  # nested so deeply that it could only just be parsed
            return ""
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]").item()
    if value is None or value != value:
        return ""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    if names and isinstance(value, int | np.integer) and value < len(names):
        return clean(names[int(value)]) if value >= 0 else ""
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return clean(value.decode(errors="replace") if isinstance(value, bytes) else value)


def class_in_json(value: object) -> str:
    """`class_name`, where flags that are set, and a list of names or of named objects, are tags."""
    if isinstance(value, dict):
        are_flags = all(isinstance(flag, bool) for flag in value.values())
        value = [name for name, flag in value.items() if flag] if are_flags else value.get("name")
    if isinstance(value, list):
        names = [part.get("name") if isinstance(part, dict) else part for part in value]
        value = list(dict.fromkeys(name for name in names if isinstance(name, str)))
    return class_name(value)


def clean(text: object) -> str:
    """The one spelling of a class or a name: accents composed, and no spaces around it."""
    return unicodedata.normalize("NFC", str(text)).replace("\0", "").replace("\xa0", " ").strip()


def plain_spelling(name: str) -> str:
    """The name without what a typist may change unmeant. A number keeps its point and its sign."""
    plain = _MARKS.sub("", unicodedata.normalize("NFKC", name).casefold())
    return _GAPS.sub("", " ".join(plain.split())) or name


def class_meant(typed: str, classes: Collection[str]) -> str:
    """The one of `classes` that a typed name means, or else the new class of that name."""
    name = clean(typed)
    alike = (known for known in classes if plain_spelling(known) == plain_spelling(name))
    return name if name in classes else next(alike, name)


def sounds_good(name: str) -> bool:
    """Whether the name is a word such as `good`, alone or after a prefix of capitals, as in `MT_Free`."""
    return _as_word(name) in _GOOD_WORDS


def sounds_bad(name: str) -> bool:
    """`sounds_good`, for a word such as `defect`."""
    return _as_word(name) in _BAD_WORDS


def _as_word(name: str) -> str:
    prefix, _, rest = name.partition("_")
    word = rest if prefix.isupper() and rest and len(prefix) <= 3 and prefix not in ("NO", "NOT", "NON") else name
    return word.casefold().replace("_", "-").replace(" ", "-")


def without_point(name: str) -> str:
    """1 for 1.0, which one blank cell makes pandas write. Any other name, such as v1.0 or 01.0, stays as it is."""
    return name.removesuffix(".0") if _WITH_POINT.fullmatch(name) else name


def whole_numbers(classes: Collection[str]) -> dict[str, str]:
    """The classes of one column that lose their point: 1.0 -> 1. Beside 1.5 it stays, unless 1 is a class too."""
    names = set(classes)
    wholes = {name: whole for name in names if (whole := without_point(name)) != name}
    if any(_FRACTION.fullmatch(name) for name in names - wholes.keys()):
        return {name: whole for name, whole in wholes.items() if whole in names}
    return wholes
