"""An episode's images on one sheet."""

import textwrap
from collections.abc import Sequence
from functools import partial

from matplotlib.figure import Figure

from fsl_core.figures.charts import Strip
from fsl_core.figures.palette import COLOURS
from fsl_core.figures.printing.page import (
    COLUMN,
    MARGIN,
    SMALL,
    TITLE,
    caption_lines,
    drawing,
    labels,
    saved,
    text_height,
    write_caption,
)

_WIDTH = 2 * COLUMN
_ACROSS = 10  # photos, each then large enough to recognise
_PITCH = (_WIDTH - 2 * MARGIN) / _ACROSS
_PHOTO = 0.94 * _PITCH  # leaves a gap between neighbours
_HEADING = 0.17  # inches: a line of TITLE with a gap under it
_LINE = 0.88  # inches: a photo and two lines of caption
_NAME_LENGTH = 60  # characters: leaves a heading room for the role and the count
_CAPTION_WIDTH = 13  # characters that fit under a photo
_SLACK = 6  # characters of the two lines, for the arrow and for a break between words
_CAPTION_SIZE = 5.5  # points


def _two_lines(text: str) -> str:
    """Wrap a photo's caption onto two lines, between words if possible."""
    lines = textwrap.wrap(text, _CAPTION_WIDTH)
    return "\n".join(lines if len(lines) <= 2 else [text[:_CAPTION_WIDTH], text[_CAPTION_WIDTH:]])


def contact_sheet(strips: Sequence[Strip], caption: str, kind: str) -> bytes:
    """The strips of images as a png, svg or pdf file."""
    with drawing():
        notes = caption_lines(caption, _WIDTH)
        mistaken = [photo.taken_for for strip in strips for photo in strip.photos if photo.taken_for]
        names = [strip.name for strip in strips] + mistaken
        headings, captions = labels(names, _NAME_LENGTH), labels(names, 2 * _CAPTION_WIDTH - _SLACK)
        heights = [_HEADING + _LINE * len(strip.photos[::_ACROSS]) for strip in strips]
        height = sum(heights) + text_height(len(notes), SMALL) + 3 * MARGIN
        page = Figure((_WIDTH, height))
        write = partial(page.text, transform=page.dpi_scale_trans, va="top")
        write_caption(page, notes, height - MARGIN)

        top = sum(heights) + MARGIN
        for strip, strip_height in zip(strips, heights, strict=True):
            heading = f"{headings[strip.name]}: {strip.role} ({strip.count})"
            write(MARGIN, top, heading, fontsize=TITLE, weight="bold")
            for number, photo in enumerate(strip.photos):
                line, column = divmod(number, _ACROSS)
                left, bottom = MARGIN + column * _PITCH, top - _HEADING - line * _LINE - _PHOTO
                axes = page.add_axes((left / _WIDTH, bottom / height, _PHOTO / _WIDTH, _PHOTO / height))
                axes.imshow(photo.image)
                axes.axis("off")
                if photo.taken_for:
                    lines = _two_lines(f"→ {captions[photo.taken_for]}")
                    write(left, bottom - 0.02, lines, fontsize=_CAPTION_SIZE, color=COLOURS[5])
            top -= strip_height
        return saved(page, kind)
