"""A Matplotlib page that gives the same bytes every time, and the setting of text on it."""

import io
import textwrap
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import chain, repeat

import matplotlib
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.textpath import text_to_path

from fsl_core.figures.palette import NOTE_GREY, WARNING
from fsl_core.figures.text import code_point, printable, short_names

COLUMN = 3.5  # inches: a column of a two-column paper
MARGIN = 0.07  # inches: keeps text clear of the edge
DPI = 300  # what journals ask for
POINTS_AN_INCH = 72
LEADING = 1.3  # a line's height, in font sizes
# Font sizes in points. Journals accept none under 6.
TITLE, TEXT, SMALL = 8, 7, 6
_DRAWING = threading.Lock()  # Matplotlib's settings are global


@contextmanager
def drawing() -> Iterator[None]:
    """Apply the print style. Measuring, drawing and saving must all happen within it."""
    settings = {
        "font.size": TEXT,
        "axes.titlesize": TEXT,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.linewidth": 0.5,
        "legend.frameon": False,
        "legend.fontsize": SMALL,
        "text.parse_math": False,
        "text.usetex": False,
        "pdf.fonttype": 42,
        "svg.hashsalt": "fewshot",
    }
    with _DRAWING, matplotlib.rc_context(settings):  # type: ignore[arg-type]
        yield


def saved(page: Figure, kind: str) -> bytes:
    """The page as a png, svg or pdf file."""
    file = io.BytesIO()
    undated = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}  # so that a replay writes the same bytes
    page.savefig(file, format=kind, dpi=DPI, metadata=undated.get(kind))
    return file.getvalue()


@cache
def _glyphs(families: tuple[str, ...]) -> frozenset[int]:
    files = [font_manager.findfont(font_manager.FontProperties(family=[family])) for family in families]
    return frozenset(point for file in files for point in font_manager.get_font(file).get_charmap())


def legible(text: str) -> str:
    """The text with code points for the characters that the fonts lack, which would all be drawn as one box."""
    glyphs = _glyphs(tuple(matplotlib.rcParams["font.family"]))
    return "".join(char if ord(char) in glyphs else code_point(char) for char in printable(text))


def labels(names: Iterable[str], most: int) -> dict[str, str]:
    """Each name as it is drawn: legible, short, and unlike the others."""
    return short_names(names, most, legible)


def widest(texts: Iterable[str], size: float) -> float:
    """The width in inches of the widest text, at a font size in points."""
    font = font_manager.FontProperties(size=size)
    widths = (text_to_path.get_text_width_height_descent(text, font, ismath=False)[0] for text in texts)
    return max(widths, default=0) / POINTS_AN_INCH


def text_height(lines: float, size: float) -> float:
    """The height in inches of so many lines, at a font size in points."""
    return lines * size * LEADING / POINTS_AN_INCH


def wrapped(text: str, size: float, width: float) -> list[str]:
    """Legible lines that fit between the margins of a page `width` inches wide."""
    text, room = legible(text), width - 2 * MARGIN
    characters = len(text) + 1
    while (needed := widest(lines := textwrap.wrap(text, characters), size)) > room:
        characters = min(int(characters * room / needed), characters - 1)
    return lines


def caption_lines(caption: str, width: float) -> list[tuple[str, str]]:
    """The wrapped lines of what `signed` gives, each with its colour."""
    colours = chain([NOTE_GREY], repeat(WARNING))
    paragraphs = zip(caption.split("\n"), colours, strict=False)
    return [(line, colour) for text, colour in paragraphs for line in wrapped(text, SMALL, width)]


def write_caption(page: Figure, lines: Sequence[tuple[str, str]], top: float) -> None:
    """Write `caption_lines` downwards, from so many inches above the page's foot."""
    for number, (line, colour) in enumerate(lines):
        baseline = top - text_height(number + 0.75, SMALL)
        page.text(MARGIN, baseline, line, fontsize=SMALL, color=colour, transform=page.dpi_scale_trans)
