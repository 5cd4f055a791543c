"""Classes that are whole numbers. One blank cell makes pandas write 1.0 for 1."""

import re
import unicodedata
from typing import TypeVar

Key = TypeVar("Key")

_WITH_POINT = re.compile(r"-?(0|[1-9]\d*)\.0")
_FRACTION = re.compile(r"-?\d*\.\d+")


def clean(text: object) -> str:
    """The one spelling under which a class or a name is kept."""
    return unicodedata.normalize("NFC", str(text)).replace("\0", "").replace("\xa0", " ").strip()


def without_point(name: str) -> str:
    """1 for 1.0. Any other name, such as v1.0 or 01.0, stays as it is."""
    return name.removesuffix(".0") if _WITH_POINT.fullmatch(name) else name


def whole_numbers(classes: dict[Key, str], twins_only: bool = False) -> dict[Key, str]:
    """The classes `without_point`. Beside a fraction such as 1.5 the point stays, unless 1 is a class too."""
    names = set(classes.values())
    wholes = {name: whole for name in names if (whole := without_point(name)) != name}
    if twins_only or any(_FRACTION.fullmatch(name) for name in names - wholes.keys()):
        wholes = {name: whole for name, whole in wholes.items() if whole in names}
    return {id_: wholes.get(name, name) for id_, name in classes.items()} if wholes else classes
