"""A table as LaTeX that pdfLaTeX compiles with its default fonts, and that stays within the page."""

import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence

from fsl_core.figures.text import code_point, printable

PREAMBLE = r"\usepackage{booktabs,graphicx}"
_CELL_WIDTH = 24  # characters: a longer cell wraps, so that a table need not shrink past reading
_MOST_LINES = 32  # of a float: with its caption, that fills an article's page
_LONGEST_WORD = 24  # characters: a longer one, such as a path, may break anywhere in a caption

_SMALL_GREEK = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho varsigma sigma tau upsilon "
    "varphi chi psi omega"
)
# The other Greek letters would look like Latin ones, so they are written as code points.
_CAPITAL_GREEK = "Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
_GREEK = zip("αβγδεζηθικλμνξπρςστυφχψωΓΔΘΛΞΠΣΦΨΩ", f"{_SMALL_GREEK} {_CAPITAL_GREEK}".split(), strict=True)
_LETTERS = zip("ßæÆœŒøØłŁı", ["ss", "ae", "AE", "oe", "OE", "o", "O", "l", "L", "i"], strict=True)
_COMMANDS = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    '"': r"\texttt{\char34}",
    "`": r"\texttt{\char18}",
    "·": r"\textperiodcentered{}",
    **{char: "\\" + char for char in "&%$#_{}"},
    **{char: rf"\{name}{{}}" for char, name in _LETTERS},
    **{char: rf"\ensuremath{{\{name}}}" for char, name in _GREEK},
}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)


def _command(char: str) -> str | None:
    """None where the default fonts lack the character."""
    if char in _COMMANDS or char.isascii():
        return _COMMANDS.get(char, char)
    letter, *marks = list(unicodedata.normalize("NFD", char))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        dotless = r"\i" if letter == "i" else letter
        return rf"\{_ACCENTS[marks[0]]}{{{dotless}}}"
    return None


def _spelled(text: str) -> str:
    return "".join(char if _command(char) else code_point(char) for char in printable(text))


def _escaped(spelled: str) -> str:
    commands = "".join(_command(char) or "" for char in spelled)
    return re.sub(r"([- '])(?=\1)", r"\1{}", commands)  # TeX would make one dash, space or quotation mark of two


def _cell(lines: Sequence[str]) -> str:
    if len(lines) <= 1:
        return _escaped("".join(lines))
    return r"\begin{tabular}[t]{@{}l@{}}" + r" \\ ".join(map(_escaped, lines)) + r"\end{tabular}"


def _caption(text: str) -> str:
    words = _spelled(text).split(" ")
    return " ".join(
        r"\hspace{0pt}".join(map(_escaped, word)) if len(word) > _LONGEST_WORD else _escaped(word) for word in words
    )


def _row(cells: Sequence[str]) -> tuple[str, int]:
    """Its source, and how many lines high it is."""
    wrapped = [textwrap.wrap(_spelled(cell), _CELL_WIDTH) for cell in cells]
    return "  " + " & ".join(map(_cell, wrapped)) + r" \\", max(map(len, wrapped))


def _pages(rows: Sequence[Sequence[str]]) -> Iterator[list[str]]:
    page: list[str] = []
    used = 0
    for source, height in map(_row, rows):
        if page and used + height > _MOST_LINES:
            yield page
            page, used = [], 0
        page.append(source)
        used += height
    yield page


def latex_table(header: Sequence[str], rows: Sequence[Sequence[str]], caption: str) -> str:
    """One `table` float, or several if it is long. One that is wider than the text is scaled down to it."""
    numeric = [all(re.match(r"[+-]?\d", row[column]) for row in rows) for column in range(len(header))]
    alignment = "".join("r" if right else "l" for right in numeric)
    lines = [f"% Needs {PREAMBLE}"]
    for number, body in enumerate(_pages(rows)):
        lines += [
            r"\begin{table}",
            r"\centering\small",
            rf"\caption{{{_caption(f'Continued. {caption}' if number else caption)}}}",
            r"\providecommand{\resizebox}[3]{#3}% without graphicx, it keeps its natural width",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{alignment}}}",
            r"  \toprule",
            _row(header)[0],
            r"  \midrule",
            *body,
            r"  \bottomrule",
            r"\end{tabular}}",
            r"\end{table}",
        ]
    return "\n".join([*lines, ""])
