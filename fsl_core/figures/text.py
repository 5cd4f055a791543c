"""Keep a user's text as text in Markdown, LaTeX and spreadsheets."""

import re

import pandas as pd

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "·": r"\textperiodcentered{}",
    "\n": " ",
} | {char: "\\" + char for char in "&%$#_{}"}


def shortened(text: str, most: int = 32) -> str:
    """On one line, cut in the middle, where names differ least."""
    text = " ".join(text.split())
    return text if len(text) <= most else f"{text[: most // 2]}…{text[most // 2 - most + 1 :]}"


def markdown(text: object) -> str:
    """A backslash makes any ASCII punctuation literal."""
    return re.sub(r"([\\`*_{}\[\]<>#|~$&!:])", r"\\\1", " ".join(str(text).split()))


def latex(text: object) -> str:
    return "".join(_LATEX.get(char, char) for char in str(text))


def _inert(cell: object) -> object:
    """An apostrophe keeps a spreadsheet from running text as a formula. The table reader takes it off again."""
    if isinstance(cell, str) and re.match(r"'*[=+\-@]", cell) and not re.fullmatch(r"-\d+(\.\d+)?", cell):
        return "'" + cell
    return cell


def to_csv(table: pd.DataFrame) -> bytes:
    """UTF-8, with the byte-order mark that Excel needs once there is more than ASCII."""
    text = table.map(_inert).rename(columns=_inert).to_csv(index=False, lineterminator="\n")
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")
