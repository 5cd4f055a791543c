"""Keep a user's text as text, and different names different, in charts, Markdown and spreadsheets."""

import codecs
import csv
import io
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, BinaryIO

if TYPE_CHECKING:
    import pandas as pd

_JOINERS = "\u200c\u200d"  # invisible, but part of the spelling of Persian words and of emoji
_FORMULA = re.compile(r"'*[=+\-@]")
_LEAD_IN = 3  # characters kept before the place where two names part, so that a number is seen whole


class Bold(str):
    """A table's cell that is set in bold."""


class Italic(str):
    """A table's cell that is set in italics."""


def emphasised(cell: object, escape: Callable[[object], str]) -> str:
    """A table's cell as Markdown, with its text escaped."""
    stars = "**" if isinstance(cell, Bold) else "*" if isinstance(cell, Italic) else ""
    return f"{stars}{escape(cell)}{stars}"


def html_tag(cell: object) -> str:
    """The HTML element in which a table's cell is set."""
    return "b" if isinstance(cell, Bold) else "i" if isinstance(cell, Italic) else "span"


def code_point(char: str) -> str:
    """A character as text such as [U+732B], for where it cannot be shown."""
    return f"[U+{ord(char):04X}]"


def printable(text: object) -> str:
    """The text with control characters as code points, since XML forbids them and nobody can see them."""
    written = str(text)
    if written.isprintable():
        return written
    return "".join(char if char.isprintable() or char in _JOINERS else code_point(char) for char in written)


def short_names(names: Iterable[str], most: int, spell: Callable[[str], str] = printable) -> dict[str, str]:
    """Each name, spelled in about `most` characters, such that no two read the same."""
    spelled = {name: " ".join(spell(name).split()) for name in names}
    alike = defaultdict(list)
    for name, text in spelled.items():
        alike[_ends(text, most)].append(name)

    short = {}
    for cut, group in alike.items():
        shared = len(os.path.commonprefix([spelled[name] for name in group]))  # noqa: RUF071 (not paths)
        for name in group:
            short[name] = cut if len(group) == 1 else _around(spelled[name], shared, most)
    return _numbered({name: short[name] for name in spelled})


def _ends(text: str, most: int) -> str:
    """Shorten a name by cutting out its middle, where names differ least."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[most // 2 - most + 1 :]}"


def _around(text: str, position: int, most: int) -> str:
    """Shorten a name to its start and the part around `position`."""
    if len(text) <= most:
        return text
    head = most // 3
    start = max(position - _LEAD_IN, head)
    kept = text[:head] + ("…" if start > head else "") + text[start:]
    return kept if len(kept) <= most else kept[: most - 1] + "…"


def _numbered(short: dict[str, str]) -> dict[str, str]:
    """Add a number to the short names that are still alike."""
    names_of: dict[str, str] = {}
    for name, text in short.items():
        unique, number = text, 1
        while unique in names_of:
            number += 1
            unique = f"{text} ({number})"
        names_of[unique] = name
    return {name: text for text, name in names_of.items()}


def with_mark(name: str, mark: str, between: str = " ") -> str:
    """Such as "tim (transductive)", or the name alone."""
    return f"{name}{between}({mark})" if mark else name


def markdown(text: object) -> str:
    """Escape text so that Markdown shows it literally."""
    return re.sub(r"([\\`*_{}\[\]<>#|~$&!]|:(?! ))", r"\\\1", printable(text))


def _inert(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula. The table reader takes it off."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not re.fullmatch(r"-\d+(\.\d+)?", cell):
        return "'" + cell
    return cell


def to_csv(table: "pd.DataFrame") -> bytes:
    """The table in UTF-8, with the byte-order mark that Excel needs once there is more than ASCII."""
    file = io.BytesIO()
    write_csv(file, lambda: [table])
    return file.getvalue()


def write_csv(file: BinaryIO, pieces: Callable[[], Iterable["pd.DataFrame"]]) -> None:
    """`to_csv`, for a table that comes in pieces. It starts again if a late piece needs the mark, or quotes."""
    marked = quoted = False
    while True:
        file.seek(0)
        file.truncate()
        file.write(codecs.BOM_UTF8 if marked else b"")
        columns: list[str] = []
        for number, piece in enumerate(pieces()):
            columns = columns or list(piece)
            text = _csv_text(piece[columns] if number else piece, header=number == 0, quoted=quoted)
            # Readers end a row at a return, but before Python 3.13 the writer quotes only its own line ending.
            needs = marked or not text.isascii(), quoted or "\r" in text
            if needs != (marked, quoted):
                marked, quoted = needs
                break
            file.write(text.encode())
        else:
            return


def _csv_text(table: "pd.DataFrame", header: bool, quoted: bool) -> str:
    inert = table.map(_inert).rename(columns=_inert)
    quoting = csv.QUOTE_NONNUMERIC if quoted else csv.QUOTE_MINIMAL
    return inert.to_csv(index=False, header=header, lineterminator="\n", quoting=quoting)
