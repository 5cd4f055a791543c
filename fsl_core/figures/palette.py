"""One look for a class on every page and in every export.

The colours start from Okabe and Ito's. They were moved apart until any two differ clearly, also with each kind of
colour blindness, and all show on white and on black. Neighbouring classes also differ in marker shape.
"""

from collections.abc import Iterable
from typing import NamedTuple

from fsl_core.data.cells import sounds_bad, sounds_good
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
_GREEN, _VERMILION = 2, 5
_GLYPHS = {
    "circle": "●",
    "square": "■",
    "triangle-up": "▲",
    "diamond": "◆",
    "cross": "✚",
    "triangle-down": "▼",
    "x": "✖",
}
SHAPES = tuple(_GLYPHS)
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

    @property
    def glyph(self) -> str:
        """The marker as a character."""
        return _GLYPHS[self.shape]


GOOD, BAD = Style(COLOURS[_GREEN]), Style("#D7301F", "x")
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
    """A look for each name, in the order given.

    A class such as `good` or `defect` looks like pass or fail, and trades places with the one that is green or red.
    """
    styles = {name: style(number) for number, name in enumerate(dict.fromkeys(names))}
    for is_meant, look, number in ((sounds_good, GOOD, _GREEN), (sounds_bad, BAD, _VERMILION)):
        if meant := next(filter(is_meant, styles), None):
            styles |= {name: styles[meant] for name, its in styles.items() if its == style(number)}
            styles[meant] = look
    return styles


def class_styles(dataset: Dataset, column: str | None, more: Iterable[str] = ()) -> dict[str, Style]:
    """Each class's style, which no filter, new class or new name changes. `more` are classes that the data may lack."""
    return {"": Style(GREY)} | styles_of(filter(None, [*dataset.class_order(column), *more]))
