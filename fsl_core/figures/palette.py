"""One look for a class on every page and in every export.

The colours start from Okabe and Ito's. They were moved apart until any two differ clearly, also with each kind of
colour blindness, and all show on white and on black. Neighbouring classes also differ in marker shape.
"""

from collections.abc import Iterable
from typing import NamedTuple

from fsl_core.data.dataset import Dataset

COLOURS = (
    "#0072B2",  # blue
    "#E69F00",  # amber
    "#00A265",  # green
    "#C168EE",  # lilac
    "#1BC4FF",  # sky blue
    "#E75B0E",  # vermilion
    "#821DF5",  # violet
    "#84571D",  # brown
    "#AF2675",  # wine
    "#8EC482",  # sage
    "#D400BB",  # magenta
    "#D0D401",  # yellow
)
SHAPES = ("circle", "square", "triangle-up", "diamond", "cross", "triangle-down", "x")
GREY = "#9AA0A6"  # what has no class, and controls
INK = "#1F2933"  # outlines
NOTE_GREY = "#555555"  # captions
WARNING = "#9A3412"  # a caption's warnings
PALE = "#F1F5F9"  # an empty cell, which white would lose against the page
_SHADES = ((0, 0.0), (255, 0.45), (0, 0.35))  # each is a channel value to move towards, and how far
LOOKS = len(COLOURS) * len(_SHADES) * len(SHAPES)
"""How many styles there are before one repeats: the numbers of colours and of shapes have no common factor."""


class Style(NamedTuple):
    """A colour as #RRGGBB, and a marker by its name in Plotly."""

    colour: str
    shape: str = SHAPES[0]


GOOD, BAD = Style(COLOURS[2]), Style("#D7301F", "x")
"""Right or passed, and wrong or failed."""
LAID_OVER = Style("#E4007C", "cross")
"""Other data on the map."""
RAMP = ("#5B3A9B", "#3F63B0", "#2A8FA8", "#2FB47C", "#8DCB45", "#E8C619")
"""From low numbers to high ones, in colours that show on white and on black."""


def shade(colour: str, turn: int) -> str:
    """The colour itself, a lighter one or a darker one, as `turn` counts up."""
    towards, amount = _SHADES[turn % len(_SHADES)]
    channels = (round(value + (towards - value) * amount) for value in bytes.fromhex(colour[1:]))
    return "#" + bytes(channels).hex().upper()


def style(number: int) -> Style:
    """The colour and marker of the class with this index."""
    turn, hue = divmod(number, len(COLOURS))
    return Style(shade(COLOURS[hue], turn), SHAPES[number % len(SHAPES)])


def styles_of(names: Iterable[str]) -> dict[str, Style]:
    """A look for each name, in the order given."""
    return {name: style(number) for number, name in enumerate(dict.fromkeys(names))}


def class_styles(dataset: Dataset, column: str | None, more: Iterable[str] = ()) -> dict[str, Style]:
    """Each class's style, by its index in the unfiltered data, so that no filter or new class changes a colour."""
    whole = dataset.whole
    read, now = (data.codes(column)[0] if column and column in data.labels else () for data in (whole, dataset))
    assigned = dataset.spec.edits.get(column or "", {}).values()
    return {"": Style(GREY)} | styles_of(filter(None, [*read, *assigned, *now, *more]))
