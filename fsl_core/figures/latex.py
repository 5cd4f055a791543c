"""A table as LaTeX that pdfLaTeX compiles with its default fonts, and that stays within the page."""

import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from fsl_core.figures.text import Bold, Italic, code_point, printable

PREAMBLE = r"\usepackage{booktabs,graphicx}"
_CELL_WIDTH = 24  # characters: a longer cell wraps, so that a table need not shrink past reading
_MOST_LINES = 32  # of a float: with its caption, that fills an article's page
_WARNING_WIDTH = 45  # characters on a line of a warning, in one of two columns
_LEAST_LINES = 8  # of a float, however long its warnings are
_LONGEST_WORD = 24  # characters: a longer one, such as a path, may break anywhere in a caption

# pylatexenc also writes characters that need further packages, and Greek letters that look like Latin ones.
_IN_DEFAULT_FONTS = re.compile("[ -~·±‘’“”ßæÆœŒøØłŁıα-ξπ-ωΓΔΘΛΞΠΣΦΨΩ]")
# Brackets and a star would be options of the line break before them, and the text font has no straight quotes.
_OVERRIDES = {
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\texttt{\char18}",
    "±": r"$\pm$",
    "‘": "`",
    "’": "'",
    "“": "``",
    "”": "''",
}
_ACCENTS = dict(  # on any Latin letter: pylatexenc lacks many, such as those of pinyin
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)
_LIGATURES = {"--", "  ", "''", "``", "!`", "?`"}  # pairs of which TeX would make one sign


def _command(char: str) -> str | None:
    """The LaTeX for a character, or None where the default fonts lack it."""
    from pylatexenc.latexencode import unicode_to_latex

    if _IN_DEFAULT_FONTS.fullmatch(char):
        return _OVERRIDES.get(char) or unicode_to_latex(char, replacement_latex_protection="braces-after-macro")
    letter, *marks = list(unicodedata.normalize("NFD", char))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        dotless = r"\i" if letter == "i" else letter
        return rf"\{_ACCENTS[marks[0]]}{{{dotless}}}"
    return None


def _spelled(text: str) -> str:
    return "".join(char if _command(char) else code_point(char) for char in printable(text))


def _escaped(spelled: str) -> str:
    commands = [_command(char) or "" for char in spelled]
    pairs = zip_longest(commands, commands[1:], fillvalue="")
    return "".join(this + "{}" * (this[-1:] + following[:1] in _LIGATURES) for this, following in pairs)


def _quoted(text: str) -> str:
    """The text with opening and closing quotation marks in place of pairs of straight ones."""
    for straight, curly in (("'", r"‘\1’"), ('"', r"“\1”")):
        text = re.sub(rf"(?<![^\s(]){straight}(\S.*?){straight}(?!\w)", curly, text)
    return text


def _cell(lines: Sequence[str]) -> str:
    if len(lines) <= 1:
        return _escaped("".join(lines))
    return r"\begin{tabular}[t]{@{}l@{}}" + r" \\ ".join(map(_escaped, lines)) + r"\end{tabular}"


def _caption(text: str) -> str:
    words = _spelled(_quoted(text)).split(" ")
    return " ".join(
        r"\hspace{0pt}".join(map(_escaped, word)) if len(word) > _LONGEST_WORD else _escaped(word) for word in words
    )


def _row(cells: Sequence[str]) -> tuple[str, int]:
    """A row's source, and its height in lines."""
    wrapped = [textwrap.wrap(_spelled(cell), _CELL_WIDTH) for cell in cells]
    sources = [_styled(cell, _cell(lines)) for cell, lines in zip(cells, wrapped, strict=True)]
    return "  " + " & ".join(sources) + r" \\", max(map(len, wrapped))


def _styled(cell: str, source: str) -> str:
    """A cell's source with its emphasis, and with true minus signs if it holds only figures."""
    if re.fullmatch(r"[+-]?[\d.]+( to [+-]?[\d.]+)?", cell):
        source = source.replace("-", "$-$")
    command = {Bold: "textbf", Italic: "textit"}.get(type(cell))
    return rf"\{command}{{{source}}}" if command else source


def _pages(rows: Sequence[Sequence[str]], most_lines: int) -> Iterator[list[str]]:
    page: list[str] = []
    used = 0
    for source, height in map(_row, rows):
        if page and used + height > most_lines:
            yield page
            page, used = [], 0
        page.append(source)
        used += height
    yield page


def latex_table(header: Sequence[str], rows: Sequence[Sequence[str]], caption: str, name: str = "table") -> str:
    """One `table` float, or several if it is long. One that is wider than the text is scaled down to it.

    The caption's further lines, which are warnings, stand under each float's table. The label is made of `name`.
    """
    caption, *warnings = caption.split("\n")
    most_lines = max(_MOST_LINES - sum(len(text) // _WARNING_WIDTH + 1 for text in warnings), _LEAST_LINES)
    numeric = [all(re.match(r"[+-]?\d|-$", row[column]) for row in rows) for column in range(len(header))]
    alignment = "".join("r" if right else "l" for right in numeric)
    label = "-".join(re.findall("[a-z0-9]+", name.lower()))
    lines = [f"% Needs {PREAMBLE}"]
    for number, body in enumerate(_pages(rows, most_lines)):
        lines += [
            r"\begin{table}",
            r"\centering\small",
            rf"\caption{{{_caption(f'Continued. {caption}' if number else caption)}}}",
            rf"\label{{tab:{label}{f'-{number + 1}' if number else ''}}}\medskip",
            r"\providecommand{\resizebox}[3]{#3}% without graphicx, it keeps its natural width",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{alignment}}}",
            r"  \toprule",
            _row(header)[0],
            r"  \midrule",
            *body,
            r"  \bottomrule",
            r"\end{tabular}}",
            *(rf"\par\smallskip{{\raggedright\footnotesize {_caption(text)}\par}}" for text in warnings),
            r"\end{table}",
        ]
    return "\n".join([*lines, ""])
